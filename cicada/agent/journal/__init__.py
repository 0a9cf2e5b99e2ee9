"""Running `run_offline` schedules from a copy on disk, and reporting that afterwards."""
