"""Messages whose arguments and remedies are data, so that each front end can word them its way.

A message is a tuple of parts. `("To run them all, ", Switch("commit"), ".")` ends in "add --commit"
on the command line, in "add commit=true" in the API and in "pass allow_backlog=True" in Python.
"""

from collections.abc import Iterable
from typing import NamedTuple


class Argument:
    """The name of one of the operation's arguments."""

    def __init__(self, name: str) -> None:
        self.name = name


class Label:
    """Begins a message with the argument, or the field of a row, that the message is about."""

    def __init__(self, name: str, *, is_field: bool = False) -> None:
        self.name = name
        self.is_field = is_field


class Switch:
    """A remedy: ask for the same thing again, with this argument set to true."""

    def __init__(self, name: str) -> None:
        self.name = name


class Command:
    """A remedy: ask for another operation. An argument that is `...` is left for the reader."""

    def __init__(self, name: str, /, **arguments: object) -> None:
        self.name = name
        self.arguments = arguments


class AtShell:
    """Advice that takes a shell on some machine. The pages say `otherwise` in its place."""

    def __init__(self, *parts: "Part", otherwise: str = "") -> None:
        self.parts = parts
        self.otherwise = otherwise


Part = str | Argument | Label | Switch | Command | AtShell
Message = tuple[Part, ...]


class Caveat(NamedTuple):
    """Something that an operation did not achieve, although it succeeded, and what would help."""

    sentence: str
    advice: Message = ()

    @property
    def message(self) -> Message:
        return (self.sentence, " ", *self.advice) if self.advice else (self.sentence,)

    @property
    def remedy(self) -> Switch | Command | None:
        return remedy_in(self.advice)


def remedy_in(message: Message) -> Switch | Command | None:
    """The first that the message offers."""
    return next((part for part in message if isinstance(part, Switch | Command)), None)


def any_argument(*names: str) -> Message:
    """Two or more arguments, as "a, b or c"."""
    *others, last = map(Argument, names)
    parts: list[Part] = []
    for each in others:
        parts += [each, ", "]
    return (*parts[:-1], " or ", last)


class Wording:
    """How the command line and the logs spell each part. Other front ends override it."""

    def of(self, message: Iterable[Part]) -> str:
        return "".join(map(self._part, message))

    def argument(self, name: str) -> str:
        return f"--{name}"

    def label(self, label: Label) -> str:
        return f"{label.name if label.is_field else self.argument(label.name)}: "

    def switch(self, name: str) -> str:
        return f"add --{name}"

    def command(self, command: Command) -> str:
        """Ready to be pasted into a shell."""
        import shlex  # Only now, as an agent's pass imports this module and must start quickly.

        flags = (
            f"--{name}" if value is True else f"--{name}={_blank(name) if value is ... else value}"
            for name, value in command.arguments.items()
        )
        return shlex.join(["cicada", command.name, *flags])

    def at_shell(self, part: AtShell) -> str:
        return self.of(part.parts)

    def _part(self, part: Part) -> str:
        match part:
            case Argument():
                return self.argument(part.name)
            case Label():
                return self.label(part)
            case Switch():
                return self.switch(part.name)
            case Command():
                return self.command(part)
            case AtShell():
                return self.at_shell(part)
        return str(part)


COMMAND_LINE = Wording()


def _blank(name: str) -> str:
    """What stands for an argument that the reader must fill in."""
    return "N" if name.endswith("_id") or name.startswith("max_") else name.upper()
