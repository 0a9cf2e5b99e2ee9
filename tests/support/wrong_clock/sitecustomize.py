"""Loaded by Python where the clock is faked.

libfaketime 0.9.10 fails `time.sleep`, an absolute wait on the monotonic clock, when it is told to
fake only the wall clock. A relative wait is the same, and works.
"""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds)
