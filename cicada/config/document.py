"""Reads YAML into a tree of text with line numbers.

No scalar is converted, so the password 010 stays 010. No message repeats anything from the file,
PyYAML's own messages included, since any line may hold a secret.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from cicada.config.bounded_file import read_bounded, size_in_words
from cicada.core.errors import BadInputError, ConfigError

MAX_BYTES = 256 * 1024
MAX_VALUES = 10_000
MAX_DEPTH = 20

# libyaml is faster, but a PyYAML built from source may lack it.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Limits(NamedTuple):
    """The most bytes and values that one kind of YAML file may hold."""

    of_what: str
    size: int
    values: int


CONFIG_LIMITS = Limits("a config", MAX_BYTES, MAX_VALUES)


class Value(NamedTuple):
    """One YAML scalar, list or mapping, with the line on which it begins."""

    line: int
    text: str | None = None
    items: "list[Value] | None" = None
    pairs: "list[tuple[Value, Value]] | None" = None
    size: int = 1  # How many values it holds once its aliases are expanded.
    characters: int = 0  # And how much text.
    is_bare: bool = False  # Whether it is text without quotes.


class LineError(ConfigError):
    """A fault on one line. Whoever catches it adds the name of the file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def read_document(path: str, limits: Limits = CONFIG_LIMITS) -> Value:
    text = _read_text(path, limits)
    try:
        return _Composer(yaml.parse(text, Loader=_LOADER), limits).compose_document()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.partition(chr(error.character))[0].count("\n") + 1
        raise LineError(line, "remove the control character") from None


def read_text(value: Value) -> str:
    if value.text is None:
        raise BadInputError("must be one value. Quote it if it starts with [ or {")
    if "\0" in value.text:
        raise BadInputError("can't hold a NUL character")
    return value.text


def read_list(value: Value) -> list[str]:
    """Either [a, b] or a,b."""
    items = read_text(value).split(",") if value.items is None else map(read_text, value.items)
    return [item.strip() for item in items]


def unknown_key(name: str, value: Value) -> str:
    # In {password:x} and in {password: a,b}, YAML takes a secret for a key with no value.
    is_safe_to_show = value.text != "" and re.fullmatch("[a-z_][a-z0-9_]{0,39}", name)
    return f"unknown key {name}" if is_safe_to_show else "unknown key"


def _read_text(path: str, limits: Limits) -> str:
    try:
        return read_bounded(path, limits.size, limits.of_what, ConfigError).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> LineError:
    context = error.context or ""
    # A scanner's context is where the bad token began, such as a quote that was never closed.
    mark = ("scanning" in context and error.context_mark) or error.problem_mark
    line = mark.line + 1 if mark else 1
    if "alias" in context:
        return _needs_quotes(line, "*")
    if {"\t", "\xa0"} & set("".join(text.split("\n")[max(0, line - 2) : line + 1])):
        return LineError(line, "not valid YAML. Use plain spaces, not tabs or no-break spaces")
    return LineError(
        line,
        "not valid YAML. Check the indentation, put a space after each key's colon, "
        "and put single quotes around a value that has punctuation",
    )


def _needs_quotes(line: int, character: str) -> LineError:
    return LineError(
        line, f'YAML reserves a leading {character}, so quote the value, as in "{character}"'
    )


class _Composer:
    """Builds the tree from parser events, which lets it stop at a limit before the work is done."""

    def __init__(self, events: Iterator[yaml.Event], limits: Limits) -> None:
        self._limits = limits
        self._events = events
        self._anchored: dict[str, Value] = {}
        self._unused_anchors: dict[str, int] = {}
        self._size = 0
        self._characters = 0

    def compose_document(self) -> Value:
        roots = [
            self._compose(event, depth=0)
            for event in self._events
            if isinstance(event, yaml.NodeEvent)
        ]
        for line in self._unused_anchors.values():
            raise _needs_quotes(line, "&")
        roots = [root for root in roots if root.text != ""]
        if len(roots) > 1:
            raise LineError(roots[1].line, "a second document starts here. Remove the --- above")
        return roots[0] if roots else Value(line=1, text="")

    def _compose(self, event: yaml.NodeEvent, depth: int) -> Value:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._follow_alias(event.anchor or "", line)
        if getattr(event, "tag", None):
            raise _needs_quotes(line, "!")
        if isinstance(event, yaml.ScalarEvent):
            value = Value(line, event.value, characters=len(event.value), is_bare=not event.style)
            self._count(1, value.characters, line)
        else:
            self._count(1, 0, line)
            value = self._compose_collection(event, line, depth)
        if event.anchor:
            self._anchored[event.anchor] = value
            if value.text is not None:
                # Unless an alias refers to it, this is the start of a password such as &x7.
                self._unused_anchors[event.anchor] = line
        return value

    def _compose_collection(self, start: yaml.NodeEvent, line: int, depth: int) -> Value:
        if depth >= MAX_DEPTH:
            raise LineError(line, f"values are nested more than {MAX_DEPTH} deep")
        children = []
        characters_before = self._characters
        while isinstance(event := next(self._events), yaml.NodeEvent):
            children.append(self._compose(event, depth + 1))
        size = 1 + sum(child.size for child in children)
        characters = self._characters - characters_before
        if isinstance(start, yaml.SequenceStartEvent):
            return Value(line, items=children, size=size, characters=characters)
        pairs = list(zip(children[::2], children[1::2], strict=True))
        return Value(line, pairs=pairs, size=size, characters=characters)

    def _follow_alias(self, anchor: str, line: int) -> Value:
        if anchor not in self._anchored:
            raise _needs_quotes(line, "*")
        self._unused_anchors.pop(anchor, None)
        value = self._anchored[anchor]
        self._count(value.size, value.characters, line)
        return value._replace(line=line)

    def _count(self, size: int, characters: int, line: int) -> None:
        self._size += size
        self._characters += characters
        if self._size > self._limits.values:
            excess = f"{self._limits.values:,} values"
        elif self._characters > self._limits.size:
            excess = f"{size_in_words(self._limits.size)} of text"
        else:
            return
        raise LineError(line, f"more than {excess}, counting what aliases repeat")
