"""Sending to several channels at once, so that one that hangs holds up no other."""

import time
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from threading import Thread

from cicada.alerts import transports
from cicada.alerts.channels import Channel
from cicada.alerts.messages import Message
from cicada.alerts.transports import DeliveryError

DEADLINE_SECONDS = 40.0
# No message is begun after this, so that a slow channel is not cut off in the middle of one.
LAST_START_SECONDS = 25.0
# Slack allows about one message a second, and short bursts.
SLACK_BURST = 3


class Delivery:
    """Messages for one channel, in order. It stops if the channel is down.

    Apprise does not say whether a channel is down or objects to one message. So a message that
    fails for the second time is tried without its output, and then a short notice is tried
    instead. A channel that takes the notice is up, and gets the next message.
    """

    def __init__(self, channel: Channel, messages: list[Message], failures: int = 0) -> None:
        self.channel = channel
        # How many messages are dealt with, and the indexes of those that the channel refused.
        self.sent = 0
        self.refused: set[int] = set()
        self.error: DeliveryError | None = None
        self.began_at = time.monotonic()
        self._messages = messages
        self._failures = failures

    def carry_out(self) -> None:
        try:
            for message in self._messages:
                if self.channel.kind == "slack" and self.sent >= SLACK_BURST:
                    time.sleep(1)
                if self.sent and not self._has_time_for(0):
                    return
                self._send_some_form_of(message)
                self.sent += 1
        except DeliveryError as error:
            self.error = error

    def _send_some_form_of(self, message: Message) -> None:
        has_failed_before = self._failures > 0 and self.channel.kind != "ping"
        notice = message.notice()
        shorter = [message._replace(output=""), notice] if has_failed_before else []
        *forms, last = dict.fromkeys([message, *shorter])
        if forms and self.sent:
            forms.insert(0, message)  # The earlier failure was another message's.
        for form in forms:
            try:
                self._send(form)
            except DeliveryError as error:
                if error.wait_seconds or not self._has_time_for(0):
                    raise
            else:
                return
        self._send(last)
        if last is notice:
            self.refused.add(self.sent)

    def _send(self, message: Message) -> None:
        try:
            transports.send(self.channel, message)
        except DeliveryError as error:
            if not (error.wait_seconds and self._has_time_for(error.wait_seconds)):
                raise
            time.sleep(error.wait_seconds)
            self._send(message)
        except Exception as error:  # Apprise's plugins raise all sorts, with the URL in some.
            raise DeliveryError(f"Sending raised {type(error).__name__}") from None

    def _has_time_for(self, seconds: float) -> bool:
        return time.monotonic() + seconds < self.began_at + LAST_START_SECONDS


class ParallelDeliveries:
    """Runs deliveries in a thread each, and yields them as they end."""

    def __init__(self) -> None:
        self._going: list[Delivery] = []
        self._ended: SimpleQueue[Delivery] = SimpleQueue()

    def start(self, delivery: Delivery) -> None:
        self._going.append(delivery)
        Thread(target=self._carry_out, args=[delivery], daemon=True).start()

    def as_they_end(self) -> Iterator[Delivery]:
        """Yields each delivery once it ends or passes its deadline. More may start meanwhile."""
        while self._going:
            oldest = self._going[0]
            left = oldest.began_at + DEADLINE_SECONDS - time.monotonic()
            try:
                ended = self._ended.get(timeout=max(0, left))
            except Empty:
                ended = oldest
                ended.error = DeliveryError(f"It did not answer in {DEADLINE_SECONDS:g} s")
            if ended in self._going:
                self._going.remove(ended)
                yield ended

    def _carry_out(self, delivery: Delivery) -> None:
        delivery.carry_out()
        self._ended.put(delivery)


def send_to_each(channels: list[Channel], message: Message) -> Iterator[Delivery]:
    deliveries = ParallelDeliveries()
    for channel in channels:
        deliveries.start(Delivery(channel, [message]))
    return deliveries.as_they_end()
