-- name: prune
-- Delete one batch of old history, if any is due.
SELECT cicada_prune(%(ages)s)

-- name: size
-- How large history is and how fast it grows, without reading it all.
WITH latest AS (
    SELECT count(*) AS runs, min(start_time) AS since FROM (
        SELECT start_time FROM schedule_log WHERE start_time > now() - interval '1 day'
        ORDER BY start_time DESC LIMIT 20000
    ) recent
), sizes AS (
    SELECT sum(pg_total_relation_size(oid))::bigint AS bytes,
        sum(greatest(reltuples, 0)) FILTER (WHERE relname LIKE 'schedule\_log%%') AS estimate
    FROM pg_class WHERE oid = ANY (ARRAY[
        'schedule_log', 'schedule_log_historical', 'run_output', 'skipped_ticks'
    ]::regclass[])
)
SELECT bytes,
    greatest(
        estimate, (SELECT count(*) FROM (SELECT FROM schedule_log LIMIT 20000) some_runs)
    )::bigint AS runs,
    CASE WHEN runs < 20000 THEN runs
        ELSE runs * 86400 / greatest(extract(epoch FROM now() - since), 1)
    END::bigint AS runs_a_day
FROM latest, sizes
