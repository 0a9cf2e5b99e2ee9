-- Runs whose nodes have fallen silent, and that keep their slots.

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
