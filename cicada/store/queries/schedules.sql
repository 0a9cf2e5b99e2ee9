-- name: list_schedules
-- Schedules with their latest run and their cursor: of several, the one that is furthest behind.
SELECT row_to_json(d) AS definition, v.timezone AS server_zone,
    coalesce(v.is_enabled = 1, true) AS server_is_enabled,
    json_build_object(
        'slot', c.slot, 'revision', c.revision, 'ticks_from', c.ticks_from,
        'grace_minute', c.grace_minute, 'last_tick', c.last_tick, 'pauses', c.pauses,
        'upstreams', c.upstreams, 'unpaired', c.unpaired, 'calendar', c.calendar::text,
        'ran_early', c.ran_early, 'inherited_tick', CASE WHEN d.catch_up = 'all' THEN (
            SELECT last_tick FROM retired_cursors WHERE schedule_id = d.schedule_id
        ) END
    ) AS cursor,
    -- A schedule that was edited since its agent last looked may be valid by now.
    CASE WHEN c.due_at IS DISTINCT FROM cicada_edited_mark() THEN c.problem END AS problem,
    CASE WHEN d.server_tags IS NOT NULL
        THEN (SELECT count(*) FROM live_servers WHERE tags @> cicada_pool_of(d.server_tags, d.team))
        WHEN d.task_type IS NOT NULL AND NOT cicada_is_served(cicada_type_of(d.task_type, d.team), d.tags) THEN 0
    END AS live_nodes,
    CASE WHEN c.offline_on IS DISTINCT FROM d.server_id THEN c.offline_on END AS moving_from,
    d.is_running = 1 AND d.schedule_id IN (
        SELECT schedule_id FROM active_runs WHERE run_id IN (SELECT cicada_lost_runs())
    ) AS has_lost_run,
    CASE WHEN cicada_rules_out_failure(d.run_on, l.status, l.scheduled_for, l.start_time) THEN false
        ELSE EXISTS (SELECT FROM failing_runs WHERE schedule_id = d.schedule_id OFFSET 0)
    END AS is_failing,
    l.schedule_log_id AS last_run_id, l.status AS last_status,
    l.returncode AS last_returncode, l.start_time AS last_start_time, clock_timestamp() AS read_at
FROM schedule_definitions d
LEFT JOIN servers v USING (server_id)
CROSS JOIN LATERAL (
    SELECT * FROM schedule_cursors WHERE schedule_id = d.schedule_id
    ORDER BY NOT is_in_use, last_tick NULLS FIRST, slot LIMIT 1
) c
LEFT JOIN LATERAL (
    -- With a plain `=`, the index of start times may be read whole for a quiet schedule.
    SELECT * FROM schedule_log WHERE schedule_id = ANY (ARRAY[d.schedule_id])
    ORDER BY schedule_id DESC, start_time DESC LIMIT 1
) l ON true
WHERE (%(schedule_id)s::varchar IS NULL OR d.schedule_id = %(schedule_id)s)
    AND (%(server_id)s::integer IS NULL OR d.server_id = %(server_id)s)
    AND (%(among)s::varchar[] IS NULL OR d.schedule_id = ANY (%(among)s::varchar[]))
    AND (%(tags)s::text[] IS NULL OR d.tags @> %(tags)s::text[])
    AND (%(open_to)s::integer IS NULL OR d.schedule_id IN (
        SELECT schedule_id FROM schedule_cursors
        WHERE is_in_use AND (
            server_id = %(open_to)s
            OR pool <@ (SELECT cicada_pool_tags(tags, teams) FROM servers WHERE server_id = %(open_to)s)
        )
    ))
ORDER BY d.server_id, d.schedule_order, d.schedule_id

-- name: inherited_ticks
-- The last tick that an earlier schedule of each id accounted for.
SELECT schedule_id, last_tick FROM retired_cursors
WHERE schedule_id = ANY (%(schedule_ids)s::varchar[])

-- name: list_schedule_ids
-- Every schedule, briefly.
SELECT server_id, schedule_id, schedule_description FROM schedules ORDER BY server_id, schedule_id

-- name: lock_schedule
-- Hold a schedule until the transaction ends.
SELECT true FROM schedules WHERE schedule_id = %(schedule_id)s FOR NO KEY UPDATE

-- name: delete_schedule
-- Delete a schedule. Its log stays, and so does a run that is going.
DELETE FROM schedules WHERE schedule_id = %(schedule_id)s

-- name: lock_for_deletion
-- Like lock_schedule, but it also stops anybody from adding a step below it.
SELECT true FROM schedules WHERE schedule_id = %(schedule_id)s FOR UPDATE

-- name: keep_existing
-- Those of the ids that exist, kept from deletion until the transaction ends.
SELECT schedule_id FROM schedules WHERE schedule_id = ANY (%(schedule_ids)s::varchar[])
FOR KEY SHARE

-- name: steps_below
-- The schedules that run after one.
SELECT schedule_id FROM schedule_dependencies WHERE upstream_id = %(schedule_id)s ORDER BY 1

-- name: ids_starting_with
-- The ids that begin with some text, for shell completion.
SELECT schedule_id FROM schedules WHERE starts_with(schedule_id, %(prefix)s)
ORDER BY schedule_id LIMIT %(limit)s
