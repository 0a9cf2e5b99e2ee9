"""`python -m cicada.agent.trial CONFIG ENVIRONMENT [--offline]`: could an agent start now?"""

import importlib
import sys

from cicada.agent.lifecycle.invocation import check_config
from cicada.config import load_config
from cicada.core.errors import CicadaError
from cicada.node.state import open_node_folder


def main(path: str, environment: str, *flags: str) -> None:
    # A restart loads the command line too. That is a higher layer, so it is imported by name.
    for module in ("cicada.cli.main", "cicada.cli.commands", "cicada.agent.lifecycle.resident"):
        importlib.import_module(module)
    config = load_config(path or None, environment or None)
    folder = open_node_folder(config.node)
    if "--offline" not in flags:
        check_config(config, folder)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except CicadaError as error:
        sys.exit(str(error))
