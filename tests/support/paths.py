"""Where the checkout's files are."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
# The folder of `sample_tasks`, for a worker's --include.
TASKS = CHECKOUT / "tests" / "worker"
