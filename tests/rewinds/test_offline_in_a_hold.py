"""A hold takes offline copies away and gives them back, whatever is locked meanwhile."""

from pathlib import Path

from tests.support.fleet import finish
from tests.support.rewinds import (
    Witness,
    back_up,
    end_hold,
    is_held,
    needs_local_server,
    restore_in_place,
    wait_for_reports,
)
from tests.support.waiting import wait_until

pytestmark = needs_local_server

HOLDER = "SELECT offline_on FROM schedule_cursors"


def test_an_edit_that_spans_the_end_of_a_hold_gets_its_offline_copy(fleet, node):
    node.add("job")
    fleet.sql("SELECT cicada_open_rewind('timeline', now(), now())")
    fleet.sql("UPDATE rewind_nodes SET has_reported = true, unknown_until = NULL")
    with fleet.connect() as editor, editor.cursor() as cursor:
        cursor.execute("BEGIN; UPDATE schedules SET run_offline = 1")
        fleet.sql("SELECT cicada_end_hold_if_due()")
        cursor.execute("COMMIT")
    fleet.sql("SELECT cicada_end_hold_if_due()")
    assert (is_held(fleet), fleet.value(HOLDER)) == (False, node.server_id)


def test_a_lost_move_repeats_nothing_while_a_lock_delays_the_release(fleet, node):
    witness, heir = Witness(fleet), fleet.node("heir")
    node.run_pass(), heir.run_pass()
    node.add_hourly("job", witness.script, catch_up="all", run_offline=1)
    dump = back_up(fleet)
    fleet.update("job", server_id=heir.server_id)
    node.run_pass(), heir.run_pass()
    assert witness.counts() == {"job": 3}
    restore_in_place(fleet, dump)
    with fleet.connect() as editor, editor.cursor() as cursor:
        cursor.execute("BEGIN; SELECT FROM schedules FOR NO KEY UPDATE")
        first = node.start()
        # Each round writes the copy again until the release has gone through.
        copy = Path(node.folder.path, "offline.json")
        wait_until(lambda: copy.exists() and copy.read_text(), "the node's first round")
        written_at = copy.stat().st_mtime_ns
        wait_until(lambda: copy.stat().st_mtime_ns > written_at, "its next round")
        # The lock could end between a round's release and its start, which would run these.
        claimed = fleet.sql("SELECT scheduled_for FROM active_runs")
        cursor.execute("COMMIT")
    wait_until(lambda: fleet.value(HOLDER) is None, "the release")
    second = heir.start()
    wait_for_reports(fleet, 2)
    end_hold(fleet)
    finish(first), finish(second)
    assert (claimed, witness.counts(), len(fleet.runs())) == ([], {"job": 3}, 3)
