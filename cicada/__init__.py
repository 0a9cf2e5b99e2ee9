"""Cron for a fleet, on PostgreSQL."""

__version__ = "0.1.0"

# Type checkers take this name as true. Importing it from `typing` would slow every start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cicada.client import Client as Client
    from cicada.client import connect as connect
    from cicada.core.errors import AlreadyExistsError as AlreadyExistsError
    from cicada.core.errors import AlreadyFinishedError as AlreadyFinishedError
    from cicada.core.errors import BadInputError as BadInputError
    from cicada.core.errors import CicadaError as CicadaError
    from cicada.core.errors import ConfigError as ConfigError
    from cicada.core.errors import DatabaseError as DatabaseError
    from cicada.core.errors import DatabaseUnavailableError as DatabaseUnavailableError
    from cicada.core.errors import InvalidScheduleError as InvalidScheduleError
    from cicada.core.errors import NotFoundError as NotFoundError
    from cicada.core.errors import PreemptedError as PreemptedError
    from cicada.core.runs import Run as Run
    from cicada.core.schedule import Schedule as Schedule
    from cicada.worker.embedded import Worker as Worker
    from cicada.worker.router import Router as Router
    from cicada.worker.task import Task as Task
    from cicada.worker.testing import call_task as call_task
else:
    _HOMES = {
        "Client": "client",
        "connect": "client",
        "AlreadyExistsError": "core.errors",
        "AlreadyFinishedError": "core.errors",
        "BadInputError": "core.errors",
        "CicadaError": "core.errors",
        "ConfigError": "core.errors",
        "DatabaseError": "core.errors",
        "DatabaseUnavailableError": "core.errors",
        "InvalidScheduleError": "core.errors",
        "NotFoundError": "core.errors",
        "PreemptedError": "core.errors",
        "Run": "core.runs",
        "Schedule": "core.schedule",
        "Worker": "worker.embedded",
        "Router": "worker.router",
        "Task": "worker.task",
        "call_task": "worker.testing",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'cicada' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"cicada.{_HOMES[name]}"), name)

    def __dir__():
        return [*globals(), *_HOMES]
