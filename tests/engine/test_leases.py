"""`on_lost=rerun`. Load can end a short lease early, so tests with one allow an extra attempt."""

import os
import signal
from datetime import timedelta

import pytest

from tests.support.fleet import is_alive, kill
from tests.support.pools import IN_POOL, alone, make_pool, tag, watch
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

EXPIRE = "UPDATE active_runs SET lease_until = now() - interval '1 s'"


def statuses(fleet):
    return [run.status for run in fleet.runs("held")]


@pytest.mark.parametrize(
    "fault", ["cut", "hung", "kill agent", "stop agent", "kill both", "stop both"]
)
def test_the_old_attempt_is_dead_before_another_node_starts_the_next(fleet, fault):
    (heir,) = make_pool(fleet, 1)
    gate = fleet.gate()
    with Proxy(fleet.settings) as proxy:
        holder = tag(fleet.node(database=proxy.settings, lease="4s"), "pool")
        script = alone(fleet, f"trap '' TERM; {gate.script}")
        tick = holder.add_due("held", script, on_lost="rerun", **IN_POOL)
        holder.start_resident()
        gate.wait_for()
        victims = [holder.agent(), holder.keeper()][: 2 if "both" in fault else 1]
        if fault.startswith("kill"):
            kill(*victims)
        elif fault.startswith("stop"):
            for victim in victims:
                victim.suspend()
        else:
            proxy.state = fault
        heir.start_resident()
        wait_until(lambda: fleet.runs()[-1].server_id == heir.server_id, "the takeover")
        gate.open()
        newest = fleet.ended("held", len(fleet.runs()))
        assert (newest.status, newest.scheduled_for) == ("succeeded", tick)

        proxy.state = "up"
        if fault.startswith("stop"):
            for victim in victims:
                victim.resume()
        holder.start()
        wait_until(lambda: not os.listdir(holder.folder.runs), "the holder to report")
    *older, last = fleet.runs()
    assert (last, last.attempt) == (newest, len(older) + 1)
    assert {run.status for run in older} == {"lost"}
    assert fleet.sql("SELECT * FROM active_runs") == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_job_keeps_its_lease_when_only_its_keeper_fails(fleet, node, number):
    _, gate = node.hold(on_lost="rerun")
    node.keeper().send_signal(number)
    node.settle()
    assert (statuses(fleet), is_alive(gate.wait_for())) == (["running"], True)


def test_a_healthy_job_outlives_its_lease_through_a_slow_restart(fleet):
    node, gate = fleet.node(lease="8s"), fleet.gate()
    node.add_due("held", gate.script, on_lost="rerun")
    resident = node.start_resident(text=True)
    gate.wait_for()
    # A pipe in the config's place holds the trial up for longer than the keeper's end of a lease.
    node.config_path.unlink()
    os.mkfifo(node.config_path)
    resident.send_signal(signal.SIGHUP)
    next(line for line in resident.stderr if "restart_refused" in line)
    node.config_path.unlink()
    node.write_config()
    resident.send_signal(signal.SIGHUP)
    next(line for line in resident.stderr if " started " in line)
    restarted_at = fleet.now()
    renewed = "SELECT max(lease_until) > %s FROM active_runs"
    wait_until(lambda: fleet.value(renewed, restarted_at + timedelta(seconds=8)))
    gate.open()
    fleet.ended("held")
    assert statuses(fleet) == ["succeeded"]


def test_a_job_that_kills_its_node_gets_three_attempts_there(fleet, node):
    gate = fleet.gate()
    tick = node.add_due("held", gate.script, on_lost="rerun", retries=5)
    for attempt in (1, 2, 3):
        node.start()
        gate.wait_for(attempt)
        kill(node.agent(), node.keeper())
        fleet.kill_all()
    node.run_pass()
    runs = [(run.scheduled_for, run.attempt, run.status) for run in fleet.runs()]
    assert runs == [(tick, attempt, "lost") for attempt in (1, 2, 3)]


def test_a_late_success_cancels_a_rerun_that_has_not_begun(fleet, node):
    agent, gate = node.hold(on_lost="rerun")
    kill(agent)
    gate.open()
    wait_until(lambda: not node.keeper())
    fleet.sql(EXPIRE)
    watch(fleet)
    assert (statuses(fleet), len(fleet.waiting("held"))) == (["lost"], 1)
    node.run_pass()
    assert statuses(fleet) == ["succeeded"]


def test_a_rerun_that_the_log_has_already_is_not_entered_again(fleet, node):
    """As after a failover to a standby that had not heard of the first takeover."""
    agent, _ = node.hold(on_lost="rerun")
    kill(agent)
    fleet.sql(
        "INSERT INTO schedule_log"
        " (schedule_log_id, server_id, schedule_id, full_command, start_time, attempt)"
        " SELECT cicada_next_attempt_id(run_id), server_id, 'held', '', now(), 2 FROM active_runs"
    )
    fleet.sql(EXPIRE)
    watch(fleet)
    assert fleet.sql("SELECT * FROM active_runs") == []


def test_after_an_outage_a_holder_gets_time_to_report(fleet, node):
    agent, _ = node.hold(on_lost="rerun")
    kill(agent)
    fleet.sql(EXPIRE)
    watch(fleet, gap="5 min", saw_outage=True)
    assert statuses(fleet) == ["running"]
    fleet.sql("UPDATE fleet_watch SET outage_ended_at = outage_ended_at - interval '11 s'")
    watch(fleet)
    assert statuses(fleet) == ["lost"]


def test_a_host_that_goes_silent_costs_no_lease_if_another_answers(fleet):
    with Proxy(fleet.settings) as first, Proxy(fleet.settings) as second:
        ports = f"{first.settings['port']},{second.settings['port']}"
        hosts = first.settings | {"host": "127.0.0.1,127.0.0.1", "port": ports}
        _, gate = fleet.node(database=hosts, lease="15s").hold(on_lost="rerun")
        first.state = "hung"
        hung_at = fleet.now()
        renewed = "SELECT bool_or(lease_until > %s + interval '16 s') FROM active_runs"
        wait_until(lambda: fleet.value(renewed, hung_at), "a renewal by way of the second host")
        gate.open()
        assert fleet.ended("held").status == "succeeded"


def test_a_long_poll_interval_does_not_put_off_a_takeover(fleet):
    holder, heir = make_pool(fleet, 2, lease="4s", poll_interval="1h")
    agent, gate = holder.hold(on_lost="rerun", **IN_POOL)
    heir.start_resident()
    heir.settle()
    kill(agent)
    wait_until(lambda: fleet.runs("held")[-1].server_id == heir.server_id, "the takeover")
    gate.wait_for(2)
