"""The command that checks this node's set-up."""

import sys

from cicada.cli.app import AsJson, command
from cicada.cli.render import print_json, shown
from cicada.operations.fleet import Fleet


@command
def doctor(fleet: Fleet, as_json: AsJson = False) -> None:
    """Check this node's set-up, and say how to mend it. Changes nothing."""
    checks = fleet.doctor()
    if as_json:
        print_json([check._asdict() for check in checks])
    else:
        for name, result, detail in checks:
            print(f"{result.replace('failed', 'FAILED'):8} {name:13} {shown(detail)}")
    if any(check.result == "failed" for check in checks):
        sys.exit(1)
