-- name: take_turn
-- One apply at a time, until its transaction ends. The number spells "apply".
SELECT pg_advisory_xact_lock(418498243705)

-- name: origins
-- The origins of these schedules, and of all schedules that these sources made.
SELECT schedule_id, source, is_named, worded_dates FROM schedule_sources
WHERE schedule_id = ANY (%(schedule_ids)s::varchar[]) OR source = ANY (%(sources)s::text[])

-- name: record_origins
-- Record the schedules' origins, in place of any that they had.
SET LOCAL enable_seqscan = off;
INSERT INTO schedule_sources (schedule_id, source, is_named, worded_dates)
SELECT schedule_id, source, is_named, worded_dates
FROM jsonb_populate_recordset(NULL::schedule_sources, %(rows)s)
ON CONFLICT (schedule_id) DO UPDATE
SET source = excluded.source, is_named = excluded.is_named, worded_dates = excluded.worded_dates

-- name: dependencies
-- The whole graph of run_after.
SELECT schedule_id, array_agg(upstream_id::text) AS upstreams FROM schedule_dependencies GROUP BY 1

-- name: lock_for_pruning
-- Lock schedules for deletion, which also stops anybody from adding a step below them.
SELECT count(*) FROM (
    SELECT FROM schedules WHERE schedule_id = ANY (%(schedule_ids)s::varchar[])
    ORDER BY schedule_id FOR UPDATE
) AS locked

-- name: prune
-- Delete schedules. Their logs stay, and so do runs that are going.
DELETE FROM schedules WHERE schedule_id = ANY (%(schedule_ids)s::varchar[])
