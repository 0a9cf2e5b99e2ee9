"""The example in docs/pipelines.md, run as it is written."""

import re
from pathlib import Path

from tests.support.fleet import CICADA, finish
from tests.support.waiting import wait_until

PAGE = (Path(__file__).parents[1] / "docs" / "pipelines.md").read_text()


def commands():
    """Each with a pattern for what it prints. A line of `…` stands for any lines."""
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL):
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            parts = (shown or "…\n").split("…\n")
            yield command, r"(?:.*\n)*".join(map(re.escape, parts))


def test_the_example_does_what_the_page_says(fleet, node):
    home = Path(node.env["HOME"])
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (home / name).write_text(text)
    env = node.env | {"PATH": f"{Path(CICADA).parent}:{node.env['PATH']}"}
    node.start_resident()

    def run(command):
        return finish(fleet.popen(["sh", "-c", command], env, cwd=home, text=True)).stdout

    def comes_to_print(command, pattern):
        # A reader would wait out `retry_wait`.
        fleet.sql("UPDATE active_runs SET not_before = now() WHERE not_before > now()")
        return re.fullmatch(pattern, run(command))

    for command, pattern in commands():
        if "show_pipeline" in command:
            wait_until(lambda c=command, p=pattern: comes_to_print(c, p), f"{command}: {pattern}")
        else:
            assert re.fullmatch(pattern, printed := run(command)), (command, printed)

    def days_of(name):
        ticks = [each.scheduled_for for each in fleet.runs(name)]
        return sorted(tick.day for tick in ticks if tick.year == 2025)

    assert days_of("orders") == days_of("join") == [1, 2, 3, 4]
    assert days_of("report") == days_of("clean_up") == [1, 2, 2, 3, 4]
    assert list(home.glob("shop/*.part")) == []
