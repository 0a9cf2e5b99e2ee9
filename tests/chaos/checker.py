"""Compares what the jobs saw with what the database says. It imports nothing from Cicada."""

from collections import Counter, defaultdict
from functools import cache, partial
from itertools import filterfalse, pairwise
from math import inf

from tests.chaos.evidence import LEASE_SECONDS, SKEW_SECONDS, expected_ticks
from tests.chaos.pipeline_checker import Steps, limits_passed

MOST_RERUNS = 2
# A job's first and last lines are this close to its keeper's notes of its start and its end.
SLACK_SECONDS = 1.0
KILLS_KEEPER = {"kill_keeper", "kill_both", "node_death"}
FREEZES_KEEPER = {"stop_keeper", "stop_both"}
FREEZES = FREEZES_KEEPER | {"stop_agent"}
DROPS_PACKETS = {"partition", "requests_dropped", "answers_dropped", "offline_reboot"}
SETS_CLOCK = {"clock_skew", "offline_reboot"}
# The witness gives times in hundredths of a second, by another clock than the database's.
EARLY_SECONDS = 0.05
# The wait for a node's next pass or next connection, and for an agent to start.
RESTART_SECONDS = 7
# A keeper ends a lease a fifth early, and its last renewal may be a sixth old, or a little more.
SHORTEST_LAPSE_SECONDS = LEASE_SECONDS * (1 - 1 / 5 - 1 / 6) - 0.5
# From the writing of a result until other nodes can see it.
COMMIT_SECONDS = 0.25
SILENT_SECONDS = 180


def check(evidence):
    """For each kind of violation, a description of each one found."""
    case, steps = _Case(evidence), Steps(evidence)
    return {
        "doubled ticks": list(case.doubled_ticks()),
        "early starts": list(case.early_starts()),
        "overlaps": list(case.overlaps()),
        "ticks unaccounted for": list(case.unaccounted_ticks()),
        "stuck runs": list(case.stuck_runs()),
        "lost results": list(case.lost_results()),
        "wrong pairings": list(steps.wrong_pairings()),
        "unaccounted steps": list(steps.unaccounted_steps()),
        "limits passed": list(limits_passed(evidence)),
    }


def late_with_no_fault(evidence):
    """How many ticks a newer one overtook only because an agent was slow, as under overload."""
    case = _Case(evidence)
    return sum(
        not case.was_held_up(skip, tick)
        for skip in evidence.skips
        if skip.reason == "late" and not case.is_step(skip)
        for tick in case.ticks_in(skip)
    )


class _Case:
    def __init__(self, evidence):
        self.evidence = evidence
        self.schedules = {each.schedule_id: each for each in evidence.schedules}
        self.starts = [line for line in evidence.witness if line.event == "start"]
        self.start_of = {line.run_id: line for line in self.starts}
        self.end_of = {line.run_id: line for line in evidence.witness if line.event == "end"}
        self.attempts = {(self.tick_of(run), run.attempt): run for run in evidence.runs}
        self.runs_in = defaultdict(list)
        for run in evidence.runs:
            self.runs_in[self.tick_of(run)[:2]].append(run)
        self.outages_of = cache(partial(_outages, evidence.faults))

    def ticks_in(self, skip):
        return range(int(skip.first), int(skip.last) + 1, self.schedules[skip.schedule_id].period)

    def is_step(self, row):
        return bool(self.schedules[row.schedule_id].run_after)

    def tick_of(self, run):
        slot = run.node if self.schedules[run.schedule_id].on_each_of else 0
        return run.schedule_id, slot, run.tick

    def doubled_ticks(self):
        started = Counter((self.tick_of(line), line.attempt) for line in self.starts)
        for (tick, attempt), count in started.items():
            if count > 1:
                yield f"{tick}: attempt {attempt} started {count} times"
            elif attempt > 1 and not self.was_asked_for(tick, attempt):
                yield f"{tick}: nothing asked for attempt {attempt}"

    def was_asked_for(self, tick, attempt):
        schedule = self.schedules[tick[0]]
        runs = [self.attempts.get((tick, number)) for number in range(1, attempt + 1)]
        if None in runs:
            return False
        failures = reruns = 0
        for run, successor in pairwise(runs):
            has_failed = run.status in ("failed", "timed_out")
            # The true result may have replaced `lost` after the rerun began.
            was_lost = schedule.on_lost == "rerun" and (
                run.status == "lost" or self.was_cut_off(run, successor.start)
            )
            if not (has_failed or was_lost):
                return False
            failures += not was_lost
            reruns += not has_failed
        most_reruns = MOST_RERUNS if schedule.on_lost == "rerun" else 0
        return (
            failures <= schedule.retries
            and reruns <= most_reruns
            and attempt - 1 <= schedule.retries + most_reruns
        )

    def early_starts(self):
        for line in self.starts:
            if line.at < line.tick - EARLY_SECONDS and not self.had_fast_clock(line):
                yield f"Nothing gave it cause to start before its tick: {line}"

    def had_fast_clock(self, start):
        """Only a node that has rebooted with no database goes by its own clock."""
        faults = [fault for fault in self.evidence.faults if fault.node == start.node]
        return (
            self.schedules[start.schedule_id].run_offline
            and any(fault.kind == "node_death" and fault.start <= start.at for fault in faults)
            and any(
                fault.start <= start.at < start.tick <= fault.end + SKEW_SECONDS + SLACK_SECONDS
                for fault in faults
                if fault.kind in SETS_CLOCK
            )
        )

    def overlaps(self):
        found = {line.run_id for line in self.evidence.witness if line.event == "overlap"}
        busy_until = defaultdict(float)
        for line in sorted(self.starts, key=lambda each: each.at):
            if self.schedules[line.schedule_id].overlap != "allow":
                slot = self.tick_of(line)[:2]
                if line.at < busy_until[slot]:
                    found.add(line.run_id)
                busy_until[slot] = max(busy_until[slot], self.end_of.get(line.run_id, line).at)
        for run_id in sorted(found):
            yield f"Its slot was in use: {self.start_of[run_id]}"

    def unaccounted_ticks(self):
        """Steps have other reasons to skip, so `Steps` accounts for theirs."""
        runs = filterfalse(self.is_step, self.evidence.runs)
        accounts = Counter(self.tick_of(run) for run in runs if run.attempt == 1)
        for skip in filterfalse(self.is_step, self.evidence.skips):
            schedule = self.schedules[skip.schedule_id]
            ticks = self.ticks_in(skip)
            accounts.update((skip.schedule_id, skip.slot, tick) for tick in ticks)
            if len(ticks) != skip.tick_count:
                yield f"It covers {len(ticks)} ticks: {skip}"
            if skip.reason not in _reasons_to_skip(schedule):
                yield f"Its schedule does not allow that reason: {skip}"
            elif baseless := [tick for tick in ticks if not self.had_cause(skip, tick)]:
                yield f"Nothing gave cause to skip {baseless}: {skip}"
        expected = expected_ticks(filterfalse(self.is_step, self.evidence.schedules))
        for tick in sorted(expected | accounts.keys()):
            if tick not in expected:
                yield f"{tick} was never due"
            elif accounts[tick] != 1:
                yield f"{tick} is accounted for {accounts[tick]} times"

    def had_cause(self, skip, tick):
        schedule = self.schedules[skip.schedule_id]
        recorded_at = next((at for last, at in skip.writes if last >= tick), tick)
        was_overtaken = tick + schedule.period <= min(recorded_at, schedule.last_tick)
        if skip.reason == "late":
            return was_overtaken or self.was_held_up(skip, tick)
        if skip.reason == "overlap" and schedule.overlap == "replace":
            return was_overtaken  # The newer tick took its place while it waited.
        holders = (
            run
            for run in self.runs_in[skip.schedule_id, skip.slot]
            if tick <= self.freed_at(run) and (run.tick < tick or self.ran_early(run, recorded_at))
        )
        if skip.reason == "overlap":
            return any(holders)
        return any(
            self.longest_outage(run.node, run.start - SILENT_SECONDS, recorded_at) >= SILENT_SECONDS
            for run in holders
        )

    def ran_early(self, run, by):
        """Whether a fast clock had begun its tick by then. A waiting retry has the slot too."""
        first = self.attempts.get((self.tick_of(run), 1))
        start = first and self.start_of.get(first.run_id)
        return start and start.at < by and self.had_fast_clock(start)

    def freed_at(self, run):
        """Until then it was waiting, going or unreported. A commit waits for a standby."""
        written = max(run.reported_at, run.end or inf)
        stalls = (end for start, end in self.outages_of(None) if start <= written + COMMIT_SECONDS)
        return max([written + COMMIT_SECONDS, *stalls])

    def was_held_up(self, skip, tick):
        next_tick = tick + self.schedules[skip.schedule_id].period
        return self.longest_outage(skip.node, tick, next_tick) > 0

    def stuck_runs(self):
        yield from self.evidence.leftovers
        for run in self.evidence.runs:
            if run.status == "running" or run.end is None:
                yield f"It never ended: {run}"
            elif self.is_owed_another(run) and (
                (self.tick_of(run), run.attempt + 1) not in self.attempts
            ):
                yield f"Its next attempt never came: {run}"

    def is_owed_another(self, run):
        schedule = self.schedules[run.schedule_id]
        if schedule.overlap == "replace" and run.tick < schedule.last_tick:
            return False  # A newer tick takes the place of a waiting attempt.
        if run.status == "lost":
            return schedule.on_lost == "rerun" and run.attempt <= MOST_RERUNS
        return run.status in ("failed", "timed_out") and run.attempt <= schedule.retries

    def lost_results(self):
        for run_id in self.start_of.keys() - {run.run_id for run in self.evidence.runs}:
            yield f"It is not in the log: {self.start_of[run_id]}"
        for run in self.evidence.runs:
            start, end = self.start_of.get(run.run_id), self.end_of.get(run.run_id)
            if run.status != "running" and run.end and not self.is_true(run, start, end):
                yield f"{run}, but the job started at {start and start.at} and ended as {end}"

    def is_true(self, run, start, end):
        schedule = self.schedules[run.schedule_id]
        if start and (self.tick_of(start), start.node, start.attempt) != (
            (self.tick_of(run), run.node, run.attempt)
        ):
            return False
        if run.status == "lost":
            return self.is_honestly_lost(run, start, end)
        if run.status in ("succeeded", "failed"):
            is_success = run.status == "succeeded"
            return bool(end) and (end.code, end.code == 0) == (run.returncode, is_success)
        # The job was stopped, so it can't have ended by itself well before, in a keeper's sight.
        if end and run.end > self.seen_by(end) and not self.was_keeper_killed(run, end):
            return False
        if run.status == "timed_out":
            return bool(schedule.timeout) and run.end - run.start > schedule.timeout - SLACK_SECONDS
        is_replaceable = schedule.overlap == "replace" and run.tick < schedule.last_tick
        return run.status == "aborted" and is_replaceable

    def is_honestly_lost(self, run, start, end):
        schedule = self.schedules[run.schedule_id]
        lease_ran_out = schedule.on_lost == "rerun" and self.was_cut_off(run, run.end)
        if end:
            was_killed_at_last_line = (
                lease_ran_out
                and (run.detail or "").startswith("Killed")
                and run.end <= self.seen_by(end)
            )
            return was_killed_at_last_line or self.was_keeper_killed(run, end)
        if lease_ran_out or self.began({"node_death"}, run.node, self.began_at(run), run.end):
            return True
        # A job survives its keeper, so something else must have had the right to stop it.
        may_lack_end = not start or schedule.timeout or schedule.overlap == "replace"
        return bool(may_lack_end) and self.was_keeper_killed(run, end)

    def was_keeper_killed(self, run, end):
        until = self.seen_by(end) if end else run.end
        return self.began(KILLS_KEEPER, run.node, self.began_at(run), until)

    def began_at(self, run):
        """The log's start is late if the node had a fast clock, and died before it found out."""
        start = self.start_of.get(run.run_id)
        return min(run.start, start.at) if start else run.start

    def seen_by(self, end):
        """When a keeper that lives has surely noted this end."""
        seen = end.at + SLACK_SECONDS
        for fault in sorted(self.evidence.faults, key=lambda each: each.start):
            if fault.kind in FREEZES_KEEPER and fault.node == end.node and fault.start <= seen:
                seen = max(seen, fault.end + SLACK_SECONDS)
        return seen

    def began(self, kinds, node, since, until):
        return any(
            fault.kind in kinds and fault.node == node
            for fault in self.evidence.faults
            if since - SLACK_SECONDS <= fault.start <= until
        )

    def was_cut_off(self, run, until):
        """Whether faults kept the run from renewing its lease for long enough to end it."""
        since = min(run.logged_at, run.start)
        return self.longest_outage(run.node, since, until) >= SHORTEST_LAPSE_SECONDS

    def longest_outage(self, node, since, until):
        spans = (min(end, until) - max(start, since) for start, end in self.outages_of(node))
        return max(spans, default=0)


def _outages(faults, node):
    """The stretches in which faults could keep the node's agent from the database."""
    stretches = []
    for fault in sorted(faults, key=lambda each: each.start):
        if fault.kind == "clock_skew" or fault.node not in (node, None):
            continue
        end = fault.end + _recovery_seconds(fault)
        if stretches and fault.start <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([fault.start, end])
    return stretches


def _recovery_seconds(fault):
    if fault.kind in DROPS_PACKETS:
        return fault.end - fault.start + SLACK_SECONDS  # TCP doubles its wait with each try.
    return SLACK_SECONDS if fault.kind in FREEZES else RESTART_SECONDS


def _reasons_to_skip(schedule):
    if schedule.catch_up == "all":
        return {"overlap"} if schedule.overlap == "replace" else set()
    return {"late"} if schedule.overlap == "allow" else {"late", "overlap", "holder_silent"}
