"""Fitting a message to the limits that an Apprise plugin declares for its service.

Apprise's own cut would take the end of the output, which is what says why a job failed. Sizes are
in bytes, since services count characters in different ways and none counts more than that.
"""

import re
from bisect import bisect_left
from typing import Any

from cicada.alerts.messages import Message

# What Apprise puts around a title to join it to the body, in each format.
_JOINTS = {"text": "\r\n", "markdown": "# \r\n", "html": "<b></b><br />\r\n"}


def texts_for(service: Any, message: Message) -> tuple[str, str]:
    """The title and the body to hand to Apprise."""
    if "workflows" not in (service.secure_protocol or ()):
        return message.title, message.body
    # Teams reads both as Markdown. Apprise escapes only the body, and leaves its lines to join.
    return re.sub(r"[\\\[\]*_]", r"\\\g<0>", message.title), re.sub("\n+", "\n\n", message.body)


def fits(service: Any, message: Message) -> bool:
    """Whether the body needs no cut."""
    title, body = texts_for(service, _with_short_title(service, message))
    size = _size_as_sent(service, body)
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        size += _size_as_sent(service, title) + len(_JOINTS[service.resolve_format("text")])
        # Apprise leaves this much free for numbering the parts of a message that it splits.
        size += service.overflow_max_display_count_width * service.overflow_amalgamate_title
    return bool(size <= service.body_maxlen)


def cut_to_fit(service: Any, message: Message) -> Message:
    message = _with_short_title(service, message)
    if fits(service, message):
        return message
    sizes = range(1, len(message.body.encode()))
    return message.within(
        bisect_left(sizes, True, key=lambda size: not fits(service, message.within(size)))
    )


def _with_short_title(service: Any, message: Message) -> Message:
    # A title that shares the body's room must leave it some.
    room = service.body_maxlen * 3 // 4
    room = min(room, service.title_maxlen) if service.title_maxlen > 0 else room

    def is_too_long(length: int) -> bool:
        title, _ = texts_for(service, Message(message.title[:length], ""))
        return bool(_size_as_sent(service, title) > room)

    length = bisect_left(range(1, len(message.title) + 1), True, key=is_too_long)
    return message._replace(title=message.title[:length])


def _size_as_sent(service: Any, text: str) -> int:
    """With the escapes that Apprise adds for the service's format."""
    from apprise.conversion import convert_between

    target = service.resolve_format("text")
    converted = convert_between("text", target, text)  # type: ignore[no-untyped-call]
    # Apprise measures it both before and after it adapts that format to the service's dialect.
    return max(
        len(each.encode()) for each in (converted, service.dialect_convert(converted, target))
    )
