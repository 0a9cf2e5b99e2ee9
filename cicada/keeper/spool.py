"""A job's output on disk: its start, and a ring that holds its end.

The file is an 8-byte count of all bytes so far, then the head, then the ring.
"""

import os
from collections.abc import Iterator

HEAD_BYTES = 256 * 1024
TAIL_BYTES = 768 * 1024
MAX_WRITE_BYTES = 64 * 1024

# The ring has room for one write beyond the tail, so a write never spoils what a reader reads.
_RING_BYTES = TAIL_BYTES + MAX_WRITE_BYTES
_COUNT_BYTES = 8

Chunk = tuple[int, bytes]  # where it begins in all that the job wrote, and the bytes


def append_output(path: str, size: int, data: bytes) -> None:
    """Add at most MAX_WRITE_BYTES to a spool that has had `size` bytes."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        rest = memoryview(data)
        for position, length in _file_ranges(size, size + len(data)):
            done = 0
            while done < length:
                done += os.pwrite(descriptor, rest[done:length], position + done)
            rest = rest[length:]
        os.pwrite(descriptor, (size + len(data)).to_bytes(_COUNT_BYTES), 0)
    finally:
        os.close(descriptor)


def output_size(path: str) -> int:
    try:
        with open(path, "rb", buffering=0) as file:
            return _size(file.fileno())
    except FileNotFoundError:
        return 0


def read_output(path: str, start: int = 0) -> tuple[int, list[Chunk]]:
    """How much was written, and what is kept from `start` on. Safe beside a writer."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return 0, []
    try:
        size = _size(descriptor)
        head = _read(descriptor, start, min(size, HEAD_BYTES))
        tail_start = max(start, HEAD_BYTES, size - TAIL_BYTES)
        tail = _read(descriptor, tail_start, size)
        overwritten = max(0, _size(descriptor) - TAIL_BYTES - tail_start)
    finally:
        os.close(descriptor)
    chunks = [(start, head), (tail_start + overwritten, tail[overwritten:])]
    return size, [chunk for chunk in chunks if chunk[1]]


def _size(descriptor: int) -> int:
    return int.from_bytes(os.pread(descriptor, _COUNT_BYTES, 0))


def _read(descriptor: int, start: int, end: int) -> bytes:
    return b"".join(os.pread(descriptor, length, at) for at, length in _file_ranges(start, end))


def _file_ranges(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The positions and lengths in the file that hold this stretch of output."""
    while start < end:
        position = start if start < HEAD_BYTES else HEAD_BYTES + (start - HEAD_BYTES) % _RING_BYTES
        length = min(end - start, HEAD_BYTES + _RING_BYTES - position)
        yield _COUNT_BYTES + position, length
        start += length
