"""One event loop for each thread that runs `async def` handlers."""

import asyncio
import threading
import weakref
from collections.abc import Awaitable
from contextvars import copy_context

_local = threading.local()


def run_to_end(work: Awaitable[object]) -> None:
    async def wait() -> None:
        await work

    # The loop outlives the task, so that clients which are bound to it can be kept.
    if not hasattr(_local, "runner"):
        _local.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        weakref.finalize(_local.runner, _local.runner.get_loop().close).atexit = False
    _local.runner.run(wait(), context=copy_context())
