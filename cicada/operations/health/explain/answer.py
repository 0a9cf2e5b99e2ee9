"""Finding the tick that a person means, and putting the answer together."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from cicada.core.errors import naming
from cicada.core.messages import Message, Wording
from cicada.core.schedule.fields import Schedule
from cicada.core.schedule.shell_syntax import shell_need_in_words
from cicada.core.schedule.values import read_instant
from cicada.core.wording import counted
from cicada.operations.health.explain import state
from cicada.operations.health.explain.calendars import with_calendar, with_freeze
from cicada.operations.health.explain.case import Case, TickReport
from cicada.operations.health.explain.pairs import SKIP_REASONS, never_opened, recorded_with_pairs
from cicada.operations.health.explain.records import (
    run_in_words,
    running_at,
    skip_in_words,
    skipped_finding,
)
from cicada.operations.health.explain.upstreams import after_upstreams, between_ticks
from cicada.operations.limits import waits_at_limits
from cicada.operations.schedules.editing import require_known_schedule
from cicada.operations.schedules.guesses import stored_guess
from cicada.store.connection.database import Database
from cicada.store.queries import history


class Explanation(NamedTuple):
    """What became of a schedule at one instant, with the evidence and what to do."""

    schedule_id: str
    at: datetime
    # None if the instant is not known to be a tick.
    scheduled_for: datetime | None
    # `mixed` if nodes differ.
    verdict: str
    sentence: str
    evidence: list[str]
    advice: list[Message]
    # One for each node with run_on=all.
    findings: list[TickReport]
    rests_on_present_mask: bool

    def advice_in(self, wording: Wording) -> list[str]:
        return list(dict.fromkeys(map(wording.of, self.advice)))

    def as_row(self, wording: Wording) -> dict[str, object]:
        findings = [each.as_row(wording) for each in self.findings]
        return self._asdict() | {"advice": self.advice_in(wording), "findings": findings}


def explain_schedule(
    database: Database, schedule_id: str, at: str | datetime | None = None
) -> Explanation:
    case = Case(database, schedule_id)
    if case.stored is None:
        require_known_schedule(database, schedule_id)
    with naming("at"):
        instant = case.now if at is None else read_instant(at, case.zone, case.now)
    tick, findings, is_inferred = _investigate(case, instant)
    findings = [
        with_freeze(case, with_calendar(case, each, tick, instant), tick) for each in findings
    ]
    is_guess = is_inferred and instant <= case.now and not case.is_timed_as_today(tick or instant)
    advice = [line for each in findings for line in each.advice]
    verdicts = Counter(each.verdict for each in findings)
    sentence, evidence = f"{schedule_id} {findings[0].text}.", list(findings[0].evidence)
    if len(findings) > 1:
        tally = ", ".join(
            f"{name.replace('_', ' ')} on {count}" for name, count in verdicts.items()
        )
        nodes = counted(len(findings), "node")
        sentence = f"{schedule_id} was due at {case.when(tick or instant)} on {nodes}: {tally}."
        evidence = [
            f"{case.node(each.server_id)}: {line}"
            for each in findings
            for line in (f"It {each.text}.", *each.evidence)
        ]
    if tick is None:
        last_runs = history.runs_until(database, schedule_id, instant, 1)
        evidence += [f"The last run to begin by then: {run_in_words(case, r)}" for r in last_runs]
        for each in _tick_before(case, instant, findings[0]):
            evidence.append(f"The tick before: it {each.text}.")
            advice += each.advice
    if at is None:
        evidence += [
            line for line in waits_at_limits(database, schedule_id) if line not in evidence
        ]
    if case.stored is None:
        evidence.append("The schedule has been deleted, so only its history is known.")
    elif is_guess:
        evidence.append("This rests on today's mask and dates, which may not be those of then.")
    if case.stored and (need := shell_need_in_words(case.stored.schedule)):
        evidence.append(need)
    if case.stored and (guess := stored_guess(case.stored)):
        evidence.append(guess)
    verdict = findings[0].verdict if len(verdicts) == 1 else "mixed"
    return Explanation(
        schedule_id,
        instant,
        tick,
        verdict,
        sentence,
        evidence,
        advice,
        findings,
        is_guess and case.stored is not None,
    )


def _investigate(case: Case, at: datetime) -> tuple[datetime | None, list[TickReport], bool]:
    """The tick, what was found, and whether that was inferred for want of a record."""
    second = at.replace(microsecond=0)
    # A time within a cron tick's minute means that tick. If the mask has changed since, the old one
    # may have been a cron mask, so the minute is tried then too.
    is_exact = case.kind == "interval" and (case.is_timed_as_today(at) or case.is_tick(second))
    candidates = list(dict.fromkeys([second] if is_exact else [second, second.replace(second=0)]))
    candidates += _ticks_reading(case, candidates)
    schedule = case.stored.schedule if case.stored else None
    for tick in candidates:
        if findings := recorded_with_pairs(case, tick):
            if schedule and case.is_on_all and case.is_tick(tick):
                findings += _on_each_slot(
                    case, schedule, tick, {each.server_id for each in findings}
                )
            return tick, findings, False
    if not case.is_timed_as_today(at):
        for skip in history.skips_over(case.database, case.schedule_id, candidates[-1]):
            stretch = case.timing and case.timing.between(skip.first_tick, skip.last_tick)
            if stretch != (skip.first_tick, skip.last_tick, skip.tick_count):
                finding = skipped_finding(case, at, skip)
                doubt = (
                    "The instant lies in that range. Its mask has changed, so it may not be a tick."
                )
                evidence = (skip_in_words(case, skip), doubt, *finding.evidence)
                return None, [finding._replace(evidence=evidence)], False
    if schedule is None:
        return None, [TickReport("no_record", f"has no record of a tick at {case.when(at)}")], False
    is_exact = case.kind == "interval" and not case.takes_ticks
    due = next(filter(case.is_tick, candidates[:1] if is_exact else candidates), None)
    if due is None and case.takes_ticks and (held := _held_up_before(case, at)):
        return held
    findings = _inferred(case, schedule, due, at, candidates)
    is_denied = findings[0].verdict in ("disabled", "upstream_not_run") and at <= case.now
    if due is None and is_denied and (running := running_at(case, at)):
        return None, [running], False
    return due, [state.unless_offline(case, each, due or second) for each in findings], True


def _inferred(
    case: Case, schedule: Schedule, tick: datetime | None, at: datetime, candidates: list[datetime]
) -> list[TickReport]:
    is_early = tick and tick <= case.now and not case.is_timed_as_today(tick)
    if tick and is_early and schedule.is_enabled and (unopened := never_opened(case, tick)):
        return [unopened]
    if finding := (
        state.left_to_wise(case, schedule, tick)
        or state.due_by_old_timing(case, candidates)
        or state.not_in_force(case, schedule, tick or at)
    ):
        return [finding]
    if case.takes_ticks and case.kind == "manual":
        return after_upstreams(case, schedule, at)
    if case.takes_ticks and tick is None and at <= case.now:
        return [between_ticks(case, at)]
    if tick is None:
        assert case.timing is not None
        return [state.not_due(case, schedule, case.timing, at)]
    if tick > case.now or not case.slots:
        return [state.unrecorded(case, schedule, None, tick)]
    return _on_each_slot(case, schedule, tick, set())


def _ticks_reading(case: Case, instants: list[datetime]) -> list[datetime]:
    """Whoever names the tick of one of a join's upstreams means the join's tick that reads it."""
    if not (case.takes_ticks and case.pairing) or any(map(case.is_tick, instants)):
        return []
    pairing = case.pairing
    ticks = (
        pairing.ticks_paired_with(upstream.schedule_id, instant).first_from(instant)
        for instant in instants
        for upstream in pairing.upstreams
    )
    return list(filter(None, ticks))[:1]


def _held_up_before(case: Case, at: datetime) -> tuple[datetime, list[TickReport], bool] | None:
    """A step with no mask is due until its latest tick has gone well, so that tick is meant."""
    before = case.timing and case.timing.last_until(at)
    if not (before and at <= case.now and case.is_timed_as_today(before)):
        return None
    _, findings, is_inferred = _investigate(case, before)
    held = ("waiting", "upstream_not_run", *SKIP_REASONS.values())
    last_runs = history.runs_until(case.database, case.schedule_id, at, 1)
    has_failed = any(
        run.scheduled_for == before and run.status not in ("succeeded", "running")
        for run in last_runs
    )
    if (has_failed or any(each.verdict in held for each in findings)) and not running_at(case, at):
        return before, findings, is_inferred
    return None


def _on_each_slot(
    case: Case, schedule: Schedule, tick: datetime, but: set[int | None]
) -> list[TickReport]:
    return [
        state.unrecorded(case, schedule, slot, tick)._replace(server_id=slot.server_id)
        for slot in case.slots
        if slot.server_id not in but
    ]


def _tick_before(case: Case, at: datetime, finding: TickReport) -> list[TickReport]:
    """Whoever names an instant that is no tick mostly wants to know about the last one."""
    before = case.timing and case.timing.last_until(min(at, case.now))
    is_between = finding.verdict == "not_due" or (
        case.takes_ticks and finding.verdict == "upstream_not_run"
    )
    if is_between and before and case.is_timed_as_today(before):
        return _investigate(case, before)[1]
    return []
