-- A fleet, a page at a time. Each page begins after a key, so a late one costs no more.

-- name: find_schedules
-- The ids of one page. The caller judges the states `failing` and `invalid`.
SELECT s.schedule_id FROM schedules s
WHERE (%(after)s::varchar IS NULL OR s.schedule_id > %(after)s)
    AND (%(words)s::text[] IS NULL OR lower(
        concat_ws(' ', schedule_id, schedule_description, exec_command, parameters, task_type, tags)
    ) LIKE ALL (%(words)s::text[]))
    AND (%(tags)s::text[] IS NULL OR s.tags @> %(tags)s::text[])
    AND (%(server_id)s::bigint IS NULL OR s.server_id = %(server_id)s)
    AND (%(team)s::text IS NULL OR s.team = %(team)s)
    AND CASE %(state)s::text
        WHEN 'enabled' THEN is_enabled <> 0
        WHEN 'disabled' THEN is_enabled = 0
        WHEN 'running' THEN is_running = 1
        WHEN 'paused' THEN cicada_is_paused(paused_at, paused_until)
        WHEN 'frozen' THEN cicada_frozen_until(schedule_id) IS NOT NULL
        ELSE true
    END
    AND (%(among)s::varchar[] IS NULL OR s.schedule_id = ANY (%(among)s::varchar[]))
ORDER BY s.schedule_id LIMIT %(limit)s

-- name: recent_results
-- The latest runs of each of these schedules, oldest first.
SELECT schedule_id, l.* FROM unnest(%(schedule_ids)s::varchar[]) AS s (schedule_id)
CROSS JOIN LATERAL (
    SELECT schedule_log_id AS run_id, status, start_time FROM schedule_log
    WHERE schedule_id = ANY (ARRAY[s.schedule_id])
    ORDER BY schedule_id DESC, start_time DESC LIMIT %(limit)s
) l
ORDER BY start_time

-- name: matching_ids
-- The schedules that have these words in their ids, and these tags. A deleted one has no tags.
SELECT schedule_id FROM (
    SELECT schedule_id, tags FROM schedules
    UNION ALL
    SELECT schedule_id, NULL FROM change_history WHERE action = 'deleted' AND %(tags)s::text[] IS NULL
) known
WHERE (%(words)s::text[] IS NULL OR lower(schedule_id) LIKE ALL (%(words)s::text[]))
    AND (%(tags)s::text[] IS NULL OR tags @> %(tags)s::text[])

-- name: find_runs
-- Newest first. Runs that start together share an instant, so the id is part of the key. The runs
-- in `lost` count as lost, even if no agent has been left to write that in the log.
WITH matching AS NOT MATERIALIZED (
    SELECT * FROM schedule_log
    WHERE (%(schedule_id)s::varchar IS NULL OR schedule_id = ANY (ARRAY[%(schedule_id)s::varchar]))
        AND (%(server_id)s::bigint IS NULL OR server_id = %(server_id)s)
        AND (%(status)s::text IS NULL OR status = %(status)s
            OR %(status)s = 'lost' AND %(lost)s::varchar[] IS NOT NULL AND schedule_log_id = ANY (%(lost)s::varchar[]))
        AND (%(status)s::text IS DISTINCT FROM 'running' OR schedule_log_id = ANY (ARRAY(
            SELECT run_id FROM active_runs WHERE started_at IS NOT NULL EXCEPT SELECT unnest(%(lost)s::varchar[])
        )))
        AND (%(since)s::timestamptz IS NULL OR start_time >= %(since)s)
        AND (%(until)s::timestamptz IS NULL OR start_time <= %(until)s)
        AND (%(time)s::timestamptz IS NULL OR start_time <= %(time)s
            AND (start_time < %(time)s OR schedule_log_id < %(run_id)s))
)
(
    SELECT * FROM matching
    WHERE NOT %(is_by_schedule)s AND (%(among)s::varchar[] IS NULL OR schedule_id = ANY (%(among)s::varchar[]))
    ORDER BY CASE WHEN %(schedule_id)s::varchar IS NOT NULL THEN schedule_id END DESC,
        start_time DESC, schedule_log_id DESC LIMIT %(limit)s
)
UNION ALL
-- A page can hold runs only of those schedules whose newest runs would fill one. Finding these takes a
-- probe for each schedule, however seldom it runs and however long the log is.
SELECT run.* FROM (
    SELECT id FROM (SELECT DISTINCT unnest(%(among)s::varchar[])) AS among (id) CROSS JOIN LATERAL (
        SELECT start_time, schedule_log_id FROM matching WHERE schedule_id = ANY (ARRAY[id])
        ORDER BY schedule_id DESC, start_time DESC, schedule_log_id DESC LIMIT 1
    ) newest
    WHERE %(is_by_schedule)s ORDER BY start_time DESC, schedule_log_id DESC LIMIT %(limit)s
) recent CROSS JOIN LATERAL (
    SELECT * FROM matching WHERE schedule_id = ANY (ARRAY[id])
    ORDER BY schedule_id DESC, start_time DESC, schedule_log_id DESC LIMIT %(limit)s
) run
ORDER BY start_time DESC, schedule_log_id DESC LIMIT %(limit)s

-- name: next_up
-- The coming ticks that agents have worked out and will run.
SELECT DISTINCT ON (c.next_tick, c.schedule_id) c.next_tick, c.schedule_id, s.*
FROM (
    -- Sorted first, so that only the schedules that are shown are read.
    SELECT next_tick, schedule_id, server_id FROM schedule_cursors
    WHERE next_tick > now() AND is_in_use AND problem IS NULL
    ORDER BY next_tick, schedule_id OFFSET 0
) c
CROSS JOIN LATERAL (
    SELECT server_id, server_tags, is_external FROM schedules
    WHERE schedule_id = c.schedule_id AND is_enabled <> 0
        AND (paused_at IS NULL OR paused_until <= c.next_tick)
        AND (SELECT is_enabled FROM servers WHERE server_id = c.server_id) IS DISTINCT FROM 0
    OFFSET 0
) s
ORDER BY c.next_tick, c.schedule_id LIMIT %(limit)s

-- name: spans_since
-- Each node's runs that were going since an instant, by their first and last minute from then.
-- Those that have ended are found by their start, from `lookback` on. A lost run has only its first
-- minute.
SELECT server_id, json_agg(greatest(first, 0)) AS firsts, json_agg(last) AS lasts,
    coalesce(json_agg(last) FILTER (WHERE status IN ('failed', 'timed_out', 'lost')), '[]')
        AS failures
FROM (
    SELECT server_id, start_time, end_time, status FROM schedule_log
    WHERE start_time >= %(lookback)s AND start_time < %(until)s
    UNION ALL
    SELECT server_id, %(since)s, NULL, 'running' FROM active_runs
    WHERE started_at < %(lookback)s AND NOT is_lost
) runs
CROSS JOIN LATERAL (
    SELECT least(%(until)s - interval '1 s', greatest(
        start_time, coalesce(end_time, CASE status WHEN 'running' THEN %(until)s::timestamptz END)
    ))
) ending (ended)
CROSS JOIN LATERAL (
    SELECT floor(date_part('epoch', start_time - %(since)s) / 60)::integer,
        floor(date_part('epoch', ended - %(since)s) / 60)::integer
) minutes (first, last)
WHERE server_id IS NOT NULL AND ended >= %(since)s
GROUP BY server_id

-- name: last_results
-- The latest finished run of each enabled schedule.
SELECT s.schedule_id, l.start_time, l.end_time,
    CASE WHEN cicada_rules_out_failure(s.run_on, l.status, l.scheduled_for, l.start_time) THEN false
        ELSE EXISTS (SELECT FROM failing_runs WHERE schedule_id = s.schedule_id OFFSET 0)
    END AS is_failing
FROM schedules s CROSS JOIN LATERAL (
    SELECT status, scheduled_for, start_time, end_time FROM schedule_log
    WHERE schedule_id = ANY (ARRAY[s.schedule_id]) AND end_time IS NOT NULL AND status <> 'waiting'
    ORDER BY schedule_id DESC, start_time DESC LIMIT 1
) l
WHERE s.is_enabled <> 0
