"""Nothing is stuck: a run that Wise's agent left here holds its slot only while it lives."""

import os
from contextlib import suppress

from cicada.store.connection.database import Database
from cicada.store.queries import wise
from cicada.store.queries.agent import AgentStore


def close_dead_wise_runs(database: Database, store: AgentStore) -> None:
    runs = wise.runs_on(database, store.node_id)
    # Where /proc hides other users' processes, to see none proves nothing.
    if not runs or not os.access("/proc/1/cmdline", os.R_OK):
        return
    commands = _live_commands()
    dead = [run.run_id for run in runs if not any(_belongs(each, run) for each in commands)]
    if dead:
        store.close_lost(dead, "Wise's agent logged no end, and the job is no longer on its node")


def _belongs(words: list[str], run: wise.OpenRun) -> bool:
    """Whether this command line is the run's job, or the process of Wise's that watches it."""
    if "exec_schedule" in words and {run.schedule_id, f"--schedule_id={run.schedule_id}"} & {
        *words
    }:
        return True
    from shlex import split

    with suppress(ValueError):
        program, *arguments = split(run.full_command)
        # A script comes after its interpreter.
        return any(
            os.path.basename(word) == os.path.basename(program) and words[index + 1 :] == arguments
            for index, word in enumerate(words[:3])
        )
    return False


def _live_commands() -> list[list[str]]:
    commands = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
            commands.append(os.fsdecode(file.read()).split("\0")[:-1])
    return commands
