"""The spool against the plain bytes that went into it."""

import os
import random
import tempfile

from hypothesis import given
from hypothesis import strategies as st

from cicada.keeper.spool import (
    HEAD_BYTES,
    MAX_WRITE_BYTES,
    TAIL_BYTES,
    append_output,
    output_size,
    read_output,
)

SOURCE = random.Random(0).randbytes(64 * MAX_WRITE_BYTES)
LENGTHS = st.sampled_from([1, MAX_WRITE_BYTES - 1]) | st.integers(1, MAX_WRITE_BYTES)


@given(st.lists(LENGTHS, max_size=8), st.integers(0, 48), st.lists(LENGTHS, max_size=8), st.data())
def test_it_holds_exactly_the_head_and_the_tail(before, full_writes, after, data):
    with tempfile.TemporaryDirectory() as folder:
        path, size = f"{folder}/spool", 0
        for length in [*before, *[MAX_WRITE_BYTES] * full_writes, *after]:
            append_output(path, size, SOURCE[size : size + length])
            size += length
        start = data.draw(st.integers(0, size))
        stretches = [
            (start, min(size, HEAD_BYTES)),
            (max(start, HEAD_BYTES, size - TAIL_BYTES), size),
        ]
        expected = [(first, SOURCE[first:end]) for first, end in stretches if first < end]
        assert read_output(path, start) == (size, expected)
        assert output_size(path) == size
        assert not size or os.path.getsize(path) <= 8 + HEAD_BYTES + TAIL_BYTES + MAX_WRITE_BYTES
