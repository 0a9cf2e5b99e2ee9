"""What the logs, the active runs and the skipped ticks say of a tick."""

from datetime import datetime
from itertools import groupby

from cicada.core.messages import Command, Message
from cicada.core.runs import Run
from cicada.core.schedule.fields import Schedule
from cicada.core.wording import counted, without_terminal_codes
from cicada.operations.health.explain.case import Case, TickReport, advise
from cicada.operations.limits import holders_in_words
from cicada.operations.runs.waits import reason_for_wait
from cicada.store.queries import history, lost_runs, runs, troubles
from cicada.store.queries.history import Skipped
from cicada.store.queries.lost_runs import LostRun
from cicada.store.queries.runs import ActiveRun

# Enough to reach past the other nodes' runs of a schedule with run_on=all.
RUNS_LOOKED_BACK = 500

_SKIPS = {
    "overlap": "an earlier run was still going or waiting",
    "holder_silent": "an earlier run was lost on a silent node, and kept the slot",
    "late": (
        "{node} was silent, held up or without the database from {first} at the latest, "
        "until it was too late"
    ),
    "no_live_node": "its pool had no live node",
    "server_disabled": "{node} was disabled",
    "no_ping": "no ping came within its grace",
    "pinged_later": "no ping came for it, but that of a later tick came within its grace",
    "paused": "it was paused",
    "frozen": "it was frozen",
    "outside_calendar": "its calendar did not cover that day",
    "calendar_changed": "an edit of its calendar moved the tick to a time that had passed",
    "invalid": "its row was invalid",
    "changed": "it was disabled, re-timed, moved or deleted before the tick started",
    "aborted": "it was aborted while it waited",
    "restored": "the database went back, and lost the record of why",
    "uncertain": "the database went back, and a silent node or a worker may have run it",
}
_LOST_PING = "the database went back, so its ping may have been lost"


def recorded(case: Case, tick: datetime) -> list[TickReport]:
    """One finding for each node with run_on=all, and otherwise at most one."""
    database, schedule_id = case.database, case.schedule_id
    # A run leaves active_runs only for the log, so reading them in this order can't miss it.
    active = runs.active_runs(database, schedule_id=schedule_id, tick=tick)
    logged = history.runs_of_tick(database, schedule_id, tick)
    skips = [
        each for each in history.skips_over(database, schedule_id, tick) if _has(case, each, tick)
    ]
    first_attempts = {run.server_id for run in logged if run.attempt == 1}
    by_node = case.is_on_all or len(first_attempts) > 1 or any(skip.slot for skip in skips)

    def node_of(record: Run | ActiveRun | Skipped) -> int:
        return (record.server_id or 0) if by_node else 0

    records: list[Run | ActiveRun | Skipped] = [*logged, *active, *skips]
    findings = []
    for _, group in groupby(sorted(records, key=node_of), node_of):
        findings.append(_finding(case, tick, list(group)))
    return findings


def run_in_words(case: Case, run: Run) -> str:
    ending = "is still going"
    if run.end_time:
        ending = f"{outcome(run)} at {case.when(run.end_time)}"
    detail = f" ({without_terminal_codes(run.error_detail).strip()})" if run.error_detail else ""
    return (
        f"Run {run.schedule_log_id} (attempt {run.attempt}) began on "
        f"{case.node(run.server_id, run.worker)} at {case.when(run.start_time)} "
        f"and {ending}{detail}."
    )


def outcome(run: Run) -> str:
    words = {
        "failed": f"failed with code {run.returncode}",
        "waiting": f"said not yet, with code {run.returncode}",
        "aborted": "was aborted",
        "lost": "was lost",
    }
    return words.get(run.status, run.status.replace("_", " "))


def pause_in_words(case: Case, schedule: Schedule) -> str:
    by = f" by {schedule.paused_by}" if schedule.paused_by else ""
    since = f" since {case.when(schedule.paused_at)}" if schedule.paused_at else ""
    reason = f" ({schedule.pause_reason})" if schedule.pause_reason else ""
    return f"it was paused{by}{since}{reason}"


def _has(case: Case, skip: Skipped, instant: datetime) -> bool:
    """Whether the instant is one of the skipped ticks.

    A range records only its ends, so the ticks between are known only if today's mask gives it.
    """
    if instant in (skip.first_tick, skip.last_tick):
        return True
    if not (case.timing and case.is_tick(instant)):
        return False
    stretch = skip.first_tick, skip.last_tick, skip.tick_count
    return case.timing.between(skip.first_tick, skip.last_tick) == stretch


def _finding(case: Case, tick: datetime, records: list[Run | ActiveRun | Skipped]) -> TickReport:
    logged = [each for each in records if isinstance(each, Run)]
    ended = {run.schedule_log_id for run in logged if run.end_time and run.status != "lost"}
    active = [each for each in records if isinstance(each, ActiveRun) and each.run_id not in ended]
    skips = [each for each in records if isinstance(each, Skipped)]
    if active:
        finding = active_finding(case, tick, active[0])
    elif logged:
        finding = _ran(case, tick, logged)
    else:
        finding = skipped_finding(case, tick, skips[0])
    evidence = (
        *(skip_in_words(case, skip) for skip in skips),
        *(run_in_words(case, run) for run in logged),
    )
    return finding._replace(evidence=evidence + finding.evidence)


def active_finding(case: Case, tick: datetime, run: ActiveRun) -> TickReport:
    which, node = f"its tick of {case.when(tick)}", case.node(run.server_id, run.worker)
    server = case.server(run.server_id)
    silence = None
    if server and server.is_silent and server.last_seen:
        silence = f"{node} is silent since {case.when(server.last_seen)}"
    if run.is_lost:
        text = f"began {which}, and the run is lost: {silence or f'{node} is silent'}"
        return TickReport("lost", text, _revive_or_release(case, run), server_id=run.server_id)
    if run.started_at:
        text = f"is running {which} on {node}, since {case.when(run.started_at)}"
        advice = advise("To watch: ", Command("show_output", run_id=run.run_id, follow=True))
        return TickReport("running", text, advice, server_id=run.server_id)
    reason = reason_for_wait(run, case.when(run.not_before))
    text = (
        f"is waiting to run {which}: {silence if silence and run.waits_for == 'agent' else reason}"
    )
    evidence = (f"Run {run.run_id} (attempt {run.attempt}) waits for {node}.",)
    finding = TickReport("waiting", text, (), evidence, run.server_id)
    if run.waits_for == "limit":
        return finding._replace(evidence=(*evidence, *holders_in_words(case.database, run)))
    is_behind = run.waits_for in ("chain", "overlap", "earlier_tick")
    lost = lost_runs.lost_run_ahead(case.database, case.schedule_id, run.server_id, tick)
    if lost and is_behind:
        text = f"is waiting to run {which}: it is {_behind(case, lost)}"
        return finding._replace(text=text, advice=_revive_or_release(case, lost))
    return finding


def _behind(case: Case, lost: LostRun) -> str:
    whose = "" if lost.schedule_id == case.schedule_id else f" of {lost.schedule_id}, in its chain"
    return f"behind run {lost.run_id}{whose}, which is lost on {case.node(lost.server_id)}"


def _revive_or_release(case: Case, run: ActiveRun | LostRun) -> tuple[Message, ...]:
    node = case.node(run.server_id)
    release = Command("release_run", run_id=run.run_id)
    return advise(f"Bring {node} back. Or if the job is dead: ", release)


def _ran(case: Case, tick: datetime, attempts: list[Run]) -> TickReport:
    last = attempts[-1]
    tries = f" at attempt {last.attempt}" if last.attempt > 1 else ""
    node = case.node(last.server_id, last.worker)
    text = f"ran its tick of {case.when(tick)} on {node}, and {outcome(last)}{tries}"
    advice: tuple[Message, ...] = ()
    # A run that was archived is left without advice.
    if last.status != "succeeded" and runs.logged_run(case.database, last.schedule_log_id):
        advice = advise("Its output: ", Command("show_output", run_id=last.schedule_log_id))
        if case.stored and not case.is_external:
            advice += advise("To repeat it: ", Command("retry_run", run_id=last.schedule_log_id))
        gap = troubles.gap_of_run(case.database, last.schedule_log_id)
        if gap and gap.dismissed_at:
            text += f". {gap.dismissed_by} dismissed that gap at {case.when(gap.dismissed_at)}"
        elif gap:
            text += ", which left a gap"
            advice += advise("If it need not run: ", Command("dismiss_run", run_id=gap.run_id))
    return TickReport(last.status, text, advice, server_id=last.server_id)


def skip_in_words(case: Case, skip: Skipped) -> str:
    span = case.when(skip.first_tick) + f" to {case.when(skip.last_tick)}" * (skip.tick_count > 1)
    return f"skipped_ticks has {counted(skip.tick_count, 'tick')} as {skip.reason}: {span}."


def skipped_finding(case: Case, tick: datetime, skip: Skipped) -> TickReport:
    cause = _SKIPS.get(skip.reason, "it was skipped as {reason}").format(
        node=case.node(skip.server_id), first=case.when(skip.first_tick), reason=skip.reason
    )
    if skip.reason == "no_live_node" and case.is_task:
        cause = "it had no live worker"
    if skip.reason == "uncertain" and case.is_external:
        cause = _LOST_PING
    evidence: tuple[str, ...] = ()
    if skip.reason in ("overlap", "holder_silent") and (holder := _holder(case, tick, skip)):
        state = "was still going" if skip.reason == "overlap" else "was lost, and kept the slot"
        cause, evidence = f"run {holder.schedule_log_id} {state}", (run_in_words(case, holder),)
    if skip.reason == "paused" and case.stored and case.stored.schedule.is_paused(tick):
        cause = pause_in_words(case, case.stored.schedule)
    if skip.reason == "invalid" and case.problem:
        evidence = (f"It is invalid now too. {case.problem}",)
    advice: tuple[Message, ...] = ()
    if case.is_tick(tick) and not case.is_external:
        period = dict.fromkeys(("from", "to"), tick.isoformat())
        advice = advise("To run it now: ", case.command("backfill_schedule", **period))
    lost = lost_runs.lost_run_ahead(case.database, case.schedule_id, skip.slot, tick)
    if lost and skip.reason in ("overlap", "holder_silent") and not evidence:
        cause = f"an earlier tick still waits {_behind(case, lost)}"
        advice = _revive_or_release(case, lost) + advice
    elif skip.reason == "overlap" and not evidence and (ahead := _waiter(case, tick, skip)):
        cause = ahead
    text = _skip_text(case, tick, skip.reason, cause)
    return TickReport(skip.reason, text, advice, evidence, skip.server_id)


def lost_span_finding(case: Case, tick: datetime, reason: str) -> TickReport:
    """Of a tick that a rewind has set aside, and that the next plan will skip."""
    cause = _LOST_PING if case.is_external else _SKIPS[reason]
    return TickReport(reason, _skip_text(case, tick, reason, cause))


def _skip_text(case: Case, tick: datetime, reason: str, cause: str) -> str:
    lead = (
        "has no known run" if reason in ("uncertain", "no_ping", "pinged_later") else "did not run"
    )
    return f"{lead} at {case.when(tick)}: {cause}"


def running_at(case: Case, at: datetime) -> TickReport | None:
    """For an instant that is no tick of its own, but lies within a run."""
    for run in history.runs_until(case.database, case.schedule_id, at, 1):
        if run.end_time is None or run.end_time >= at:
            node = case.node(run.server_id, run.worker)
            text = f"was running at {case.when(at)} on {node}, since {case.when(run.start_time)}"
            return TickReport(run.status, text, server_id=run.server_id)
    return None


def _waiter(case: Case, tick: datetime, skip: Skipped) -> str | None:
    """In words, the run of an earlier tick that had yet to start, such as a retry."""
    later = history.first_run_after(case.database, case.schedule_id, tick + case.delay)
    waiting = runs.active_runs(case.database, schedule_id=case.schedule_id, is_started=False)
    candidates: list[tuple[str, Run | ActiveRun]] = [(each.run_id, each) for each in waiting]
    for run_id, run in [(later.schedule_log_id, later), *candidates] if later else candidates:
        if run.scheduled_for and run.scheduled_for < tick and skip.slot in (0, run.server_id):
            which = f"attempt {run.attempt} at its tick of {case.when(run.scheduled_for)}"
            return f"run {run_id}, {which}, was still waiting"
    return None


def _holder(case: Case, tick: datetime, skip: Skipped) -> Run | None:
    due = tick + case.delay
    # A sync run can be held up by a lost run in its chain. Its own last run is then not the cause.
    is_sync = case.stored and not case.stored.schedule.is_async
    for run in history.runs_until(case.database, case.schedule_id, due, RUNS_LOOKED_BACK):
        # A lost run gets its end_time while it still has the slot.
        was_lost = skip.reason == "holder_silent" and (run.status == "lost" or not is_sync)
        was_going = run.end_time is None or run.end_time >= due or was_lost
        if was_going and skip.slot in (0, run.server_id):
            return run
    return None
