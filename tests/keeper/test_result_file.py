"""Reading what a job has left in its result file."""

import os
import random
import shutil
from pathlib import Path

import pytest

from cicada.keeper.result_file import ResultError, ResultFile, make_private_folder, parse_result
from cicada.system.folder import NodeFolder
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("data", "values"),
    [
        (b"\xef\xbb\xbfA=1\r\n\r\n  # Why\r\nb = 2 \r\n", {"A": "1", "b": "2"}),
        (b"export A=x=y\nexport=1\nE=", {"A": "x=y", "export": "1", "E": ""}),
        (b"A=\" a \"\nB='$b'\nC=it's", {"A": " a ", "B": "$b", "C": "it's"}),
        (b'A="a","b"\nB={"c": "\\n"} # d', {"A": '"a","b"', "B": '{"c": "\\n"} # d'}),
        ("A=1\nA=é\u2028é".encode(), {"A": "é\u2028é"}),
        (b"A=" + b"x" * 65534, {"A": "x" * 65534}),
    ],
    ids=range(6),
)
def test_values_are_read_as_they_were_meant(data, values):
    assert parse_result(data) == values


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"A=1\n\nhunter2", "Line 3 is not NAME=VALUE"),
        (b"a-b=1", "Line 1 is not NAME=VALUE"),
        (b"A=\0", "Line 1 has a NUL"),
        (b"A=\xe9", "not UTF-8"),
        (b"A=" + b"x" * 65535, "over 64 KiB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_the_cause(data, cause):
    with pytest.raises(ResultError, match=cause):
        parse_result(data)


def test_any_quoted_value_comes_back():
    rng = random.Random(1)
    for _ in range(500):
        value = "".join(rng.choices("a =#$\\'\té", k=rng.randrange(8)))
        assert parse_result(f'A="{value}"\r\n'.encode()) == {"A": value}


def test_a_private_folder_gives_only_a_file_of_its_user(tmp_path):
    ticket = make_private_folder("id", os.getuid(), os.getgid())
    file = ResultFile(NodeFolder(str(tmp_path)), "id", ticket)
    Path(file.path).write_text("A=1")
    assert file.collect({}) == {"result": {"A": "1"}}
    assert "secrets are not known" in file.collect(None)["result_failure"]
    others = ResultFile(NodeFolder(str(tmp_path)), "id", ticket | {"result_owner": os.getuid() + 1})
    assert "does not belong" in others.collect({})["result_failure"]

    shutil.move(ticket["result_folder"], tmp_path / "moved")
    os.symlink(tmp_path / "moved", ticket["result_folder"])
    assert file.collect({}) == {"result_failure": "Not a directory"}
    file.discard()
    wait_until(lambda: not os.path.lexists(ticket["result_folder"]))
    assert (tmp_path / "moved" / "result").exists()
