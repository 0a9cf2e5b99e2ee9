"""The docs against the code. `python -m tests.test_docs` rewrites the table of fields."""

import re
from pathlib import Path

import pytest

from cicada.cli import commands
from cicada.cli.render import shown
from cicada.core.schedule.fields import FIELDS, Schedule

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FIELDS_PAGE = ROOT / "docs" / "schedules.md"


def with_table_of_fields(page):
    rows = ["| Field | Default | Meaning |", "|---|---|---|"]
    for name, field in FIELDS.items():
        default = shown(Schedule._field_defaults[name])
        meaning = field.meaning + ("" if field.is_settable else " It has no flag.")
        rows.append(f"| `{name}` | {f'`{default}`' if default else ''} | {meaning} |")
    before, _, rest = page.partition("<!-- fields -->\n")
    return "\n".join([f"{before}<!-- fields -->", *rows, rest[rest.index("<!-- /fields -->") :]])


def test_the_table_of_fields_is_current():
    page = FIELDS_PAGE.read_text()
    assert page == with_table_of_fields(page)


def test_every_command_is_in_the_reference():
    listed = re.findall(r"^\| `(\w+)", "".join(map(Path.read_text, PAGES)), re.MULTILINE)
    assert {command.name for command in commands.app.registered_commands} <= set(listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


if __name__ == "__main__":
    FIELDS_PAGE.write_text(with_table_of_fields(FIELDS_PAGE.read_text()))
