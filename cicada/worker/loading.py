"""Finding the application's router."""

import os
import sys
from importlib import import_module
from traceback import extract_tb, format_exception_only
from types import ModuleType
from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.worker.router import Router


class Application(NamedTuple):
    """Where the user's router is, in a form that can be passed to another process."""

    # MODULE:ROUTER
    target: str
    folders: list[str]
    required: list[str]

    def load(self) -> Router:
        module_name, _, name = self.target.partition(":")
        if not (module_name and name):
            raise BadInputError(f"{self.target!r} is not MODULE:ROUTER, such as app.tasks:router.")
        for folder in self.folders:
            if not os.path.isdir(folder):
                raise BadInputError(f"--include: {folder} is not a folder.")
        sys.path[:0] = [*map(os.path.abspath, self.folders), os.getcwd()]
        for required in self.required:
            _imported(required)
        router = getattr(_imported(module_name), name, None)
        if not isinstance(router, Router):
            raise BadInputError(f"{module_name} has no cicada.Router named {name!r}.")
        return router


def _imported(name: str) -> ModuleType:
    try:
        return import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise BadInputError(
                f"There is no module {name}. Run this from its folder, or give --include."
            ) from None
        frames = [each for each in extract_tb(error.__traceback__) if each.name == "<module>"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        cause = format_exception_only(error)[-1].strip()
        raise BadInputError(f"{name} can't be imported{where}: {cause}") from error
