"""What the docs say of restoring a backup, with the real programs."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from psycopg2.extensions import make_dsn

from cicada.local_db.programs import find_programs
from tests.support.fleet import Fleet

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


@pytest.mark.parametrize("follows_procedure", [False, True])
def test_only_the_procedure_keeps_ticks_from_running_twice(
    fleet, node, empty_database, tmp_path, follows_procedure
):
    if "CICADA_TEST_POSTGRES_IMAGE" in os.environ:
        pytest.skip("The local pg_dump may be older than that server.")
    witness, dump, programs = tmp_path / "witness", tmp_path / "dump", find_programs()
    script = f"echo $CICADA_SCHEDULE_ID >>{witness}"
    node.add_due("skip", script)
    node.add_due("latest", script, minutes_ago=30, catch_up="latest")
    node.add_hourly("all", script, catch_up="all")
    node.add("flag", script, adhoc_execute=1)
    node.add("request", script)
    node.cicada("run_schedule", "--schedule_id=request")
    subprocess.run(
        [f"{programs}/pg_dump", "-Fc", "-f", dump, make_dsn(**fleet.settings)], check=True
    )
    node.run_pass()
    once = sorted(witness.read_text().split())
    assert once == ["all", "all", "all", "flag", "latest", "request", "skip"]

    subprocess.run([f"{programs}/pg_restore", "-d", make_dsn(**empty_database), dump], check=True)
    restored = Fleet(empty_database, fleet.folder)
    if follows_procedure:
        restored.sql(re.search(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    node.config["db_cicada"] = empty_database
    node.write_config()
    node.run_pass()
    assert sorted(witness.read_text().split()) == sorted(once * (1 if follows_procedure else 2))
    if follows_procedure:
        assert [(skip.reason, skip.tick_count) for skip in restored.skips("all")] == [("paused", 3)]
