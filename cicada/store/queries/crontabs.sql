-- name: set_enabled
-- Enable or disable schedules, and return those that changed.
UPDATE schedules SET is_enabled = %(is_enabled)s
WHERE schedule_id = ANY (%(schedule_ids)s::varchar[]) AND is_enabled <> %(is_enabled)s
RETURNING schedule_id

-- name: with_unstarted_ticks
-- The schedules that an agent has yet to look at, or whose tick is due or waiting.
SELECT schedule_id FROM schedule_cursors
WHERE schedule_id = ANY (%(schedule_ids)s::varchar[]) AND ticks_from IS NOT NULL
    AND due_at <= clock_timestamp()
    -- No cron tick lies between an edit and the end of its minute.
    AND ticks_from <= date_trunc('minute', clock_timestamp())
UNION
SELECT schedule_id FROM active_runs
WHERE schedule_id = ANY (%(schedule_ids)s::varchar[]) AND origin = 'tick' AND started_at IS NULL
ORDER BY 1
