"""What a limit's name and its `max_runs` may be. The database refuses the same."""

import re

from cicada.core.errors import BadInputError
from cicada.core.schedule.values import count_up_to, quoted

NAME_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.:-]{0,63}"
MOST_RUNS = 1_000_000
MOST_LIMITS_A_SCHEDULE = 20

read_max_runs = count_up_to(MOST_RUNS)


def read_limit_name(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(NAME_PATTERN, value.strip())):
        raise BadInputError(
            f"{quoted(value)} can't name a limit. Use up to 64 of A-Z, a-z, 0-9 and _, "
            "and after the first also - . or :"
        )
    return value.strip()
