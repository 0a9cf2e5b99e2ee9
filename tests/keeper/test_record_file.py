"""A run's record after a write that was cut short."""

import pytest

from cicada.keeper.record import Record, amend_record, create_record, read_record

RECORD = Record("run", {"schedule_id": "é"}, "boot", 1.0, 10.0, 5.0)


def test_a_torn_write_loses_only_itself(tmp_path):
    path = tmp_path / "record"
    create_record(path, RECORD)
    first_line = path.stat().st_size
    amend_record(path, {"pid": 12})
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        amend_record(path, {"exit_code": 7})
        assert read_record(path) == (RECORD._replace(exit_code=7) if length >= first_line else None)


def test_later_fields_are_ignored_and_a_later_version_is_refused(tmp_path):
    path = tmp_path / "record"
    create_record(path, RECORD)
    amend_record(path, {"novelty": 1})
    assert read_record(path) == RECORD
    amend_record(path, {"version": 99})
    with pytest.raises(ValueError, match="later Cicada"):
        read_record(path)
