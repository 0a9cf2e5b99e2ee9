"""Masks against the croniter that Wise's Cicada uses, and against the rule in SQL."""

import json
import random
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from cicada.core.errors import InvalidScheduleError
from cicada.core.masks.ticks import ticks_of
from cicada.core.masks.wise import shared_mask
from tests.support.wise import wise_python

# From a leap year's January into April, at two minutes that follow each other.
MINUTES = [
    datetime(2028, 1, 20, 0, minute) + timedelta(days) for days in range(75) for minute in (0, 1)
]
WISE_FIRES = """
import json, sys
from datetime import datetime, timedelta
from croniter import croniter

def fires(mask, minute):
    return croniter(mask, minute - timedelta(minutes=1)).get_next(datetime) == minute

def firings(mask):
    try:
        return [each for each in minutes if fires(mask, datetime.fromisoformat(each))]
    except ValueError:
        return None

masks, minutes = json.load(sys.stdin)
json.dump({mask: firings(mask) for mask in masks}, sys.stdout)
"""
DAYS = "* * * ? */2 */1 1-31 1,15 L 15-L 5/10 1,* 31 2-31,L 1,*/7 30,L 9-3"
WEEKDAYS = (
    "* * ? 1 7 0-6 1-7 */2 */1 FRI-SUN mon-fri 6-0 1/2 2/2 7/2 sat-mon 1#2 L5 5L 1#2,3 1,* 5-0/2"
    " tue#1,fri#3"
)


def generated_masks():
    choose = random.Random(5).choice
    fields = ["0 0 0-1 */20", "0 * */6", DAYS, "* * * feb 2/2 JAN-MAR", WEEKDAYS]
    tails = [""] * 12 + [" 0", " *", " 30", " 0 *", " 0 2028"]
    return {" ".join(choose(each.split()) for each in fields) + choose(tails) for _ in range(300)}


def our_firings(mask):
    try:
        ticks = ticks_of(mask, UTC)
    except InvalidScheduleError:
        return None
    instants = {each.isoformat(): each.replace(tzinfo=UTC) for each in MINUTES}
    return [text for text, instant in instants.items() if ticks.first_from(instant) == instant]


def rewritten(mask):
    try:
        return shared_mask(mask)
    except InvalidScheduleError:
        return None


def test_both_agents_fire_a_shared_mask_when_wises_fired_the_original(fleet):
    masks = {mask: rewritten(mask) for mask in generated_masks()}
    shared = set(filter(None, masks.values()))
    question = json.dumps([list({*masks, *shared}), [each.isoformat() for each in MINUTES]])
    answer = subprocess.check_output([wise_python(), "-c", WISE_FIRES], input=question, text=True)
    wise = json.loads(answer)
    assert sum(new not in (None, mask) for mask, new in masks.items()) > 50
    for mask, new in masks.items():
        if new:
            assert wise[mask] == wise[new] == our_firings(new) is not None, (mask, new)
    allowed = fleet.sql("SELECT m FROM unnest(%s) m WHERE cicada_is_shared_mask(m)", list(wise))
    assert len(allowed) > 100
    for (mask,) in allowed:
        assert wise[mask] == our_firings(mask) is not None, mask
    assert shared - set(masks) <= {mask for (mask,) in allowed}


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ("0 0 */2 * 1", "0 0 1-31/2 * 1"),
        ("0 0 * * FRI-SUN", "0 0 * * 0,5,6"),
        ("30 2 * * * 0", "30 2 * * *"),
        ("0 0 ? * MON", "0 0 * * 1"),
        ("*/5  9-17 * * MON-FRI", "*/5  9-17 * * MON-FRI"),
        ("@daily", "@daily"),
        *((mask, None) for mask in ("", "@reboot", "every 5m", "* * * * * *", "R * * * *")),
        *((mask, None) for mask in ("0 0 31 2 1", "0 0 * * * 30", "0 0 1 * 1#2", "0 0 * * 5L")),
    ],
)
def test_examples(mask, expected):
    assert rewritten(mask) == expected
