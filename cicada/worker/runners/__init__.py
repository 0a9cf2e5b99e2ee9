"""The threads and processes that run tasks."""
