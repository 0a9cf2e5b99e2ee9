"""Run before a restart: whether a worker would start with the installed code and config."""

import json
import sys

from cicada.config import load_config
from cicada.core.errors import CicadaError, DatabaseUnavailableError
from cicada.operations.connection import open_database
from cicada.operations.files.apply import preview_files
from cicada.operations.files.sources import read_files
from cicada.worker.loading import Application
from cicada.worker.loop import require_handlers


def _try(application: Application, source: list[str], files: list[str], is_cut_off: bool) -> None:
    config = load_config(*(each or None for each in source))
    schedules = read_files(files) if files else None
    require_handlers(application.load())
    try:
        with open_database(config) as database:
            if schedules:
                preview_files(database, schedules, config.defaults, prune=False, adopt=False)
    except DatabaseUnavailableError:
        if not is_cut_off:
            raise


if __name__ == "__main__":
    _application, *_rest = json.loads(sys.argv[1])
    try:
        _try(Application(*_application), *_rest)
    except CicadaError as error:
        sys.exit(" ".join(str(error).split()))
