"""Why a step had not followed its upstreams' results, where none of its ticks is concerned."""

from datetime import datetime

from cicada.core.messages import Command
from cicada.core.runs import Run
from cicada.core.schedule.fields import Schedule
from cicada.core.wording import named
from cicada.operations.health.explain import state
from cicada.operations.health.explain.case import Case, TickReport, advise
from cicada.operations.health.explain.records import outcome, pause_in_words, recorded, run_in_words
from cicada.store.queries import history, steps
from cicada.store.queries.steps import UnpairedResult


def after_upstreams(case: Case, schedule: Schedule, at: datetime) -> list[TickReport]:
    """For a step that has no ticks."""
    upstreams = schedule.run_after or ()
    if at > case.now:
        text = f"runs after {', '.join(upstreams)}, and {case.when(at)} lies in the future"
        return [TickReport("future", text)]
    if failure := unpaired_failure(case, at):
        return [failure]
    lead = f"did not run at {case.when(at)}"
    # The database keeps only the results that the step has yet to follow. The log has the rest.
    own = _latest(case, case.schedule_id, at)
    latest = {name: _latest(case, name, at) for name in upstreams}
    evidence = tuple(f"{name}: {run_in_words(case, run)}" for name, run in latest.items() if run)
    for name, run in latest.items():
        if run and run.status not in ("succeeded", "running") and case.run_when == "succeeded":
            return [_failed(lead, f"its upstream {name}", run)._replace(evidence=evidence)]
    for name, run in latest.items():
        if run and run.status == "running":
            return [TickReport("waiting", f"{lead}: its upstream {name} is running", (), evidence)]
        if run is None or run.is_alone or (own and (run.end_time or at) < own.start_time):
            since = f" since it last started, at {case.when(own.start_time)}" if own else ""
            text = f"{lead}: its upstream {name} had not run{since}"
            if run and run.is_alone:
                text = f"{lead}: its upstream {name} last ran alone"
            see = Command("explain_schedule", schedule_id=name, at=at.isoformat())
            return [TickReport("upstream_not_run", text, advise("See: ", see), evidence)]
    return [
        each._replace(evidence=evidence + each.evidence)
        for each in _followed(case, schedule, at, [run for run in latest.values() if run])
    ]


def between_ticks(case: Case, at: datetime) -> TickReport:
    """For a step with no mask, at a past instant that is none of its ticks."""
    if failure := unpaired_failure(case, at):
        return failure
    following = case.timing and case.timing.first_from(at)
    own = _latest(case, case.schedule_id, at)
    since = f" since it last started, at {case.when(own.start_time)}" if own else ""
    text = f"did not run at {case.when(at)}: its upstreams had not all run{since}"
    evidence = [f"Its next tick is {case.when(following)}."] if following else []
    evidence += [
        f"{each.upstream_id} has a result with no tick, which it follows once every upstream has."
        for each in _results(case, case.schedule_id, at)
    ]
    return TickReport("upstream_not_run", text, (), tuple(evidence))


def unpaired_failure(case: Case, at: datetime) -> TickReport | None:
    """A failure that it has been told of, traced up to the run that failed."""
    name, through = case.schedule_id, list[str]()
    while case.run_when == "succeeded" and name not in through[:-1]:
        failed = next((each for each in _results(case, name, at) if each.outcome == "failed"), None)
        if failed is None:
            break
        name = failed.upstream_id
        if run := failed.run_id and history.run_by_id(case.database, failed.run_id):
            who = f"further up, by way of {named(through)}," if through else "its upstream"
            finding = _failed(f"did not run at {case.when(at)}", f"{who} {name}", run)
            return finding._replace(evidence=(f"{name}: {run_in_words(case, run)}",))
        through.append(name)
    return None


def _results(case: Case, step_id: str, at: datetime) -> list[UnpairedResult]:
    results = steps.unpaired_results(case.database, [step_id])[step_id]
    return [each for each in results if each.created_at <= at]


def _failed(lead: str, subject: str, run: Run) -> TickReport:
    retry = Command("retry_run", run_id=run.schedule_log_id)
    advice = advise("Once that is mended, it follows: ", retry)
    return TickReport("upstream_failed", f"{lead}: {subject} {outcome(run)}", advice)


def _followed(case: Case, schedule: Schedule, at: datetime, results: list[Run]) -> list[TickReport]:
    tick = max((run.scheduled_for for run in results if run.scheduled_for), default=None)
    if tick and (findings := recorded(case, tick)):
        return findings
    lead = f"did not run at {case.when(at)}"
    ready_at = max(run.end_time or at for run in results)
    if case.run_when == "failed" and all(run.status == "succeeded" for run in results):
        return [
            TickReport("not_needed", f"{lead}: it runs only after a failure, and there was none")
        ]
    if later := history.first_run_after(case.database, case.schedule_id, ready_at):
        text = f"followed its upstreams at {case.when(later.start_time)}"
        return [TickReport(later.status, text, (), (run_in_words(case, later),))]
    if schedule.is_paused(ready_at):
        return [TickReport("paused", f"{lead}: {pause_in_words(case, schedule)}")]
    if not case.is_timed_as_today(ready_at):
        return [TickReport("upstream_not_run", f"{lead}: no upstream has run since it was enabled")]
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
