"""A task has no `env` of its own, so its secrets are those in its worker's environment."""

import os
from functools import lru_cache
from typing import Any

from cicada.keeper import secrets
from cicada.keeper.secrets import Redactor, Replacements, replacements_for, secret_variables


def new_redactor() -> Redactor:
    return Redactor(_replacements(tuple(os.environ.items())))


def redacted(text: str) -> str:
    return secrets.redacted(text, _replacements(tuple(os.environ.items())))


def redacted_result(result: dict[str, Any]) -> dict[str, Any]:
    replacements = _replacements(tuple(os.environ.items()))

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {clean(key): clean(each) for key, each in value.items()}
        if isinstance(value, list):
            return [clean(each) for each in value]
        # A number may be a secret too, and then becomes text.
        text = secrets.redacted(str(value), replacements)
        return value if text == str(value) else text

    return {name: clean(value) for name, value in result.items()}


@lru_cache(maxsize=1)
def _replacements(variables: tuple[tuple[str, str], ...]) -> Replacements:
    return replacements_for(secret_variables(dict(variables)), variables)
