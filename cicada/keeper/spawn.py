"""Starting a job's process, so that it inherits none of the keeper's own state."""

import errno
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from cicada.keeper.launch import Launch, Surroundings
from cicada.keeper.start_errors import start_error
from cicada.system.portable import FileActions, fork_in_session, memory_file
from cicada.system.processes import set_mark

_ALL_SIGNALS = [int(each) for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]
_HARD_FILE_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[1]


class SpawnError(Exception):
    """A job could not be started. `code` becomes its run's return code."""

    def __init__(self, error: OSError, subject: str | None = None) -> None:
        self.code = error.errno or errno.EIO
        reason = error.strerror or str(error)
        super().__init__(f"{subject}: {reason}" if subject else reason)


def raise_file_limit() -> None:
    """The keeper holds a pipe for each job, and cron's soft limit is 1,024."""
    _limit_files(sys.maxsize)


def spawn(launch: Launch, surroundings: Surroundings, pipe_path: str) -> int:
    try:
        set_mark(launch.run_id)
        if not launch.stdin:
            return _start(launch, surroundings, os.devnull, pipe_path)
        with _standard_input(launch.stdin) as input_path:
            return _start(launch, surroundings, input_path, pipe_path)
    except OSError as error:
        raise SpawnError(error) from error
    except ValueError as error:
        raise SpawnError(OSError(errno.EINVAL, str(error))) from error
    finally:
        set_mark(None)


@contextmanager
def _standard_input(text: str) -> Iterator[str]:
    """Yields the path of a file with this text. It is in memory, so it needs no clearing away."""
    with open(memory_file("stdin"), "w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"


def _start(launch: Launch, surroundings: Surroundings, input_path: str, pipe_path: str) -> int:
    file_actions: FileActions = [
        (os.POSIX_SPAWN_OPEN, 0, input_path, os.O_RDONLY, 0),
        # Read-write, so that the job gets no SIGPIPE if the keeper dies.
        (os.POSIX_SPAWN_OPEN, 1, pipe_path, os.O_RDWR, 0),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    # posix_spawn is the quickest, but it can't change user, and on some Pythons it has no setsid.
    if not launch.account:
        try:
            return _spawn_as_ourselves(launch, surroundings, file_actions)
        except NotImplementedError:
            pass
    return fork_in_session(file_actions, partial(_become_job, launch, surroundings))


def _spawn_as_ourselves(
    launch: Launch, surroundings: Surroundings, file_actions: FileActions
) -> int:
    environment = surroundings.environment | launch.variables
    search_path = environment.get("PATH", os.defpath)
    # posix_spawn can't set the folder, search path, umask or limit for the child alone.
    # The keeper has one thread, so it takes them on for a moment.
    if launch.directory:
        _enter(launch.directory)
    else:
        _enter_inherited(surroundings)
    os.putenv("PATH", search_path)
    own_umask = os.umask(surroundings.umask)
    _limit_files(surroundings.file_limit)
    try:
        return os.posix_spawnp(
            launch.arguments[0],
            launch.arguments,
            environment,
            file_actions=file_actions,
            setsid=True,
            setsigdef=_ALL_SIGNALS,
            setsigmask=(),
        )
    except OSError as error:
        raise_file_limit()  # Finding the cause takes a descriptor.
        raise start_error(error, launch.arguments[0], search_path) from error
    finally:
        raise_file_limit()
        os.umask(own_umask)
        os.chdir("/")


def _become_job(launch: Launch, surroundings: Surroundings) -> None:
    """Runs in a forked child. `subprocess` won't do: it enters the folder before changing user."""
    for signal_number in _ALL_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    environment = launch.variables
    if launch.account:
        user, group, *groups = launch.account
        os.fchown(1, user, group)  # So that the job can open /dev/stderr.
        os.setgroups(groups)
        os.setgid(group)
        os.setuid(user)
    else:
        environment = surroundings.environment | environment
    os.umask(surroundings.umask)
    if launch.directory or launch.account:
        _enter(launch.directory or "/")
    else:
        _enter_inherited(surroundings)
    _limit_files(surroundings.file_limit)
    try:
        os.execvpe(launch.arguments[0], launch.arguments, environment)
    except OSError as error:
        raise_file_limit()
        search_path = environment.get("PATH", os.defpath)
        raise start_error(error, launch.arguments[0], search_path) from error


def _enter_inherited(surroundings: Surroundings) -> None:
    """A job that asks for no folder does not fail because its agent's folder was deleted."""
    for directory in (surroundings.directory, surroundings.environment.get("HOME", "/")):
        with suppress(OSError):  # Failing both, it starts where the keeper is, in the root.
            os.chdir(directory)
            return


def _enter(directory: str) -> None:
    try:
        os.chdir(directory)
    except OSError as error:
        raise OSError(error.errno, f"Working folder {directory}: {error.strerror}") from error


def _limit_files(soft_limit: int) -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(soft_limit, _HARD_FILE_LIMIT), _HARD_FILE_LIMIT)
    )
