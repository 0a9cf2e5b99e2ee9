"""The pipeline's chain under Airflow, with its local executor, on the benchmarks' PostgreSQL."""

import secrets
import socket
import time
from urllib.parse import urlencode

import psutil

from tests.support.fleet import kill
from tests.support.postgres import free_port
from tests.support.wise import peer_python

REQUIREMENTS = (
    "apache-airflow==3.3.2",
    "apache-airflow-providers-postgres",
    "psycopg2-binary",
    "asyncpg",
)
PATIENCE_SECONDS = 600
# Its scheduler marks an EmptyOperator as done without running it, so each task is a command.
DAG = """
from datetime import datetime
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain

with DAG("chain", schedule="@once", start_date=datetime(2020, 1, 1), is_paused_upon_creation=False):
    chain(*(BashOperator(task_id=f"step-{{n}}", bash_command="true") for n in range(1 + {steps})))
"""


def python():
    return peer_python("airflow", *REQUIREMENTS)


def seconds_a_step(bench, steps):
    with bench.empty_fleet() as fleet:
        (fleet.folder / "dags").mkdir()
        (fleet.folder / "dags" / "chain.py").write_text(DAG.format(steps=steps))
        port, log = free_port(), fleet.folder / "airflow.log"
        env, servers = environment(fleet, port), []

        def start(*arguments):
            with open(log, "a") as file:
                command = [python(), "-m", "airflow", *arguments]
                return fleet.popen(command, env, stdout=file, stderr=file)

        def once_a_second(condition):
            """Seldom, so that looking takes nothing from what is measured."""
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not condition():
                assert all(server.poll() is None for server in servers), log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(1)

        # The file is read once, here, so that no DAG processor competes for the cores.
        for arguments in [("db", "migrate"), ("dags", "reserialize")]:
            assert start(*arguments).wait(PATIENCE_SECONDS) == 0, log.read_text()
        try:
            servers.append(start("api-server", "--apps=execution"))
            once_a_second(lambda: is_listening(port))
            # Its server for logs would listen on every address.
            servers.append(start("scheduler", "--skip-serve-logs"))
            once_a_second(lambda: fleet.sql("SELECT 1 FROM dag_run WHERE end_date IS NOT NULL"))
        finally:
            # Its processes overwrite their environment, by which the fleet would find them.
            parents = [psutil.Process(each.pid) for each in servers if each.poll() is None]
            kill(*parents, *(child for each in parents for child in each.children(recursive=True)))
        starts = fleet.sql("SELECT start_date FROM task_instance WHERE state = 'success'")
        assert len(starts) == 1 + steps, log.read_text()
        return (max(starts)[0] - min(starts)[0]).total_seconds() / steps


def environment(fleet, port):
    """All that decides its speed is left at its default."""
    database = dict(fleet.settings)
    address = f"{database.pop('user')}@/{database.pop('dbname')}?{urlencode(database, safe='/')}"
    return {
        "PATH": f"{python().parent}:/usr/bin:/bin",
        "HOME": str(fleet.folder),
        "AIRFLOW_HOME": str(fleet.folder),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{address}",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        # The default asks DNS.
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": port,
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
        "AIRFLOW__METRICS__OTEL_ON": "False",
        "AIRFLOW__METRICS__STATSD_ON": "False",
        "AIRFLOW__TRACES__OTEL_ON": "False",
    }


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0
