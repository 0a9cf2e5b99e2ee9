"""What a step's pairs say of one of its ticks, and the cause further up its pipeline."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice, pairwise
from typing import NamedTuple

from cicada.core.messages import Command, Message
from cicada.core.runs import Run
from cicada.core.wording import named
from cicada.operations.health.explain.case import Case, TickReport, advise
from cicada.operations.health.explain.records import outcome, recorded, run_in_words
from cicada.operations.runs.waits import reason_for_wait
from cicada.store.queries import history, runs, schedules, steps
from cicada.store.queries.steps import OpenedTick, PairOutcome

# The reasons for which a step's tick is skipped, by the outcome of the pair that causes each.
SKIP_REASONS = {
    "failed": "upstream_failed",
    "skipped": "upstream_skipped",
    "not_needed": "not_needed",
}
# A search for the run that mended a tick gives up after this many pairs.
MOST_PAIRS_SEARCHED = 500

_OUTCOMES = {"skipped": "was skipped", "not_needed": "was not needed", None: "has yet to end"}


class Blocker(NamedTuple):
    """The pair, perhaps far up, that a step's tick is held up or skipped for."""

    pair: PairOutcome
    # The steps between, from the nearest up.
    through: list[str]

    @property
    def subject(self) -> str:
        name = self.pair.upstream_id
        if not self.through:
            return f"its upstream {name}"
        return f"further up, by way of {named(self.through)}, {name}"


def recorded_with_pairs(case: Case, tick: datetime) -> list[TickReport]:
    """As `recorded`, with what the pairs add if it is a step's tick."""
    findings = recorded(case, tick)
    if case.pairing is None:
        return findings
    opened = steps.opened_ticks(case.database, case.schedule_id, tick)
    is_skipped = any(each.verdict in SKIP_REASONS.values() for each in findings)
    if not (opened or is_skipped):
        return findings
    pairs = steps.pairs_of(case.database, case.schedule_id, tick) or _paired_today(case, tick)
    by_slot = {(each.server_id if case.is_on_all else 0): each for each in findings}
    ticks = {each.slot: each for each in opened}
    evidence = _pairs_in_words(case, pairs)
    explained = (
        _with_pairs(case, tick, pairs, ticks.get(slot or 0), by_slot.get(slot))
        for slot in dict.fromkeys([*by_slot, *ticks])
    )
    return [each._replace(evidence=each.evidence + evidence) for each in explained if each]


def never_opened(case: Case, tick: datetime) -> TickReport | None:
    """For a past tick that the step never had, as when its upstream was backfilled alone."""
    pairs = [pair for pair in _paired_today(case, tick) if not pair.is_tickless]
    evidence = (*_pairs_in_words(case, pairs), "The step itself has no record of that tick.")
    if case.run_when == "succeeded" and any(pair.outcome == "failed" for pair in pairs):
        finding = _skipped(case, tick, pairs, "upstream_failed")
        return finding._replace(evidence=finding.evidence + evidence)
    if any(pair.run_id for pair in pairs):
        text = f"did not follow at {case.when(tick)}: that tick ran alone, or before it was a step"
        return TickReport("not_in_force", text, _to_force(case, tick), evidence)
    return None


def _with_pairs(
    case: Case,
    tick: datetime,
    pairs: Sequence[PairOutcome],
    opened: OpenedTick | None,
    found: TickReport | None,
) -> TickReport | None:
    verdict = (opened and opened.verdict) or (found and found.verdict)
    if found and found.verdict in ("running", "waiting"):
        return _with_mend(case, tick, pairs, found)
    if opened and opened.is_open:
        finding = _waiting(case, tick, pairs, opened)
    elif verdict in SKIP_REASONS.values():
        has_run = bool(history.runs_of_tick(case.database, case.schedule_id, tick))
        finding = _skipped(case, tick, pairs, str(verdict), again=has_run and not case.is_on_all)
    else:
        return found and _with_mend(case, tick, pairs, found)
    return finding._replace(
        evidence=finding.evidence + (found.evidence if found else ()),
        server_id=found.server_id if found else ((opened and opened.slot) or None),
    )


def _waiting(
    case: Case, tick: datetime, pairs: Sequence[PairOutcome], opened: OpenedTick
) -> TickReport:
    again = " again" if opened.verdict == "run" else ""
    lead = f"is waiting to run its tick of {case.when(tick)}{again}"
    cause = _cause(case, pairs, None)
    if cause is None:
        return TickReport(
            "waiting", f"{lead}: its upstreams have ended, and it is about to be judged"
        )
    pair = cause.pair
    advice = advise("See: ", _explain(pair))
    which = "a run" if pair.is_tickless else f"its tick of {case.when(pair.upstream_tick)}"
    only = None if pair.is_tickless else pair.upstream_tick
    for run in runs.active_runs(case.database, schedule_id=pair.upstream_id, tick=only, limit=1):
        if run.is_lost:
            doing = f"began {which}, and the run is lost"
        elif run.started_at:
            doing = f"is running {which}"
        else:
            doing = f"is waiting to run {which} ({reason_for_wait(run, case.when(run.not_before))})"
        return TickReport("waiting", f"{lead}: {cause.subject} {doing}", advice)
    return TickReport("upstream_not_run", f"{lead}: {cause.subject} has not begun {which}", advice)


def _skipped(
    case: Case, tick: datetime, pairs: Sequence[PairOutcome], reason: str, *, again: bool = False
) -> TickReport:
    when = case.when(tick)
    lead = (
        f"ran its tick of {when}, but did not run it again" if again else f"did not run at {when}"
    )
    wanted = next(name for name, each in SKIP_REASONS.items() if each == reason)
    cause = _cause(case, pairs, wanted)
    if reason == "not_needed":
        who = f"{cause.subject} runs" if cause else "it runs"
        text = f"{lead}: {who} only after a failure, and there was none"
        return TickReport(reason, text, _to_force(case, tick))
    if cause is None:
        text = f"{lead}: an upstream had {'failed' if wanted == 'failed' else 'not run'} by then"
        return TickReport(reason, text, _to_force(case, tick))
    what, advice, evidence = _mishap(case, cause.pair)
    return TickReport(
        reason, f"{lead}: {cause.subject} {what}", advice + _to_force(case, tick), evidence
    )


def _mishap(case: Case, pair: PairOutcome) -> tuple[str, tuple[Message, ...], tuple[str, ...]]:
    """What became of an upstream's tick, the command that mends it, and the evidence."""
    name, tick = pair.upstream_id, pair.upstream_tick
    stored = schedules.list_schedules(case.database, schedule_id=name)
    is_external = any(each.schedule.is_external for each in stored)

    def mend(lead: str, command: Command) -> tuple[Message, ...]:
        if is_external:  # Cicada can't start it.
            return advise(f"Run {name} where it lives. Its ping will be logged.")
        return advise(lead, command)

    if run := _run_of(case, pair):
        retry = Command("retry_run", run_id=run.schedule_log_id)
        which = "" if pair.is_tickless else f" at its tick of {case.when(tick)}"
        evidence = (f"{name}: {run_in_words(case, run)}",)
        return outcome(run) + which, mend("Once that is mended, it follows: ", retry), evidence
    if pair.is_tickless:
        advice = mend("To mend it: ", Command("run_schedule", schedule_id=name))
        return "had not run since the step last started", advice, ()
    skips = history.skips_over(case.database, name, tick)
    how = f"skipped {case.when(tick)} as {skips[0].reason}" if skips else None
    again = Command("run_schedule", schedule_id=name, scheduled_for=tick.isoformat())
    return (
        how or f"never had the tick {case.when(tick)}: it was disabled, new or timed differently",
        mend("To mend it: ", again) + advise("See: ", _explain(pair)),
        (),
    )


def _cause(case: Case, pairs: Sequence[PairOutcome], wanted: str | None) -> Blocker | None:
    """Goes up through the pairs with that outcome, as far as the steps only passed it on."""
    cause, through = None, list[str]()
    while pair := next((each for each in pairs if each.outcome == wanted), None):
        cause = Blocker(pair, list(through))
        above = steps.opened_ticks(case.database, pair.upstream_id, pair.upstream_tick)
        passed_on = above and (
            above[0].is_open if wanted is None else above[0].verdict == SKIP_REASONS[wanted]
        )
        # Pairs outlive edits, so old ones can lead in a circle.
        if not passed_on or pair.upstream_id in through:
            break
        through.append(pair.upstream_id)
        pairs = steps.pairs_of(case.database, pair.upstream_id, pair.upstream_tick)
    return cause


def _with_mend(
    case: Case, tick: datetime, pairs: Sequence[PairOutcome], found: TickReport
) -> TickReport:
    """Says so if the tick had been skipped, and was taken up."""
    attempts = history.runs_of_tick(case.database, case.schedule_id, tick)
    began = attempts[0].start_time if attempts else case.now
    if case.run_when == "succeeded" and all(pair.outcome == "succeeded" for pair in pairs):
        for pair in islice(_pairs_above(case, pairs), MOST_PAIRS_SEARCHED):
            run = _mending_run(case, pair)
            if run and run.end_time and run.end_time <= began:
                mend = f"run {run.schedule_log_id} of {run.schedule_id}"
                return found._replace(text=f"{found.text}. It was taken up once {mend} succeeded")
    return found


def _pairs_above(case: Case, pairs: Sequence[PairOutcome]) -> Iterator[PairOutcome]:
    """These, and then theirs, and so on."""
    waiting, seen = deque(pairs), set()
    while waiting:
        pair = waiting.popleft()
        if (key := (pair.upstream_id, pair.upstream_tick)) not in seen and not pair.is_tickless:
            seen.add(key)
            yield pair
            waiting += steps.pairs_of(case.database, *key)


def _mending_run(case: Case, pair: PairOutcome) -> Run | None:
    """The success that stood in for the paired tick, or that a person's retry of it led to."""
    run = _run_of(case, pair)
    if run is None or run.status != "succeeded":
        return None
    if run.scheduled_for != pair.upstream_tick:
        return run
    attempts = history.runs_of_tick(case.database, pair.upstream_id, pair.upstream_tick)
    first_success = next((each for each in attempts if each.status == "succeeded"), None)
    for earlier, later in pairwise(attempts):
        if earlier is first_success:
            break
        if later.schedule_log_id != runs.next_attempt_id(case.database, earlier.schedule_log_id):
            return first_success
    return None


def _paired_today(case: Case, tick: datetime) -> list[PairOutcome]:
    if not (case.stored and case.pairing and case.is_tick(tick)):
        return []
    return steps.outcomes_of(case.database, case.stored.schedule, case.pairing.step_tick(tick))


def _pairs_in_words(case: Case, pairs: Sequence[PairOutcome]) -> tuple[str, ...]:
    return tuple(
        f"It is paired with {pair.upstream_id}"
        + ("" if pair.is_tickless else f" at {case.when(pair.upstream_tick)}")
        + f", which {_outcome_in_words(case, pair)}"
        + (f" (run {pair.run_id})." if pair.run_id else ".")
        for pair in pairs
    )


def _outcome_in_words(case: Case, pair: PairOutcome) -> str | None:
    # A step passes on a failure further up as its own outcome, though it did not run.
    if pair.outcome == "failed":
        above = steps.opened_ticks(case.database, pair.upstream_id, pair.upstream_tick)
        if {each.verdict for each in above} == {"upstream_failed"}:
            return "was skipped as upstream_failed"
    return _OUTCOMES.get(pair.outcome, pair.outcome)


def _run_of(case: Case, pair: PairOutcome) -> Run | None:
    return history.run_by_id(case.database, pair.run_id) if pair.run_id else None


def _explain(pair: PairOutcome) -> Command:
    at = pair.upstream_tick.isoformat()
    return Command("explain_schedule", schedule_id=pair.upstream_id, at=at)


def _to_force(case: Case, tick: datetime) -> tuple[Message, ...]:
    force = case.command("run_schedule", scheduled_for=tick.isoformat())
    return advise("To run it regardless: ", force) if case.is_tick(tick) else ()
