"""Making, listing and revoking tokens."""

import pytest

from cicada.core.errors import NotSignedInError
from cicada.operations.access.tokens import caller_with_token
from cicada.store.connection.database import Database


def test_a_token_is_shown_once_and_ends_when_revoked_or_expired(cli, fleet):
    (token,) = cli("create_token", "--name=ci", "--role=Operator").splitlines()
    brief = cli("create_token", "--name=brief", "--role=viewer", "--expires_in=1h").strip()
    assert token[7:] not in str(fleet.sql("TABLE tokens")) + cli("list_tokens")
    assert "already" in cli.error(1, "create_token", "--name=CI", "--role=admin")
    with Database(fleet.settings) as database:
        assert caller_with_token(database, token) == ("ci", "operator")
        assert caller_with_token(database, brief) == ("brief", "viewer")
        assert all(each["last_used_at"] for each in cli.json("list_tokens"))
        cli("revoke_token", "--name=ci")
        fleet.sql("UPDATE tokens SET expires_at = expires_at - interval '1 h'")
        for each in (token, brief, fleet.value("SELECT token_hash FROM tokens")):
            with pytest.raises(NotSignedInError):
                caller_with_token(database, each)
    assert cli("create_token", "--name=ci", "--role=viewer").strip() != token


def test_slips_make_no_token(cli):
    assert "viewer, operator, admin" in cli.error(2, "create_token", "--name=a", "--role=root")
    assert "--name" in cli.error(2, "create_token", "--name=", "--role=admin")
    assert "cicada_abc" not in cli.error(1, "revoke_token", "--name=cicada_abc")
    assert cli.json("list_tokens") == []
