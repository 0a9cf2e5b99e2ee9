"""Finding the words that only a shell would act on, in a command that has no shell.

The program gets such a word as an argument, so `dump && upload` never uploads, and succeeds.
The query `status.may_need_shell` must select every row that these rules find fault with.
"""

import re
from collections.abc import Iterator

from cicada.core.schedule.fields import Schedule

_WORD = re.compile(r"""(?:[^ \t\r\n'"\\]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")++""", re.DOTALL)
_ANY_SYNTAX = re.compile(r"[|;&<>]|^\s*\w+=")
_OPERATOR_AT_START = re.compile(r"&&|&>>?|&\Z|\|[|&]?|;|[0-9]{0,4}[<>][<>&]?")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
# As in `dump; upload`, but not in `--separator=;` or `-d;`.
_OPERATOR_AT_END = re.compile(r"(?<![\\=|])(?<!^-\w)(?:;|&&|\|\|?)\Z")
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
    """The shell operator in a word. One in the middle is ignored, since URLs have those."""
    may_be_program = following[:1] not in ("", "-")
    found = _OPERATOR_AT_START.match(word) or (may_be_program and _OPERATOR_AT_END.search(word))
    return found[0] if found else None


def _advice(syntax: str) -> str:
    if syntax.endswith("="):
        return (
            f"with no shell, {syntax!r} is taken for the program, and sets no variable. Move it "
            "to env, or set shell to /bin/sh. If it is the program's name, quote it."
        )
    return (
        f"with no shell, {syntax!r} is only an argument to the program. "
        "Set shell to /bin/sh, or quote it if that is what you mean."
    )
