"""`make demo`: two nodes at work on a private database, through the real commands."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from tests.support.postgres import query, short_folder
from tests.support.waiting import PATIENCE_SECONDS, wait_until

EVERY_MINUTE = "--interval_mask='* * * * *' --is_enabled=1"


def show(terminal, folder):
    terminal.say(f"A private PostgreSQL and two nodes, all on this machine, in {folder}")
    terminal.type("cicada local_db start")
    terminal.type("CICADA_NODE=web cicada register_server")
    terminal.type("CICADA_NODE=etl cicada register_server")

    terminal.say("Two jobs for web, which start together. One of them will fail.")
    for name, command in [("warm-cache", "sleep 0.5"), ("check-disk", "df /no/such/disk")]:
        terminal.type(
            f"cicada upsert_schedule --schedule_id={name} --server_id=1",
            f"{EVERY_MINUTE} --exec_command='{command}'",
        )

    terminal.say("Two for etl, which run one after the other.")
    for order, (name, command) in enumerate([("extract", "sleep 0.5"), ("load", "echo Loaded")], 1):
        terminal.type(
            f"cicada upsert_schedule --schedule_id={name} --server_id=2 --is_async=0"
            f" --schedule_order={order}",
            f"{EVERY_MINUTE} --exec_command='{command}'",
        )

    terminal.say("And a long one, disabled, but asked to run once.")
    terminal.type(
        "cicada upsert_schedule --schedule_id=reindex --server_id=2 --adhoc_execute=1",
        "--interval_mask=@weekly --exec_command='sleep 600'",
    )

    terminal.say("This is all that cron does on each node, once a minute.")
    terminal.type_in_background("CICADA_NODE=web cicada exec_server_schedules")
    terminal.type_in_background("CICADA_NODE=etl cicada exec_server_schedules")
    terminal.wait_for_ends("warm-cache", "check-disk", "extract", "load")
    terminal.type("cicada list_schedules")

    terminal.say("From any machine: why did that one fail?")
    terminal.type("cicada show_output --schedule_id=check-disk")

    terminal.say("An adhoc run on the job's own node, with other parameters.")
    terminal.type("cicada run_schedule --schedule_id=load --parameters='March again' --follow")

    terminal.say("Abort the long one.")
    terminal.type("cicada upsert_schedule --schedule_id=reindex --abort_running=1")
    terminal.wait_for_ends("reindex")

    terminal.say("The central log.")
    terminal.type("cicada list_runs")


def serve(terminal):
    terminal.say("The same fleet in a browser. Agents that stay take the place of cron.")
    terminal.type_in_background("CICADA_NODE=web cicada run_agent")
    terminal.type_in_background("CICADA_NODE=etl cicada run_agent")
    token = terminal.first_line_of("cicada create_token --name=demo --role=admin")
    address = terminal.first_line_of("CICADA_NODE=web cicada serve_web --port=0").split()[-1]
    terminal.say("This link signs you in. Ctrl-C ends the demo.")
    print(f"{address}/sign_in#token={token}", flush=True)
    terminal.wait_for_signal()


class Terminal:
    """Shows command lines and runs them, with a folder as their home, config and state."""

    def __init__(self, folder):
        self._folder = folder
        self._config = Path(folder, "definitions.yml")
        self._background = []
        self._signal = None
        kept = ("LANG", "TZ", "CICADA_LOCAL_DB_USER")
        self._env = {name: os.environ[name] for name in kept if name in os.environ} | {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            "HOME": folder,
            "CICADA_CONFIG": str(self._config),
            "CICADA_STATE_DIR": folder,
        }
        # Acted on between commands, so that a database is never left half started.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._note_signal)

    def say(self, remark):
        self._print(f"\n# {remark}", style=36)

    def type(self, *lines):
        self._print("$ " + " \\\n      ".join(lines), style=1)
        if status := self._start(" ".join(lines)).wait(3 * PATIENCE_SECONDS):
            self._leave_if_told()  # Ctrl-C reaches a command that is only just starting, too.
            sys.exit(f"The demo stopped, as that command exited with status {status}.")

    def type_in_background(self, line):
        self._print(f"$ {line} &", style=1)
        self._background.append(self._start(line))

    def first_line_of(self, line):
        self._print(f"$ {line}", style=1)
        self._background.append(self._start(line, stdout=subprocess.PIPE, text=True))
        if answer := self._background[-1].stdout.readline().strip():
            return answer
        self._leave_if_told()
        sys.exit("The demo stopped, as that command failed.")

    def wait_for_signal(self):
        while not self._signal:
            time.sleep(0.1)

    def wait_for_ends(self, *schedule_ids):
        settings = yaml.safe_load(self._config.read_text())["db_cicada"]

        def have_ended():
            self._leave_if_told()
            rows = query(settings, "SELECT schedule_id FROM schedule_log WHERE status <> 'running'")
            return {name for (name,) in rows}.issuperset(schedule_ids)

        wait_until(have_ended, f"{', '.join(schedule_ids)} to end")

    def clean_up(self):
        wait_until(lambda: not self._kill_agents_and_jobs(), "the demo's processes to end")
        for process in self._background:
            process.wait()
        self._config.touch()
        self._start("cicada local_db stop", stdout=subprocess.DEVNULL).wait()

    def _start(self, line, **options):
        words = shlex.split(line)
        variables = dict(word.split("=") for word in words[: words.index("cicada")])
        return subprocess.Popen(
            words[len(variables) :],
            env=self._env | variables,
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            **options,
        )

    def _kill_agents_and_jobs(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                environment = process.environ()
                if environment.get("HOME") == self._folder and "CICADA_NODE" in environment:
                    found.append(process)
                    process.kill()
        return found

    def _print(self, text, style):
        self._leave_if_told()
        print(f"\033[{style}m{text}\033[0m" if sys.stdout.isatty() else text, flush=True)

    def _note_signal(self, number, _frame):
        self._signal = number

    def _leave_if_told(self):
        if self._signal:
            sys.exit(128 + self._signal)


def main():
    began = time.monotonic()
    with short_folder() as folder:
        terminal = Terminal(folder)
        try:
            show(terminal, folder)
            if sys.stdin.isatty() and sys.stdout.isatty():
                serve(terminal)
        finally:
            terminal.clean_up()
    print(f"\nThat took {time.monotonic() - began:.0f} s. The database and the nodes are gone.")


if __name__ == "__main__":
    main()
