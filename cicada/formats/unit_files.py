"""The syntax of systemd's unit files: settings, quoted words, time spans and specifiers."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

from cicada.core.errors import BadInputError

_SECONDS_IN = {
    name: seconds
    for names, seconds in {
        "us usec µs": 1e-6,
        "ms msec": 1e-3,
        "s sec second seconds": 1,
        "m min minute minutes": 60,
        "h hr hour hours": 3600,
        "d day days": 86_400,
        "w week weeks": 604_800,
        "M month months": 2_629_800,
        "y year years": 31_557_600,
    }.items()
    for name in names.split()
}
_SPAN_TERM = re.compile(r"\s*+([0-9]{1,9}+(?:\.[0-9]++)?|\.[0-9]++)\s*+([A-Za-zµ]*+)")
_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_WORD = re.compile(rf"""(?:{_QUOTED}|\\.|[^ \t"'\\])++""")
_ESCAPE = r"(?:\\x[0-9a-fA-F]{2}|\\[0-3][0-7]{2})+|\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5}|\\."
_LETTER_ESCAPES = dict(zip("abfnrstv\\\"'", "\a\b\f\n\r \t\v\\\"'", strict=True))


class UnitFileError(BadInputError):
    """A unit file is wrong. The message has the file and the line."""


class UnitSetting(NamedTuple):
    """One `Key=value` of a unit file or a drop-in."""

    section: str
    key: str
    value: str
    path: str
    line_number: int

    def error(self, cause: object) -> UnitFileError:
        return UnitFileError(f"{self.path}, line {self.line_number}: {self.key}: {cause}")


def parse_unit(text: str, path: str) -> list[UnitSetting]:
    settings, section = [], None
    for number, line in _joined_lines(text):
        key, equals, value = line.partition("=")
        if header := re.fullmatch(r"\[([^\]]+)\]", line):
            section = header[1]
        elif section and equals and re.fullmatch(r"[\w.-]+", key.strip()):
            settings.append(UnitSetting(section, key.strip(), value.strip(), path, number))
        else:
            # The line is not quoted in the message, since it may hold a secret.
            cause = "it is not [Section], Key=value or a comment"
            if equals and not section:
                cause = "a section, such as [Timer], must come first"
            raise UnitFileError(f"{path}, line {number}: {cause}.")
    return settings


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """A backslash at the end of a line joins the next one to it, past any comments."""
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff")), ""], 1):
        if line.lstrip().startswith(("#", ";")):
            continue
        first = first if parts else number
        if (len(line) - len(line.rstrip("\\"))) % 2:
            parts.append(line[:-1])
            continue
        if joined := " ".join([*parts, line]).strip():
            yield first, joined
        parts = []


def written_words(value: str) -> list[str]:
    """Each still has its quotes and escapes."""
    position, words = 0, []
    while (position := _past_blanks(value, position)) < len(value):
        if not (word := _WORD.match(value, position)):
            raise BadInputError("a quote is not closed.")
        words.append(word[0])
        position = word.end()
    return words


def _past_blanks(text: str, position: int) -> int:
    while text[position : position + 1] in (" ", "\t"):
        position += 1
    return position


def unquoted(word: str) -> str:
    """Unlike a shell, systemd reads escapes within single quotes too."""

    def plain(part: re.Match[str]) -> str:
        if part[0].startswith("\\"):
            return _unescaped(part)
        return re.sub(_ESCAPE, _unescaped, part[0][1:-1])

    return re.sub(f"{_QUOTED}|{_ESCAPE}", plain, word)


def _unescaped(escape: re.Match[str]) -> str:
    text = escape[0]
    if len(text) == 2:
        return _LETTER_ESCAPES.get(text[1], text)
    if text[1] in "uU":
        return text.encode().decode("unicode_escape")
    codes = [int(each[1:], 16) if each[0] == "x" else int(each, 8) for each in text.split("\\")[1:]]
    return bytes(codes).decode(errors="surrogateescape")


def read_span(value: str) -> timedelta:
    """`infinity` is no time at all, which is also how systemd writes "no limit"."""
    if value == "infinity":
        return timedelta(0)
    seconds, position = 0.0, 0
    while position < len(value):
        term = _SPAN_TERM.match(value, position)
        if not term or (term[2] or "s") not in _SECONDS_IN:
            raise BadInputError(f"{value[:40]!r} is not a time span, such as 90s or 1h 30min.")
        seconds += float(term[1]) * _SECONDS_IN[term[2] or "s"]
        position = term.end()
    if seconds > 100 * _SECONDS_IN["y"]:
        raise BadInputError("it is over 100 years.")
    return timedelta(seconds=seconds)


def read_boolean(value: str) -> bool:
    if value.lower() not in (
        "1",
        "yes",
        "y",
        "true",
        "t",
        "on",
        "0",
        "no",
        "n",
        "false",
        "f",
        "off",
    ):
        raise BadInputError(f"{value[:40]!r} is not true or false.")
    return value.lower() in ("1", "yes", "y", "true", "t", "on")


def name_specifiers(name: str) -> dict[str, str]:
    """What `%i` and its kin stand for in the unit with this name."""
    stem = name.rpartition(".")[0]
    prefix, _, instance = stem.partition("@")
    escaped = {"i": instance, "p": prefix, "j": prefix.rpartition("-")[2]}
    plain = {
        letter.upper(): re.sub(_ESCAPE, _unescaped, text.replace("-", "/"))
        for letter, text in escaped.items()
    }
    path = "/" + (plain["I"] or plain["P"]).lstrip("/")
    return {"%": "%", "n": name, "N": stem, "f": path, **escaped, **plain}


def with_specifiers(text: str, specifiers: Mapping[str, str]) -> str:
    def meaning(found: re.Match[str]) -> str:
        if found[1] not in specifiers:
            raise BadInputError(
                f"Cicada does not know the specifier {found[0]}. Write its value, or %% for %."
            )
        return specifiers[found[1]]

    return re.sub(r"%([%A-Za-z0-9])", meaning, text)
