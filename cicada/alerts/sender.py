"""`python -m cicada.alerts.sender`: sends what an agent hands it on standard input, and exits.

It is a process of its own so that no endpoint can hold up a job or cron's pass.
"""

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

from cicada.alerts.channels import Channel
from cicada.alerts.delivery import Delivery, Dispatch, send_to_each
from cicada.alerts.messages import Alert, Message, compose, in_batches, is_wanted
from cicada.alerts.outbox import Parcel, Post
from cicada.alerts.transports import has_room_for, is_pager
from cicada.core.errors import CicadaError
from cicada.store.connection.database import Database
from cicada.system.folder import NodeFolder
from cicada.system.lock import ProcessLock

LIFE_SECONDS = 140
LAST_LEASE_SECONDS = 60
# Under a minute, so that each of cron's passes finds a ping due.
PING_SECONDS = 40
OUTAGE_REMINDER_SECONDS = 6 * 3600


class Courier:
    def __init__(self, errand: dict[str, Any]) -> None:
        self._errand = errand
        self._base_url = errand["alerts"].get("base_url", "").rstrip("/")
        self._post = Post(errand["folder"], errand["alerts"], errand["slack"])
        self._dispatch = Dispatch()
        self._parcels: dict[Delivery, tuple[Parcel, list[list[Alert]]]] = {}
        self._began_at = time.monotonic()

    def deliver(self, parcels: list[Parcel]) -> None:
        self._start(parcels)
        for delivery in self._dispatch.as_they_end():
            is_kept = self._post.keep_receipt(self._receipt(delivery))
            # An agent at work hands the receipt in, so that the node keeps to one connection.
            if not (is_kept and self._has_agent()):
                may_lease = time.monotonic() < self._began_at + LAST_LEASE_SECONDS
                database = Database(self._errand["database"], statement_seconds=5, lock_seconds=1)
                with suppress(CicadaError), database:
                    self._start(self._post.take_turn(database, self._errand["node"], may_lease)[1])

    def tell_of_outage(self, outage: dict[str, Any]) -> None:
        # One at a time, so that a recovery does not overtake its alert.
        fcntl.flock(os.open(f"{self._errand['folder']}/alerts", os.O_RDONLY), fcntl.LOCK_EX)
        notes, is_over, now = self._post.notes, "ended" in outage, time.time()
        told = {key: at for key, at in notes.read("told").items() if key in self._post.channels}
        owed = [
            each
            for each in self._post.outage_channels
            if (
                each.key in told
                if is_over
                else now > told.get(each.key, 0) + OUTAGE_REMINDER_SECONDS
            )
        ]
        is_reminder = any(each.key in told for each in owed)
        alert = {
            "phase": "recovered" if is_over else "reminder" if is_reminder else "raised",
            "event": "database_unreachable",
            "subject": outage.get("mark", "") + f"database_unreachable {self._errand['name']}",
            "hostname": self._errand["name"],
            "detail": None if is_over else outage["cause"],
            "since": datetime.fromtimestamp(outage["since"], UTC).isoformat(),
            "schedule_ids": [],
        }
        for delivery in send_to_each(owed, compose([alert], self._base_url)):
            if delivery.sent and is_over:
                del told[delivery.channel.key]
            elif delivery.sent:
                told[delivery.channel.key] = now
            notes.write("told", told)

    def _start(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            channel = self._post.channels[parcel["channel_key"]]
            wanted = [alert for alert in parcel["alerts"] if is_wanted(channel, alert)]
            batches = self._batches(channel, wanted)
            messages = [compose(batch, self._base_url) for batch in batches]
            messages += [Message("", "")] if channel.kind == "ping" else []
            delivery = Delivery(channel, messages, parcel["failures"])
            self._parcels[delivery] = parcel, batches
            self._dispatch.start(delivery)

    def _batches(self, channel: Channel, alerts: list[Alert]) -> list[list[Alert]]:
        def fits(batch: list[Alert]) -> bool:
            return has_room_for(channel, compose(batch, self._base_url))

        return [[each] for each in alerts] if is_pager(channel) else [*in_batches(alerts, fits)]

    def _receipt(self, delivery: Delivery) -> dict[str, Any]:
        parcel, batches = self._parcels.pop(delivery)
        sent, unsent, error = batches[: delivery.sent], batches[delivery.sent :], delivery.error
        done = [alert["alert_id"] for batch in sent for alert in batch]
        refused = [alert["alert_id"] for index in [*delivery.refused] for alert in batches[index]]
        last_seen = max((alert["alert_id"] for alert in parcel["alerts"]), default=0)
        pause = PING_SECONDS if delivery.channel.kind == "ping" else 0
        return {
            "channel_key": parcel["channel_key"],
            "lease": parcel["lease"],
            "sent_through": unsent[0][0]["alert_id"] - 1 if unsent else last_seen,
            "delivered": [each for each in done if each not in refused],
            "refused": refused,
            "problem": error and str(error),
            "wait_seconds": error.wait_seconds if error else pause,
        }

    def _has_agent(self) -> bool:
        with closing(ProcessLock(NodeFolder(self._errand["folder"]).agent_lock)) as lock:
            return lock.holder() is not None


def main() -> None:
    signal.alarm(LIFE_SECONDS)
    errand = json.load(sys.stdin)
    if "outage" in errand:
        Courier(errand).tell_of_outage(errand["outage"])
    else:
        Courier(errand).deliver(errand["parcels"])
    os._exit(0)  # Without waiting for a library's thread that hangs.


if __name__ == "__main__":
    main()
