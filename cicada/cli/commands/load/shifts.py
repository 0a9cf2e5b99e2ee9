"""`smart_schedule`, and its actions."""

import inspect
from collections.abc import Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cicada.cli.app import (
    command,
    option,
    parameter,
    read_flag_value,
    schedule_option,
    set_parameters,
)
from cicada.cli.commands.load.load_change import print_load_change
from cicada.cli.render import print_json, print_table, shown
from cicada.cli.terminal import progress
from cicada.core.errors import BadInputError
from cicada.core.node_names import NodeNames
from cicada.core.schedule.values import read_integer, text_of_at_most
from cicada.core.wording import counted, named
from cicada.operations.fleet import Fleet

if TYPE_CHECKING:
    from cicada.operations.fleet import Shifted

LONGEST_REASON = 255
# Those of the genetic algorithm in Wise's Cicada.
TUNING_FLAGS = (
    *("num_generations", "sol_per_pop", "num_parents_mating", "mutation_percent_genes"),
    *("parent_selection_type", "crossover_type", "mutation_type", "keep_elitism"),
)


class Action(StrEnum):
    """What `smart_schedule` is asked to do."""

    OPTIMISE = "optimise"
    ROLLBACK = "rollback"
    BLOCKLIST = "blocklist"


_FLAGS_OF = {
    Action.OPTIMISE: {"server_id", "random_seed", "dry_run", *TUNING_FLAGS},
    Action.ROLLBACK: {"server_id", "schedule_id", "full", "previous", "dry_run"},
    Action.BLOCKLIST: {"schedule_id", "remove", "reason", "json"},
}


def _flags(
    fleet: Fleet,
    action: Annotated[Action, typer.Argument(metavar="[optimise|rollback|blocklist]")] = (
        Action.OPTIMISE
    ),
    server_id: Annotated[str | None, option("server_id", "Only this node.", "N")] = None,
    schedule_id: Annotated[str | None, schedule_option("rollback, blocklist: this one.")] = None,
    dry_run: Annotated[bool, option("dry_run", "Print a preview, and change nothing.")] = False,
    random_seed: Annotated[str | None, option("random_seed", "Default: 0.", "N")] = None,
    full: Annotated[bool, option("full", "rollback: clear the shifts.")] = False,
    previous: Annotated[bool, option("previous", "rollback: go back one snapshot.")] = False,
    remove: Annotated[bool, option("remove", "blocklist: take it off the list.")] = False,
    reason: Annotated[str | None, option("reason", "blocklist: why.", "TEXT")] = None,
    json: Annotated[bool, option("json", "blocklist: print the list as JSON.")] = False,
) -> None:
    """Only its signature is used."""


def smart_schedule(fleet: Fleet, action: Action, **flags: Any) -> None:
    """Shift start minutes to lower each node's peak load. It acts at once, unless --dry_run.

    `rollback` takes shifts back. `blocklist` exempts a schedule, or lists those that are exempt.
    """
    given = {name: value for name, value in flags.items() if value not in (None, False)}
    if strays := sorted(given.keys() - _FLAGS_OF[action]):
        raise BadInputError(
            f"--{strays[0]} does not go with {action}. See: cicada smart_schedule --help"
        )
    for name in given.keys() & {"server_id", "random_seed"}:
        given[name] = read_flag_value(name, read_integer, given[name])
    actions = {
        Action.OPTIMISE: _optimise,
        Action.ROLLBACK: _roll_back,
        Action.BLOCKLIST: _blocklist,
    }
    actions[action](fleet, given)


set_parameters(
    smart_schedule,
    [
        *inspect.signature(_flags).parameters.values(),
        *(
            parameter(name, Annotated[str | None, typer.Option(f"--{name}", hidden=True)])
            for name in TUNING_FLAGS
        ),
    ],
)
command(smart_schedule)


def _optimise(fleet: Fleet, given: Mapping[str, Any]) -> None:

    if tuning := [f"--{name}" for name in TUNING_FLAGS if name in given]:
        print(f"Not needed, as this is no genetic algorithm: {', '.join(tuning)}.")
    commit = "dry_run" not in given
    with progress("Trying shifts"):
        by_node, done = fleet.optimise_shifts(
            given.get("server_id"), seed=given.get("random_seed", 0), commit=commit
        )
    nodes = NodeNames(fleet.list_servers)
    for node in by_node:
        result = f"-> {node.load_after}" if node.masks else "and no shift that lowers it"
        name = shown(nodes.name_of(node.server_id))
        print(f"Server {name}: peak load {node.load_before} {result}.")
        for reason, schedule_ids in node.left_alone.items():
            print(f"  Left alone because of {reason}: {shown(named(schedule_ids))}")
    _print_shifted(fleet, done, commit)


def _roll_back(fleet: Fleet, given: Mapping[str, Any]) -> None:

    if ("full" in given) == ("previous" in given):
        raise BadInputError("Give either --full or --previous.")
    commit = "dry_run" not in given
    done = fleet.roll_back_shifts(
        full="full" in given,
        server_id=given.get("server_id"),
        schedule_id=given.get("schedule_id"),
        commit=commit,
    )
    _print_shifted(fleet, done, commit)


def _blocklist(fleet: Fleet, given: Mapping[str, Any]) -> None:

    schedule_id = given.get("schedule_id")
    if schedule_id is None and given.keys() - {"json"}:
        raise BadInputError("Say which schedule, with --schedule_id.")
    if schedule_id is not None and "json" in given:
        raise BadInputError("--json is for the list. Leave out --schedule_id.")
    reason = read_flag_value("reason", text_of_at_most(LONGEST_REASON), given.get("reason"))
    if "json" in given:
        print_json([each._asdict() for each in fleet.list_blocklist()])
    elif schedule_id is None:
        print_table(["Schedule ID", "Since", "Reason"], fleet.list_blocklist())
    elif "remove" in given:
        state = "is off" if fleet.unblock_shifts(schedule_id) else "was not on"
        print(f"{shown(schedule_id)} {state} the blocklist.")
    else:
        cleared = ", and its shift is cleared" * fleet.block_shifts(schedule_id, reason)
        print(f"{shown(schedule_id)} is on the blocklist{cleared}.")


def _print_shifted(fleet: Fleet, done: "Shifted", commit: bool) -> None:
    if not done.shifts:
        print("No mask needs to change.")
        return
    nodes = NodeNames(fleet.list_servers)
    print_table(
        ["Schedule ID", "Server", "From", "To"],
        [(name, nodes.name_of(node), *masks) for name, node, *masks in done.shifts],
    )
    print_load_change(done.load)
    what = counted(len(done.shifts), "schedule")
    print(
        f"\nRe-timed {what}."
        if commit
        else f"\nNothing was changed. To re-time {what}, leave out --dry_run."
    )
