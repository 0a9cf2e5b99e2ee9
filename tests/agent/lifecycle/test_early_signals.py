"""A signal that comes while `run_agent` or `run_worker` is starting does what it would later."""

import signal

import pytest

from tests.support.fleet import finish
from tests.support.waiting import wait_until

# It signals its own process once, at the import of the command line's library.
SITECUSTOMIZE = """
import os, sys

def send(event, arguments):
    if event == "import" and arguments[0] == "typer" and not os.path.exists("sent"):
        open("sent", "w").close()
        os.kill(os.getpid(), {number})

sys.addaudithook(send)
"""
APPLICATION = "import cicada\nrouter = cicada.Router()\nrouter.task('a')(print)\n"
COMMANDS = [["run_agent"], ["run_worker", "app:router"]]


def start_signalled(fleet, node, command, number):
    (fleet.folder / "sitecustomize.py").write_text(SITECUSTOMIZE.format(number=int(number)))
    (fleet.folder / "app.py").write_text(APPLICATION)
    (fleet.folder / "log").touch()
    arguments = ["--config", node.config_path, *command, "--log_file=log"]
    return node.start(*arguments, env={"PYTHONPATH": str(fleet.folder)})


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("number", "starts"), [(signal.SIGHUP, 2), (signal.SIGUSR2, 1)])
def test_it_lives_through_a_restart_or_a_reopening(fleet, node, command, number, starts):
    process = start_signalled(fleet, node, command, number)
    log = fleet.folder / "log"
    wait_until(lambda: log.read_text().count(" started") >= starts, "it to start")
    process.terminate()
    finish(process)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_stop_ends_it_with_status_0(fleet, node, command):
    finish(start_signalled(fleet, node, command, signal.SIGTERM))


def test_a_worker_stops_though_its_application_never_loads(fleet, node):
    (fleet.folder / "app.py").write_text("import time\nopen('loading', 'w')\ntime.sleep(600)\n")
    worker = node.start("run_worker", "app:router")
    wait_until((fleet.folder / "loading").exists, "the import to begin")
    worker.send_signal(signal.SIGHUP)
    worker.send_signal(signal.SIGINT)
    finish(worker)
