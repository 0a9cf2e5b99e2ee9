-- A pipeline's graph and its rounds. Each read of history is a probe of an index, so a long history
-- costs no more than a short one.

-- name: connected
-- Every schedule that `run_after` connects to this one, with its upstreams.
WITH RECURSIVE reached (schedule_id) AS (
    SELECT %(schedule_id)s::varchar
    UNION
    SELECT neighbour.* FROM reached r CROSS JOIN LATERAL (
        SELECT upstream_id::varchar FROM schedule_dependencies WHERE schedule_id = r.schedule_id
        UNION ALL
        SELECT schedule_id::varchar FROM schedule_dependencies WHERE upstream_id = r.schedule_id
        OFFSET 0
    ) neighbour
)
SELECT schedule_id, ARRAY(
    SELECT upstream_id::text FROM schedule_dependencies WHERE schedule_id = r.schedule_id ORDER BY 1
) AS upstreams
FROM reached r ORDER BY schedule_id

-- name: latest_ticks_and_requests
-- A schedule's latest ticks and requests up to an instant. Many rows can share one tick, so each
-- tick is found from the one after it.
WITH RECURSIVE ticks (tick, number) AS (
    SELECT %(until)s::timestamptz + interval '1 microsecond', 0
    UNION ALL
    SELECT greatest(
        (SELECT max(scheduled_for) FROM schedule_log
            WHERE schedule_id = %(schedule_id)s AND scheduled_for < t.tick),
        (SELECT max(scheduled_for) FROM schedule_log_historical
            WHERE schedule_id = %(schedule_id)s AND scheduled_for < t.tick),
        (SELECT max(scheduled_for) FROM active_runs
            WHERE schedule_id = %(schedule_id)s AND scheduled_for < t.tick),
        (SELECT max((
            SELECT max(tick) FROM step_ticks
            WHERE (schedule_id, slot) = (c.schedule_id, c.slot) AND tick < t.tick
        )) FROM schedule_cursors c WHERE schedule_id = %(schedule_id)s)
    ), number + 1
    FROM ticks t WHERE tick IS NOT NULL AND number < %(limit)s
), requests (requested_at, number) AS (
    SELECT %(until)s::timestamptz + interval '1 microsecond', 0
    UNION ALL
    SELECT greatest(
        (SELECT max(coalesce(dated_at, start_time)) FROM schedule_log
            WHERE schedule_id = %(schedule_id)s AND scheduled_for IS NULL
                AND coalesce(dated_at, start_time) < r.requested_at),
        (SELECT max(coalesce(dated_at, not_before)) FROM active_runs
            WHERE schedule_id = %(schedule_id)s AND scheduled_for IS NULL AND started_at IS NULL
                AND coalesce(dated_at, not_before) < r.requested_at)
    ), number + 1
    FROM requests r WHERE requested_at IS NOT NULL AND number < %(limit)s
)
SELECT tick, NULL AS requested_at FROM ticks WHERE number > 0 AND tick IS NOT NULL
UNION ALL
SELECT NULL, requested_at FROM requests WHERE number > 0 AND requested_at IS NOT NULL

-- name: latest_skips
-- A schedule's latest ranges of skipped ticks that begin by an instant.
SELECT DISTINCT skips.* FROM schedule_cursors c CROSS JOIN LATERAL (
    SELECT first_tick, last_tick, tick_count FROM skipped_ticks
    WHERE (schedule_id, slot) = (c.schedule_id, c.slot) AND first_tick <= %(until)s
    ORDER BY first_tick DESC LIMIT %(limit)s
) skips
WHERE c.schedule_id = %(schedule_id)s ORDER BY skips.last_tick DESC LIMIT %(limit)s

-- name: traces
-- All that is on record for each of these ticks and requests. `position` counts them from 1. Of two
-- traces for one node, the one with the lower `precedence` says how things stand.
SELECT position, trace.*, skip.*
FROM unnest(%(schedule_ids)s::varchar[], %(ticks)s::timestamptz[], %(requests)s::timestamptz[])
    WITH ORDINALITY AS o (id, tick, requested_at, position)
CROSS JOIN LATERAL (
    SELECT 1 AS precedence,
        CASE WHEN is_lost THEN 'lost' WHEN started_at IS NULL THEN 'waiting' ELSE 'running' END AS state,
        CASE WHEN slot <> 0 THEN slot ELSE server_id END AS server_id, run_id, started_at AS start_time,
        NULL::timestamptz AS end_time, is_alone
    FROM (
        SELECT is_lost, started_at, slot, server_id, run_id, is_alone FROM active_runs
        WHERE schedule_id = o.id AND stage IN ('going', 'tick', 'redo') AND scheduled_for = o.tick
        UNION ALL
        SELECT is_lost, started_at, slot, server_id, run_id, is_alone FROM active_runs
        WHERE o.tick IS NULL AND schedule_id = o.id AND scheduled_for IS NULL
            AND coalesce(dated_at, not_before) = o.requested_at
    ) active
    UNION ALL
    SELECT 3, status, server_id, schedule_log_id, start_time, end_time, is_alone FROM schedule_log
    WHERE schedule_id = o.id AND scheduled_for = o.tick
    UNION ALL
    SELECT 3, status, server_id, schedule_log_id, start_time, end_time, is_alone FROM schedule_log_historical
    WHERE schedule_id = o.id AND scheduled_for = o.tick
    UNION ALL
    SELECT 3, status, server_id, schedule_log_id, start_time, end_time, is_alone FROM schedule_log
    WHERE schedule_id = o.id AND scheduled_for IS NULL AND coalesce(dated_at, start_time) = o.requested_at
    UNION ALL
    SELECT of_slot.*, CASE WHEN c.slot <> 0 THEN c.slot END, NULL, NULL, NULL, false
    FROM schedule_cursors c CROSS JOIN LATERAL (
        SELECT 2, CASE WHEN look_at IS NOT NULL THEN 'waiting' ELSE verdict END FROM step_ticks
        WHERE (schedule_id, slot, tick) = (c.schedule_id, c.slot, o.tick)
            AND (look_at IS NOT NULL OR verdict <> 'run')
        UNION ALL
        SELECT 4, reason FROM (
            SELECT reason, last_tick FROM skipped_ticks
            WHERE (schedule_id, slot) = (c.schedule_id, c.slot) AND first_tick <= o.tick
            ORDER BY first_tick DESC LIMIT 1
        ) skip
        WHERE last_tick >= o.tick
        UNION ALL
        SELECT 5, 'to_come'
        WHERE c.is_in_use AND c.ticks_from IS NOT NULL AND o.tick >= least(c.ticks_from, c.grace_minute)
            AND (c.last_tick >= o.tick) IS NOT TRUE
    ) of_slot
    WHERE c.schedule_id = o.id AND o.tick IS NOT NULL
    OFFSET 0
) trace
LEFT JOIN LATERAL (
    SELECT first_tick, last_tick, tick_count FROM skipped_ticks
    WHERE precedence = 4 AND (schedule_id, slot) = (o.id, coalesce(trace.server_id, 0))
        AND first_tick <= o.tick
    ORDER BY first_tick DESC LIMIT 1
) skip ON true
ORDER BY position, precedence, start_time DESC

-- name: pairs
-- What each of these ticks of steps was paired with. `position` counts them from 1.
SELECT position, p.*
FROM unnest(%(schedule_ids)s::varchar[], %(ticks)s::timestamptz[]) WITH ORDINALITY AS o (id, tick, position)
CROSS JOIN LATERAL (
    SELECT DISTINCT p.* FROM schedule_cursors c CROSS JOIN LATERAL (
        SELECT upstream_id, upstream_tick, mend_until, is_tickless FROM step_pairs
        WHERE (schedule_id, slot, tick) = (c.schedule_id, c.slot, o.tick) OFFSET 0
    ) p
    WHERE c.schedule_id = o.id
) p

-- name: ticks_that_read
-- For each of these steps, its newest ticks that were paired with that tick of that upstream.
SELECT ARRAY(
    SELECT DISTINCT tick FROM step_pairs
    WHERE (upstream_id, schedule_id, upstream_tick) = (o.upstream, o.step, o.at_tick) AND NOT is_tickless
    ORDER BY tick DESC LIMIT %(limit)s
) AS ticks
FROM unnest(%(steps)s::varchar[], %(upstreams)s::varchar[], %(ticks)s::timestamptz[])
    WITH ORDINALITY AS o (step, upstream, at_tick, position)
ORDER BY position

-- name: stand_ins
-- For those of these upstreams' ticks that a later success has mended: that run.
SELECT position, mend.run_id, l.scheduled_for AS tick,
    CASE WHEN l.scheduled_for IS NULL THEN coalesce(l.dated_at, l.start_time) END AS requested_at
FROM unnest(%(schedule_ids)s::varchar[], %(ticks)s::timestamptz[]) WITH ORDINALITY AS o (id, tick, position)
CROSS JOIN LATERAL (
    SELECT p.run_id FROM schedule_dependencies d CROSS JOIN LATERAL (
        SELECT run_id, outcome FROM pair_outcomes
        WHERE (upstream_id, schedule_id, upstream_tick) = (o.id, d.schedule_id, o.tick) AND NOT is_tickless
        LIMIT 1
    ) p
    WHERE d.upstream_id = o.id AND p.outcome = 'succeeded' LIMIT 1
) mend
CROSS JOIN LATERAL (SELECT * FROM schedule_log WHERE schedule_log_id = mend.run_id OFFSET 0) l

-- name: last_run_before
-- The latest run of a schedule that steps could follow, and that had ended by an instant.
SELECT scheduled_for AS tick, status,
    CASE WHEN scheduled_for IS NULL THEN coalesce(dated_at, start_time) END AS requested_at
FROM schedule_log
WHERE schedule_id = ANY (ARRAY[%(schedule_id)s::varchar]) AND start_time <= %(instant)s
    AND end_time <= %(instant)s AND NOT is_alone
ORDER BY schedule_id DESC, start_time DESC LIMIT 1

-- name: first_run_after
-- The first run of a schedule to start from an instant on.
SELECT scheduled_for AS tick,
    CASE WHEN scheduled_for IS NULL THEN coalesce(dated_at, start_time) END AS requested_at
FROM schedule_log
WHERE schedule_id = ANY (ARRAY[%(schedule_id)s::varchar]) AND start_time >= %(instant)s
ORDER BY schedule_id, start_time LIMIT 1

-- name: unfollowed_runs
-- The runs that these steps have yet to follow, since their other upstreams have had no result yet
-- or their agent has not looked.
SELECT id AS schedule_id, run_id FROM unnest(%(schedule_ids)s::varchar[]) AS id CROSS JOIN LATERAL (
    SELECT run_id FROM unpaired_results WHERE schedule_id = id AND created_at >= cicada_last_start(id)
    UNION ALL
    (SELECT run_id FROM step_signals WHERE schedule_id = id AND outcome IS NOT NULL
        ORDER BY look_at DESC LIMIT 100)
) unfollowed
