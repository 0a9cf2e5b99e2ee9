"""A task has no `env` of its own, so its secrets are those in its worker's environment."""

import os
from functools import lru_cache

from cicada.keeper.secrets import Redactor, Replacements, replacements_for, secret_variables


def new_redactor() -> Redactor:
    return Redactor(_replacements(tuple(os.environ.items())))


def redacted(text: str) -> str:
    redactor = new_redactor()
    return (redactor.feed(text.encode(errors="backslashreplace")) + redactor.finish()).decode(
        errors="replace"
    )


@lru_cache(maxsize=1)
def _replacements(variables: tuple[tuple[str, str], ...]) -> Replacements:
    return replacements_for(secret_variables(dict(variables)), variables)
