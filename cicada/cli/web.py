"""Commands for the web server and its tokens."""

from typing import Annotated

from cicada.cli.app import AsJson, Session, command, option, read_flag_value
from cicada.cli.render import print_json, print_table, shown
from cicada.core.values import read_positive_duration
from cicada.operations import tokens


@command
def create_token(
    session: Session,
    name: Annotated[str, option("name", "Whose it is. The history shows this.", "NAME")],
    role: Annotated[str, option("role", f"{', '.join(tokens.ROLES)}.", "ROLE")],
    expires_in: Annotated[str | None, option("expires_in", "Default: never.", "D")] = None,
) -> None:
    """Make a token for the web server, and print it. It can't be shown again."""
    lifetime = read_flag_value("expires_in", read_positive_duration, expires_in)
    with session.database() as database:
        print(tokens.create_token(database, name, role, lifetime))


@command
def list_tokens(session: Session, as_json: AsJson = False) -> None:
    """List tokens with their roles and last use."""
    with session.database() as database:
        found = tokens.list_tokens(database)
    if as_json:
        print_json([token._asdict() for token in found])
    else:
        print_table(["Name", "Role", "Created", "By", "Expires", "Last used", "Revoked"], found)


@command
def revoke_token(
    session: Session, name: Annotated[str, option("name", "From list_tokens.", "NAME")]
) -> None:
    """End a token and its sessions, at once."""
    with session.database() as database:
        tokens.revoke_token(database, name)
    print(f"Revoked {shown(name)}.")
