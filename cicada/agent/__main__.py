"""`python -m cicada.agent CONFIG ENVIRONMENT`: the agent that `exec_schedule` calls on."""

import sys

from cicada.agent.lifecycle.invocation import invoke
from cicada.config import load_config
from cicada.core.errors import CicadaError

if __name__ == "__main__":
    try:
        invoke(load_config(*sys.argv[1:]), "exec")
    except CicadaError as error:
        sys.exit(str(error))
