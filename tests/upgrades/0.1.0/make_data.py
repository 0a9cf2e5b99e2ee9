"""Made dump.sql and state/, by using Cicada 0.1.0. Never edit them, or make them with later code.

It runs with that release's own code and test helpers:

    git worktree add /tmp/cicada-0.1.0 13731bd && cd /tmp/cicada-0.1.0 && make dev
    PYTHONPATH=. venv/bin/python CHECKOUT/tests/upgrades/0.1.0/make_data.py

Afterwards it replaces what tells of the machine: its name, address and boot id, and the nodes'
keys. It leaves out the locks, sockets and pipes, which have no content.
"""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
from cicada.keeper.clock import boot_id
from psycopg2.extensions import make_dsn

import cicada
from cicada.local_db.programs import find_programs
from tests.support import postgres
from tests.support.endpoints import Endpoint
from tests.support.fleet import Fleet, kill
from tests.support.history import MIB, add_history
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from tests.support.web import start_server

HERE = Path(__file__).parent
SCHEDULES = """
schedules:
  extract: {server_id: one, interval_mask: '@manual', exec_command: echo extracted, tags: [etl]}
  load: {server_id: one, run_after: [extract], exec_command: echo loaded}
  later: {server_id: two, run_after: [extract], exec_command: echo later}
  everything:
    server_id: two
    schedule_description: Größe ☃
    interval_mask: 30 2 * * mon
    timezone: Europe/London
    delay: 90s
    first_run_date: in 36500 days
    catch_up: latest
    overlap: queue
    timeout: 1h
    retries: 2
    retry_wait: 10m
    on_lost: rerun
    exec_command: echo $TOKEN
    shell: /bin/sh
    env: {TOKEN: not-a-real-secret}
    env_file: /etc/example.env
    working_dir: /srv
    run_as: nobody
    stdin: a line
"""


def make_history(fleet, one, two, endpoint):
    """Runs that ended in each way, and what people did around them."""
    (fleet.folder / "jobs.yml").write_text(SCHEDULES)
    one.cicada("apply_schedules", "jobs.yml", "--source=jobs", "--commit")
    one.cicada("run_schedule", "--schedule_id=extract")
    one.add("failing", r"printf 'no \377 luck'; exit 3", adhoc_execute=1)
    one.add("timing_out", "sleep 60", timeout="1 s", adhoc_execute=1)
    one.add("invalid", interval_mask="61 * * * *", is_enabled=1)
    one.add_due("skipping", minutes_ago=30)
    one.add_hourly("catching_up", catch_up="all")
    one.add("on_all", server_id=None, server_tags=["pool"], run_on="all", is_enabled=1)
    one.add("on_any", server_id=None, server_tags=["pool"], adhoc_execute=1)
    one.run_pass()
    fleet.ended("load")
    agent, _ = one.hold("aborted")
    one.cicada("abort_schedules", "--schedule_id=aborted")
    agent.wait()
    endpoint.wait_for()
    fleet.update("aborted", parameters="-c true", is_enabled=0)
    one.cicada("delete_schedule", "--schedule_id=catching_up")
    for name in ("heavy_a", "heavy_b"):
        two.add(name, interval_mask="0 * * * *", is_enabled=1)
        add_history(fleet, name, 120, 100 * MIB)
    two.cicada("smart_schedule", "--server_id=2", "--random_seed=1")
    two.cicada("smart_schedule", "blocklist", "--schedule_id=heavy_a", "--reason=fragile")
    two.cicada("pause_schedules", "--schedule_id=heavy_b", "--reason=audit")
    fleet.sql(
        "INSERT INTO schedule_log (schedule_log_id, server_id, schedule_id, full_command,"
        " start_time, end_time, returncode)"
        " VALUES ('archived', 2, 'heavy_a', 'true', '2020-01-01', '2020-01-02', 0)"
    )
    two.cicada("archive_schedule_log", "--days_to_keep=365")
    two.cicada("mute_alerts", "--until=2999-01-01", "--tag=etl", "--reason=moving")


def make_task_and_tokens(fleet, node):
    fleet.insert("task", task_type="report", data='{"n": 1}', interval_mask="@manual")
    node.cicada("run_schedule", "--schedule_id=task")
    with cicada.connect(node.config_path) as client:
        client.poll("report").finish()
    token = node.cicada("create_token", "--name=admin", "--role=admin").stdout.strip()
    node.cicada("create_token", "--name=former", "--role=viewer")
    node.cicada("revoke_token", "--name=former")
    address = start_server(node)
    httpx.post(f"{address}/sign_in", data={"token": token}, trust_env=False)


def leave_work_unfinished(fleet, one, two, proxy):
    """The database goes away from node one, which then loses power."""
    two.add("buried", is_enabled=1, run_offline=1)
    two.add("retrying", "exit 4", retries=1, retry_wait="1 hour", adhoc_execute=1)
    two.add("later_too", is_enabled=1, interval_mask=None, run_after=["extract"])
    agent = two.start()
    fleet.ended("retrying")
    wait_until(Path(two.folder.path, "offline.json").exists)
    kill(agent)
    two.cicada("delete_schedule", "--schedule_id=buried")
    two.add("requested", "echo requested")
    two.cicada("run_schedule", "--schedule_id=requested")
    one.cicada("run_schedule", "--schedule_id=extract")
    one.add("offline", "echo offline", interval_mask="every 2s", is_enabled=1, run_offline=1)
    one.add("running", "echo so far; sleep 600", adhoc_execute=1)
    waiting = "until [ -e $HOME/gate ]; do sleep 0.1; done; echo the result; exit 7"
    one.add("waiting_result", waiting, adhoc_execute=1)
    one.start()
    fleet.ended("load", 2)
    fleet.ended("offline")
    wait_until(lambda: fleet.output(fleet.runs("running")[0]))
    proxy.state = "cut"
    Path(one.env["HOME"], "gate").touch()
    journal = Path(one.folder.path, "offline.journal")

    def ended():
        return sum(
            '"has_ended": true' in p.read_text() for p in Path(one.folder.runs).glob("*.run")
        )

    wait_until(lambda: journal.exists() and ended() >= 3)
    kill(one.agent(), one.keeper())
    fleet.kill_all()
    # A result that an agent would have turned into an alert in its next round.
    fleet.sql(
        "INSERT INTO schedule_log (server_id, schedule_id, full_command, start_time, end_time,"
        " returncode, status, scheduled_for) VALUES (2, 'heavy_a', 'true', now(), now(), 1,"
        " 'failed', now())"
    )


def save(fleet, node):
    for (table,) in fleet.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        assert fleet.sql(f"TABLE {table}"), f"{table} is empty"
    host = re.compile(rf"\b{re.escape(socket.gethostname())}\b")
    address = fleet.value("SELECT ip4_address FROM servers")
    keys = [key for (key,) in fleet.sql("SELECT machine_key FROM agents")]

    def scrubbed(text):
        for key in keys:
            text = text.replace(key, "MACHINE_KEY")
        text = re.sub(r"(?m)^--\n-- (Data for )?Name: .*\n--\n+", "", text)  # pg_dump's headings.
        text = text.replace(address, "198.51.100.1")
        text = host.sub("example", text.replace(boot_id(), "earlier-boot"))
        text = text.replace(str(fleet.folder), "/srv/example")
        # pg_dump names its build, and writes commands that an older psql lacks.
        return re.sub(r"(?m)^(-- Dumped |\\(un)?restrict ).*\n", "", text)

    dump = [f"{find_programs()}/pg_dump", make_dsn(**fleet.settings)]
    (HERE / "dump.sql").write_text(scrubbed(subprocess.check_output(dump, text=True)))
    shutil.rmtree(HERE / "state", ignore_errors=True)
    state = Path(node.node_config.state_dir)
    for path in state.rglob("*"):
        if path.is_file() and path.suffix not in (".lock", ".log"):
            copy = HERE / "state" / path.relative_to(state)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(scrubbed(path.read_bytes().decode("latin-1")).encode("latin-1"))


def main():
    assert cicada.__version__ == "0.1.0"
    with (
        postgres.local_database() as database,
        postgres.short_folder() as folder,
        Proxy(database.settings) as proxy,
        Endpoint() as endpoint,
    ):
        fleet = Fleet(database.settings, folder)
        try:
            one = fleet.node("one", register=False, database=proxy.settings)
            two = fleet.node("two", register=False)
            one.config["alerts"] = {"urls": [endpoint.url()]}
            one.write_config()
            one.cicada("init_db")
            admin = make_dsn(**database.admin_settings | {"dbname": "db_cicada"})
            roles = [f"{find_programs()}/psql", "-Xq", "-f", "setup/roles.sql", admin]
            subprocess.run(roles, check=True)
            for number, node in enumerate((one, two), 1):
                node.cicada("register_server", "--tags=pool")
                node.server_id = number
            make_history(fleet, one, two, endpoint)
            make_task_and_tokens(fleet, two)
            leave_work_unfinished(fleet, one, two, proxy)
            save(fleet, one)
        finally:
            fleet.kill_all()


if __name__ == "__main__":
    main()
