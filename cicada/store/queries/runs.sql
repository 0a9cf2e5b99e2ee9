-- name: list_runs
-- Newest first.
SELECT schedule_log_id, auto_update_time, server_id, schedule_id, full_command, start_time,
    end_time, returncode, error_detail, scheduled_for, attempt, status, cpu_seconds,
    max_rss_bytes, output_bytes, adhoc_parameters
FROM schedule_log
WHERE (%(run_id)s::varchar IS NULL OR schedule_log_id = %(run_id)s)
    AND (%(schedule_id)s::varchar IS NULL OR schedule_id = %(schedule_id)s)
    AND (%(status)s::text IS NULL OR status = %(status)s)
    AND (%(since)s::timestamptz IS NULL OR start_time >= %(since)s)
ORDER BY start_time DESC LIMIT %(limit)s

-- name: active_runs
-- What is waiting or running, oldest first.
SELECT run_id, schedule_id, server_id, origin, scheduled_for, attempt, not_before, started_at
FROM active_runs
WHERE (%(run_id)s::varchar IS NULL OR run_id = %(run_id)s)
    AND (%(schedule_id)s::varchar IS NULL OR schedule_id = %(schedule_id)s)
ORDER BY started_at, not_before

-- name: recent_skips
-- A schedule's latest skipped ticks.
SELECT first_tick, last_tick, tick_count, reason FROM skipped_ticks
WHERE schedule_id = %(schedule_id)s ORDER BY first_tick DESC LIMIT %(limit)s

-- name: request_run
-- Enter a run that a person asked for.
INSERT INTO active_runs (run_id, schedule_id, server_id, origin, adhoc_parameters)
VALUES (%(run_id)s, %(schedule_id)s, %(server_id)s, %(origin)s, %(parameters)s);
SELECT cicada_wake(%(server_id)s)

-- name: withdraw_run
-- Take back a run, if it still waits.
SELECT cicada_withdraw(ARRAY[%(run_id)s], 'aborted')

-- name: abort_run
-- Stop one run.
UPDATE active_runs SET stop_cause = 'aborted' WHERE run_id = %(run_id)s
RETURNING cicada_wake(server_id)

-- name: output_after
-- The chunks of a run's output that reach past a position.
SELECT byte_offset, data FROM run_output
WHERE run_id = %(run_id)s AND byte_offset + length(data) > %(position)s ORDER BY byte_offset
