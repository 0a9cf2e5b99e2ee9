"""The fields of a task, and the commands that were made for commands."""

import pytest

import cicada

UPSERT = ["upsert_schedule", "--schedule_id=a"]
TASK = [*UPSERT, "--task_type=mail", "--interval_mask=@daily"]
A = "--schedule_id=a"


@pytest.mark.parametrize(
    "flag",
    [
        *("--exec_command=true", "--server_id=1", "--server_tags=x", "--env=A=1", "--is_async=0"),
        *("--interval_mask=@reboot", "--data={", '--data="text"', "--data=NaN", "--task_type=a b"),
        *('--data=["\\u0000"]', "--data=" + "[" * 66 + "]" * 66),
    ],
)
def test_what_means_nothing_for_a_task_is_refused(cli, fleet, flag):
    assert flag[2:].partition("=")[0] in cli.error(2, *TASK, flag)
    assert fleet.value("SELECT count(*) FROM schedules") == 0


def test_a_change_of_kind_takes_that_kinds_defaults(cli, fleet, node):
    def kind():
        row = fleet.schedule("a")
        return row.on_lost, row.server_id, row.exec_command, row.data

    fleet.insert("a", task_type="mail", interval_mask="@daily", data="[1]")
    assert kind() == ("rerun", None, "", [1])
    cli(*UPSERT, "--task_type=", "--exec_command=true")
    assert kind() == ("report", node.server_id, "true", None)
    cli(*TASK, "--on_lost=report")
    assert kind() == ("report", None, "", None)
    cli(*UPSERT, "--on_lost=")
    assert kind()[0] == "rerun"
    node.add("b")
    fleet.update("b", task_type="mail")
    assert cli.json("show_schedule", "--schedule_id=b")["problem"] is None
    assert fleet.schedule("b").on_lost == "rerun"


def test_data_that_python_cannot_parse_harms_only_its_schedule(cli, fleet):
    fleet.insert("a", task_type="t", interval_mask="@daily", data="[" * 2000 + "]" * 2000)
    assert "nested" in cli.json("show_schedule", A)["problem"]


def test_the_commands_work_for_a_task(cli, fleet, node):
    assert "No live worker" in cli(*TASK, "--is_enabled=1", '--data={"to": ["x"]}')
    assert "run_schedule" in cli.error(1, "exec_schedule", A)
    assert "parameters" in cli.error(2, "run_schedule", A, "--parameters=x")
    assert "task" in cli.error(2, "move_schedules", A, "--to_server_id=1", "--commit")
    assert "no live worker" in cli.run("run_schedule", A).stderr
    assert "no live worker" in cli("show_schedule", A)
    with cicada.connect(node.config_path) as client:
        task = client.poll("mail")
        task.log.info("hello")
        task.heartbeat()
        texts = [cli.run(*each).stdout for each in [["status"], ["explain_schedule", A]]]
        texts += [cli("show_schedule", A), cli("list_schedules"), cli("list_runs")]
        assert not [text for text in texts if "None" in text or "pool" in text]
        assert '{"to": ["x"]}' in texts[2]
        assert "task mail" in texts[3]
        assert fleet.runs()[0].worker in texts[4]
        assert cli("show_output", A) == "INFO hello\n"
        task.fail("no")
        cli("retry_run", f"--run_id={task.run_id}")
        again = client.poll("mail")
        cli("abort_schedules", A)
        with pytest.raises(cicada.PreemptedError):
            again.finish()
        cli("backfill_schedule", A, "--from=2020-01-01", "--to=2020-01-01", "--commit")
        client.poll("mail").finish()
        answer = cli("explain_schedule", A, "--at=2020-01-01T00:00")
        assert fleet.runs()[0].worker in answer
        cli("restart_schedules", A)
        assert client.poll("mail").scheduled_for is None
