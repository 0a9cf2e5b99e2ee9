"""What the present state says of an instant for which nothing is recorded."""

from contextlib import suppress
from datetime import datetime
from itertools import product

from cicada.core.errors import BadInputError
from cicada.core.masks.ticks import Timing
from cicada.core.messages import AtShell, Command
from cicada.core.plan import earlier_timing
from cicada.core.schedule.fields import Schedule
from cicada.core.time.timeline import INSTANT
from cicada.core.wording import pool_name
from cicada.operations.health.explain.case import Case, TickReport, advise
from cicada.operations.health.explain.records import lost_span_finding, pause_in_words
from cicada.store.queries import history, offline, wise
from cicada.store.queries.history import Slot

_UNCLAIMED = ("waiting", "node_silent")
# These verdicts come from edits, which a node that is cut off has not heard of.
_EDITS = ("paused", "frozen", "disabled", "changed", "invalid", "server_disabled", "not_in_force")


def not_in_force(case: Case, schedule: Schedule, at: datetime) -> TickReport | None:
    """The reasons that hold whatever the mask is."""
    verb = "will not" if at > case.now else "did not"
    lead = f"{verb} run at {case.when(at)}"
    if not schedule.is_enabled:
        advice = advise("To enable it: ", case.command("upsert_schedule", is_enabled=1))
        return TickReport("disabled", f"{lead}: it is disabled", advice, _problem(case))
    since = case.timed_since
    if since and at < since and not history.has_any(case.database, case.schedule_id, at):
        evidence = (f"Its ticks count from {case.when(since)}, and nothing earlier is recorded.",)
        return TickReport("not_created", f"{lead}: it was not yet created or enabled", (), evidence)
    if case.timing is None or (case.problem and at > case.now):
        return invalid(case, lead)
    first, last = schedule.first_run_date, schedule.last_run_date
    if first and at < first:
        return TickReport("outside_dates", f"{lead}: its first_run_date is {case.when(first)}")
    if last and at > last:
        return TickReport("outside_dates", f"{lead}: its last_run_date is {case.when(last)}")
    return None


def invalid(case: Case, lead: str) -> TickReport:
    advice = advise("Mend it with: ", case.command("upsert_schedule"), AtShell(" ..."))
    return TickReport("invalid", f"{lead}: its row is invalid", advice, _problem(case))


def not_due(case: Case, schedule: Schedule, timing: Timing, at: datetime) -> TickReport:
    lead = f"{'is' if at > case.now else 'was'} not due at {case.when(at)}"
    if case.kind == "manual" and case.is_external:
        return TickReport("not_due", f"{lead}: it has no ticks, and each ping is a run")
    if case.kind in ("manual", "reboot"):
        cause = "on request" if case.kind == "manual" else "when its node boots"
        advice = advise("To run it now: ", case.command("run_schedule"))
        return TickReport("not_due", f"{lead}: it runs only {cause}", advice)
    around = filter(None, [timing.last_until(at), timing.first_from(at + INSTANT)])
    ticks = " and ".join(map(case.when, around))
    text = f"{lead}: the nearest ticks are {ticks}" if ticks else f"{lead}: it has no ticks"
    source = (
        "It takes its upstreams' ticks" if case.takes_ticks else f"Its mask is {schedule.mask!r}"
    )
    evidence = (f"{source}, in {case.zone}.", *_problem(case))
    return TickReport("not_due", text, (), evidence)


def unrecorded(case: Case, schedule: Schedule, slot: Slot | None, tick: datetime) -> TickReport:
    """Of a tick of today's mask. Without a slot, no node has the schedule at all."""
    lead, cursor = f"did not run at {case.when(tick)}", slot and slot.cursor
    if schedule.is_paused(tick):
        lead = lead.replace("did not", "will not") if tick > case.now else lead
        advice = advise("To resume it: ", case.command("resume_schedules"))
        is_still = schedule.is_paused(case.now)
        return TickReport(
            "paused", f"{lead}: {pause_in_words(case, schedule)}", advice if is_still else ()
        )
    if tick > case.now:
        return TickReport("future", f"is due at {case.when(tick)}, which lies in the future")
    if cursor and cursor.ticks_from and tick < cursor.ticks_from:
        text = f"{lead}: it was disabled then, timed differently, or not on that node"
        evidence = (f"Its ticks count from {case.when(cursor.ticks_from)}.",)
        return TickReport("not_in_force", text, (), evidence)
    if cursor and cursor.last_tick and tick <= cursor.last_tick:
        text = f"has no record of {case.when(tick)}, though its cursor has passed that tick"
        return TickReport("no_record", text, (), ("Rows may have been deleted from its history.",))
    if rewind := _after_rewind(case, slot, tick):
        return rewind
    if cursor and cursor.frozen_until(tick):
        return TickReport("frozen", f"{lead}: it was frozen")
    if cursor and any(pause.since <= tick < pause.until for pause in cursor.pauses):
        return TickReport("paused", f"{lead}: it was paused")
    if case.problem:
        return invalid(case, lead)
    return unclaimed(case, schedule, slot and slot.server_id, tick)


def _after_rewind(case: Case, slot: Slot | None, tick: datetime) -> TickReport | None:
    if held_until := history.held_until(case.database):
        text = (
            f"has no known run at {case.when(tick)} yet: the database went back, and starts wait "
            f"for the nodes to report what they ran, until {case.when(held_until)}"
        )
        return TickReport("waiting", text, advise("To see how that stands: ", Command("status")))
    for span in slot.cursor.pauses if slot else ():
        if span.since <= tick < span.until:
            is_lost = span.reason in ("restored", "uncertain")
            return lost_span_finding(case, tick, span.reason) if is_lost else None
    return None


def unless_offline(case: Case, finding: TickReport, tick: datetime) -> TickReport:
    """What a node starts from its own copy is not known here until it reports."""
    if tick + case.delay > case.now:
        return finding
    is_retimed = any(old.since <= tick for slot in case.slots for old in slot.cursor.superseded)
    is_due_to_edit = finding.verdict in _EDITS or is_retimed
    for hold in offline.offline_holds(case.database, schedule_id=case.schedule_id):
        is_open = hold.last_tick is None or hold.last_tick < tick
        is_unseen = is_due_to_edit and not hold.is_copy_current
        if is_open and (is_unseen or finding.verdict in _UNCLAIMED):
            node = case.node(hold.server_id)
            text = (
                f"may have run offline at {case.when(tick)}: {node} starts it from its own copy "
                "when cut off, and has yet to report on that tick"
            )
            evidence = (f"If not, it {finding.text}.", *finding.evidence)
            advice = advise(
                f"Ask again once {node} has reported.",
                AtShell(" If it does not, run there: ", Command("doctor")),
            )
            return TickReport("maybe_offline", text, advice, evidence, hold.server_id)
    return finding


def left_to_wise(case: Case, schedule: Schedule, tick: datetime | None) -> TickReport | None:
    """Its agent logs no ticks, only when each run began."""
    if tick is None or tick > case.now:
        return None
    if run := wise.run_in_minute(case.database, case.schedule_id, tick):
        text = (
            f"was started by Wise's agent on {case.node(run.server_id)} "
            f"at {case.when(run.start_time)} (run {run.run_id}: {run.status})"
        )
        return TickReport(run.status, text)
    server = case.server(schedule.server_id)
    if server and server.is_wise and schedule.is_enabled:
        text = (
            f"has no run that began in the minute of {case.when(tick)}: {server.hostname} runs "
            "Wise's agent, which records no reasons"
        )
        return TickReport("wise_node", text, advise("To see its runs: ", case.command("list_runs")))
    return None


def unclaimed(case: Case, schedule: Schedule, server_id: int | None, tick: datetime) -> TickReport:
    if case.is_external:
        return _unpinged(case, tick)
    lead = f"has not run its tick of {case.when(tick)}"
    evidence = ("No agent has accounted for the tick yet.",)
    server = case.server(server_id)
    tags = schedule.server_tags or ()
    nodes = case.all_servers.values() if server is None else ()
    members = [each for each in nodes if each.is_in_pool(tags, schedule.team)]
    if case.is_task and case.stored and case.stored.live_nodes == 0:
        advice = advise(
            AtShell(
                "Start one with: ",
                Command("run_worker", **({"team": schedule.team} if schedule.team else {})),
                otherwise="Start a worker for its task type.",
            )
        )
        return TickReport("no_live_node", f"{lead}: it has no live worker", advice)
    if server is None and not case.is_task and not any(each.is_live for each in members):
        advice = advise(
            "Bring one back, or tag another with ",
            Command("update_server"),
            AtShell(". See: ", Command("list_servers")),
        )
        return TickReport(
            "no_live_node",
            f"{lead}: {pool_name(tags, schedule.team)} has no live node",
            advice,
            evidence,
        )
    if server and server.is_enabled != 1:
        advice = advise(
            "To enable it: ", Command("update_server", server_id=server_id, is_enabled=1)
        )
        return TickReport(
            "server_disabled", f"{lead}: {server.hostname} is disabled", advice, evidence
        )
    if server and server.is_silent:
        since = server.last_seen and f"is silent since {case.when(server.last_seen)}"
        text = f"{lead}: {server.hostname} {since or 'has never made a pass'}"
        advice = advise(
            AtShell(
                f"On {server.hostname}, run: ",
                Command("doctor"),
                otherwise=f"Check that {server.hostname} is up, and that cron runs there.",
            )
        )
        return TickReport("node_silent", text, advice, evidence)
    cause = f"it waits for the next pass of {case.node(server_id)}"
    # With run_on=all, each node has its own share of the jitter.
    delay = case.delay and schedule.delay_in((server_id or 0) if case.is_on_all else 0)
    if tick + delay > case.now:
        cause = f"it is delayed until {case.when(tick + delay)}"
    elif case.stored and (frozen_until := case.stored.cursor.frozen_until(case.now)):
        cause = f"it is frozen until {case.when(frozen_until)}"
    elif schedule.first_run_at and schedule.first_run_at > case.now:
        cause = f"its first_run_at is {case.when(schedule.first_run_at)}"
    elif schedule.is_paused(case.now):
        cause = pause_in_words(case, schedule)
    elif schedule.catch_up == "all":
        cause = "it waits its turn, as ticks are caught up oldest first"
    seen = server and server.last_seen
    last_pass = (
        (f"The last pass of {case.node(server_id)} was at {case.when(seen)}.",) if seen else ()
    )
    return TickReport("waiting", f"{lead}: {cause}", (), evidence + last_pass)


def _unpinged(case: Case, tick: datetime) -> TickReport:
    lead, until = f"has had no ping for its tick of {case.when(tick)}", tick + case.delay
    if until > case.now:
        return TickReport("waiting", f"{lead}: it has until {case.when(until)}")
    evidence = ("No web server has accounted for the tick yet.",)
    advice = advise("To see whether one is running: ", Command("status"))
    return TickReport("no_ping", f"{lead}: its grace ended at {case.when(until)}", advice, evidence)


def _problem(case: Case) -> tuple[str, ...]:
    return (case.problem,) if case.problem else ()


def due_by_old_timing(case: Case, candidates: list[datetime]) -> TickReport | None:
    """An edit leaves the old timing on the cursor until an agent has come."""
    for slot, at in product(case.slots, candidates):
        for old in slot.cursor.superseded:
            with suppress(BadInputError):
                timing = earlier_timing(old)
                if old.since <= at < old.until and timing.first_from(at) == at:
                    text = (
                        f"did not run at {case.when(at)}: {case.node(slot.server_id)} had not "
                        f"claimed the tick when the schedule was changed, at {case.when(old.until)}"
                    )
                    evidence = () if old.upstreams else (f"Its mask was {old.mask!r}.",)
                    return TickReport("changed", text, (), evidence)
    return None
