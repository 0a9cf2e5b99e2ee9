"""Finished runs, written straight to the log."""

MIB = 2**20


def add_history(fleet, schedule_id, seconds, memory_bytes=None, days_ago=(1,)):
    fleet.sql(
        "INSERT INTO schedule_log (server_id, schedule_id, full_command, start_time, end_time,"
        " returncode, max_rss_bytes)"
        " SELECT 1, %s, 'true', began, began + %s * interval '1 s', 0, %s"
        " FROM (SELECT now() - unnest(%s) * interval '1 day') AS runs (began)",
        *(schedule_id, seconds, memory_bytes, list(days_ago)),
    )
