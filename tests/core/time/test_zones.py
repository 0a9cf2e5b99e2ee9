from zoneinfo import available_timezones

import pytest

from cicada.core.errors import BadInputError
from cicada.core.time.zones import zone_named


def test_every_iana_name_works_in_any_letter_case():
    for key in available_timezones() - {"localtime", "Factory"}:
        zone = zone_named(key)
        assert zone.key == key
        assert zone_named(key.lower()) is zone_named(key.upper()) is zone


@pytest.mark.parametrize(
    "name",
    [
        "",
        "Europe",
        "Europe/",
        "Europe//Berlin",
        "Europe/Berlin/Mitte",
        "Europe/../UTC",
        "/usr/share/zoneinfo/UTC",
        "localtime",
        "posixrules",
        "right/UTC",
        "Factory",
        "zone.tab",
        "UTC\n",
        "UTC\0",
        "Asia/\N{KELVIN SIGN}abul",
        pytest.param("A" * 100_000, id="long"),
    ],
)
def test_anything_else_is_refused(name):
    with pytest.raises(BadInputError, match="Unknown time zone") as refusal:
        zone_named(name)
    assert len(str(refusal.value)) < 200


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Europe/Berln", "Europe/Berlin"),
        ("Berlin", "Europe/Berlin"),
        ("new york", "America/New_York"),
        ("America/London", "Europe/London"),
        (" UTC", "UTC"),
    ],
)
def test_a_near_match_is_suggested(name, meant):
    with pytest.raises(BadInputError, match=f"Did you mean '{meant}'"):
        zone_named(name)


@pytest.mark.parametrize("name", ["GMT+2", "UTC-5", "+01:00", "xyzzy"])
def test_no_misleading_match_is_suggested(name):
    with pytest.raises(BadInputError, match="Write an IANA name"):
        zone_named(name)
