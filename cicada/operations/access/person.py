"""Who is giving a command."""

import os
import pwd
from contextlib import suppress

from cicada.config.loading import short_host_name


def this_person() -> str:
    user = str(os.getuid())
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    return f"{os.environ.get('SUDO_USER') or user}@{short_host_name()}"
