-- The fleet at a glance. No query's work grows with the log, and each row says how many there
-- would be without the limit.

-- name: totals
-- How much there is.
SELECT (SELECT count(*) FROM schedules) AS schedules, count(started_at) AS running,
    count(*) - count(started_at) AS waiting
FROM active_runs

-- name: failing
-- Schedules whose latest result is bad, newest first. A disabled one drops out after a day.
-- With run_on=all each node has a latest result, which is looked for in the last two rounds.
SELECT s.schedule_id, l.server_id, l.schedule_log_id AS run_id, l.status, l.returncode, l.end_time,
    count(*) OVER () AS total
FROM schedules s
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (server_id) * FROM (
        SELECT server_id, schedule_log_id, status, returncode, start_time, end_time
        FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[s.schedule_id]) AND end_time IS NOT NULL AND status <> 'waiting'
        ORDER BY schedule_id DESC, start_time DESC
        LIMIT CASE WHEN s.server_id IS NULL AND s.run_on = 'all' THEN (
            SELECT 2 * count(*) FROM schedule_cursors
            WHERE schedule_id = s.schedule_id AND is_in_use
        ) ELSE 1 END
    ) latest
    ORDER BY server_id, start_time DESC
) l
WHERE l.status IN ('failed', 'timed_out', 'lost')
    AND (s.is_enabled <> 0 OR l.end_time > now() - interval '1 day')
ORDER BY l.end_time DESC LIMIT %(limit)s

-- name: invalid
-- As agents last saw them. One that was edited since may be mended.
SELECT schedule_id, min(nullif(server_id, slot)) AS server_id, min(problem) AS problem,
    count(*) OVER () AS total
FROM schedule_cursors
WHERE problem IS NOT NULL AND due_at IS DISTINCT FROM cicada_edited_mark() AND is_in_use
GROUP BY schedule_id ORDER BY schedule_id LIMIT %(limit)s

-- name: may_need_shell
-- Commands with no shell that begin with NAME=, have several lines, or have outside quotes an
-- operator at an end of a word, a doubled one or a redirection. shell_syntax.py judges these few.
SELECT schedule_id, server_id, exec_command, parameters, adhoc_parameters FROM schedules
WHERE coalesce(shell, '') = '' AND task_type IS NULL AND (
    exec_command ~ '^\s*\w+=|\n.'
    OR concat(exec_command, parameters, adhoc_parameters) ~ '[|;&<>]' AND EXISTS (
        SELECT FROM unnest(ARRAY[exec_command, parameters, adhoc_parameters]) AS line
        WHERE ' ' || line || ' '
            ~ $$^(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*(?:\s[0-9]*[|;&<>]|[|;&]\s|&&|\|\||[<>])$$
    )
)
ORDER BY schedule_id

-- name: lost
-- Runs of silent nodes that keep their slots, oldest first.
SELECT r.schedule_id, r.server_id, r.run_id, r.started_at, a.heard_at AS silent_since, r.worker,
    count(*) OVER () AS total
FROM active_runs r LEFT JOIN agents a USING (server_id)
WHERE r.run_id IN (SELECT cicada_lost_runs()) ORDER BY r.started_at LIMIT %(limit)s

-- name: deserted
-- Enabled schedules whose pool has no live node.
SELECT schedule_id, server_tags, count(*) OVER () AS total FROM schedules s
WHERE server_id IS NULL AND server_tags IS NOT NULL AND is_enabled <> 0
    AND NOT EXISTS (SELECT FROM live_servers WHERE tags @> s.server_tags)
ORDER BY schedule_id LIMIT %(limit)s

-- name: moving
-- Moves of run_offline schedules that their old nodes have yet to see.
SELECT schedule_id, c.offline_on AS from_server_id, s.server_id, s.server_tags,
    count(*) OVER () AS total
FROM schedule_cursors c JOIN schedules s USING (schedule_id)
WHERE c.offline_on IS NOT NULL AND c.offline_on IS DISTINCT FROM s.server_id
ORDER BY schedule_id LIMIT %(limit)s

-- name: paused
-- Oldest first, as those are the ones that get forgotten.
SELECT schedule_id, server_id, cicada_date(paused_at) AS paused_at,
    cicada_date(paused_until) AS paused_until, paused_by, pause_reason, count(*) OVER () AS total
FROM schedules s WHERE paused_at IS NOT NULL AND cicada_is_paused(paused_at, paused_until)
ORDER BY s.paused_at, schedule_id LIMIT %(limit)s

-- name: unattended
-- Cursors that should have been looked at by the cutoff, grouped by when. After an edit that is
-- not known, so those come with their timing. A backlog is behind by design, unless its node is
-- silent.
SELECT due_at, mask, zone, first_run_date, last_run_date, ticks_from, accounted_until, delay,
    (array_agg(schedule_id::text ORDER BY schedule_id))[1:%(limit)s] AS schedule_ids,
    server_id, count(*) AS total
FROM (
    SELECT c.schedule_id, c.server_id, nullif(c.due_at, cicada_edited_mark()) AS due_at, edited.*
    FROM schedule_cursors c
    JOIN schedule_definitions d USING (schedule_id)
    LEFT JOIN servers v ON v.server_id = c.server_id
    LEFT JOIN agents a ON a.server_id = c.server_id
    LEFT JOIN LATERAL (
        SELECT coalesce(d.smart_interval_mask, d.interval_mask, '@manual') AS mask,
            coalesce(d.timezone, CASE WHEN d.server_tags IS NULL THEN v.timezone END) AS zone,
            d.first_run_date, d.last_run_date,
            date_trunc('second', c.ticks_from) AS ticks_from, d.delay,
            date_trunc('second', greatest(
                c.ticks_from, c.last_tick, d.paused_until, (c.pauses -> -1 ->> 1)::timestamptz
            )) AS accounted_until
        WHERE c.due_at = cicada_edited_mark()
    ) edited ON true
    WHERE c.due_at < %(cutoff)s AND c.ticks_from < %(cutoff)s
        AND (c.problem IS NULL OR c.due_at = cicada_edited_mark())
        AND v.is_wise IS NOT TRUE
        AND v.is_enabled IS DISTINCT FROM 0 AND NOT cicada_is_paused(d.paused_at, d.paused_until)
        AND (c.last_tick IS NULL AND d.first_run_at > %(cutoff)s) IS NOT TRUE
        AND (d.catch_up <> 'all' OR a.last_seen < now() - cicada_silence())
) unattended
GROUP BY due_at, mask, zone, first_run_date, last_run_date, ticks_from, accounted_until, delay,
    server_id
