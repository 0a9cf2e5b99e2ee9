"""`new_task`: a module to start from."""

import keyword
import sys
from pathlib import Path

from cicada.core.errors import BadInputError, CicadaError

_TEMPLATE = '''"""Run it with: cicada run_worker {module}:router"""

import logging

import cicada

router = cicada.Router()
log = logging.getLogger(__name__)


# For schedules that are made elsewhere, use @router.task("{module}") instead.
@router.every("10s", task_type="{module}")
def {function}(task: cicada.Task) -> None:
    log.info("Tick %s, attempt %d, data %r", task.scheduled_for, task.attempt, task.data)
'''


def write_task_module(name: str) -> tuple[Path, str]:
    """Below the working folder. Returns the file and the name to import it by."""
    parts = name.removesuffix(".py").replace("-", "_").split(".")
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
        raise BadInputError(f"{name!r} can't name a Python module. Try one like send_report.")
    if parts[0] in {*sys.stdlib_module_names, "cicada"}:
        raise BadInputError(f"Python already has a module {parts[0]}. Choose another name.")
    path, module = Path(*parts).with_suffix(".py"), ".".join(parts)
    function = "run" if parts[-1] in ("router", "log", "logging", "cicada") else parts[-1]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE.format(module=module, function=function))
    except FileExistsError:
        raise CicadaError(f"{path} exists, and was left alone. Choose another name.") from None
    return path, module
