"""`run_worker`, with real processes and signals. No node is registered unless a test says so."""

import fcntl
import os
import signal
from datetime import timedelta
from pathlib import Path

import psutil
import pytest

from tests.engine.test_retention import add_history
from tests.support.endpoints import Endpoint
from tests.support.fleet import finish
from tests.support.portable_python import use_portable_python
from tests.support.waiting import wait_until

HERE = Path(__file__).parent


class Site:
    def __init__(self, fleet):
        self.fleet = fleet
        self.machine = fleet.node(register=False, lease="5s", kill_after="1s")

    def worker(self, *flags):
        flags = [f"--include={HERE}", "--log_file=log", *flags]
        return self.machine.start("run_worker", "sample_tasks:router", *flags)

    def ask(self, schedule_id, task_type=None, **columns):
        columns = {"interval_mask": "@manual", "adhoc_execute": 1, **columns}
        self.fleet.insert(schedule_id, task_type=task_type or schedule_id, **columns)

    def backlog(self, schedule_id, task_type, count=1, **columns):
        first = self.fleet.now().replace(microsecond=0) - timedelta(hours=count + 1)
        ticks = [first + timedelta(hours=hours) for hours in range(count)]
        columns |= {"first_run_date": first, "last_run_date": ticks[-1], "is_enabled": 1}
        columns = {"interval_mask": "every 1h", "catch_up": "all", **columns}
        self.fleet.insert(schedule_id, task_type=task_type, **columns)
        return ticks

    def lines(self, name, count=1):
        path = self.fleet.folder / name
        wait_until(lambda: path.exists() and path.read_text().count("\n") >= count, name)
        return path.read_text().splitlines()

    def task_process(self, number=1):
        return psutil.Process(int(self.lines("pids", number)[number - 1]))


@pytest.fixture
def site(fleet):
    return Site(fleet)


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_results_output_retries_and_hooks(site, fleet):
    ticks = site.backlog("echo", "echo", count=3, data='{"a": [1]}')
    site.ask("async.one")
    site.ask("raise", retries=1, retry_wait="0")
    site.ask("crash")
    site.ask("unrouted")
    (tick,) = site.backlog("hand_back", "hand_back")
    after = {"interval_mask": None, "adhoc_execute": 0, "is_enabled": 1}
    site.ask("next", "echo", run_after=["hand_back"], **after)
    worker = site.worker("--concurrency=2")

    run = fleet.ended("echo", 3)
    assert [each.scheduled_for for each in fleet.runs("echo")] == ticks
    assert (run.status, run.server_id, run.full_command) == ("succeeded", None, "task echo")
    assert f":{worker.pid}:" in run.worker
    assert fleet.output(run) == b"INFO data {'a': [1]}\nattempt 1\n"
    assert fleet.output(fleet.ended("async.one")) == b"INFO async.one\n"
    run = fleet.ended("raise", 2)
    assert (run.status, run.error_detail) == ("failed", "ValueError: attempt 2")
    assert b"Traceback" in fleet.output(run)
    run = fleet.ended("crash")
    assert (run.status, run.returncode) == ("failed", -9)
    assert fleet.output(run).startswith(b"last words\n")
    assert fleet.ended("next").scheduled_for == tick
    first, second, third = runs = fleet.runs("hand_back")
    assert [(each.returncode, each.scheduled_for) for each in runs] == [(75, tick)] * 2 + [
        (0, tick)
    ]
    assert second.start_time - first.end_time >= timedelta(seconds=0.5)
    assert third.attempt == 3
    assert sorted(site.lines("errors", 3)) == ["crash CicadaError", *["raise ValueError"] * 2]
    worker.terminate()
    finish(worker, 0)
    assert fleet.runs("unrouted") == fleet.sql("SELECT * FROM workers") == []
    assert fleet.value("SELECT sum(is_running) FROM schedules") == 0
    wait_until(lambda: not fleet.processes())


def test_workers_share_a_burst_and_run_each_tick_once(site, fleet):
    site.worker("--concurrency=2"), site.worker()
    wait_until(lambda: fleet.value("SELECT count(*) FROM workers") == 2)
    fleet.sql(
        "INSERT INTO schedules (schedule_id, task_type, interval_mask, is_enabled, catch_up,"
        " first_run_date) SELECT n, 'count', 'every 1d', 1, 'all', now() - interval '1 min'"
        " FROM generate_series(1, 1200) n"
    )
    done = "SELECT count(*) FROM schedule_log WHERE status = 'succeeded'"
    wait_until(lambda: fleet.value(done) == 1200)
    assert sorted(map(int, site.lines("counted"))) == list(range(1, 1201))
    assert len(fleet.runs()) == 1200


def test_quick_tasks_do_not_wait_behind_a_slow_one(site, fleet):
    fleet.sql(
        "INSERT INTO schedules (schedule_id, task_type, interval_mask, adhoc_execute,"
        " schedule_order) SELECT n, CASE n WHEN 50 THEN 'gated' ELSE 'count' END, '@manual', 1, n"
        " FROM generate_series(1, 60) n"
    )
    site.worker()
    site.task_process()
    wait_until(lambda: len(fleet.runs()) == 50)
    site.worker()
    assert sorted(map(int, site.lines("counted", 59))) == [n for n in range(1, 61) if n != 50]
    assert {run.attempt for run in fleet.runs()} == {1}


def test_tags_serve_as_a_queue(site, fleet):
    site.ask("other", "echo", tags=["slow"])
    site.backlog("ours", "echo", tags=["x", "fast"])
    site.worker("--tags=fast,y")
    fleet.ended("ours")
    assert fleet.runs("other") == []


def test_timeouts_and_aborts_stop_a_task(site, fleet):
    site.ask("stuck", timeout="2s")
    site.worker()
    process = site.task_process()
    assert fleet.ended("stuck").status == "timed_out"
    assert is_dead(process)
    site.ask("gated", retries=3)
    site.task_process(2)
    fleet.update("gated", abort_running=1)
    run = fleet.ended("gated")
    assert (run.status, fleet.waiting("gated")) == ("aborted", [])
    assert fleet.output(run).startswith(b"cleaned up\n")
    assert site.lines("errors", 2) == ["stuck PreemptedError", "gated PreemptedError"]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_stuck_task_keeps_its_tick_until_its_worker_fails(site, fleet, fault):
    (tick,) = site.backlog("stuck", "stuck")
    first = site.worker()
    process = site.task_process()
    site.worker()
    renewed = "SELECT lease_until - started_at > '11 s' FROM active_runs"
    wait_until(lambda: fleet.value(renewed))
    assert (len(fleet.runs()), is_dead(process)) == (1, False)
    first.send_signal(fault)
    wait_until(lambda: len(fleet.runs()) == 2)
    assert is_dead(process)
    run = fleet.ended("stuck", 2)
    assert (run.status, run.scheduled_for, run.attempt) == ("succeeded", tick, 2)
    assert fleet.runs()[0].status == "lost"


def test_one_signal_waits_and_a_second_aborts(site, fleet):
    site.ask("polite", "gated", data="true")
    site.ask("gated")
    worker = site.worker("--concurrency=2")
    site.task_process(2)
    worker.terminate()
    assert fleet.ended("polite").returncode == 75
    assert [run.status for run in fleet.runs("gated")] == ["running"]
    worker.send_signal(signal.SIGINT)
    finish(worker, 0)
    assert fleet.ended("gated").status == "aborted"
    assert len(fleet.waiting("polite")) == 1


def test_a_new_task_runs_and_hup_loads_only_code_that_works(site, fleet):
    site.machine.cicada("new_task", "app.mail")
    assert "exists" in site.machine.cicada("new_task", "app.mail", status=1).stderr
    (fleet.folder / "s.yml").write_text(
        "schedules:\n  own: {interval_mask: every 1s, task_type: app.mail, data: {n: 1}}\n"
    )
    flags = ["--schedules=s.yml", "--log_file=log"]
    worker = site.machine.start("run_worker", "app.mail:router", *flags)
    assert b"data {'n': 1}" in fleet.output(fleet.ended("own"))
    name = fleet.runs()[0].worker
    assert fleet.schedule("app.mail").is_enabled
    module = fleet.folder / "app" / "mail.py"
    code = module.read_text()
    module.write_text("1 / 0")
    worker.send_signal(signal.SIGHUP)
    wait_until(lambda: "ZeroDivisionError" in (fleet.folder / "log").read_text())
    module.write_text(code.replace("Tick", "New tick"))
    worker.send_signal(signal.SIGHUP)
    wait_until(lambda: fleet.sql("SELECT worker FROM workers WHERE worker <> %s", name))
    assert b"New tick" in fleet.output(fleet.ended("own", len(fleet.runs("own")) + 1))
    assert worker.poll() is None


def restart(site, worker, number=signal.SIGHUP):
    names = "SELECT worker FROM workers WHERE task_types <> '{}'"
    before = site.fleet.sql(names)
    worker.send_signal(number)
    wait_until(
        lambda: site.fleet.sql(names) not in ([], before) and len(site.fleet.sql(names)) == 1
    )


def test_a_restart_takes_new_tasks_while_the_old_go_on(site, fleet):
    site.backlog("old", "gated")
    site.ask("crashing", "gated")
    worker = site.worker("--concurrency=2")
    site.task_process(2)
    restart(site, worker)
    site.ask("stuck")
    stuck = site.task_process(3)
    restart(site, worker, signal.SIGUSR1)
    site.ask("echo")
    assert f":{worker.pid}:" in fleet.ended("echo").worker
    wait_until(
        lambda: fleet.value("SELECT min(lease_until - started_at) > '11 s' FROM active_runs")
    )
    fleet.update("crashing", abort_running=1)
    assert fleet.ended("crashing").status == "aborted"
    stuck.send_signal(signal.SIGUSR1)
    assert fleet.ended("stuck").returncode == -signal.SIGUSR1
    (fleet.folder / "open").touch()
    assert (fleet.ended("old").status, len(fleet.runs("old"))) == ("succeeded", 1)
    assert sorted(site.lines("errors", 2)) == ["crashing PreemptedError", "stuck CicadaError"]
    # Two runners and a guard, and no zombie.
    wait_until(lambda: len(psutil.Process(worker.pid).children()) == 3)


def test_stop_signals_reach_the_tasks_from_before_a_restart(site, fleet):
    site.ask("gated")
    worker = site.worker()
    site.task_process()
    restart(site, worker)
    for process in [worker, *psutil.Process(worker.pid).children()]:  # As systemd does.
        process.terminate()
    wait_until(lambda: fleet.value("SELECT count(*) FROM workers") == 1)
    assert (worker.poll(), fleet.runs()[0].status) == (None, "running")
    worker.terminate()
    finish(worker, 0)
    assert fleet.runs()[0].status == "aborted"
    wait_until(lambda: not fleet.processes())


def test_a_tick_is_rerun_if_the_restarted_worker_is_killed(site, fleet):
    site.backlog("stuck", "stuck")
    worker = site.worker()
    site.task_process()
    restart(site, worker)
    worker.kill()
    site.worker()
    fleet.ended("stuck", 2)
    assert [run.status for run in fleet.runs()] == ["lost", "succeeded"]


def test_a_broken_schedules_file_refuses_the_restart(site, fleet):
    path = fleet.folder / "s.yml"
    path.write_text("schedules:\n  own: {interval_mask: every 1s, task_type: echo}\n")
    worker = site.worker("--schedules=s.yml")
    fleet.ended("own")
    for count, text in enumerate(["schedules: [", "schedules: {own: {interval_mask: x}}"], 1):
        path.write_text(text)
        worker.send_signal(signal.SIGHUP)
        wait_until(lambda n=count: "".join(site.lines("log")).count("Restart refused") == n)
    fleet.ended("own", len(fleet.runs("own")) + 1)


def test_a_log_that_nobody_reads_stops_nothing(site, fleet):
    os.mkfifo(fleet.folder / "log")
    with open(fleet.folder / "log", "r+b", buffering=0) as pipe:
        pipe.write(b"." * fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        site.backlog("count", "count", count=3)
        worker = site.worker()
        fleet.ended("count", 3)
        restart(site, worker)
        worker.terminate()
        finish(worker, 0)
    assert [run.status for run in fleet.runs()] == ["succeeded"] * 3


def test_workers_alone_send_alerts_and_delete_old_history(site, fleet):
    site.ask("echo", adhoc_execute=0)
    add_history(fleet, "echo", 400, 1)
    with Endpoint() as endpoint:
        site.machine.config |= {"retention": {"runs": "365d"}, "alerts": {"urls": [endpoint.url()]}}
        site.machine.write_config()
        site.ask("raise")
        worker = site.worker()
        wait_until(lambda: fleet.value("SELECT count(delivered_at) FROM alerts"))
        assert "ValueError" in str(endpoint.requests)
    wait_until(lambda: len(fleet.runs("echo")) == 1)
    wait_until(lambda: len(psutil.Process(worker.pid).children()) == 2)


def test_a_worker_waits_out_the_database(fragile_fleet, own_cluster):
    site = Site(fragile_fleet)
    site.ask("gated", on_lost="report")
    site.worker()
    site.task_process()
    own_cluster.stop("immediate")
    assert site.lines("errors")[0] == "None DatabaseUnavailableError"
    (fragile_fleet.folder / "open").touch()
    own_cluster.start()
    assert fragile_fleet.ended("gated").status == "succeeded"


def test_ticks_that_nobody_serves_are_accounted_for(site, fleet):
    site.backlog("orphan", "unrouted", count=3, catch_up="skip")
    fleet.backdate("orphan", fleet.now() - timedelta(days=1))
    site.worker()
    (skip,) = wait_until(lambda: fleet.skips("orphan"))
    assert (skip.tick_count, skip.reason) == (3, "no_live_node")


def test_commands_and_tasks_follow_each_other(site, fleet, node):
    node.add("first", adhoc_execute=1)
    after = {"interval_mask": None, "is_enabled": 1}
    site.ask("echo", run_after=["first"], adhoc_execute=0, **after)
    node.add("last", run_after=["echo"], **after)
    node.start("run_agent"), site.worker()
    assert fleet.ended("last").status == "succeeded"
    assert [run.server_id for run in fleet.runs()] == [node.server_id, None, node.server_id]


@pytest.mark.parametrize(
    ("target", "cause"),
    [("app", "MODULE:ROUTER"), ("no.such:router", "--include"), ("json:dumps", "no cicada.Router")],
)
def test_a_bad_router_is_refused(site, target, cause):
    assert cause in site.machine.cicada("run_worker", target, status=2).stderr


def test_the_workers_secrets_are_replaced_in_output_tracebacks_and_errors(site, fleet):
    site.machine.env |= {"API_TOKEN": "Zq9-hunter-Xw7", "BROKER": "amqp://app:hunter22@mq"}
    site.ask("leak")
    site.worker()
    run = fleet.ended("leak")
    assert fleet.output(run).startswith(b"${API_TOKEN}\nINFO Using amqp://app:${BROKER}@mq\n")
    assert fleet.output(run).endswith(b"...${API_TOKEN}\n")
    assert run.error_detail.endswith("...${API_TO")


def test_tasks_run_on_a_portable_python(site, fleet):
    use_portable_python(site.machine)
    site.ask("echo")
    site.ask("stuck", timeout="1s")
    site.worker()
    assert [fleet.ended(name).status for name in ("echo", "stuck")] == ["succeeded", "timed_out"]
