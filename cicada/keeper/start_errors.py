"""Why a program did not start.

The kernel gives one error for a missing program and for a missing interpreter, and names neither.
"""

import codecs
import errno
import os

# The log keeps 255 bytes of a message, which may name two files.
LONGEST_NAME = 70
# Linux reads no more of a script's first line.
FIRST_LINE_BYTES = 256


def start_error(error: OSError, program: str, search_path: str) -> OSError:
    """Call it as the job's user and in the job's folder, so that it sees what the job would."""
    return OSError(error.errno, f"{error.strerror}: {_cause(error.errno, program, search_path)}")


def _cause(code: int | None, program: str, search_path: str) -> str:
    folders = [""] if "/" in program else search_path.split(":")
    path = next(filter(os.path.exists, (os.path.join(each, program) for each in folders)), None)
    if path is None:
        is_searched = code == errno.ENOENT and "/" not in program
        return _shown(program) + " is not in the job's PATH" * is_searched
    name = _shown(path)
    if code not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC):
        return name
    if not os.path.isfile(path):
        return f"{name} is not a file"
    if not os.access(path, os.X_OK):
        return f"{name} is not executable"
    line = _first_line(path)
    if line.startswith(codecs.BOM_UTF8):
        return f"{name} begins with a byte-order mark. Save it without one"
    if line.startswith(b"#!") and line.endswith(b"\r"):
        return f"{name} has Windows line endings (CRLF). Save it with LF"
    if line.startswith(b"#!") and (words := line[2:].split()):
        return f"{_shown(os.fsdecode(words[0]))}, the interpreter of {name}"
    if line.startswith(b"\x7fELF"):
        return f"the loader of {name}" if code == errno.ENOENT else name
    return f"{name} has no first line such as #!/bin/sh" if code == errno.ENOEXEC else name


def _first_line(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.readline(FIRST_LINE_BYTES).removesuffix(b"\n")
    except OSError:
        return b""


def _shown(name: str) -> str:
    name = name if name.isprintable() else ascii(name)
    return name if len(name) <= LONGEST_NAME else f"...{name[-LONGEST_NAME:]}"
