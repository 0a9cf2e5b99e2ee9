"""Commands for join tokens, and for the logins of joined nodes."""

import os
from typing import Annotated

from cicada.cli.app import AsJson, command, option, read_flag_value
from cicada.cli.phrases import server_title
from cicada.cli.render import print_json, print_table
from cicada.core.node_names import NodeNames
from cicada.core.schedule.values import read_integer, read_positive_duration
from cicada.core.teams import written_admissions
from cicada.core.wording import counted
from cicada.operations.fleet import Fleet

Join = Annotated[
    str | None, option("join", "From create_join_token. Default: $CICADA_JOIN.", "STRING")
]


def chosen_join_string(flag: str | None) -> str | None:
    return os.environ.get("CICADA_JOIN") or None if flag is None else flag


@command
def create_join_token(
    fleet: Fleet,
    tags: Annotated[str | None, option("tags", "The tags that its nodes get.", "A,B")] = None,
    teams: Annotated[
        list[str] | None, option("team", "A team that they admit. Repeat for each.", "NAME[=USER]")
    ] = None,
    task_types: Annotated[
        str | None, option("task_types", "What their workers may serve. * is any text.", "A,B")
    ] = None,
    expires_in: Annotated[str | None, option("expires_in", "Default: 1h.", "D")] = None,
    uses: Annotated[str, option("uses", "How many machines may join. Default: 1.", "N")] = "1",
    server_id: Annotated[
        str | None, option("server_id", "Take this node over, and make no new one.", "N")
    ] = None,
    host: Annotated[
        str | None, option("host", "The database, as nodes name it. Default: the config's.", "H")
    ] = None,
    port: Annotated[str | None, option("port", "Its port. Default: the config's.", "P")] = None,
    sslrootcert: Annotated[
        str | None, option("sslrootcert", "What verifies it. Default: the config's.", "FILE")
    ] = None,
) -> None:
    """Print a string with which machines join the fleet. It can't be shown again."""
    print(
        fleet.create_join_token(
            tags=tags,
            teams=teams,
            task_types=task_types,
            server_id=read_flag_value("server_id", read_integer, server_id),
            uses=uses,
            expires_in=read_flag_value("expires_in", read_positive_duration, expires_in),
            host=host,
            port=port,
            sslrootcert=sslrootcert and fleet.read_root_certificate(sslrootcert),
        )
    )


@command
def list_join_tokens(fleet: Fleet, as_json: AsJson = False) -> None:
    """List the join tokens that can still be used."""
    found = fleet.list_join_tokens()
    if as_json:
        print_json([token._asdict() for token in found])
        return
    headings = ["ID", "Tags", "Task types", "Takes over", "Uses left", "Created", "By", "Expires"]
    nodes = NodeNames(fleet.list_servers)
    print_table(
        [*headings, "Teams"],
        [
            (
                *(each.join_token_id, each.tags, each.task_types, nodes.name_of(each.server_id)),
                *(each.uses_left, each.created_at, each.created_by, each.expires_at),
                written_admissions(each.teams or {}),
            )
            for each in found
        ],
    )


@command
def revoke_join_token(
    fleet: Fleet,
    join_token_id: Annotated[str, option("join_token_id", "From list_join_tokens.", "N")],
) -> None:
    """End a join token. The nodes that have joined with it stay."""
    number = read_flag_value("join_token_id", read_integer, join_token_id)
    fleet.revoke_join_token(number)
    print(f"Revoked join token {number}.")


@command
def revoke_server(
    fleet: Fleet, server_id: Annotated[str, option("server_id", "The node.", "N")]
) -> None:
    """End a joined node's access at once, and disable it."""
    server = fleet.revoke_server(read_flag_value("server_id", read_integer, server_id))
    print(f"Revoked and disabled {server_title(server)}. Change the secrets that its jobs had.")
    if server.schedules:
        print(
            f"To move its {counted(server.schedules, 'schedule')}: cicada move_schedules "
            f"--from_server_id={server.server_id} --to_server_id=N --force"
        )
