"""The private database's files, and what can be told from them without PostgreSQL's programs."""

import os
import socket

from cicada.local_db.account import DEFAULT_NAME, find_account

PORT = "5432"  # Only a part of the socket's name.
SOCKET = f".s.PGSQL.{PORT}"
MOST_LOG_BYTES = 2**20


class DatabaseFolder:
    """Holds the data folder, the server's log, and the mark that a person's `stop` leaves."""

    def __init__(self, folder: str) -> None:
        self.folder = os.path.abspath(folder)
        self.data_folder = os.path.join(self.folder, "data")
        self.socket_path = os.path.join(self.data_folder, SOCKET)
        self.log_path = os.path.join(self.folder, "postgresql.log")
        self.stop_mark = os.path.join(self.folder, "stopped")
        self.account_file = os.path.join(self.folder, "account")

    def is_stopped_on_purpose(self) -> bool:
        return os.path.exists(self.stop_mark)

    def should_run(self) -> bool:
        """Whether it is ours to keep running. Lost data must not be replaced by an empty fleet."""
        return (
            os.path.exists(self.data_folder)
            and os.stat(self.folder).st_uid == os.geteuid()
            and not self.is_stopped_on_purpose()
        )

    def is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
            try:
                probe.connect(self.socket_path)
            except OSError as error:
                return isinstance(error, BlockingIOError)  # Its queue of connections is full.
        return True

    def account_name(self) -> str:
        """The account that runs the server for root. It is on file, so that cron finds it too."""
        try:
            with open(self.account_file, "rb") as file:
                return os.fsdecode(file.read()).strip() or DEFAULT_NAME
        except FileNotFoundError:
            return DEFAULT_NAME

    def has_wrong_owner(self) -> bool:
        if os.geteuid() != 0:
            return False
        account = find_account(self.account_name())
        return account is None or account.pw_uid != os.stat(self.data_folder).st_uid

    def is_log_full(self) -> bool:
        return os.path.exists(self.log_path) and os.path.getsize(self.log_path) > MOST_LOG_BYTES

    def trim_log(self) -> None:
        """Moves the end of a full log to a second file. The server needs no signal for that."""
        if not self.is_log_full():
            return
        with open(self.log_path, "r+b") as log:
            log.seek(-MOST_LOG_BYTES, os.SEEK_END)
            latest = log.read(MOST_LOG_BYTES)
            log.truncate(0)  # Before the copy is written, in case the log has filled the disk.
        with open(f"{self.log_path}.1", "wb") as earlier:
            earlier.write(latest)
