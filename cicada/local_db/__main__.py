"""`python -m cicada.local_db FOLDER`: the process that `Upkeep` starts."""

import sys

from cicada.core.errors import CicadaError
from cicada.local_db.database import LocalDatabase

if __name__ == "__main__":
    try:
        LocalDatabase(sys.argv[1]).keep_running()
    except CicadaError as error:
        sys.exit(f"cicada: {error}")
