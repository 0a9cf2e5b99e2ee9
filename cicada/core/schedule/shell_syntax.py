"""Finding the words that only a shell would act on, in a command that has no shell.

The program gets such a word as an argument, so `dump && upload` never uploads, and succeeds.
The query `status.may_need_shell` must select every row that these rules find fault with.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from cicada.core.schedule.fields import Schedule

_WORD = re.compile(r"""(?:[^ \t\r\n'"\\]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")++""", re.DOTALL)
_ANY_SYNTAX = re.compile(r"[|;&<>\n]|^\s*\w+=")
_OPERATOR_AT_START = re.compile(r"&&|&>>?|&\Z|\|[|&]?|;|[0-9]{0,4}[<>][<>&]?")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
# As in `dump; upload`, but not in `--separator=;` or `-d;`.
_OPERATOR_AT_END = re.compile(r"(?<![\\=|])(?<!^-\w)(?:;|&&|\|\|?)\Z")
# As in `dump& upload`. The next two are not looked for in the query of a URL, after its `?`.
_BACKGROUND = re.compile(r"[^?]*[^?=](?<!^-\w)(&)\Z")
# As in `dump&&upload`.
_CONDITION_INSIDE = re.compile(r"[^?]*?[^?=](&&|\|\|)[^&|]")
# As in `dump>/tmp/x` and `dump>out.sql`, but not in `cicada>=1`, `a->b.c` or `s/<b>/x/`.
_REDIRECTION_INSIDE = re.compile(
    r"""[^<>]*[^<>=-](>>?|<(?!.*>))(?:[/~$"]|\.\.?/|&[0-9]|[A-Za-z_][\w-]*[./]\w)"""
)
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+\"""", re.DOTALL)
# A line that begins like this goes on with the arguments of the line before.
_SURELY_ARGUMENT = re.compile(r"""["']?(?:-|\w+://)""")
_FIND_ACTIONS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})


def typed_words(text: str | None) -> list[str]:
    """The words that `shlex` finds, each still with its quotes and backslashes."""
    return _WORD.findall(text or "")


def shell_syntax_in(command: str, parameters: str | None) -> tuple[str | None, str | None]:
    """The first piece of shell syntax in the command, and the first in its parameters."""
    if not (_ANY_SYNTAX.search(command) or _ANY_SYNTAX.search(parameters or "")):
        return None, None
    own = typed_words(command)
    found = list(_syntax_of_each(own + typed_words(parameters)))
    if own and (assignment := _ASSIGNMENT.match(own[0])):
        found[0] = assignment[0]
    in_command, in_parameters = found[: len(own)], found[len(own) :]
    in_command.append("\n" if _has_second_command(command) else None)
    return next(filter(None, in_command), None), next(filter(None, in_parameters), None)


def shell_needs(schedule: Schedule) -> dict[str, str]:
    """A message for each field that has shell syntax. The schedule is valid, and runs, even so."""
    if schedule.shell or schedule.task_type:
        return {}
    command, adhoc = schedule.exec_command, schedule.adhoc_parameters
    in_command, in_parameters = shell_syntax_in(command, schedule.parameters)
    found = {
        "exec_command": in_command,
        "parameters": in_parameters,
        "adhoc_parameters": adhoc and shell_syntax_in(command, adhoc)[1],
    }
    return {name: f"{name}: {_advice(syntax)}" for name, syntax in found.items() if syntax}


def shell_need_in_words(schedule: Schedule) -> str | None:
    return next(iter(shell_needs(schedule).values()), None)


def new_shell_needs(before: Schedule, after: Schedule) -> dict[str, str]:
    """The `shell_needs` that an edit brings about. Setting a stored value again brings none."""
    needs = shell_needs(after)
    for name in shell_needs(before) if needs else ():
        if getattr(after, name) == getattr(before, name):
            needs.pop(name, None)
        if name == "parameters" and after.adhoc_parameters == before.parameters:
            needs.pop("adhoc_parameters", None)
    return needs


def _syntax_of_each(words: list[str]) -> Iterator[str | None]:
    has_find = is_in_find_action = False
    previous = ""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        bare = word.strip("'\"\\")
        if is_in_find_action and (bare == ";" or (previous, bare) == ("{}", "+")):
            is_in_find_action = False
            yield None
        elif operator := _operator_in(word, following):
            yield operator
        else:
            has_find = has_find or bare.rpartition("/")[2] in ("find", "gfind")
            is_in_find_action = is_in_find_action or (has_find and bare in _FIND_ACTIONS)
            yield None
        previous = bare


def _operator_in(word: str, following: str) -> str | None:
    """The shell operator in a word. In its middle, most are ignored, since URLs and patterns have
    them."""
    may_be_program = following[:1] not in ("", "-")
    found = _OPERATOR_AT_START.match(word) or (may_be_program and _OPERATOR_AT_END.search(word))
    if found:
        return found[0]
    unquoted = _QUOTED.sub('"', word)
    inside = (
        _CONDITION_INSIDE.match(unquoted)
        or _REDIRECTION_INSIDE.match(unquoted)
        or (may_be_program and _BACKGROUND.match(unquoted))
    )
    return inside[1] if inside else None


def _has_second_command(command: str) -> bool:
    """Whether a later line begins a command. One that is indented further holds arguments."""
    words = list(_WORD.finditer(command))
    margin = len(command[: words[0].start()].rpartition("\n")[2]) if words else 0
    for word, following in pairwise(words):
        _, line_break, indent = command[word.end() : following.start()].rpartition("\n")
        # With CRLF, the backslash that continues a line takes only the CR into its word.
        is_continued = word[0].endswith("\\\r") or len(indent) > margin
        if line_break and not (is_continued or _SURELY_ARGUMENT.match(following[0])):
            return True
    return False


def _advice(syntax: str) -> str:
    if syntax == "\n":
        return (
            "with no shell, its second line is only more arguments to the first line's program. "
            "Set shell to /bin/sh, or indent that line if that is what you mean."
        )
    if syntax.endswith("="):
        return (
            f"with no shell, {syntax!r} is taken for the program, and sets no variable. Move it "
            "to env, or set shell to /bin/sh. If it is the program's name, quote it."
        )
    return (
        f"with no shell, {syntax!r} is only an argument to the program. "
        "Set shell to /bin/sh, or quote it if that is what you mean."
    )
