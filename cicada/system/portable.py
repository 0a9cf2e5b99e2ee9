"""What the Pythons of conda and uv lack, because they are built against an old C library."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

FileActions = Sequence[tuple[Any, ...]]


def memory_file(name: str) -> int:
    """The descriptor of a new file that has no path, as from `os.memfd_create`."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    import tempfile

    folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryFile(prefix=name, dir=folder) as file:
        # Another user's job opens it again as /dev/stdin. With no path, nobody else can.
        os.fchmod(file.fileno(), 0o644)
        return os.dup(file.fileno())


def spawn_in_session(
    arguments: list[str], environment: Mapping[str, str], file_actions: FileActions = ()
) -> int:
    """As `os.posix_spawn` with `setsid`. Returns the pid."""
    try:
        return os.posix_spawn(
            arguments[0], arguments, environment, file_actions=file_actions, setsid=True
        )
    except NotImplementedError:
        return fork_in_session(
            file_actions, lambda: os.execve(arguments[0], arguments, environment)
        )


def fork_in_session(file_actions: FileActions, execute: Callable[[], object]) -> int:
    """Returns the pid once the child's `execute` has made an exec, or raises its error here."""
    reader, writer = os.pipe()
    with open(reader, encoding="utf-8") as errors:
        try:
            pid = os.fork()
            if pid == 0:
                _run_child(file_actions, execute, writer)
        finally:
            os.close(writer)
        code, _, reason = errors.read().partition(" ")
    if code:
        os.waitpid(pid, 0)
        raise OSError(int(code), reason)
    return pid


def _run_child(file_actions: FileActions, execute: Callable[[], object], errors: int) -> NoReturn:
    try:
        os.setsid()
        for action, *values in file_actions:
            if action == os.POSIX_SPAWN_OPEN:
                target, source = values[0], os.open(*values[1:])
            else:
                source, target = values
            os.dup2(source, target)
            os.set_inheritable(target, True)  # dup2 does nothing if the two are the same.
        execute()
    except OSError as error:
        os.write(errors, f"{error.errno} {error.strerror}".encode(errors="replace"))
    except ValueError as error:
        os.write(errors, f"{errno.EINVAL} {error}".encode(errors="replace"))
    finally:
        os._exit(1)
