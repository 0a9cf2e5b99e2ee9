"""Config, wording, deadlines and the outage's timing, with no database."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cicada.alerts import delivery, outage
from cicada.alerts.channels import channels_of
from cicada.alerts.files import AlertFiles
from cicada.alerts.messages import Message, compose, in_digests
from cicada.config import load_config
from cicada.core.errors import ConfigError


def alert(**facts):
    return {
        "phase": "raised",
        "event": "invalid",
        "subject": "s",
        "schedule_id": "job",
        "server_id": 1,
        "since": "2030-01-01T00:00:00+00:00",
        "schedule_ids": [],
    } | facts


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("urls: [hunter2]", "alerts.urls must be a list of Apprise URLs"),
        ("routes: hunter2", "alerts.routes must be a list"),
        ("routes: [{tags: [a]}]", "needs urls"),
        ("routes: [{tags: [], urls: ['x://hunter2']}]", "can't be empty"),
        ("routes: [{events: [fail], urls: ['x://hunter2']}]", "must be among failed"),
        ("routes: [{tag: a, urls: ['x://hunter2']}]", "nearest known key is tags"),
        ("ping_url: file:///hunter2", "begins with https://"),
    ],
)
def test_a_bad_section_names_its_line_and_no_secret(tmp_path, section, complaint):
    path = tmp_path / "config.yml"
    path.write_text(f"db_cicada: {{dbname: x}}\nalerts:\n  {section}\n")
    with pytest.raises(ConfigError, match=f"line 3: .*{complaint}") as refusal:
        load_config(str(path))
    assert "hunter2" not in str(refusal.value).replace(str(path), "")


def test_a_key_does_not_depend_on_a_password():
    urls = ["mailto://me:one@a?pass=1", "mailto://me:two@a?pass=2", "mailto://me:one@b"]
    first, same, other = (each.key for each in channels_of({"urls": urls}, {}))
    assert first == same != other


def test_links():
    def link(**facts):
        return compose([alert(**facts)], "https://c").facts.rpartition("Link: ")[2]

    assert link(schedule_id="a/b c") == "https://c/schedules/a%2Fb%20c"
    assert link(schedule_id=None, event="node_silent") == "https://c/servers"


@given(st.text(min_size=1), st.binary())
def test_a_title_is_one_line_and_output_has_no_controls(name, output):
    message = compose([alert(schedule_id=name, output=output.hex())], None)
    assert message.title.isprintable()
    assert message.body.replace("\n", "").isprintable()


@given(st.lists(st.sampled_from(["missed", "invalid"]), max_size=80))
def test_batches_keep_every_alert_in_order(events):
    alerts = [alert(event=event, alert_id=number) for number, event in enumerate(events)]
    assert [each for digest in in_digests(alerts) for each in digest] == alerts


def test_a_flood_becomes_digests_that_name_everything():
    alerts = [alert(schedule_id=f"job{number}") for number in range(60)]
    bodies = [compose(digest, None).body for digest in in_digests(alerts)]
    assert len(bodies) == 3
    assert all(f"job{number} is invalid" in "".join(bodies) for number in range(60))


def test_a_delivery_that_hangs_is_abandoned(endpoint, monkeypatch):
    monkeypatch.setattr(delivery, "DEADLINE_SECONDS", 0.2)
    endpoint.may_answer.clear()
    (ended,) = delivery.send_to_each(channels_of({}, endpoint.slack()), Message("a", "b"))
    assert (ended.sent, str(ended.error)) == (0, "It did not answer in 0.2 s")


@pytest.mark.parametrize(
    ("sender_order", "muted_until", "first_minute"),
    [(0, None, 3), (1, None, 33), (0, 6000 + 1200, 20)],
)
def test_a_node_waits_its_turn_to_tell_of_an_outage(
    tmp_path, monkeypatch, sender_order, muted_until, first_minute
):
    files = AlertFiles(str(tmp_path))
    outage.OutageTracker(files, {}).record_success(sender_order, muted_until)

    def is_due(minute):
        with monkeypatch.context() as patch:
            patch.setattr(outage.time, "time", lambda: 6000 + 60 * minute)
            return outage.OutageTracker(files, {}).record_failure("down")

    assert next(filter(is_due, range(60))) == first_minute


def test_an_outages_subject_tells_databases_apart(tmp_path):
    marks = set()
    for name in ("production", "staging"):
        files = AlertFiles(str(tmp_path / name))
        outage.OutageTracker(files, {"host": "db", "dbname": name}).record_failure("down")
        marks.add(files.read("outage")["mark"])
    assert len(marks) == 2
