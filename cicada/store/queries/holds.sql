-- What a node that can't be heard may be holding.

-- name: offline_holds
-- The schedules that nodes may be starting from copies on disk. An edit or an upload marks the
-- cursor, and its node takes the mark off only after it has renewed its copy.
SELECT schedule_id, offline_on AS server_id, last_tick,
    due_at IS DISTINCT FROM cicada_edited_mark() AS is_copy_current
FROM schedule_cursors
WHERE offline_on IS NOT NULL
    AND (%(schedule_id)s::varchar IS NULL OR schedule_id = %(schedule_id)s)
    AND (%(server_id)s::integer IS NULL OR offline_on = %(server_id)s)
ORDER BY schedule_id

-- name: lost_run_ahead
-- The lost run, of its own slot or its chain, behind which this tick or an earlier one waits.
SELECT lost.run_id, lost.schedule_id, lost.server_id
FROM active_runs waiting JOIN active_runs lost ON lost.run_id IN (SELECT cicada_lost_runs()) AND (
    lost.chain = waiting.chain
    OR (lost.schedule_id, lost.slot) = (waiting.schedule_id, waiting.slot)
)
WHERE waiting.schedule_id = %(schedule_id)s AND waiting.started_at IS NULL
    AND waiting.scheduled_for <= %(tick)s AND waiting.slot IN (0, %(server_id)s)
ORDER BY lost.started_at LIMIT 1
