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

-- name: pipelines_around
-- All that is needed to pair the steps at or below some edited schedules: those steps, and
-- everything above them or above `upstream_ids`. A schedule that is in no pipeline is left out.
WITH RECURSIVE below (schedule_id) AS (
    SELECT schedule_id FROM schedule_dependencies
    WHERE schedule_id = ANY (%(edited_ids)s::varchar[]) OR upstream_id = ANY (%(edited_ids)s::varchar[])
    UNION
    SELECT step.schedule_id FROM below b CROSS JOIN LATERAL (
        SELECT schedule_id FROM schedule_dependencies WHERE upstream_id = b.schedule_id OFFSET 0
    ) step
), around (schedule_id) AS (
    (SELECT schedule_id::text FROM below UNION SELECT unnest(%(upstream_ids)s::text[]))
    UNION
    SELECT upstream_id::text FROM around a CROSS JOIN LATERAL (
        SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = a.schedule_id OFFSET 0
    ) upstream
)
SELECT row_to_json(d) AS definition,
    (SELECT ticks_from FROM schedule_cursors WHERE schedule_id = d.schedule_id AND slot = 0)
FROM schedule_definitions d
WHERE schedule_id = ANY (ARRAY(SELECT schedule_id::varchar FROM around))

-- name: possible_guesses
-- Enabled joins of unlike upstreams, unless an agent has found that some of those can be paired.
SELECT DISTINCT schedule_id FROM schedule_cursors
WHERE is_in_use AND ticks_from IS NOT NULL AND jsonb_array_length(upstreams) > 1
    AND (unpaired IS NULL OR cardinality(unpaired) = jsonb_array_length(upstreams))
    AND (SELECT count(DISTINCT upstream -> 'source') FROM jsonb_array_elements(upstreams) upstream) > 1

-- name: count_older_open_ticks
-- How many of a step's ticks still wait for their upstreams, apart from the newest that does.
SELECT greatest(count(DISTINCT tick) - 1, 0) FROM step_ticks
WHERE schedule_id = %(schedule_id)s AND look_at IS NOT NULL AND verdict IS NULL AND NOT is_reopened

-- name: opened_ticks
-- One tick of a step, in each slot that has it.
SELECT slot, look_at IS NOT NULL AS is_open, verdict FROM step_ticks
WHERE schedule_id = %(schedule_id)s AND tick = %(tick)s AND slot = ANY (ARRAY(
    SELECT slot FROM schedule_cursors WHERE schedule_id = %(schedule_id)s
))
ORDER BY slot

-- name: pairs_of
-- What one tick of a step is paired with, which is the same in every slot.
SELECT DISTINCT tick, upstream_id, upstream_tick, mend_until, is_tickless, outcome, run_id
FROM pair_outcomes
WHERE schedule_id = %(schedule_id)s AND tick = %(tick)s AND slot = ANY (ARRAY(
    SELECT slot FROM schedule_cursors WHERE schedule_id = %(schedule_id)s
))
ORDER BY upstream_id

-- name: outcomes_of
-- What has become of the upstreams' ticks in some pairs.
SELECT %(tick)s::timestamptz AS tick, upstream_id, upstream_tick, mend_until, is_tickless, outcome,
    run_id
FROM json_populate_recordset(
    json_populate_record(NULL::step_pairs, json_build_object('schedule_id', %(schedule_id)s::text)),
    %(pairs)s
) pair, cicada_outcome_of(pair, %(run_when)s = 'succeeded')
ORDER BY upstream_id
