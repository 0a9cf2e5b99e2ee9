"""From the keeper's record of a run that has ended to its row in the log."""

import re
import signal
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from cicada.core.runs import ABORTED_DETAIL, ABORTED_RETURNCODE, UNKNOWN_RETURNCODE
from cicada.core.time.durations import format_duration
from cicada.keeper.record import Record
from cicada.keeper.stopping import Survivor
from cicada.store.queries.agent import EndedRun

DETAIL_BYTES = 255
# EX_DATAERR of sysexits.h.
BAD_RESULT_RETURNCODE = 65
MOST_SURVIVORS_NAMED = 2
# With `#!/usr/bin/env bash` and CRLF, the start succeeds, and it is `env` that finds no "bash\r".
_ENV_MET_CRLF = r"env: .*(\\r|\r)\W?: No such file or directory"


def start_time_of(record: Record) -> datetime:
    return datetime.fromtimestamp(record.started_at + record.clock_offset, UTC)


def dead_by(record: Record) -> datetime | None:
    """When the run's timeout has surely ended it, with room for clocks and a slow kill."""
    if record.timeout is None or record.survivors:
        return None
    return start_time_of(record) + timedelta(seconds=record.timeout * 1.001 + record.kill_after + 5)


def result_of(record: Record, output_size: int, last_output: bytes) -> EndedRun:
    status, returncode, detail = _verdict(record, last_output)
    if record.survivors:
        detail = with_survivors(detail, record.survivors, has_ended=True)
    if record.output_failure and not detail:
        detail = f"Some output could not be kept on the node: {record.output_failure}"
    if record.mail_failure:
        # It goes last, since a long detail is cut at its start.
        detail = f"{detail}\n{record.mail_failure}" if detail else record.mail_failure
    ended_at = record.ended_at
    return EndedRun(
        schedule_log_id=record.run_id,
        schedule_id=record.ticket["schedule_id"],
        full_command=record.ticket["full_command"],
        scheduled_for=record.ticket["scheduled_for"],
        attempt=record.ticket["attempt"],
        start_time=start_time_of(record),
        end_time=datetime.fromtimestamp(ended_at + record.clock_offset, UTC) if ended_at else None,
        status=status,
        returncode=returncode,
        error_detail=fitted_detail(detail) if detail else None,
        cpu_seconds=record.cpu_seconds,
        max_rss_bytes=record.max_rss_bytes,
        output_bytes=output_size,
        result=record.result or None,
        team=record.ticket.get("team"),
    )


def verdict_on_stop(cause: str | None, timeout: float | None) -> tuple[str, int, str] | None:
    """The status, return code and detail of a run that was stopped."""
    if cause == "aborted":
        return "aborted", ABORTED_RETURNCODE, ABORTED_DETAIL
    if cause == "replaced":
        return "aborted", ABORTED_RETURNCODE, "Replaced by a newer tick"
    if cause == "timed_out":
        limit = format_duration(timedelta(seconds=timeout or 0))
        return "timed_out", ABORTED_RETURNCODE, f"Timed out after {limit}"
    if cause == "lease":
        return "lost", UNKNOWN_RETURNCODE, "Killed, because its lease could not be renewed"
    return None


def running_detail(
    cause: str | None, timeout: float | None, survivors: Sequence[Sequence[Any]] | None
) -> str | None:
    """What the log says of a run that was stopped and has yet to end."""
    if not survivors:
        return None
    verdict = verdict_on_stop(cause, timeout)
    return fitted_detail(with_survivors(verdict and verdict[2], survivors, has_ended=False))


def with_survivors(detail: str | None, survivors: Sequence[Sequence[Any]], has_ended: bool) -> str:
    names = ", ".join(Survivor(*each).description for each in survivors[:MOST_SURVIVORS_NAMED])
    if others := survivors[MOST_SURVIVORS_NAMED:]:
        names += f" and {len(others)} more"
    wait = "kept its slot until the end of" if has_ended else "keeps its slot until the end of"
    return f"{detail or 'Stopped'}. The run {wait} {names}, which Cicada may not signal"


def _verdict(record: Record, last_output: bytes) -> tuple[str, int, str | None]:
    if verdict := verdict_on_stop(record.stop_cause, record.timeout):
        return verdict
    if record.stop_cause == "memory":
        used, most = (record.memory_used or 0) / 2**20, record.ticket["max_memory"] / 2**20
        # `cicada_find_failures` knows these words.
        detail = f"Killed, because it used {used:,.0f} MiB and its max_memory is {most:,.0f} MiB"
        return "failed", -signal.SIGKILL, detail
    code = record.exit_code
    if code is None:
        return "lost", UNKNOWN_RETURNCODE, record.failure
    if code == 0 and record.result_failure:
        return "failed", BAD_RESULT_RETURNCODE, f"CICADA_RESULT_FILE: {record.result_failure}"
    if code == 0:
        return "succeeded", 0, None
    printed = last_output[-4 * DETAIL_BYTES :].decode(errors="replace").strip()
    if code < 0:
        printed = printed or f"Ended by signal {-code}: {signal.strsignal(-code)}"
    if code == 127 and re.search(_ENV_MET_CRLF, printed):
        printed += "\nThe script has Windows line endings (CRLF). Save it with LF"
    return "failed", code, record.failure or printed


def fitted_detail(text: str) -> str:
    """The end of the text, cut so that `error_detail` can hold it in any database encoding."""
    data = text.replace("\0", "\ufffd").encode(errors="replace")
    return data[-DETAIL_BYTES:].decode(errors="ignore")
