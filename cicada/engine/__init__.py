"""What an agent and a worker share: leases, pacing, results, the watch, alerts and retention."""
