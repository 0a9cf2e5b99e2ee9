"""Why a schedule with `run_after` had not followed."""

from datetime import datetime

from cicada.core.messages import Command
from cicada.core.runs import Run
from cicada.core.schedule.fields import Schedule
from cicada.operations.health.explain import state
from cicada.operations.health.explain.case import Case, Finding, advise
from cicada.operations.health.explain.records import outcome, pause_in_words, recorded, run_in_words
from cicada.store.queries import history


def after_upstreams(case: Case, schedule: Schedule, at: datetime) -> list[Finding]:
    if at > case.now:
        names = ", ".join(schedule.run_after or ())
        return [Finding("future", f"runs after {names}, and {case.when(at)} lies in the future")]
    lead = f"did not run at {case.when(at)}"
    own = _latest(case, case.schedule_id, at)
    latest = {name: _latest(case, name, at) for name in schedule.run_after or ()}
    evidence = tuple(f"{name}: {run_in_words(case, run)}" for name, run in latest.items() if run)
    for name, run in latest.items():
        if run and run.status not in ("succeeded", "running"):
            advice = advise("Once it is mended: ", Command("retry_run", run_id=run.schedule_log_id))
            text = f"{lead}: its upstream {name} {outcome(run)}"
            return [Finding("upstream_failed", text, advice, evidence)]
    for name, run in latest.items():
        if run and run.status == "running":
            return [Finding("waiting", f"{lead}: its upstream {name} is running", (), evidence)]
        if run is None or (own and run.start_time < own.start_time):
            since = f" since it last started, at {case.when(own.start_time)}" if own else ""
            advice = advise(
                "See: ", Command("explain_schedule", schedule_id=name, at=at.isoformat())
            )
            text = f"{lead}: its upstream {name} had not run{since}"
            return [Finding("upstream_not_run", text, advice, evidence)]
    return [
        each._replace(evidence=evidence + each.evidence)
        for each in _followed(case, schedule, at, [run for run in latest.values() if run])
    ]


def _followed(case: Case, schedule: Schedule, at: datetime, successes: list[Run]) -> list[Finding]:
    tick = max((run.scheduled_for for run in successes if run.scheduled_for), default=None)
    if tick and (findings := recorded(case, tick)):
        return findings
    lead = f"did not run at {case.when(at)}"
    ready_at = max(run.end_time or at for run in successes)
    if later := history.first_run_after(case.database, case.schedule_id, ready_at):
        text = f"followed its upstreams at {case.when(later.start_time)}"
        return [Finding(later.status, text, (), (run_in_words(case, later),))]
    if schedule.is_paused(ready_at):
        return [Finding("paused", f"{lead}: {pause_in_words(case, schedule)}")]
    if not case.is_timed_as_today(ready_at):
        return [Finding("upstream_not_run", f"{lead}: no upstream has run since it was enabled")]
    if case.problem:
        return [state.invalid(case, lead)]
    return [state.unclaimed(case, schedule, schedule.server_id, tick or ready_at)]


def _latest(case: Case, schedule_id: str, at: datetime) -> Run | None:
    """The last attempt at that minute's tick, or else the last run to have begun by then."""
    minute = at.replace(second=0, microsecond=0)
    found = history.runs_until(case.database, schedule_id, at, 1)
    if schedule_id != case.schedule_id:
        found += history.runs_of_tick(case.database, schedule_id, minute)
    return max(found, key=lambda run: run.start_time, default=None)
