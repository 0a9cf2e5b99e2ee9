"""A pipeline's page, and the layout of its picture."""

import html
import re
from itertools import combinations
from random import Random

import pytest

from cicada.operations.pipelines.view import PipelineSchedule
from cicada.web import drawing
from tests.agent.test_pipelines import run_now, step


def actions_in(response):
    return [
        html.unescape(each) for each in re.findall(r'action="(/do/run_from[^"]+)', response.text)
    ]


def test_only_an_operator_may_run_again_and_a_request_keeps_its_round(client_for, fleet, node):
    node.add("a", interval_mask="@manual")
    step(node, "b", "a")
    step(node, "c", "b")
    viewer, operator = client_for("viewer"), client_for("operator")
    assert "no tick or run yet" in viewer.get("/pipeline?schedule_id=a").text
    run_now(fleet, node, "a")
    assert actions_in(viewer.get("/pipeline?schedule_id=a")) == []
    from_b = actions_in(operator.get("/pipeline?schedule_id=a"))[1]
    assert viewer.post(from_b).status_code == 403
    assert operator.post(from_b).status_code == 303
    node.run_pass()
    assert [run.schedule_id for run in fleet.runs()] == [*"abcbc"]
    (only,) = viewer.get("/api/v1/pipeline?schedule_id=c").json()["rounds"]
    latest = [only["cells"][name]["outcomes"][0]["run_id"] for name in "bc"]
    assert latest == [run.schedule_log_id for run in fleet.runs()[-2:]]


def test_a_pipeline_of_thousands_says_what_it_leaves_out(admin, fleet, node):
    node.add_due("top")
    node.run_pass()
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_id, exec_command, run_after)"
        " SELECT 'step-' || n, 1, 'true', '{top}' FROM generate_series(1, 1300) n"
    )
    text = admin.get("/pipeline?schedule_id=step-999").text
    assert "200 schedules nearest to it are shown, and 1,101 are left out" in text


def random_graph(random, size, most_upstreams):
    schedules = []
    for number in range(size):
        above = random.sample(schedules, min(random.randint(0, most_upstreams), number))
        depth = max((each.depth + 1 for each in above), default=0)
        names = [each.schedule_id for each in above]
        schedules.append(PipelineSchedule(str(number), names, "succeeded", None, "enabled", depth))
    return schedules


@pytest.mark.parametrize("seed", range(20))
def test_no_box_touches_another_and_no_line_runs_behind_one(seed):
    schedules = random_graph(Random(seed), 25, 3)
    picture = drawing.draw(schedules)
    wide, high = drawing.BOX_WIDTH, drawing.BOX_HEIGHT
    assert all(
        0 <= b.x <= picture.width - wide and b.y + high <= picture.height for b in picture.boxes
    )
    assert all(abs(a.x - b.x) > wide or a.y != b.y for a, b in combinations(picture.boxes, 2))
    assert len(picture.lines) == sum(len(each.run_after) for each in schedules)
    for line in picture.lines:
        # Each curve but the last ends just above a row that the line then passes through.
        for x, y in re.findall(r"(\d+) (\d+)V", line.path)[1:]:
            row = [b for b in picture.boxes if 0 < b.y - int(y) < high]
            assert row
            assert not any(b.x <= int(x) <= b.x + wide for b in row)


def test_a_graph_of_too_many_lines_is_not_drawn():
    assert drawing.draw(random_graph(Random(1), 200, 30)) is None
