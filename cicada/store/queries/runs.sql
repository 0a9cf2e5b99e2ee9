-- name: logged_run
-- One run's row in the log.
SELECT * FROM schedule_log WHERE schedule_log_id = %(run_id)s

-- name: active_runs
-- What is running, then what is waiting and for what, oldest first.
SELECT r.run_id, r.schedule_id, r.server_id, r.origin, r.scheduled_for, r.attempt, r.not_before,
    r.started_at, r.run_id IN (SELECT cicada_lost_runs()) AS is_lost,
    CASE
        WHEN r.started_at IS NOT NULL THEN NULL
        WHEN r.waiting_attempt IS NOT NULL AND r.not_before > now() THEN 'not_yet'
        WHEN r.pool IS NOT NULL AND NOT EXISTS (SELECT FROM live_servers WHERE tags @> r.pool)
            THEN 'no_live_node'
        WHEN r.task_type IS NOT NULL AND NOT cicada_is_served(r.task_type, s.tags) THEN 'no_worker'
        ELSE coalesce(
            (
                SELECT cicada_waits_for(
                    w, r.server_id, v.is_enabled = 1, cicada_free_capacity(r.server_id),
                    CASE
                        WHEN w.limits IS NULL THEN NULL
                        WHEN cicada_has_taker(w.server_id, w.pool, w.task_type, w.origin = 'exec')
                            THEN (SELECT cicada_runs_with_turn())
                        -- It is in no limit's line, so what it waits for is its node.
                        ELSE ARRAY[w.run_id]
                    END
                )
                FROM waiting_runs w WHERE w.run_id = r.run_id
            ),
            CASE WHEN r.task_type IS NULL THEN 'agent' ELSE 'worker' END
        )
    END AS waits_for, r.worker, r.limits
FROM (
    -- Not *: the reader role may not see `options`.
    SELECT run_id, schedule_id, coalesce(server_id, wise.node) AS server_id, pool, origin,
        scheduled_for, attempt, not_before, started_at, task_type, worker, waiting_attempt, limits
    FROM active_runs LEFT JOIN (SELECT run_id, node FROM cicada_wise_runs()) wise USING (run_id)
    WHERE (%(run_id)s::varchar IS NULL OR run_id = %(run_id)s)
        AND (%(schedule_id)s::varchar IS NULL OR schedule_id = %(schedule_id)s)
        AND (%(server_id)s::integer IS NULL OR %(server_id)s IN (server_id, wise.node))
        AND (%(tick)s::timestamptz IS NULL OR scheduled_for = %(tick)s)
        AND (%(limit_name)s::text IS NULL OR limits IS NOT NULL AND %(limit_name)s = ANY (limits))
        AND (%(is_started)s::boolean IS NULL OR (started_at IS NOT NULL) = %(is_started)s)
    ORDER BY started_at, not_before, scheduled_for LIMIT %(limit)s
) r
LEFT JOIN schedules s ON s.schedule_id = r.schedule_id
LEFT JOIN servers v ON v.server_id = r.server_id
ORDER BY r.started_at, r.not_before, r.scheduled_for

-- name: recent_skips
-- A schedule's latest skipped ticks.
SELECT first_tick, last_tick, tick_count, reason FROM skipped_ticks
WHERE schedule_id = ANY (ARRAY[%(schedule_id)s])
ORDER BY schedule_id DESC, first_tick DESC LIMIT %(limit)s

-- name: request_run
-- Enter what a person asked for: one run, or with run_on=all one for each node.
SELECT cicada_request(%(schedule_id)s, %(parameters)s, %(alone)s) AS run_id

-- name: request_exec
-- Enter a run on this node, or say why not.
SELECT cicada_request_exec(%(run_id)s, %(schedule_id)s, %(server_id)s, %(force)s)

-- name: is_active
-- Whether a run is waiting or going.
SELECT EXISTS (SELECT FROM active_runs WHERE run_id = %(run_id)s)

-- name: rewind_signs
-- What says that the database has gone back in the last so many seconds. A half-restored one may have no row.
SELECT table_oid IS DISTINCT FROM 'public.database_state'::regclass AS is_restored,
    (server_started_at <> pg_postmaster_start_time()) IS TRUE AS is_new_server,
    EXISTS (SELECT FROM rewinds WHERE noticed_at >= now() - make_interval(secs => %(seconds)s)) AS has_gone_back,
    is_held IS TRUE AS is_held
FROM (SELECT) one LEFT JOIN database_state ON is_only_row

-- name: waits_at_limit
-- Whether a run of exec_schedule is held back by its limits. Null if it does not wait.
SELECT cicada_waits_at_limit(%(run_id)s)

-- name: abort_run
-- Take back one run if it still waits, or else stop it.
SELECT cicada_abort_run(%(run_id)s, %(only_waiting)s)

-- name: lock_if_lost
-- Hold an active run, so that its node can't report between the check and the release.
SELECT run_id IN (SELECT cicada_lost_runs()) FROM active_runs WHERE run_id = %(run_id)s FOR UPDATE

-- name: release_run
-- Free a lost run's slot.
SELECT cicada_close_lost(ARRAY[%(run_id)s]::varchar[], %(detail)s)

-- name: pending_retry
-- The retry that waits for its time. Retries of a run with no tick keep that run's date. One that
-- waits out a lost run's lease is left out, since starting it early could overlap that run.
SELECT run_id FROM active_runs r
WHERE schedule_id = %(schedule_id)s AND started_at IS NULL AND not_before > now() AND attempt > 1
    AND slot IN (0, %(server_id)s)
    AND (scheduled_for = %(tick)s OR scheduled_for IS NULL AND dated_at = %(dated_at)s)
    AND NOT (reruns_used > 0 AND EXISTS (
        SELECT FROM schedule_log
        WHERE schedule_id = r.schedule_id AND status = 'lost'
            AND cicada_next_attempt_id(schedule_log_id) = r.run_id
    ))
LIMIT 1

-- name: hasten
-- Make a waiting run due now.
WITH due AS (
    UPDATE active_runs SET not_before = now() WHERE run_id = %(run_id)s AND started_at IS NULL
    RETURNING schedule_id
)
SELECT cicada_wake_for(schedule_id) FROM due

-- name: count_ticks
-- How many different ticks these active runs are for.
SELECT count(DISTINCT scheduled_for) FROM active_runs WHERE run_id = ANY (%(run_ids)s::varchar[])

-- name: output_after
-- The chunks of a run's output that reach past a position.
SELECT byte_offset, data FROM run_output
WHERE run_id = %(run_id)s AND byte_offset + length(data) > %(position)s ORDER BY byte_offset

-- name: next_attempt_id
-- The id that a run's retry has, if it gets one.
SELECT cicada_next_attempt_id(%(run_id)s)

-- name: redo
-- Enter past ticks again, except those that are waiting or running.
SELECT cicada_redo(
    %(schedule_id)s, %(ticks)s::timestamptz[], %(parameters)s, %(only_node)s, %(alone)s,
    %(own_ticks)s, %(ticks_below)s, %(like_run)s
) AS run_id

-- name: force
-- Let these waiting runs start in a freeze. A search of a queue stops at the first run that a freeze
-- holds, so they leave a queue that has any such run.
WITH mixed AS (
    SELECT DISTINCT schedule_id FROM active_runs
    WHERE schedule_id IN (SELECT schedule_id FROM active_runs WHERE run_id = ANY (%(run_ids)s::varchar[]))
        AND started_at IS NULL AND is_queued AND NOT is_forced AND origin <> 'tick'
        AND run_id <> ALL (%(run_ids)s::varchar[])
)
UPDATE active_runs SET is_forced = true, is_queued = is_queued AND schedule_id NOT IN (SELECT * FROM mixed)
WHERE run_id = ANY (%(run_ids)s::varchar[]) AND started_at IS NULL
