"""Commands that run a program once on several nodes."""

import sys
from typing import Annotated

import typer

from cicada.cli.app import AsJson, command, option, read_flag_value
from cicada.cli.by_node import follow_and_report, results_of
from cicada.cli.commands.runs.requests import ExpiresIn, Follow
from cicada.cli.render import print_json, shown
from cicada.core.errors import BadInputError
from cicada.core.schedule.values import read_integer
from cicada.core.wording import counted, named
from cicada.operations.fleet import Fleet, OneOff

CommandId = Annotated[str, option("command_id", "As run_command printed it.", "ID")]


@command
def run_command(
    fleet: Fleet,
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND", help="After --: the program and its arguments."),
    ],
    server_tags: Annotated[
        list[str] | None, option("server_tags", "On each node that has all of these.", "A,B")
    ] = None,
    server_ids: Annotated[
        list[str] | None, option("server_id", "On this node. Repeat it for more.", "N")
    ] = None,
    everything: Annotated[bool, option("all", "On every node.")] = False,
    expires_in: ExpiresIn = None,
    at_once: Annotated[str | None, option("at_once", "On only so many at a time.", "N")] = None,
    stop_on_failure: Annotated[
        bool, option("stop_on_failure", "With --at_once: start no more after a failure.")
    ] = False,
    timeout: Annotated[str | None, option("timeout", "Stop it after so long.", "D")] = None,
    run_as: Annotated[str | None, option("run_as", "As this Unix user.", "USER")] = None,
    working_dir: Annotated[str | None, option("working_dir", "In this folder.", "PATH")] = None,
    env_file: Annotated[str | None, option("env_file", "A file on each node.", "PATH")] = None,
) -> None:
    """Run a program once on each of some nodes. It exits 0 only if it succeeded on all."""
    asked = fleet.run_command(
        arguments,
        server_ids=[read_flag_value("server_id", read_integer, each) for each in server_ids or ()],
        server_tags=",".join(server_tags or ()),
        everything=everything,
        expires_in=expires_in,
        at_once=read_flag_value("at_once", read_integer, at_once),
        stop_on_failure=stop_on_failure,
        timeout=timeout,
        run_as=run_as,
        working_dir=working_dir,
        env_file=env_file,
    )
    try:
        left_out = f" Left out as disabled: {named(asked.disabled)}." if asked.disabled else ""
        _say(f"Asked {counted(len(asked.nodes), 'node')}, as {asked.command_id}.{left_out}")
        follow_and_report(fleet, asked.nodes)
    except KeyboardInterrupt:
        # A job that is stopped halfway can do more harm than one that ends.
        running = _running(fleet.abort_command(asked.command_id, only_waiting=True))
        _say("No further node will start it.")
        if running:
            _say(f"It goes on running on {named(running)}. To stop it there:")
            _say(f"cicada abort_command --command_id={asked.command_id}")
        raise


@command
def show_command(
    fleet: Fleet, command_id: CommandId, follow: Follow = False, as_json: AsJson = False
) -> None:
    """Show where each node of a one-off command stands. With --follow, report as it did."""
    if follow and as_json:
        raise BadInputError("Give either --follow or --json.")
    found = fleet.show_command(command_id)
    if follow:
        follow_and_report(fleet, found.nodes, found.unrecorded)
    if as_json:
        print_json(found.as_json())
        return
    print(f"{shown(found.requested_by)} asked for: {shown(found.command)}")
    print(*results_of(found.nodes, found.unrecorded), sep="\n")


@command
def abort_command(fleet: Fleet, command_id: CommandId) -> None:
    """Stop a one-off command where it runs, and start it nowhere else."""
    running = _running(fleet.abort_command(command_id))
    stopping = f" Asked {shown(named(running))} to stop it." if running else ""
    print(f"No further node will start it.{stopping}")


def _running(one_off: OneOff) -> list[str]:
    return [each.hostname for each in one_off.nodes if each.status == "running"]


def _say(text: str) -> None:
    print(shown(text), file=sys.stderr)
