"""What is wrong with the fleet, a node or a schedule, and the alerts about it."""
