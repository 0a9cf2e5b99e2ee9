"""Every operation, page and API route, with each role, in the fleet and in a team.

What is new is walked by itself, and is expected to be for the fleet's admins until it is listed
here. Each request is undone before the next, so that all of them meet the same fleet.
"""

import inspect
import re
from contextlib import contextmanager
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from cicada.config import load_config
from cicada.core.errors import CicadaError, DatabaseError, NotAllowedError
from cicada.operations.fleet import TOKEN_ROLES, Caller, Fleet, NodeRun, Selector
from cicada.store.schema import table_names
from cicada.web.app import create_app
from cicada.web.remedies import REMEDIES
from tests.teams import world
from tests.teams.world import ABSENT, FLEETS, MARK, OURS, THEIRS

# The least role that may ask for each operation, in a team as in the fleet.
OPEN_TO_TEAMS = {
    "viewer": """
        list_schedule_ids list_schedules list_definitions find_schedules get_definition
        show_schedule schedule_version due_this_minute next_up complete_schedule_id list_changes
        list_runs get_run latest_run_id recent_results last_results recent_skips read_output
        follow_output follow_attempts list_lost_runs find_target preview_retry gap_of_run
        list_servers get_server find_node deserted_by drain_progress list_limits get_limit
        list_teams get_team list_troubles fleet_status explain_schedule show_pipeline
        fleet_activity expected_jobs list_alerts list_mutes forecast list_blocklist
        export_schedules database_time with_unstarted_ticks list_calendars show_calendar
        packed_calendar list_freezes follow_nodes show_command
    """,
    "operator": """
        pause_schedules resume_schedules abort_schedules restart_schedules kill_schedules
        run_schedule retry_run abort_run backfill_schedule dismiss_run mute_alerts unmute_alerts
        create_freeze delete_freeze abort_command
    """,
    "admin": """
        preview_ticks upsert_schedule create_schedule edit_schedule save_schedules delete_schedule
        move_schedules revert_change release_run spread_schedules apply_schedules read_imported
        possible_doubles write_imported switch_imported create_token list_tokens revoke_token
        run_command
        ping_address
    """,
}
FLEET_ONLY = {"viewer": "wait_until_drained"}
# They take a secret in place of a role, or tell only whether the database answers.
NEED_NO_ROLE = """
    check_health caller_with_token caller_with_session open_session end_session begin_submission
    end_submission choose_team
"""
# All teams share one set of ids, so making a schedule shows that its id is taken.
TAKE_AN_ID = {
    *("upsert_schedule", "create_schedule", "save_schedules", "apply_schedules", "write_imported"),
    "POST /api/v1/schedules",
}

# Any other GET is for viewers, and any other request for the fleet's admins.
ROUTES_FOR_TEAMS = {
    "operator": """
        (POST /do/|POST /api/v1/(schedules|runs)/.*/)(run|retry|backfill|abort|pause|resume|dismiss)
        POST /do/(run_from|abort_run|mute|unmute|create_freeze|delete_freeze)
        (POST|DELETE) /api/v1/(mutes|freezes).*
        GET /confirm/(run|backfill|abort|pause|resume|retry|dismiss|mute|unmute)_.*
        GET /confirm/(create|delete)_freeze
        POST (/do/abort_command|/api/v1/commands/.*/abort)
    """,
    "admin": """
        (POST|PATCH|DELETE) /api/v1/schedules(/.schedule_id.)?
        GET /api/v1/ping_addresses/.*
        POST /api/v1/.*/(move|release|revert)
        GET /run_command|POST (/do/run_command|/api/v1/commands)
        POST /do/(release|enable|delete|revert|create_token|revoke_token)
        (GET|POST) /(edit|preview|move|tokens)
        GET /confirm/(upsert_schedule|move_schedules|release_run)
    """,
}
# These have tests of their own, and call only the operations above.
SIGNING_IN = ("/healthz", "/sign_in", "/do/sign_out", "/do/choose_team", "/api/v1/operations")
# A team's statements can't name these.
CLOSED_TABLES = """
    alert_senders cicada_routines join_tokens pending_alerts pool_readers retention_sweeps
    pinged_runs taken_copies web_sessions web_submissions
"""
# No team may change any row of these.
FLEETS_TABLES = (
    "servers",
    "agents",
    "limits",
    "teams",
    "snapshots",
    "alerts",
    "alert_channels",
    "calendars",
    "calendar_days",
)

FIELDS = {"exec_command": "true", "interval_mask": "@daily"}
# Instants, ages, random ids and secrets.
_VARYING = re.compile(
    r"datetime\.datetime\([^)]*\)|\d{4}-\d\d-\d\d[ T][\d:.+]+|[0-9a-f-]{32,}|cicada_[\w-]{43}"
    r"|command:[0-9a-f]{16}"
    r"|0x[0-9a-f]+|(mute|freeze)_id.{1,3}\d{1,3}\b|<time.*?</time>|\d+(\.\d+)?e\+\d+|\d+[dhms]\b"
)


class OneTransaction(Fleet):
    """Keeps even the pages' calls in the test's transaction."""

    @contextmanager
    def on_one_connection(self):
        yield self


class Walker:
    def __init__(self, connection, config, folder):
        self.cursor = connection.cursor()
        self.login = OneTransaction(config).within(connection)
        self.app = create_app(self.login)
        self.client = TestClient(self.app, follow_redirects=False)
        self.folder = folder
        world.add_ours(self.cursor)
        self.tokens = {
            (team, role): self.login.create_token(f"{team or MARK}-{role}-caller", role, team=team)
            for team in (None, OURS.team)
            for role in TOKEN_ROLES
        }
        self.callers = {who: self.login.caller_with_token(t) for who, t in self.tokens.items()}
        self.server = self.login.get_server(OURS.server_id)
        self.cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        rows = " UNION ALL ".join(
            f"SELECT t::text FROM public.{name} t"
            + f" WHERE strpos(t::text, '{MARK}') > 0 AND t::text !~ 'billing'"
            * (name not in FLEETS_TABLES)
            for (name,) in self.cursor.fetchall()
        )
        self.cursor.execute(f"PREPARE not_ours AS {rows} ORDER BY 1")

    def not_ours(self):
        self.cursor.execute("EXECUTE not_ours")
        return self.cursor.fetchall()

    def attempt(self, who, step, things, unchanged=None):
        """Its status and its answer."""
        self.cursor.execute("SAVEPOINT attempt")
        status, text = step.take(self, who, things)
        assert unchanged is None or self.not_ours() == unchanged, f"{step} changed others' rows"
        self.cursor.execute("ROLLBACK TO attempt; RELEASE attempt")
        return status, _VARYING.sub("", text)


class Call:
    """An operation, with its required arguments and at most one other."""

    def __init__(self, name, parameters):
        self.name, self.parameters = name, parameters
        self.is_for_teams = bool(_role_among(OPEN_TO_TEAMS, name))
        self.role = _role_among(OPEN_TO_TEAMS, name) or _role_among(FLEET_ONLY, name) or "admin"
        self.only_reads, self.names_things = self.role == "viewer", bool(parameters)

    def __repr__(self):
        return f"{self.name}({', '.join(self.parameters)})"

    def take(self, walker, who, things):
        fleet = walker.login.on_behalf_of(walker.callers[who])
        try:
            getattr(Fleet, self.name).require_of(fleet.caller)
        except NotAllowedError:
            values = {}  # The call itself must refuse, before it looks at any argument.
        else:
            if not self.is_for_teams:
                return "allowed", ""
            values = {name: self._value(name, walker, things) for name in self.parameters}
        try:
            return "done", repr(getattr(fleet, self.name)(**values))
        except NotAllowedError as error:
            return "refused", str(error)
        except DatabaseError:
            raise
        except CicadaError as error:
            return type(error).__name__, str(error)

    def _value(self, name, walker, things):
        schedule_id = things.schedule_id
        if name == "files":
            path = walker.folder / "jobs.yml"
            path.write_text(f"schedules: {{{schedule_id}: {FIELDS | {'team': OURS.team}}}}")
            return walker.login.read_schedule_files([str(path)], "repo")
        if name == "nodes":
            return [NodeRun("", None, things.run_id, schedule_id, "waiting", *[None] * 4)]
        particular = {
            ("release_run", "run_id"): things.lost_run_id,
            ("abort_run", "run_id"): things.lost_run_id,
            ("get_team", "name"): things.team or "none",
            ("find_node", "name"): things.hostname,
            ("create_token", "name"): "new",
            ("create_token", "team"): things.team or "",
            ("revoke_token", "name"): things.token,
            ("delete_schedule", "schedule_id"): f"{schedule_id}-paused",
        }
        usual = things._asdict() | {
            **dict.fromkeys(("prefix", "search"), schedule_id),
            **dict.fromkeys(("schedule_ids", "tags"), [schedule_id]),  # noqa: RUF024
            **dict.fromkeys(("from_server_ids", "to_server_ids"), [things.server_id]),  # noqa: RUF024
            **dict.fromkeys(("batch", "changes"), {schedule_id: FIELDS}),  # noqa: RUF024
            **dict.fromkeys(("commit", "enable", "prune"), True),
            **dict.fromkeys(("limit", "minutes"), 60),
            **dict.fromkeys(("start", "end", "at"), "2020-02-29 00:00"),
            "selector": Selector([schedule_id]),
            "to_server_id": things.server_id,
            "given": FIELDS,
            "only_new": False,
            "until": timedelta(hours=1),
            "role": "viewer",
            "name": "shared",
            "reason": "why",
            "expected": None,
            "server": walker.server._replace(server_id=things.server_id),
            "write": lambda *_data: None,
            "arguments": ["true"],
            "server_ids": [things.server_id],
        }
        return particular[self.name, name] if (self.name, name) in particular else usual[name]


class Request:
    """A page, a form or a request of the API."""

    names_things = True

    def __init__(self, method, path):
        self.method, self.path, self.name = method, path, f"{method} {path}"
        roles = (
            role
            for role, patterns in ROUTES_FOR_TEAMS.items()
            if any(re.fullmatch(each.strip(), self.name) for each in patterns.splitlines())
        )
        is_reading = method == "GET" and not path.startswith("/confirm/")
        role = next(roles, "viewer" if is_reading else None)
        self.is_for_teams, self.role, self.only_reads = bool(role), role or "admin", method == "GET"

    def __repr__(self):
        return self.name

    def take(self, walker, who, things):
        ids = {
            "schedule_id": things.schedule_id,
            "run_id": things.lost_run_id if "release" in self.path else things.run_id,
            "server_id": things.server_id,
            "change_id": things.change_id,
            "mute_id": things.mute_id,
            "freeze_id": things.freeze_id,
            "command_id": things.command_id,
            "name": (things.team or "none") if "team" in self.path else "shared",
        }
        query = ids | {"to_server_id": things.server_id, "pipeline": things.schedule_id}
        query |= {"version": things.change_id, "shown": "now", "is_enabled": 1}
        query |= {"name": things.token} if "token" in self.path else {}
        period = {"from": "2020-02-29", "to": "2020-02-29"}
        body = {
            "backfill": period,
            "commands": {"command": ["true"], "server_id": [things.server_id]},
            "move": {"to_server_id": things.server_id},
            "mutes": {"until": "1h", "schedule_id": things.schedule_id},
            "freezes": {"until": "1h", "reason": "why", "schedule_id": things.schedule_id},
            "schedules": FIELDS | {"schedule_id": things.schedule_id},
        }.get(self.path.rpartition("/")[2], {"max_runs": 1} if "/limits/" in self.path else {})
        form = period | {"until": "1h", "name": "new", "role": "viewer", "tags": "x"}
        if "freeze" in self.path:
            form = {"until": "1h", "reason": "why", "schedule_id": things.schedule_id}
        if "run_command" in self.path:
            form = {"command": "true", "server_id": things.server_id}
        walker.client.cookies.clear()
        sent = {"json": body} if "/api/" in self.path else {"data": form}
        answer = walker.client.request(
            self.method,
            self.path.format(**ids),
            params=query if self.names_things else None,
            headers={"Authorization": f"Bearer {walker.tokens[who]}"},
            **({} if self.only_reads else sent),
        )
        assert answer.status_code < 500, (self, answer.text)
        text = answer.text + answer.headers.get("set-cookie", "")
        return "refused" if answer.status_code == 403 else answer.status_code, text


class BareRequest(Request):
    """The same with no filter."""

    names_things = False


def _role_among(roles, name):
    return next((role for role, names in roles.items() if name in names.split()), None)


def _calls():
    filters = {*OURS._fields, "schedule_ids", "tags", "search", "to_server_id", "at", "prune"}
    filters |= {"server_ids"}
    for name, operation in Fleet.operations().items():
        if operation.is_local or operation.role == "login" or name in NEED_NO_ROLE.split():
            continue
        _, *parameters = inspect.signature(operation.function).parameters.values()
        required = [each.name for each in parameters if each.default is each.empty]
        yield Call(name, required)
        for each in parameters:
            if each.name in filters and each.name not in required:
                yield Call(name, [*required, each.name])


def _requests(routes, prefix=""):
    for route in routes:
        if inner := getattr(route, "original_router", None):
            yield from _requests(inner.routes, prefix + route.include_context.prefix)
        elif hasattr(route, "methods") and not route.path.startswith(SIGNING_IN):
            path = re.sub(r":\w+}", "}", prefix + route.path)
            asked = [name for name, ways in REMEDIES.items() if not all(each.page for each in ways)]
            for each in dict.fromkeys(path.replace("{command_name}", name) for name in asked):
                yield from (Request(method, each) for method in sorted(route.methods))
            if "GET" in route.methods and "{" not in path:
                yield BareRequest("GET", path)


@pytest.fixture
def walker(fleet, tmp_path):
    node = fleet.node(register=False)
    with fleet.connect() as connection:
        walker = Walker(connection, load_config(str(node.config_path)), tmp_path)
        with walker.client:
            yield walker


@pytest.fixture(params=["operations", "routes"])
def steps(request, walker):
    found = list(_calls() if request.param == "operations" else _requests(walker.app.routes))
    assert len(found) > 100
    return found


def test_each_role_gets_only_its_own_and_other_teams_look_absent(walker, steps, monkeypatch):
    monkeypatch.setattr("cicada.web.timeline.QUICK_SECONDS", 60)  # It waits for the forecast.
    faults = []
    reads = [step for step in steps if step.is_for_teams and step.only_reads]
    while_alone = {step: walker.attempt((OURS.team, step.role), step, OURS)[1] for step in reads}
    world.add_theirs(walker.cursor)
    before = walker.not_ours()

    for step in steps:
        faults += _open_to_too_many(walker, step)
        fleets, _ = walker.attempt((None, step.role), step, OURS)
        if fleets == "refused":
            faults.append(f"{step} is closed to the fleet's {step.role}")
        if step.is_for_teams:
            unchanged = None if step.only_reads else before
            status, text = walker.attempt((OURS.team, step.role), step, OURS, unchanged)
            if status != fleets:
                faults.append(f"{step} gives a team {status}, and the fleet {fleets}: {text[:200]}")
            alone = while_alone.get(step, text)
            if MARK in text or text != alone:
                faults.append(f"{step} shows that there are others: {_difference(alone, text)}")
            faults += _reaching_others(walker, step, unchanged)
    assert not faults, "\n".join(faults)


def _open_to_too_many(walker, step):
    rank = TOKEN_ROLES.index(step.role)
    refused = [(team, role) for team in (None, OURS.team) for role in TOKEN_ROLES[:rank]]
    refused += [(OURS.team, role) for role in TOKEN_ROLES[rank:] if not step.is_for_teams]
    for who in refused:
        if walker.attempt(who, step, OURS)[0] != "refused":
            yield f"{step} is open to {who}"


def _reaching_others(walker, step, unchanged):
    """Even a team's admin gets the answer that it would get for ids that nobody has."""
    if not step.names_things:
        return
    admin = OURS.team, "admin"
    status, text = walker.attempt(admin, step, THEIRS, unchanged)
    if unchanged:
        walker.attempt(admin, step, FLEETS, unchanged)
    if step.name not in TAKE_AN_ID:
        nothing = walker.attempt(admin, step, ABSENT)
        if (status, text := _as_if_absent(text)) != nothing:
            yield f"{step} tells theirs from none: {_difference(nothing[1], text)}"


def _as_if_absent(text):
    for theirs, absent in zip(THEIRS, ABSENT, strict=True):
        text = text.replace(str(theirs), str(absent))
    return text


def _difference(one, other):
    at = next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    return f"{one[max(at - 60, 0) : at + 60]!r} and {other[max(at - 60, 0) : at + 60]!r}"


def test_the_rest_needs_a_login_or_a_secret():
    fleet = Fleet().on_behalf_of(Caller("admin", "admin"))
    for name, operation in Fleet.operations().items():
        assert (operation.role == "anyone") == (name in NEED_NO_ROLE.split()), name
        if operation.is_local or operation.role == "login":
            with pytest.raises(NotAllowedError):
                getattr(fleet, name)()


def test_each_table_is_fenced_or_closed(fleet):
    def names(statement):
        return {row[0] for row in fleet.sql(statement)}

    tables = names("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert tables <= set(table_names())
    fenced = names("SELECT viewname FROM pg_views WHERE schemaname = 'cicada_team'")
    assert tables - fenced == set(CLOSED_TABLES.split())
    # Only the views of the tables, and the listed routines, reach outside the schema.
    reaching = names(
        "SELECT view_name FROM information_schema.view_table_usage"
        " WHERE (view_schema, table_schema) = ('cicada_team', 'public')"
    )
    assert reaching == tables & fenced
    assert names(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'cicada_team'::regnamespace"
        " AND (prosecdef OR concat(prosrc, proconfig) ~ 'public[.,]')"
    ) == names("SELECT unnest(routines) FROM cicada_team_routines()")
