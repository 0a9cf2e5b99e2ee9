"""The application that the tests' workers run."""

import asyncio
import ctypes
import logging
import os
import re
import subprocess
import time
from pathlib import Path

import cicada

router = cicada.Router()


def record(name, text):
    with open(name, "a") as file:
        file.write(f"{text}\n")


@router.task("echo")
def echo(task):
    logging.getLogger("app").info("data %s", task.data)
    print("attempt", task.attempt)


@router.task(re.compile(r"async\..+"))
async def later(task):
    await asyncio.sleep(0)
    logging.getLogger("app").info(task.task_type)


@router.task("count")
def count(task):
    record("counted", task.schedule_id)


@router.task("raise")
def fail(task):
    raise ValueError(f"attempt {task.attempt}")


@router.task("crash")
def crash(task):
    print("last words")
    os.kill(os.getpid(), 9)


@router.task("hand_back")
def hand_back(task):
    if task.attempt == 1:
        task.retry(0.5)
    elif task.attempt == 2:
        task.release()


@router.task("stuck")
def stuck(task):
    """In C, holding the GIL, and deaf to SIGTERM."""
    if task.attempt == 1:
        libc = ctypes.PyDLL(None)
        libc.signal(15, 1)
        record("pids", os.getpid())
        libc.sleep(600)


@router.task("gated")
def gated(task):
    record("pids", os.getpid())
    try:
        while not Path("open").exists():
            if task.is_stopping and task.data:
                return task.release()
            time.sleep(0.02)
    finally:
        print("cleaned up")


@router.task("leak")
def leak(task):
    token = os.environ["API_TOKEN"]
    print(token[:5], end="")
    print(token[5:])
    task.log.info("Using %s", os.environ["BROKER"])
    raise ValueError("." * 235 + token)


@router.task("shell")
def shell(task):
    subprocess.Popen(task.data["script"], shell=True).wait()


@router.on_error
def heard(error, task):
    record("errors", f"{task and task.schedule_id} {type(error).__name__}")
