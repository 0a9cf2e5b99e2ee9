"""A node's jobs from start to end: spawning, adopting, reaping and stopping."""

import os
import resource
import signal
from contextlib import suppress
from functools import cache, partial
from typing import Any

from cicada.keeper.guard import GuardStarter, read_limit
from cicada.keeper.job import Job
from cicada.keeper.launch import Launch, Surroundings
from cicada.keeper.mail import NOT_KNOWN, Mail, is_to_be_mailed
from cicada.keeper.memory_limits import MemoryLimits
from cicada.keeper.pipes import Pipes
from cicada.keeper.record import BurstFile, Record, create_record, read_record, rewrite_record
from cicada.keeper.result_file import ResultFile, collect_late
from cicada.keeper.spawn import SpawnError, spawn
from cicada.keeper.spool import output_size
from cicada.keeper.stopping import SURVIVOR_LOOK_SECONDS
from cicada.system import processes
from cicada.system.clock import boot_id, uptime
from cicada.system.folder import NodeFolder, remove

# A result that reaches the database this soon needs no fsync, which would hold up other jobs.
SYNC_AFTER_SECONDS = 0.5
SYNC_SLICE_SECONDS = 0.02
BURST_JOBS = 8
# The kernel counts resident pages loosely.
MEMORY_MARGIN_BYTES = 1 << 20


class Jobs:
    """All the jobs that the keeper has, running or with a result that is not logged yet."""

    def __init__(self, folder: NodeFolder, pipes: Pipes) -> None:
        self.all: dict[str, Job] = {}
        self.live: dict[str, Job] = {}
        # What the agent has yet to hear.
        self.changed: set[str] = set()
        self.grown: set[str] = set()
        self._folder = folder
        self._pipes = pipes
        self._guard = GuardStarter(folder)
        self._memory_limits = MemoryLimits()
        self._mail = Mail(folder, self.changed)
        self._children: dict[int, Job] = {}
        self._pids_to_record: dict[int, Job] = {}
        self._burst_file = BurstFile(folder.burst)
        self._in_burst_file: list[Job] = []
        self._adopted: dict[str, Job] = {}
        self._stopping: dict[str, Job] = {}
        self._sync_at: dict[str, float] = {}
        self._signalled_at = 0.0

    @property
    def are_settled(self) -> bool:
        """Nothing would be lost if the keeper left now."""
        return not (self.live or self._sync_at or self._mail.deliveries)

    def start(self, launch: Launch, surroundings: Surroundings) -> None:
        if launch.run_id in self.all:
            return
        record = Record(
            launch.run_id,
            launch.ticket,
            boot_id(),
            launch.clock_offset,
            launch.kill_after,
            uptime(),
            launch.timeout,
            launch.lease_ends is not None,
        )
        job = self.all[record.run_id] = self.live[record.run_id] = Job(self._folder, record)
        try:
            self._prepare(job, launch.lease_ends)
            refusal = launch.refusal
            if cause := job.reason_to_stop(uptime()):
                refusal = refusal or {"stop_cause": cause}
            if refusal:
                self._end(job, refusal)
                return
            job.learn_secrets(launch.variables)
            pid = spawn(launch, surroundings, self._folder.pipe(job.run_id))
        except SpawnError as error:
            self._end(job, {"exit_code": error.code, "failure": str(error)})
            return
        self._children[pid] = job
        self._pids_to_record[pid] = job

    def record_pids(self) -> None:
        """This is no part of `start`, since reading /proc waits for a job to finish its exec."""
        for pid, job in self._pids_to_record.items():
            process = processes.describe(pid)
            job.update_record(pid=pid, pid_started=process and process.started)
            self.changed.add(job.run_id)
        self._pids_to_record.clear()
        in_burst = self._in_burst_file
        if in_burst and all(job.is_saved or job.run_id not in self.all for job in in_burst):
            in_burst.clear()
            self._burst_file.clear()

    def adopt_all(self) -> None:
        """Take up what an earlier keeper left in the state folder."""
        for first_line in self._burst_file.read():
            if read_record(self._folder.record(first_line.run_id)) is None:
                rewrite_record(self._folder.record(first_line.run_id), first_line)
        self._burst_file.clear()
        piped = set(self._folder.run_ids(".pipe"))
        read_table = cache(processes.ProcessTable)
        for run_id in self._folder.run_ids(".run"):
            record = read_record(self._folder.record(run_id))
            if record is None:
                remove(self._folder.record(run_id))
                continue
            job = self.all[run_id] = Job(self._folder, record)
            job.output_size = output_size(self._folder.spool(run_id))
            if not record.has_ended:
                if job.secret_variables and record.boot_id == boot_id():
                    job.recover_secrets(read_table())
                self._adopt(job, has_pipe=run_id in piped)
                piped.discard(run_id)
            elif handed_on := collect_late(self._folder, record):
                job.update_record(**handed_on)
        for run_id in set(self._folder.run_ids(".result")) - self.all.keys():
            ResultFile(self._folder, run_id, {}).discard()  # A job's child has written it late.
        for run_id in set(self._folder.run_ids(".out")) - self.all.keys():
            remove(self._folder.spool(run_id))  # A power cut has lost this output's record.
        for run_id in set(self._folder.run_ids(".limit")) - self.live.keys():
            remove(self._folder.limit(run_id))
        for run_id in piped:
            self._pipes.reopen(run_id, None)
        self._find_unrecorded_pids()
        self._watch_adopted()

    def stop(self, run_ids: list[str], cause: str) -> None:
        self.reap()  # A job that has already ended keeps its own result.
        self.record_pids()
        for run_id in run_ids:
            job = self.live.get(run_id)
            if job and not job.record.stop_cause:
                job.update_record(stop_cause=cause, stopped_at=uptime())
                self._stopping[run_id] = job
                self.changed.add(run_id)
        self._signal_stopping()

    def renew(self, run_ids: list[str], lease_ends: float) -> None:
        now = uptime()
        for job in filter(None, map(self.live.get, run_ids)):
            # A job past its limit is not renewed, since the guard may have begun to kill it. If the
            # new limit can't be written, the guard kills the job at the old one.
            if job.limit and now < job.limit < lease_ends:
                with suppress(OSError):
                    job.set_limit(lease_ends)

    def forget(self, run_ids: list[str]) -> None:
        """Removes the files of these runs, whose results are now in the database."""
        for run_id in run_ids:
            if run_id in self.all and run_id not in self.live:
                self.all.pop(run_id).forget()
                self._sync_at.pop(run_id, None)
                self.changed.discard(run_id)
                self.grown.discard(run_id)

    def reap(self) -> None:
        own_peak = None
        while self._children or self._mail.deliveries:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                break
            if job := self._children.pop(pid, None):
                self._pids_to_record.pop(pid, None)
                own_peak = own_peak or processes.peak_memory(os.getpid()) or 0
                self._main_ended(job, _outcome(job, status, usage, own_peak))
            elif pid in self._mail.deliveries:
                self._mail.note_exit(pid, status)

    def tend(self) -> None:
        """Does the periodic checks: adopted jobs, limits, stops, the guard, memory, mail, syncs."""
        self._watch_adopted()
        now = uptime()
        for cause in ("timed_out", "lease"):
            if overdue := [
                job.run_id for job in self.live.values() if job.reason_to_stop(now) == cause
            ]:
                self.stop(overdue, cause)
        if over := self._memory_limits.passed(self.live.values()):
            for job, used in over.items():
                job.update_record(memory_used=used)
            self.stop([job.run_id for job in over], "memory")
        is_only_waiting = all(job.record.survivors for job in self._stopping.values())
        if not is_only_waiting or now >= self._signalled_at + SURVIVOR_LOOK_SECONDS:
            self._signal_stopping()
        if any(job.limit for job in self.live.values()):
            with suppress(OSError):
                self._guard.ensure_running()
        if not self._pids_to_record:  # Not in a burst of starts.
            for job in self.live.values():
                job.sample_memory(now)
        self._mail.tend(now)
        self._sync_results(now)

    def _prepare(self, job: Job, lease_ends: float | None) -> None:
        try:
            # The record comes first: a run with no record is known never to have started.
            if len(self._pids_to_record) >= BURST_JOBS:
                job.is_saved = False
                self._in_burst_file.append(job)
                self._burst_file.add(job.record)
            else:
                create_record(self._folder.record(job.run_id), job.record)
            job.pipe = self._pipes.create(job.run_id, partial(self._keep_output, job))
            job.set_limit(lease_ends)
            if job.limit:
                self._guard.ensure_running()
        except OSError as error:
            job.is_saved = False
            raise SpawnError(error, f"Not started: state folder {self._folder.path}") from error

    def _keep_output(self, job: Job, data: bytes) -> None:
        job.keep_output(data)
        self.grown.add(job.run_id)

    def _adopt(self, job: Job, has_pipe: bool) -> None:
        self.live[job.run_id] = job
        if has_pipe:
            job.pipe = self._pipes.reopen(job.run_id, partial(self._keep_output, job))
        if job.record.boot_id != boot_id():
            self._end(job, {"failure": "The node restarted during the run", "ended_at": None})
            return
        self._adopted[job.run_id] = job
        job.limit = read_limit(self._folder.limit(job.run_id))
        if job.record.is_leased and job.limit is None:
            job.limit = job.record.started_at
        if job.record.stop_cause:
            self._stopping[job.run_id] = job

    def _find_unrecorded_pids(self) -> None:
        unknown = [job for job in self._adopted.values() if job.record.pid is None]
        if unknown:
            table = processes.ProcessTable()
            for job in unknown:
                leaders = [each for each in table.marked(job.run_id) if each.session == each.pid]
                if leaders:
                    main = min(leaders, key=lambda each: (each.started, each.pid))
                    job.update_record(pid=main.pid, pid_started=main.started)

    def _watch_adopted(self) -> None:
        for job in [job for job in self._adopted.values() if not job.has_main_process()]:
            del self._adopted[job.run_id]
            failure = "The job outlived its keeper, so its exit code is not known"
            self._main_ended(job, {"failure": failure, "max_rss_bytes": job.sampled_memory})

    def _main_ended(self, job: Job, outcome: dict[str, Any]) -> None:
        now = uptime()
        was_killed = outcome.get("exit_code", -signal.SIGKILL) == -signal.SIGKILL
        if was_killed and job.limit and now >= job.limit and (cause := job.reason_to_stop(now)):
            # The guard has killed the job. But with no exit code, the job may equally have ended by
            # itself, so no cause is recorded.
            if "exit_code" in outcome:
                job.update_record(stop_cause=cause, stopped_at=now)
            self._stopping[job.run_id] = job
        if job.run_id in self._stopping:
            # No overlap: a stopped run keeps its slot until its whole tree is dead.
            job.outcome = outcome
        else:
            self._end(job, outcome)

    def _signal_stopping(self) -> None:
        if self._stopping:
            table, self._signalled_at = processes.ProcessTable(), uptime()
            for job in list(self._stopping.values()):
                named = job.record.survivors
                if not job.signal_tree(table) and job.outcome is not None:
                    del self._stopping[job.run_id]
                    self._end(job, job.outcome)
                elif job.record.survivors != named:
                    self.changed.add(job.run_id)

    def _end(self, job: Job, outcome: dict[str, Any]) -> None:
        if job.pipe:
            self._pipes.drain(job.pipe)
            job.pipe.sink = None
        job.end_output()
        now = uptime()
        handed_on = job.result_file.collect(job.secrets)
        ending = {"has_ended": True, "ended_at": now, **outcome, **handed_on}
        if job.record.memory_used:
            # The kernel counts only children that were waited for, and killed ones are not.
            ending["max_rss_bytes"] = job.record.memory_used
        if is_mailed := is_to_be_mailed(job, ending):
            ending["mail_failure"] = NOT_KNOWN
        job.update_record(**ending)
        if handed_on:
            job.result_file.discard()  # Unlike the record, it may hold secrets.
        if job.record.is_leased or job.record.timeout:
            with suppress(OSError):
                remove(self._folder.limit(job.run_id))
        del self.live[job.run_id]
        self._sync_at[job.run_id] = now + SYNC_AFTER_SECONDS
        self.changed.add(job.run_id)
        if is_mailed:
            self._mail.send(job)

    def _sync_results(self, now: float) -> None:
        for run_id in [run_id for run_id, due in self._sync_at.items() if due <= now]:
            if self.all[run_id].save():
                del self._sync_at[run_id]
            if uptime() > now + SYNC_SLICE_SECONDS:
                break


def _outcome(job: Job, status: int, usage: resource.struct_rusage, own_peak: int) -> dict[str, Any]:
    peak = usage.ru_maxrss * 1024
    return {
        "exit_code": os.waitstatus_to_exitcode(status),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 6),
        # For a child smaller than the keeper, wait4 gives the keeper's own peak.
        "max_rss_bytes": peak if peak > own_peak + MEMORY_MARGIN_BYTES else job.sampled_memory,
    }
