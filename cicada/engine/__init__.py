"""What an agent and a worker share: leases, results, the fleet's watch, alerts and retention."""
