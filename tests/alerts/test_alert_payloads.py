"""What Apprise would post to PagerDuty and Teams. A stand-in takes each request."""

import json

import pytest
import requests

from cicada.alerts import transports
from cicada.alerts.channels import channels_of
from cicada.alerts.messages import compose
from tests.alerts.test_alert_parts import alert

PAGER = "pagerduty://KEY@API_KEY"


@pytest.fixture
def payload_for(monkeypatch):
    posted = []

    def take(_session, request, **_):
        posted.append(json.loads(request.body))
        response = requests.Response()
        response.status_code = 202
        return response

    def send(url, output="", **facts):
        (channel,) = channels_of({"urls": [url]}, {})
        message = compose([alert(output=output.encode().hex(), **facts)], "https://c")
        transports.send(channel, message)
        (payload,) = posted
        posted.clear()
        return payload

    monkeypatch.setattr(requests.Session, "send", take)
    return send


def test_a_recovery_resolves_its_own_incident(payload_for):
    raised, other = payload_for(PAGER), payload_for(PAGER, subject="other")
    recovered = payload_for(PAGER, phase="recovered")
    assert (raised["event_action"], recovered["event_action"]) == ("trigger", "resolve")
    assert raised["dedup_key"] == recovered["dedup_key"] != other["dedup_key"]


@pytest.mark.parametrize("filler", ["x", "ü", " @a"])
def test_a_summary_fits_and_keeps_the_link_and_the_end(payload_for, filler):
    summary = payload_for(PAGER, filler * 1200 + "the end")["payload"]["summary"]
    assert 1020 < len(summary.encode()) <= 1024
    assert summary.endswith("the end")
    wordy = payload_for(PAGER, "out", detail=filler * 1000)["payload"]["summary"]
    assert len(wordy.encode()) <= 1024
    assert all("https://c/schedules/job" in each for each in (summary, wordy))


def test_teams_gets_text_in_lines(payload_for):
    url = "workflows://teams.invalid:443/flow/signature"
    payload = payload_for(url, "[a](b) <at>ann</at>\nsecond", schedule_id="[a](b)")
    *_, title, body = (each.get("text") for each in payload["attachments"][0]["content"]["body"])
    assert title == r"\[a\](b) is invalid"
    assert "[a]" not in body
    assert "<at" not in body
    assert body.endswith("\n\nsecond")
