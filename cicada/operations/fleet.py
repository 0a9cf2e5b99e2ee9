"""`Fleet`, through which every front end does each read and write, and the types that it uses.

The command line, the web server and the Python client import nothing else from `operations`, and
nothing from `store`. Import-linter checks that.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from psycopg2.extensions import connection

from cicada.config import Config
from cicada.core.errors import ConfigError
from cicada.core.messages import Argument
from cicada.operations import browsing, limits, teams
from cicada.operations.access import people, submissions, tokens
from cicada.operations.access.people import PERSON_SESSION_LIFETIME
from cicada.operations.access.tokens import LONGEST_PERSONAL_LIFETIME, SESSION_LIFETIME
from cicada.operations.browsing import PAGE_LENGTH, STATES
from cicada.operations.calendars import reading as calendars
from cicada.operations.calendars.reading import CalendarDetails
from cicada.operations.callers import ANYONE, TOKEN_ROLES, Caller, Role, this_person
from cicada.operations.caveats import caveats_of
from cicada.operations.context import Context, Lender, Site
from cicada.operations.declaring import DeferredModule, Operation
from cicada.operations.health import status
from cicada.operations.health.status import FleetStatus
from cicada.operations.health.troubles import listing as troubles
from cicada.operations.health.troubles.kinds import KINDS as TROUBLE_KINDS
from cicada.operations.health.troubles.listing import Trouble, tally_of
from cicada.operations.limits import Limit
from cicada.operations.nodes import drain, servers, this_machine
from cicada.operations.nodes.drain import Awaited
from cicada.operations.nodes.servers import SERVER_SETTINGS, node_state
from cicada.operations.pipelines.states import kind_of_state
from cicada.operations.runs import archive, by_node, gaps, one_offs, output, redo, requests, targets
from cicada.operations.runs.archive import ArchiveCounts
from cicada.operations.runs.following import Follower
from cicada.operations.runs.gaps import Dismissed
from cicada.operations.runs.notes import request_notes
from cicada.operations.runs.one_offs import OneOff
from cicada.operations.runs.redo import Backfill
from cicada.operations.runs.requests import Request
from cicada.operations.runs.targets import Target
from cicada.operations.runs.waits import reason_for_wait
from cicada.operations.schedules import (
    changes,
    completion,
    controls,
    freezes,
    moves,
    preview,
    reports,
    saving,
)
from cicada.operations.schedules.change_words import differences_of, story_of, subject_of
from cicada.operations.schedules.controls import Pauses
from cicada.operations.schedules.editing import MOST_TICKS_UNASKED
from cicada.operations.schedules.moves import Move, MovePreview
from cicada.operations.schedules.preview import on_calendar_in_words, when_in_words
from cicada.operations.schedules.reports import SUMMARISED, Details, Summary
from cicada.operations.schedules.selection import Selector
from cicada.operations.schedules.ticks import NextPairs, PairedTick
from cicada.store.connection.caller_transaction import CallerTransaction
from cicada.store.connection.checked import CheckedDatabase
from cicada.store.connection.database import Database, actor_setting
from cicada.store.queries.alerts import LoggedAlert, Mute, mutes
from cicada.store.queries.browsing import last_results, next_up, recent_results
from cicada.store.queries.calendars import Calendar
from cicada.store.queries.changes import Change, version_of
from cicada.store.queries.controls import Aborted
from cicada.store.queries.crontabs import with_unstarted_ticks
from cicada.store.queries.freezes import Freeze
from cicada.store.queries.joining import list_join_tokens
from cicada.store.queries.lost_runs import list_lost_runs
from cicada.store.queries.one_offs import NodeRun
from cicada.store.queries.runs import ActiveRun, recent_skips
from cicada.store.queries.schedules import LastRun, list_names
from cicada.store.queries.servers import Server
from cicada.store.queries.status import Excerpt, PausedSchedule
from cicada.store.queries.teams import Team
from cicada.store.queries.troubles import gap_of_run

# These are slow to import, and most commands need none of them. Their types are only for
# annotations.
if TYPE_CHECKING:
    from cicada.operations.calendars import saving as saving_calendars
    from cicada.operations.crontab import doubles, imported, switching
    from cicada.operations.crontab.importing import ImportPlan
    from cicada.operations.files import apply, export, sources
    from cicada.operations.files.apply import ApplyPreview
    from cicada.operations.health import activity, alerts, chores, doctor, explain
    from cicada.operations.health.activity import Activity, Expected, Lane
    from cicada.operations.load import forecast, shifts, spreading
    from cicada.operations.load.forecast import NodeForecast
    from cicada.operations.load.load_change import NodeChange
    from cicada.operations.load.shifts import Shifted
    from cicada.operations.nodes import joining
    from cicada.operations.pipelines import view
    from cicada.operations.pipelines.view import Cell, Pipeline, PipelineSchedule, Round
    from cicada.operations.remote import Remote
    from cicada.operations.runs import local_run, pings
    from cicada.operations.setup import database
    from cicada.operations.setup.adoption import Adoption
    from cicada.operations.timers import importing as timers
else:
    saving_calendars = DeferredModule("calendars.saving")
    doubles = DeferredModule("crontab.doubles")
    imported = DeferredModule("crontab.imported")
    switching = DeferredModule("crontab.switching")
    timers = DeferredModule("timers.importing")
    apply = DeferredModule("files.apply")
    export = DeferredModule("files.export")
    sources = DeferredModule("files.sources")
    activity = DeferredModule("health.activity")
    alerts = DeferredModule("health.alerts")
    chores = DeferredModule("health.chores")
    doctor = DeferredModule("health.doctor")
    explain = DeferredModule("health.explain")
    forecast = DeferredModule("load.forecast")
    shifts = DeferredModule("load.shifts")
    spreading = DeferredModule("load.spreading")
    joining = DeferredModule("nodes.joining")
    view = DeferredModule("pipelines.view")
    local_run = DeferredModule("runs.local_run")
    pings = DeferredModule("runs.pings")
    database = DeferredModule("setup.database")

# Besides Fleet: what operations take and give, and pure functions of those.
__all__ = [
    "ANYONE",
    "LONGEST_PERSONAL_LIFETIME",
    "MOST_TICKS_UNASKED",
    "PAGE_LENGTH",
    "PERSON_SESSION_LIFETIME",
    "SERVER_SETTINGS",
    "SESSION_LIFETIME",
    "STATES",
    "SUMMARISED",
    "TOKEN_ROLES",
    "TROUBLE_KINDS",
    "Aborted",
    "ActiveRun",
    "Activity",
    "Adoption",
    "ApplyPreview",
    "ArchiveCounts",
    "Awaited",
    "Backfill",
    "Calendar",
    "CalendarDetails",
    "Caller",
    "Cell",
    "Change",
    "Details",
    "Dismissed",
    "Excerpt",
    "Expected",
    "Fleet",
    "FleetStatus",
    "Follower",
    "Freeze",
    "ImportPlan",
    "Lane",
    "LastRun",
    "Limit",
    "LoggedAlert",
    "Move",
    "MovePreview",
    "Mute",
    "NextPairs",
    "NodeChange",
    "NodeForecast",
    "NodeRun",
    "OneOff",
    "PairedTick",
    "PausedSchedule",
    "Pauses",
    "Pipeline",
    "PipelineSchedule",
    "Request",
    "Role",
    "Round",
    "Selector",
    "Server",
    "Shifted",
    "Summary",
    "Target",
    "Team",
    "Trouble",
    "caveats_of",
    "differences_of",
    "kind_of_state",
    "node_state",
    "on_calendar_in_words",
    "reason_for_wait",
    "request_notes",
    "story_of",
    "subject_of",
    "tally_of",
    "when_in_words",
]  # fmt: skip


class Fleet:
    """Everything that can be asked of a fleet, on behalf of one caller.

    Each call checks the caller's role, and lends the operation a connection on which changes are
    recorded under the caller's name. `show_env=True` needs `admin` wherever it is given. A fleet is
    safe to share between threads, and to go on using after a fork.

    A fleet that goes `through` a web server sends it each call that is not local. The web server
    makes the same call on its own fleet, on behalf of the token.
    """

    # Schedules
    list_schedule_ids = Operation(list_names, "viewer")
    list_schedules = Operation(reports.list_schedules, "viewer")
    list_definitions = Operation(reports.list_definitions, "viewer")
    find_schedules = Operation(browsing.find_schedules, "viewer")
    get_definition = Operation(reports.get_definition, "viewer")
    show_schedule = Operation(reports.schedule_details, "viewer")
    # Read it before the schedule, so that an edit between the two reads counts as unseen.
    schedule_version = Operation(version_of, "viewer")
    due_this_minute = Operation(reports.due_this_minute, "viewer")
    next_up = Operation(next_up, "viewer")
    preview_ticks = Operation(preview.preview_ticks, "admin")
    complete_schedule_id = Operation(completion.schedule_ids_starting_with, "viewer")
    pause_schedules = Operation(controls.pause_schedules, "operator")
    resume_schedules = Operation(controls.resume_schedules, "operator")
    abort_schedules = Operation(controls.abort_schedules, "operator")
    restart_schedules = Operation(controls.restart_schedules, "operator")
    kill_schedules = Operation(controls.kill_schedules, "operator")
    upsert_schedule = Operation(saving.upsert_schedule, "admin")
    create_schedule = Operation(saving.create_schedule, "admin")
    edit_schedule = Operation(saving.edit_schedule, "admin")
    save_schedules = Operation(saving.save_schedules, "admin")
    delete_schedule = Operation(saving.delete_schedule, "admin")
    move_schedules = Operation(moves.move_schedules, "admin")
    list_changes = Operation(browsing.list_changes, "viewer")
    revert_change = Operation(changes.revert_change, "admin")

    # Runs. A run with parameters of its own needs `admin`, to start it and to retry it.
    list_runs = Operation(browsing.list_runs, "viewer")
    get_run = Operation(requests.get_run, "viewer")
    latest_run_id = Operation(requests.latest_run_id, "viewer")
    recent_results = Operation(recent_results, "viewer")
    last_results = Operation(last_results, "viewer")
    recent_skips = Operation(recent_skips, "viewer")
    read_output = Operation(output.read_output, "viewer")
    follow_output = Operation(output.follow_output, "viewer")
    follow_attempts = Operation(output.follow_attempts, "viewer")
    follow_nodes = Operation(by_node.follow_nodes, "viewer")
    list_lost_runs = Operation(list_lost_runs, "viewer")
    find_target = Operation(targets.find_target, "viewer")
    preview_retry = Operation(redo.preview_retry, "viewer")
    run_schedule = Operation(requests.request_run, "operator")
    retry_run = Operation(redo.retry_run, "operator")
    abort_run = Operation(requests.abort_run, "operator")
    backfill_schedule = Operation(redo.backfill_schedule, "operator")
    gap_of_run = Operation(gap_of_run, "viewer")
    dismiss_run = Operation(gaps.dismiss_run, "operator")
    release_run = Operation(requests.release_run, "admin")
    archive_schedule_log = Operation(archive.archive_schedule_log, "admin")

    # One-off commands
    run_command = Operation(one_offs.run_command, "admin")
    show_command = Operation(one_offs.show_command, "viewer")
    abort_command = Operation(one_offs.abort_command, "operator")

    # Jobs that run elsewhere. A ping's key stands in for a role, so no token may send one.
    ping_address = Operation(pings.ping_address, "admin")
    admit_ping = Operation(pings.admit_ping, "login")
    record_ping = Operation(pings.record_ping, "login")

    # Nodes
    list_servers = Operation(servers.list_servers, "viewer")
    get_server = Operation(servers.get_server, "viewer")
    find_node = Operation(servers.find_node, "viewer")
    deserted_by = Operation(drain.deserted_by, "viewer")
    drain_progress = Operation(drain.drain_progress, "viewer")
    wait_until_drained = Operation(drain.wait_for_jobs, "viewer")
    update_server = Operation(servers.update_server, "admin")
    drain_server = Operation(drain.stop_claims, "admin")
    delete_server = Operation(servers.delete_server, "admin")
    revoke_server = Operation(joining.revoke_server, "admin")
    stop_agent = Operation(servers.stop_agent, "admin")

    # Limits
    list_limits = Operation(limits.list_limits, "viewer")
    get_limit = Operation(limits.get_limit, "viewer")
    upsert_limit = Operation(limits.upsert_limit, "admin")
    delete_limit = Operation(limits.delete_limit, "admin")

    # Teams. `team_rights.py` says which operations their members may ask for.
    list_teams = Operation(teams.list_teams, "viewer")
    get_team = Operation(teams.get_team, "viewer")
    upsert_team = Operation(teams.upsert_team, "admin")
    delete_team = Operation(teams.delete_team, "admin")

    # Calendars and freezes
    list_calendars = Operation(calendars.list_calendars, "viewer")
    show_calendar = Operation(calendars.show_calendar, "viewer")
    packed_calendar = Operation(calendars.packed_calendar, "viewer")
    upsert_calendar = Operation(saving_calendars.upsert_calendar, "admin")
    delete_calendar = Operation(saving_calendars.delete_calendar, "admin")
    list_freezes = Operation(freezes.list_freezes, "viewer")
    create_freeze = Operation(freezes.create_freeze, "operator")
    delete_freeze = Operation(freezes.delete_freeze, "operator")

    # Health and alerts
    check_health = Operation(status.check_health, "anyone")
    list_troubles = Operation(troubles.list_troubles, "viewer")
    fleet_status = Operation(status.fleet_status, "viewer")
    explain_schedule = Operation(explain.explain_schedule, "viewer")
    show_pipeline = Operation(view.show_pipeline, "viewer")
    fleet_activity = Operation(activity.fleet_activity, "viewer")
    expected_jobs = Operation(activity.expected_jobs, "viewer")
    list_alerts = Operation(alerts.list_alerts, "viewer")
    list_mutes = Operation(mutes, "viewer")
    mute_alerts = Operation(alerts.mute_alerts, "operator")
    unmute_alerts = Operation(alerts.unmute_alerts, "operator")

    # Load
    forecast = Operation(forecast.forecast, "viewer")
    list_blocklist = Operation(shifts.list_blocklist, "viewer")
    spread_schedules = Operation(spreading.spread_schedules, "admin")
    optimise_shifts = Operation(shifts.optimise, "admin")
    roll_back_shifts = Operation(shifts.roll_back, "admin")
    block_shifts = Operation(shifts.block, "admin")
    unblock_shifts = Operation(shifts.unblock, "admin")

    # Files of schedules
    export_schedules = Operation(export.export_schedules, "viewer")
    apply_schedules = Operation(apply.apply_schedules, "admin")

    # The fleet's side of importing a crontab. What reads the values of `env` needs `admin`.
    database_time = Operation(imported.database_time, "viewer")
    with_unstarted_ticks = Operation(with_unstarted_ticks, "viewer")
    read_imported = Operation(imported.read_imported, "admin")
    possible_doubles = Operation(doubles.possible_doubles, "admin")
    write_imported = Operation(imported.write_imported, "admin")
    switch_imported = Operation(imported.switch_imported, "admin")

    # Tokens and sessions
    caller_with_token = Operation(tokens.caller_with_token, "anyone")
    caller_with_session = Operation(tokens.caller_with_session, "anyone")
    open_session = Operation(tokens.open_session, "anyone")
    end_session = Operation(tokens.end_session, "anyone")
    begin_submission = Operation(submissions.begin_submission, "anyone")
    end_submission = Operation(submissions.end_submission, "anyone")
    choose_team = Operation(people.choose_team, "anyone")
    sign_in_person = Operation(people.sign_in_person, "login")
    # Below `admin`, these are only for a person, and only for that person's own tokens.
    create_token = Operation(tokens.create_token, "viewer")
    list_tokens = Operation(tokens.list_tokens, "viewer")
    revoke_token = Operation(tokens.revoke_token, "viewer")
    create_join_token = Operation(joining.create_join_token, "admin")
    list_join_tokens = Operation(list_join_tokens, "admin")
    revoke_join_token = Operation(joining.revoke_join_token, "admin")

    # This machine
    do_chores = Operation(chores.do_chores, "login", is_local=True)
    read_root_certificate = Operation(joining.read_root_certificate, "login", is_local=True)
    join_fleet = Operation(joining.join_fleet, "login", is_local=True)
    register_server = Operation(this_machine.register_server, "login", is_local=True)
    this_server_id = Operation(this_machine.this_server_id, "login", is_local=True)
    agent_line = Operation(this_machine.agent_line, "login", is_local=True)
    install_agent_line = Operation(this_machine.install_agent_line, "login", is_local=True)
    worker_connections = Operation(this_machine.worker_connections, "login", is_local=True)
    exec_schedule = Operation(local_run.exec_schedule, "login", is_local=True)
    import_crontab = Operation(switching.import_crontab, "login", is_local=True)
    import_timers = Operation(timers.import_timers, "login", is_local=True)
    give_back_crontab = Operation(switching.give_back_crontab, "login", is_local=True)
    read_schedule_files = Operation(sources.read_schedule_files, "login", is_local=True)
    check_schedule_files = Operation(sources.check_files, "login", is_local=True)
    doctor = Operation(doctor.doctor, "login", is_local=True)
    send_test_alert = Operation(alerts.send_test_alert, "login", is_local=True)
    ping_slack = Operation(alerts.ping_slack, "login", is_local=True)
    init_db = Operation(database.upgrade_db, "login", is_local=True)
    adopt_db = Operation(database.adopt_db, "login", is_local=True)
    start_local_db = Operation(database.start_local_db, "login", is_local=True)
    stop_local_db = Operation(database.stop_local_db, "login", is_local=True)
    local_db_config = Operation(database.local_db_config, "login", is_local=True)

    def __init__(
        self,
        config: Config | str | None = None,
        environment: str | None = None,
        *,
        actor: str | None = None,
    ) -> None:
        """For the config's own database login. A config that is given by its path, or left to be
        found, is loaded only when an operation needs it."""
        self._site = Site(config, environment)
        self._lend: Lender = self._lend_pooled
        self.caller = Caller(actor or this_person(), "login")
        self._find_remote: Callable[[], Remote | None] = lambda: None

    @classmethod
    def as_chosen(
        cls, config: str | None, environment: str | None, *, patience: float | None = None
    ) -> Self:
        """For a command: through the web server at $CICADA_URL, if that is set."""
        fleet = cls(config, environment)
        if not (url := os.environ.get("CICADA_URL")):
            return fleet
        if not (config or environment):
            return fleet.through(url, patience=patience)

        def refuse() -> None:
            # Either might be production, so neither is preferred.
            flag = Argument("config" if config else "environment")
            raise ConfigError("Both ", flag, " and $CICADA_URL say which fleet. Leave one out.")

        fleet._find_remote = refuse
        return fleet

    def through(self, url: str, token: str | None = None, *, patience: float | None = None) -> Self:
        """The same fleet by way of its web server, with that token or else $CICADA_TOKEN.

        Neither is looked at until an operation that is not local is called.
        """

        @cache
        def find_remote() -> "Remote":
            from cicada.operations.remote import Remote

            return Remote(url, token or os.environ.get("CICADA_TOKEN"), patience)

        other = copy(self)
        other._find_remote = find_remote
        return other

    def with_own_login(self) -> Self:
        """The same fleet by way of the config's database login, whatever $CICADA_URL says."""
        other = copy(self)
        other._find_remote = lambda: None
        return other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._site.close()

    @property
    def config(self) -> Config:
        return self._site.config

    @classmethod
    def operations(cls) -> dict[str, Operation[..., object]]:
        return {name: each for name, each in vars(cls).items() if isinstance(each, Operation)}

    def on_behalf_of(self, caller: Caller) -> Self:
        """The same fleet and connections, with that caller's role and name."""
        other = copy(self)
        other.caller = caller
        return other

    def within(self, theirs: connection) -> Self:
        """The same fleet, with each call a part of this connection's transaction."""

        @contextmanager
        def lend(actor: str) -> Iterator[Database]:
            joined = CallerTransaction(theirs, actor)
            with joined.transaction():
                yield joined

        return self._lending(lend)

    @contextmanager
    def on_one_connection(self) -> Iterator[Self]:
        """The same fleet for one thread, which keeps its first connection for all its calls."""
        with ExitStack() as exits:
            kept = cache(lambda: exits.enter_context(self._site.borrow()))
            yield self._lending(lambda actor: _in_name_of(actor, kept()))

    @contextmanager
    def checking(self, check: Callable[[], None]) -> Iterator[Self]:
        """The same fleet on a connection of its own, which calls `check` before each statement."""
        with CheckedDatabase(self.config.database, check) as own:
            yield self._lending(lambda actor: _in_name_of(actor, own))

    def _lending(self, lend: Lender) -> Self:
        other = copy(self)
        other._lend = lend
        return other

    @contextmanager
    def _lend_pooled(self, actor: str) -> Iterator[Database]:
        with self._site.borrow() as borrowed, _in_name_of(actor, borrowed):
            yield borrowed

    @contextmanager
    def _context(self) -> Iterator[Context]:
        with ExitStack() as exits:
            yield Context(self._site, self.caller, self._lend, exits, self._method_of)

    def _method_of(self, function: Callable[..., Any]) -> Callable[..., Any]:
        (operation,) = (
            each for each in self.operations().values() if each.is_declared_with(function)
        )
        return operation.__get__(self, type(self))


@contextmanager
def _in_name_of(actor: str, borrowed: Database) -> Iterator[Database]:
    with borrowed.local_settings(actor_setting(actor)):
        yield borrowed
