-- The schedules that nodes keep copies of, to run them while the database is away.

-- name: offline_holds
-- The schedules that nodes may be starting from copies on disk. An edit or an upload marks the
-- cursor as edited, and its node removes the mark only after it has renewed its copy.
SELECT schedule_id, offline_on AS server_id, last_tick,
    due_at IS DISTINCT FROM cicada_edited_mark() AS is_copy_current
FROM schedule_cursors
WHERE offline_on IS NOT NULL
    AND (%(schedule_id)s::varchar IS NULL OR schedule_id = %(schedule_id)s)
    AND (%(server_id)s::integer IS NULL OR offline_on = %(server_id)s)
ORDER BY schedule_id
