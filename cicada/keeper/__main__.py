"""`python -m cicada.keeper FOLDER [RELEASE]`. Standard input is its agent's connection."""

import gc
import os
import signal
import socket
import sys

from cicada.keeper.loop import Keeper
from cicada.keeper.spawn import raise_file_limit
from cicada.system.folder import NodeFolder
from cicada.system.lock import ProcessLock, lock_folder


def main() -> None:
    # At shutdown every process gets one of these. The keeper stays to record how its jobs end.
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(signal_number, signal.SIG_IGN)
    gc.set_threshold(50_000)  # A burst makes many objects and next to no cycles.
    os.umask(0o077)
    os.chdir("/")
    raise_file_limit()
    first_agent = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    folder = NodeFolder(sys.argv[1])
    release = sys.argv[2] if len(sys.argv) > 2 else None
    lock = ProcessLock(folder.keeper_lock)
    # A second keeper could not learn the exit codes of the first one's jobs.
    if lock_folder(folder.runs) and lock.acquire():
        Keeper(folder, lock, release).run(first_agent)


if __name__ == "__main__":
    main()
