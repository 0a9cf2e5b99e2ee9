-- name: enabled_steps_below
-- The steps below a schedule, however far down, as long as each on the way is enabled.
WITH RECURSIVE below (schedule_id) AS (
    SELECT %(schedule_id)s::varchar(255)
    UNION
    SELECT step.schedule_id FROM below b CROSS JOIN LATERAL (
        SELECT schedule_id FROM schedule_dependencies d WHERE upstream_id = b.schedule_id
            AND (SELECT is_enabled <> 0 FROM schedules WHERE schedule_id = d.schedule_id)
        OFFSET 0
    ) step
)
SELECT schedule_id FROM below WHERE schedule_id <> %(schedule_id)s

-- name: cursors_in_use
-- How far each slot of these schedules has come.
SELECT schedule_id, slot, ticks_from, grace_minute, last_tick FROM schedule_cursors
WHERE schedule_id = ANY (%(schedule_ids)s::varchar[]) AND is_in_use

-- name: unmet_pairs
-- The pairs of these active runs' ticks that have not succeeded.
SELECT DISTINCT p.tick, upstream_id, upstream_tick, mend_until, is_tickless, outcome, p.run_id
FROM active_runs r CROSS JOIN LATERAL (
    SELECT * FROM pair_outcomes
    WHERE (schedule_id, slot, tick) = (r.schedule_id, r.slot, r.scheduled_for) OFFSET 0
) p
WHERE r.run_id = ANY (%(run_ids)s::varchar[]) AND outcome IS DISTINCT FROM 'succeeded'
ORDER BY p.tick, upstream_id

-- name: awaited_pairs
-- The pairs that an open tick still waits for.
SELECT DISTINCT tick, upstream_id, upstream_tick, mend_until, is_tickless, outcome, run_id
FROM step_ticks JOIN pair_outcomes USING (schedule_id, slot, tick)
WHERE schedule_id = %(schedule_id)s AND tick = %(tick)s AND look_at IS NOT NULL AND outcome IS NULL
ORDER BY upstream_id

-- name: latest_unrun_pairs
-- The pairs of each step's latest tick, if that is open, or skipped and can be taken up.
SELECT p.schedule_id, p.tick, upstream_id, upstream_tick, mend_until, is_tickless, outcome, run_id
FROM (
    SELECT schedule_id, min(slot) AS slot FROM schedule_cursors
    WHERE schedule_id = ANY (%(step_ids)s::varchar[]) AND is_in_use GROUP BY schedule_id
) c
CROSS JOIN LATERAL (
    SELECT tick, look_at, verdict FROM step_ticks
    WHERE (schedule_id, slot) = (c.schedule_id, c.slot) ORDER BY tick DESC LIMIT 1
) t
CROSS JOIN LATERAL (
    SELECT * FROM pair_outcomes
    WHERE (schedule_id, slot, tick) = (c.schedule_id, c.slot, t.tick) OFFSET 0
) p
WHERE t.look_at IS NOT NULL OR cicada_is_mendable(t.verdict)

-- name: unpaired_results
-- The results that these steps have had since they last started, and that no tick reads.
SELECT schedule_id, upstream_id, outcome, run_id, created_at FROM unpaired_results
WHERE schedule_id = ANY (%(step_ids)s::varchar[]) AND created_at >= cicada_last_start(schedule_id)
ORDER BY upstream_id
