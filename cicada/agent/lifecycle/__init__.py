"""How a process becomes the agent of its node, stays that, and is replaced."""
