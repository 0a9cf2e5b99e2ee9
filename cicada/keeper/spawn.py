"""Starting a job's process, with nothing of the keeper's own about it."""

import errno
import os
import resource
import signal

from cicada.keeper.launch import Launch, Surroundings

_ALL_SIGNALS = [int(each) for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]


class SpawnError(Exception):
    def __init__(self, error: OSError, subject: str | None = None) -> None:
        self.code = error.errno or errno.EIO
        reason = error.strerror or str(error)
        super().__init__(f"{subject}: {reason}" if subject else reason)


def raise_file_limit() -> None:
    """The keeper holds a pipe for each job, and cron's soft limit is 1,024."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def spawn(launch: Launch, surroundings: Surroundings, pipe_path: str) -> int:
    environment = surroundings.environment | launch.variables
    # posix_spawn can't set these four for the child alone. The keeper has one thread,
    # so it takes them on for a moment.
    try:
        os.chdir(surroundings.directory)
    except OSError as error:
        raise SpawnError(error, f"Working folder {surroundings.directory}") from error
    os.putenv("PATH", environment.get("PATH", os.defpath))
    own_umask = os.umask(surroundings.umask)
    own_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(surroundings.file_limit, own_limits[1]), own_limits[1])
    )
    try:
        return os.posix_spawnp(
            launch.arguments[0],
            launch.arguments,
            environment,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                # Read-write, so that the job gets no SIGPIPE if the keeper dies.
                (os.POSIX_SPAWN_OPEN, 1, pipe_path, os.O_RDWR, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsid=True,
            setsigdef=_ALL_SIGNALS,
            setsigmask=(),
        )
    except OSError as error:
        raise SpawnError(error) from error
    except ValueError as error:
        raise SpawnError(OSError(errno.EINVAL, str(error))) from error
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, own_limits)
        os.umask(own_umask)
        os.chdir("/")
