-- Gives the rows of Wise's Cicada what our triggers would have given them.

UPDATE servers SET is_wise = true;

INSERT INTO schedule_cursors (schedule_id, server_id, ticks_from)
SELECT schedule_id, server_id, CASE WHEN is_enabled <> 0 THEN now() END FROM schedules;

-- Wise's agent raises is_running a moment after it logs the start.
INSERT INTO active_runs (run_id, schedule_id, origin, started_at, is_launched)
SELECT schedule_log_id, schedule_id, 'exec', start_time, true FROM schedules s
CROSS JOIN LATERAL (
    SELECT schedule_log_id, start_time, end_time FROM schedule_log
    WHERE schedule_id = ANY (ARRAY[s.schedule_id])
    ORDER BY schedule_id DESC, start_time DESC LIMIT 1
) latest
WHERE end_time IS NULL AND (is_running <> 0 OR start_time > now() - interval '1 minute');
UPDATE schedules SET is_running = 1 WHERE schedule_id IN (SELECT schedule_id FROM active_runs);
UPDATE active_runs SET stop_cause = 'aborted'
WHERE schedule_id IN (SELECT schedule_id FROM schedules WHERE abort_running = 1);

DO $$
DECLARE
    log text;
BEGIN
    FOREACH log IN ARRAY ARRAY['schedule_log', 'schedule_log_historical'] LOOP
        EXECUTE format($update$
            UPDATE %I SET status = CASE
                WHEN schedule_log_id IN (SELECT run_id FROM active_runs) THEN 'running'
                WHEN end_time IS NULL THEN 'lost'
                WHEN error_detail = 'Cicada abort_running' THEN 'aborted'
                ELSE 'failed'
            END
            WHERE end_time IS NULL OR returncode IS DISTINCT FROM 0
        $update$, log);
    END LOOP;

    -- An earlier name of the blocklist.
    IF to_regclass('schedule_blacklist') IS NOT NULL THEN
        INSERT INTO schedule_blocklist (schedule_id, "timestamp", reason)
        SELECT schedule_id, "timestamp", reason FROM schedule_blacklist ON CONFLICT DO NOTHING;
    END IF;
END $$;
