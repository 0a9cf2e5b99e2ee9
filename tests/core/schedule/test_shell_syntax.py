"""Shell syntax in a command that has no shell."""

import random
import shlex
from contextlib import suppress

import pytest

from cicada.core.schedule.shell_syntax import shell_syntax_in, typed_words

PIECES = [
    *"'\"\\ \t\r\n|;&<>=#é\x0b\xa0",
    " ",
    " ",
    "a",
    "A=",
    "2",
    "&&",
    "-d",
    "find",
    "-exec",
    "/",
]


def random_lines(count):
    """Lines that shlex can split, with their words."""
    chance = random.Random(12)
    for _ in range(count):
        line = "".join(chance.choices(PIECES, k=chance.randrange(14)))
        with suppress(ValueError):
            yield line, shlex.split(line)


@pytest.mark.parametrize(
    ("line", "syntax"),
    [
        *((f"dump {each} upload", each) for each in ["&&", "||", "|", ";", "&", "|&"]),
        *((f"dump {each} file", each) for each in [">", ">>", "<", "2>", "2>>", "&>", "<<"]),
        ("dump >/dev/null", ">"),
        ("dump >'my file'", ">"),
        ("dump 2>&1", "2>&"),
        ("dump &", "&"),
        ("dump |gzip", "|"),
        ("dump| gzip", "|"),
        ("dump|| alarm", "||"),
        ("cd '/my app'; make", ";"),
        ("dump\n&&\nupload", "&&"),
        ("MODE=full dump", "MODE="),
        (" MODE='a b' dump", "MODE="),
        ("find . ; upload", ";"),
        ("find . -exec rm {} ; ; upload", ";"),
        ("find . -exec rm {} \\; ; upload", ";"),
        ("find . -exec rm {} + ; upload", ";"),
        ("find . -exec cat {} | gzip ;", "|"),
        ("echo -exec ; upload", ";"),
        ("dump\nupload\n", "\n"),
        ("dump\r\n\r\nupload\r\n", "\n"),
        ("\n  dump \\\n    --all\n  upload", "\n"),
        ("echo a& echo b", "&"),
        ("echo dump&&upload", "&&"),
        ("echo 'a b'||alarm", "||"),
        ("curl https://example.com/a&&upload", "&&"),
        ("echo dump>/tmp/x", ">"),
        ("echo dump>>out.sql", ">>"),
        ("echo dump>'my file'", ">"),
        ("curl https://example.com/?a=1>/tmp/x", ">"),
        ("load</tmp/x", "<"),
    ],
)
def test_it_is_found(line, syntax):
    assert shell_syntax_in(line, None) == (syntax, None)


@pytest.mark.parametrize(
    "line",
    [
        "sh -c 'dump && upload > log'",
        'echo "&&" \\| \\; \'>\' \\>x "a;" b\\; c',
        "curl https://example.com/?a=1&b=2",
        "grep -E a|b file",
        "curl https://example.com/?a=1&&b=2||3& https://example.com/?a=1& x",
        "dump --all\n",
        "dump \\\nupload",
        "dump \\\r\nupload",
        "dump\n--all\n  table",
        "curl\nhttps://example.com/",
        "sh -c 'dump\nupload'",
        "echo 'a&&b' a\\>/b a'&' b a->b.c a=>b.c x>1",
        "sed s/<b>/x/ file",
        "cut -d& file",
        "pip install cicada>=1",
        "cut -d; file",
        "load --separator=; file",
        "env MODE=full dump",
        "'A=b' c",
        "./A=b",
        "find . -exec rm {} ;",
        "nice /usr/bin/find . -execdir a {} ; -ok b {} ; -print",
    ],
)
def test_what_a_program_may_want_is_left_alone(line):
    assert shell_syntax_in(line, None) == (None, None)


def test_a_command_and_its_parameters_are_one_line():
    assert shell_syntax_in("find", ". -exec rm {} ;") == (None, None)
    assert shell_syntax_in("make", "MODE=full") == (None, None)
    assert shell_syntax_in("dump;", "upload > log") == (";", ">")


def test_its_words_are_those_of_shlex():
    lines = list(random_lines(10_000))
    assert len(lines) > 4_000
    for line, words in lines:
        assert [shlex.split(each) for each in typed_words(line)] == [[each] for each in words], line


def test_quoting_is_always_a_remedy_and_a_bare_operator_is_always_found():
    for line, words in random_lines(5_000):
        assert shell_syntax_in("run", shlex.join(words)) == (None, None), line
        assert shell_syntax_in("run", f"{line} && upload")[1], line
