"""What a pipeline owes, given what has happened. It follows the docs, and has none of the engine.

It is told of each run and skip as the database shows it, and fails if the rules give it no cause.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from tests.support.pairing_model import Listed, next_paired

FOR_UPSTREAMS = {
    "upstream_failed": "failed",
    "upstream_skipped": "skipped",
    "not_needed": "not_needed",
}


class Member(NamedTuple):
    """A schedule of the pipeline."""

    listed: Listed
    run_after: list
    interval_mask: str | None
    run_when: str
    catch_up: str


@dataclass
class Run:
    """An attempt, or with the status `skipped` a tick that lost its turn."""

    run_id: str | None
    name: str
    tick: datetime | None
    # For each upstream, the id of the run whose result it was given.
    inputs: dict | None = None
    is_alone: bool = False
    # The `news` of its pairs when it was entered.
    cause: tuple = ()
    is_asked_for: bool = False
    status: str | None = None
    dated_at: datetime | None = None
    start: datetime | None = None
    end: datetime | None = None


class Outcome(NamedTuple):
    """How a tick has ended."""

    status: str
    # Here or further up.
    has_failure: bool = False
    # It changes whenever a run that this rests on is done again.
    news: object = None
    # The runs whose result a step may be given for it.
    run_ids: tuple = (None,)


class Pipeline:
    def __init__(self, members, since):
        self.members, self.since = members, since
        self.runs = defaultdict(list)
        self.all_runs = defaultdict(list)

    def outcome(self, name, tick):
        """None while the tick has yet to end."""
        if tick < self.since:
            return Outcome("skipped")
        pairs = self.pairs(name, tick)
        last = next(reversed(self.runs[name, tick]), None)
        if pairs is None or (last and not last.status):
            return None
        if last and last.cause == _news(pairs):
            has_failure = last.status == "failed" or _has_failure(pairs)
            return Outcome(last.status, has_failure, last.run_id or last.cause, (last.run_id,))
        status = FOR_UPSTREAMS.get(self.verdict(name, pairs))
        return status and Outcome(status, _has_failure(pairs), _news(pairs))

    def pairs(self, name, tick):
        """The outcome of each upstream, or None until all have ended."""
        found = {}
        for upstream, paired in self.members[name].listed.pairs[tick].items():
            outcome = self.outcome(upstream, paired)
            if not outcome:
                return None
            if outcome.status != "succeeded" and (ids := self.stand_ins(name, tick, upstream)):
                outcome = Outcome("succeeded", False, outcome.news, ids)
            found[upstream] = outcome
        return found

    def since_of(self, name, tick):
        return max([tick, *(run.start for run in self.runs[name, tick] if run.start)])

    def stand_ins(self, name, tick, upstream):
        step = self.members[name]
        # A step that is there for failures is not to have one hidden from it.
        if step.run_when != "succeeded" or self.members[upstream].catch_up == "all":
            return ()
        paired = step.listed.pairs[tick][upstream]
        is_step = bool(self.members[upstream].run_after)
        since, until = self.since_of(upstream, paired), next_paired(step.listed, upstream, tick)
        return tuple(
            run.run_id
            for run in self.all_runs[upstream]
            if run.status == "succeeded" and not run.is_alone
            if since <= run.start < until and run.tick != paired
            if (run.tick or (run.dated_at if is_step else run.start)) >= paired
        )

    def verdict(self, name, pairs):
        run_when = self.members[name].run_when
        statuses = {each.status for each in pairs.values()}
        if run_when != "succeeded" and _has_failure(pairs):
            return "run"
        if run_when == "ended":
            return "upstream_skipped" if statuses == {"skipped"} else "run"
        for reason, status in FOR_UPSTREAMS.items():
            if status in statuses:
                return reason
        return "not_needed" if run_when == "failed" else "run"

    def enter(self, run, is_asked_for=False):
        run.is_asked_for = is_asked_for
        if run.tick:
            pairs = self.pairs(run.name, run.tick)
            if not is_asked_for:
                self.check_owed(run, pairs)
            run.cause = pairs and _news(pairs) if self.members[run.name].run_after else ()
            self.runs[run.name, run.tick].append(run)
        elif not is_asked_for:
            self.check_follows_requests(run)
        self.all_runs[run.name].append(run)

    def start(self, run, now, inputs):
        """A run that a person asked for gets its inputs only now."""
        if run.tick and run.inputs is None and self.members[run.name].run_after:
            pairs = self.pairs(run.name, run.tick)
            run.inputs = inputs or {}
            if pairs and _news(pairs) == run.cause:
                self.check_inputs(run, pairs)
        run.start, run.inputs = now, inputs

    def retry(self, failed, run):
        assert (run.inputs or {}) == (failed.inputs or {}), f"A retry has other inputs: {run}"
        run.cause, run.is_asked_for = failed.cause, failed.is_asked_for
        self.runs[run.name, run.tick].append(run)
        self.all_runs[run.name].append(run)

    def check_owed(self, run, pairs):
        assert run.tick in self.members[run.name].listed.pairs, f"It is no tick: {run}"
        assert pairs is not None, f"Its pairs have yet to end: {run}"
        assert self.verdict(run.name, pairs) == "run", f"It was not to run: {run}, {pairs}"
        earlier = self.runs[run.name, run.tick]
        assert not earlier or earlier[-1].cause != _news(pairs), f"It runs twice: {run}"
        if run.run_id:
            self.check_inputs(run, pairs)

    def check_inputs(self, run, pairs):
        for upstream, outcome in pairs.items():
            assert run.inputs.get(upstream) in outcome.run_ids, f"Wrong input: {run}, {pairs}"

    def check_follows_requests(self, run):
        step = self.members[run.name]
        assert not step.interval_mask, f"A step with a mask follows no request: {run}"
        if step.run_when == "succeeded":
            for upstream in step.run_after:
                read = [each for each in self.all_runs[upstream] if _reads(run, each)]
                found = [(each.tick, each.status, each.is_alone) for each in read]
                assert found == [(None, "succeeded", False)], f"Wrong input: {run}"
                again = [each for each in self.all_runs[run.name] if _reads(each, read[0])]
                assert not [each for each in again if not each.tick and not each.is_asked_for], (
                    f"It follows twice: {run}"
                )

    def lose_turn(self, name, tick):
        """The tick is skipped as `late` or `overlap`."""
        runs = self.runs[name, tick]
        if runs and not runs[0].start:
            runs[0].run_id, runs[0].status = None, "skipped"
        else:
            self.enter(Run(None, name, tick, status="skipped"))

    def check_at_rest(self, name, since, now, skips):
        """Nothing has happened `since`. `skips` has the reasons recorded for each tick."""
        member = self.members[name]
        ticks = [tick for tick in member.listed.ticks if self.since <= tick <= now]
        assert set(skips) <= set(ticks), f"{name} skips ticks that it never had: {skips}"
        for tick in (tick for tick in ticks if tick <= since):
            where = f"{name} at {tick}: {skips.get(tick)}, {self.pairs(name, tick)}"
            assert self.outcome(name, tick), f"It is owed a run. {where}"
            runs = self.runs[name, tick]
            if not runs:
                assert skips.get(tick) == [self.verdict(name, self.pairs(name, tick))], where
            elif runs[0].status != "skipped":
                assert tick not in skips, f"It ran, and is skipped too. {where}"
            elif member.run_after:
                assert skips.get(tick) in (["late"], ["overlap"]), where
                assert member.catch_up != "all", where
                newer = [run for run in self.all_runs[name] if run.tick and run.tick > tick]
                assert newer, f"The newest ready tick was skipped. {where}"
        if member.run_after and member.run_when == "succeeded" and not member.interval_mask:
            waiting = (self.waits_to_be_followed(name, each, ticks) for each in member.run_after)
            assert not all(waiting), f"{name} has not followed its upstreams' requests"

    def waits_to_be_followed(self, name, upstream, ticks):
        """Whether all that the upstream has done by request since the step last started is a
        success that has mended nothing."""
        own = self.all_runs[name]
        last_start = max((run.start for run in own if run.start), default=self.since)
        mends = {each for tick in ticks for each in self.stand_ins(name, tick, upstream)}
        runs = [run for run in self.all_runs[upstream] if not run.tick and run.end]
        runs = [run for run in runs if run.end > last_start and not run.is_alone]
        return (
            not self.members[upstream].run_after
            and runs != []
            and all(run.status == "succeeded" and run.run_id not in mends for run in runs)
        )


def _reads(run, other):
    return other.run_id is not None and (run.inputs or {}).get(other.name) == other.run_id


def _news(pairs):
    return tuple(each.news for each in pairs.values())


def _has_failure(pairs):
    return any(each.has_failure for each in pairs.values())
