"""The page of one run."""

import json


def test_it_shows_the_result_and_the_inputs_as_text(fleet, node, admin):
    run = node.run_now("echo 'NOTE=<b>x</b>' >$CICADA_RESULT_FILE")
    inputs = json.dumps({"extract": {"items": [True]}})
    fleet.sql("UPDATE schedule_log SET inputs = %s, status = 'waiting'", inputs)
    page = admin.get(f"/runs/{run.schedule_log_id}").text
    assert "<code>NOTE</code></td><td><code>&lt;b&gt;x&lt;/b&gt;</code>" in page
    assert "<code>items</code></td><td><code>[true]</code>" in page
    assert "said not yet" in page
