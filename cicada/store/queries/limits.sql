-- name: usage
-- Limits by name, with how much each is used. A retry that is not due yet does not count as waiting.
SELECT name, max_runs, coalesce(held, 0) AS held, coalesce(waiting, 0) AS waiting,
    (SELECT count(*) FROM schedules s WHERE s.limits @> ARRAY[name]) AS schedules
FROM limits
LEFT JOIN (SELECT name, count(*) AS held FROM limit_holders GROUP BY name) holders USING (name)
LEFT JOIN (
    SELECT name, count(*) AS waiting FROM active_runs r, unnest(r.limits) AS name
    WHERE r.limits IS NOT NULL AND line IS NOT NULL AND not_before <= now() GROUP BY name
) waiters USING (name)
WHERE %(names)s::text[] IS NULL OR name = ANY (%(names)s::text[])
ORDER BY name COLLATE "C"

-- name: max_runs
-- What each of these limits allows, or each of all.
SELECT name, max_runs FROM limits
WHERE %(names)s::text[] IS NULL OR name = ANY (%(names)s::text[]) ORDER BY name

-- name: upsert
-- Make limits, or change what they allow. Only a row that was inserted has no xmax.
INSERT INTO limits (name, max_runs)
SELECT * FROM unnest(%(names)s::text[], %(max_runs)s::integer[]) ORDER BY 1
ON CONFLICT (name) DO UPDATE SET max_runs = excluded.max_runs
RETURNING name, xmax = 0 AS is_new

-- name: lock
-- Lock a limit for deletion, which also stops any schedule from naming it.
SELECT name FROM limits WHERE name = %(name)s FOR UPDATE

-- name: schedules_naming
-- The schedules that have this limit.
SELECT schedule_id FROM schedules WHERE limits @> ARRAY[%(name)s::text] ORDER BY schedule_id

-- name: delete
-- Delete a limit. A trigger refuses one that is in use.
DELETE FROM limits WHERE name = %(name)s
