-- name: runs_on
-- What Wise's agent has started on a node, and has logged no end of.
SELECT run_id, schedule_id, full_command FROM cicada_wise_runs() WHERE node = %(node)s

-- name: run_in_minute
-- The first run that Wise's agent began in the minute of a tick.
SELECT schedule_log_id AS run_id, server_id, start_time, status FROM schedule_log l
WHERE schedule_id = %(schedule_id)s AND cicada_is_wises(l)
    AND start_time >= %(tick)s AND start_time < %(tick)s + interval '1 minute'
ORDER BY start_time LIMIT 1

-- name: raise_adhoc_flag
-- Raise adhoc_execute, which is the only request that Wise's agent reads.
UPDATE schedules SET
    adhoc_execute = 1, adhoc_parameters = coalesce(%(parameters)s, adhoc_parameters)
WHERE schedule_id = %(schedule_id)s
