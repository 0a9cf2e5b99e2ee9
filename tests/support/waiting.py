"""Waiting for conditions. The limits are far beyond need, and only end a test that has failed."""

import time

PATIENCE_SECONDS = 60


def wait_until(condition, what=None, seconds=PATIENCE_SECONDS):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up waiting for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
