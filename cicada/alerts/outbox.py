"""A node's dealings with the outbox: receipts go in, and batches of alerts come out."""

from typing import Any

from cicada.alerts.channels import Channel, channels_of, what_is_missing
from cicada.alerts.files import AlertFiles
from cicada.store.connection.database import Database
from cicada.store.queries import alerts
from cicada.store.queries.alerts import Turn

# A lease on a channel, with the alerts that the channel has yet to see.
AlertBatch = dict[str, Any]


class Outbox:
    """Leases this node's channels, fetches their unsent alerts, and hands in the receipts."""

    def __init__(self, folder: str, settings: dict[str, Any], slack: dict[str, Any]) -> None:
        self.files = AlertFiles(folder)
        self.channels: dict[str, Channel] = {
            each.key: each for each in channels_of(settings, slack) if not what_is_missing(each)
        }
        self.outage_channels = [
            each for each in self.channels.values() if each.wants(["database_unreachable"], [], [])
        ]
        self._unwritten: list[dict[str, Any]] = []

    def keep_receipt(self, receipt: dict[str, Any]) -> bool:
        """Saves the receipt, so that an outage repeats no alert. False if the disk is full."""
        is_written = self.files.write(f"receipt-{receipt['lease']}", receipt)
        self._unwritten += [] if is_written else [receipt]
        return is_written

    def take_turn(
        self, database: Database, node: int | None, may_lease: bool = True
    ) -> tuple[Turn, list[AlertBatch]]:
        names = self.files.names("receipt-")
        turn = alerts.take_turn(
            database,
            node if self.outage_channels else None,
            {key: channel.label for key, channel in self.channels.items()},
            [*filter(None, map(self.files.read, names)), *self._unwritten],
            may_lease,
        )
        self._unwritten.clear()
        for name in names:
            self.files.remove(name)
        return turn, [self._batch(database, lease) for lease in turn.leases]

    def _batch(self, database: Database, lease: dict[str, Any]) -> AlertBatch:
        key = lease["channel_key"]
        is_ping = self.channels[key].kind == "ping"
        return lease | {"alerts": [] if is_ping else alerts.unsent(database, key)}
