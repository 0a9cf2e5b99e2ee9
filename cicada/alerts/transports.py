"""Getting one message to one channel. No error repeats a URL, a token or a library's own words."""

import json
import logging
import re
import urllib.request
from contextlib import suppress
from hashlib import blake2s
from html import escape
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError

from cicada.alerts import limits
from cicada.alerts.channels import Channel, what_is_missing
from cicada.alerts.messages import Message
from cicada.core.errors import CicadaError

TIMEOUT_SECONDS = 10
LONGEST_WAIT_SECONDS = 3600

_SLACK_REMEDIES = {
    "channel_not_found": "Check slack.channel",
    "is_archived": "Check slack.channel",
    "not_in_channel": "Invite the app to the channel",
    "missing_scope": "Give the app the scope chat:write",
    **dict.fromkeys(
        ("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired"),
        "Check slack.token",
    ),
}


class DeliveryError(CicadaError):
    """A channel did not take a message. Its text is safe to show and to store."""

    def __init__(self, problem: str, wait_seconds: float = 0) -> None:
        super().__init__(problem)
        # How long the other end has asked us to stay away.
        self.wait_seconds = wait_seconds


def check(channel: Channel) -> None:
    """Raises if the channel's settings can't work. It sends nothing."""
    if missing := what_is_missing(channel):
        raise DeliveryError(missing)
    if channel.kind == "apprise":
        _service(channel.url)


def send(channel: Channel, message: Message) -> None:
    if missing := what_is_missing(channel):
        raise DeliveryError(missing)
    if channel.kind == "ping":
        _ping(channel.url)
    elif channel.kind == "slack":
        _post_to_slack(channel, message)
    else:
        _notify(channel, message)


def has_room_for(channel: Channel, message: Message) -> bool:
    """Whether it would be sent whole. Slack takes 40,000 characters, which no message reaches."""
    if channel.kind != "apprise":
        return True
    try:
        return limits.fits(_service(channel.url), _harmless(message))
    except Exception:  # Sending will meet the same trouble, and report it.
        return True


def is_pager(channel: Channel) -> bool:
    """A pager keeps an incident for each subject, so it is sent no digests."""
    return channel.url.lower().startswith("pagerduty:")


def without_mentions(text: str) -> str:
    """Chat services act on @mentions even in plain text. A zero-width space disarms them."""
    return re.sub(r"<(?=[!@#]|at>|users/)|(?<![A-Za-z0-9])@(?=[\w&!*])", "\\g<0>\u200b", text)


def _harmless(message: Message) -> Message:
    title, facts, output = map(without_mentions, (message.title, message.facts, message.output))
    return message._replace(title=title, facts=facts, output=output)


def _ping(url: str) -> None:
    """Some monitors answer 200 to a ping that they ignore, and say so only in the body."""
    body = _request(url).strip()
    if body == b"OK (rate limited)":
        raise DeliveryError("It ignored the ping (rate limited)")
    is_ignored = body == b"OK (not found)"
    with suppress(ValueError, AttributeError):
        is_ignored = json.loads(body).get("ok") is False
    if is_ignored:
        raise DeliveryError("It knows of no such check, or ignored the ping. Check alerts.ping_url")


def _post_to_slack(channel: Channel, message: Message) -> None:
    text = without_mentions(f"{message.title}\n{message.body}".rstrip())
    payload = {
        "channel": channel.room,
        "text": escape(text, quote=False),
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }
    body = _request(f"{channel.url.rstrip('/')}/chat.postMessage", payload, channel.token)
    try:
        answer = dict(json.loads(body))
    except (ValueError, TypeError):
        raise DeliveryError("The answer was not Slack's. Check slack.api_url") from None
    if answer.get("ok") is not True:
        error = str(answer.get("error"))
        error = error if re.fullmatch("[a-z_]{1,60}", error) else "an error"
        remedy = _SLACK_REMEDIES.get(error)
        raise DeliveryError(f"Slack answered {error}" + (f". {remedy}" if remedy else ""))


def _request(url: str, payload: object = None, token: str = "") -> bytes:
    try:
        request = urllib.request.Request(url, json.dumps(payload).encode() if payload else None)
        if payload:
            request.add_header("Content-Type", "application/json; charset=utf-8")
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return bytes(response.read(2**20))
    except HTTPError as error:
        with error:
            after = error.headers.get("Retry-After", "")
        seconds = int(after) if re.fullmatch("[0-9]{1,9}", after) else 0
        problem = f"It answered HTTP {error.code}" + " (rate limited)" * (error.code == 429)
        raise DeliveryError(problem, min(seconds, LONGEST_WAIT_SECONDS)) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        words = getattr(cause, "strerror", None) or type(cause).__name__
        raise DeliveryError(f"It can't be reached ({words})") from None


def _notify(channel: Channel, message: Message) -> None:
    import apprise

    url = channel.url
    if is_pager(channel) and message.subject and not re.search("[?&](action|dedup)=", url):
        # So that a recovery resolves its incident, and does not open another.
        incident = blake2s(message.subject.encode()).hexdigest()
        url += f"{'&' if '?' in url else '?'}action=map&dedup={incident}"
    service = _service(url)
    message = _harmless(message)
    if not re.search("[?&]overflow=", url):
        message = limits.cut_to_fit(service, message)
        # A plugin may add more of its own than we can foresee.
        service.overflow_mode = "truncate"
    title, body = limits.texts_for(service, message)
    if not apprise.Apprise(service, asset=service.asset).notify(
        title=title,
        body=body,
        notify_type="success" if message.is_good_news else "failure",
        body_format="text",
    ):
        raise DeliveryError("It refused the message, or can't be reached. Check its URL")


def _service(url: str) -> Any:
    import apprise

    logging.getLogger("apprise").disabled = True
    service = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(async_mode=False))
    if service is None:
        raise DeliveryError("Apprise can't use this URL. Check its scheme and its parts")
    return service
