"""Python tasks, on the same cursors, claims and log as commands."""
