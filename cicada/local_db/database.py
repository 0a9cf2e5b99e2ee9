"""Creates, starts and stops a private PostgreSQL cluster."""

import fcntl
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from cicada.core.errors import BadInputError, CicadaError
from cicada.local_db.account import VARIABLE, server_account
from cicada.local_db.data_folder import (
    DATA,
    ProgramError,
    change_owner,
    run_on_data,
)
from cicada.local_db.folder import PORT, SOCKET, DatabaseFolder
from cicada.local_db.programs import find_programs, program_environment

PATIENCE_SECONDS = 120

_LONGEST_SOCKET_PATH = 107
_STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_BOOTSTRAP = "CREATE ROLE cicada LOGIN\nCREATE DATABASE db_cicada OWNER cicada\n"


class LocalDatabase(DatabaseFolder):
    """A cluster in `folder`, on a Unix socket that only the folder's owner can reach.

    With `durable=False` it never waits for the disk, so a power cut may destroy it.
    """

    def __init__(self, folder: str, *, durable: bool = True) -> None:
        super().__init__(folder)
        self._durable = durable

    @property
    def settings(self) -> dict[str, str]:
        return {"host": self.data_folder, "port": PORT, "dbname": "db_cicada", "user": "cicada"}

    @property
    def admin_settings(self) -> dict[str, str]:
        return self.settings | {"dbname": "postgres", "user": "postgres"}

    def start(self) -> None:
        """Returns once it accepts connections, whether it was missing, stopped, crashed or up."""
        self._check_socket_path()
        with self._reporting("start"):
            self._make_private_folder()
            with self._locked():
                with suppress(FileNotFoundError):
                    os.remove(self.stop_mark)
                self._record_chosen_account()
                self._start()

    def keep_running(self) -> None:
        """As `start`, but it makes no cluster, and respects a person's `stop`."""
        with self._reporting("start"), self._locked():
            if self.should_run():
                self._start()

    def stop(self, mode: str = "fast") -> bool:
        """Stops it in one of pg_ctl's modes, until `start`. Returns whether it was running."""
        if mode not in _STOP_SIGNALS:
            raise BadInputError(f"The stop mode must be one of: {', '.join(_STOP_SIGNALS)}.")
        with self._reporting("stop"), suppress(FileNotFoundError), self._locked():
            os.close(os.open(self.stop_mark, os.O_WRONLY | os.O_CREAT, 0o600))
            return self._shut_down(mode)
        return False

    def is_running(self) -> bool:
        return self.pid is not None

    @property
    def pid(self) -> int | None:
        """The server's main process, while it runs."""
        with self._reporting("inspect"):
            server = self._server()
        return server.pid if server else None

    def _start(self) -> None:
        self.trim_log()
        programs = find_programs(self._version())
        if not os.path.exists(self.data_folder):
            self._create(programs)
        elif self.has_wrong_owner():
            self._take_over()
        self._bring_up(programs)

    def _record_chosen_account(self) -> None:
        if os.geteuid() == 0 and (name := os.environ.get(VARIABLE)):
            server_account(name)  # A wrong name must not replace a right one.
            with open(self.account_file, "wb") as file:
                file.write(os.fsencode(name))

    def _shut_down(self, mode: str) -> bool:
        if server := self._server():
            with suppress(psutil.NoSuchProcess):
                server.send_signal(_STOP_SIGNALS[mode])
            self._wait_for_exit(server)
        return server is not None

    def _take_over(self) -> None:
        # Get the account first, so that a running server is left alone if none can be made.
        account = server_account(self.account_name())
        self._shut_down("fast")
        # PostgreSQL notices a killed server's last sessions only if they are its own user's.
        for process in psutil.process_iter(["name", "cwd"]):
            cwd = process.info["cwd"]
            if process.info["name"] == "postgres" and cwd == os.path.realpath(self.data_folder):
                self._wait_for_exit(process)
        change_owner(self.data_folder, account)

    def _check_socket_path(self) -> None:
        excess = len(os.fsencode(self.socket_path)) - _LONGEST_SOCKET_PATH
        if excess > 0:
            raise BadInputError(
                f"{self.folder} is too long a path for the database's socket. Set node.state_dir "
                f"or $CICADA_STATE_DIR to one that is shorter by {excess} or more bytes."
            )
        if "," in self.folder:
            raise BadInputError(
                f"PostgreSQL's clients would read {self.folder} as a list of hosts. Set "
                "node.state_dir or $CICADA_STATE_DIR to a path with no comma."
            )

    def _make_private_folder(self) -> None:
        os.makedirs(os.path.dirname(self.folder), mode=0o700, exist_ok=True)
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        if os.stat(self.folder).st_uid != os.geteuid():
            raise CicadaError(f"{self.folder} belongs to another user. Start it as that user.")
        # The server asks for no password, so this mode is what keeps other users out.
        os.chmod(self.folder, 0o700)

    def _version(self) -> int | None:
        if not os.path.exists(self.data_folder):
            return None
        try:
            return int(self._first_line("PG_VERSION"))
        except (FileNotFoundError, ValueError):
            raise CicadaError(
                f"{self.data_folder} is not a PostgreSQL data folder. Move it away to start afresh."
            ) from None

    def _create(self, programs: str) -> None:
        # Built under another name, so that an interrupted attempt is never taken for a cluster.
        draft = f"{self.data_folder}.new"
        shutil.rmtree(draft, ignore_errors=True)
        os.mkdir(draft, mode=0o700)
        if os.geteuid() == 0:
            change_owner(draft, server_account(self.account_name()))
        initdb = [f"{programs}/initdb", "--pgdata", DATA, "--username=postgres", "--encoding=UTF8"]
        initdb += ["--no-locale", "--auth-local=trust", "--auth-host=reject"]
        run_on_data(initdb if self._durable else [*initdb, "--no-sync"], draft, self.log_path)
        bootstrap = [f"{programs}/postgres", "--single", "-D", DATA, "--exit_on_error=on"]
        run_on_data([*bootstrap, self._fsync_option, "postgres"], draft, self.log_path, _BOOTSTRAP)
        os.rename(draft, self.data_folder)

    def _bring_up(self, programs: str) -> None:
        for _ in self._until_patience_ends("accept connections"):
            if self._server() is None:
                try:
                    self._launch(programs)
                except ProgramError as error:
                    # A killed server's sessions take a moment to notice and let go of its memory.
                    if "still in use" not in str(error):
                        raise
                    time.sleep(0.5)
            if self._accepts_connections(programs):
                return

    def _launch(self, programs: str) -> None:
        # PostgreSQL would honour these if their pid is now a zombie or another of its user's.
        for lock_file in ("postmaster.pid", f"{SOCKET}.lock"):
            with suppress(FileNotFoundError):
                os.remove(os.path.join(self.data_folder, lock_file))
        options = (
            f"--listen_addresses= --port={PORT} --unix_socket_directories={DATA} "
            f"--unix_socket_permissions=0700 --log_checkpoints=off {self._fsync_option}"
        )
        pg_ctl = [f"{programs}/pg_ctl", "start", "--pgdata", DATA, f"--timeout={PATIENCE_SECONDS}"]
        run_on_data([*pg_ctl, "--silent", "--options", options], self.data_folder, self.log_path)

    @property
    def _fsync_option(self) -> str:
        return f"--fsync={'on' if self._durable else 'off'}"

    def _accepts_connections(self, programs: str) -> bool:
        probe = [f"{programs}/pg_isready", "--host", self.data_folder, "--port", PORT]
        probe += ["--username=postgres", "--dbname=postgres"]
        result = subprocess.run(probe, capture_output=True, env=program_environment(), check=False)
        return result.returncode == 0

    def _wait_for_exit(self, server: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            for _ in self._until_patience_ends("stop"):
                if not server.is_running() or server.status() == psutil.STATUS_ZOMBIE:
                    return

    def _server(self) -> psutil.Process | None:
        """The running server, if any. After a crash, the pid on file may be another process's."""
        try:
            process = psutil.Process(int(self._first_line("postmaster.pid")))
            is_candidate = (
                process.name() in ("postgres", "postmaster")
                and process.status() != psutil.STATUS_ZOMBIE
                and process.uids().real == os.stat(self.data_folder).st_uid
            )
            return process if is_candidate and self._is_working_in_data(process) else None
        except (FileNotFoundError, ValueError, psutil.Error):
            return None

    def _is_working_in_data(self, process: psutil.Process) -> bool:
        try:
            return os.path.samefile(f"/proc/{process.pid}/cwd", self.data_folder)
        except PermissionError:  # Root in a container may not look. Never risk a second server.
            return True

    def _first_line(self, name: str) -> bytes:
        with open(os.path.join(self.data_folder, name), "rb") as file:
            return file.readline()

    def _until_patience_ends(self, goal: str) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(0.02)
        raise CicadaError(
            f"The private database did not {goal} in {PATIENCE_SECONDS} s. See {self.log_path}."
        )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for _ in self._until_patience_ends("finish another start or stop"):
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CicadaError(
                f"Can't {action} the private database: {error.filename or self.folder}: "
                f"{error.strerror}."
            ) from None
