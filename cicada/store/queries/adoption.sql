-- Adopting a database of Wise's Cicada. All but the last of these read its tables as it made them.

-- name: is_wises
-- Whether these are its tables, with the columns that all its versions have.
SELECT to_regclass('cicada_schema') IS NULL AND bool_and(ARRAY(
    SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(name)
) @> regexp_split_to_array(columns, '\s+'))
FROM (VALUES
    ('servers', 'server_id auto_update_time hostname fqdn ip4_address is_enabled'),
    ('schedules', 'auto_update_time schedule_id schedule_description server_id schedule_order
        is_async is_enabled adhoc_execute is_running abort_running interval_mask first_run_date
        last_run_date exec_command parameters adhoc_parameters schedule_group_id'),
    ('schedule_log', 'schedule_log_id auto_update_time server_id schedule_id full_command
        start_time end_time returncode error_detail')
) AS needed (name, columns)

-- name: lock_tables
-- Lock the tables in the order in which Wise's agents take them.
LOCK TABLE schedules, schedule_log, servers

-- name: survey
-- Which of its versions made the tables, and whether we may change them.
SELECT current_setting('TimeZone') AS zone,
    current_setting('server_version_num')::integer / 10000 AS postgres_version,
    getdatabaseencoding()::text AS encoding,
    coalesce(array_agg(name) FILTER (WHERE c.oid IS NULL), '{}') AS missing_tables,
    NOT EXISTS (
        SELECT FROM pg_attribute
        WHERE attrelid = 'schedules'::regclass AND attname = 'smart_interval_mask'
    ) AS lacks_smart_masks,
    to_regclass('schedule_backups') IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_attribute
        WHERE attrelid = to_regclass('schedule_backups') AND attname = 'snapshot_id'
    ) AS has_old_backups,
    to_regclass('schedule_blacklist') IS NOT NULL AS has_blacklist,
    coalesce(array_agg(name) FILTER (WHERE NOT pg_has_role(relowner, 'USAGE')), '{}')
        AS foreign_tables
FROM unnest(ARRAY[
    'servers', 'schedules', 'schedule_log', 'schedule_log_historical', 'snapshots',
    'schedule_backups', 'schedule_blocklist'
]) AS name
LEFT JOIN pg_class c ON c.oid = to_regclass(name)

-- name: counts
-- What there is to keep.
SELECT (SELECT count(*) FROM servers) AS server, (SELECT count(*) FROM schedules) AS schedule,
    (SELECT count(*) FROM schedule_log) AS "log row"

-- name: retypings
-- Times get a zone, which is the session's, and text gets wider. One statement a table, so that
-- none is rewritten twice.
WITH changes AS (
    SELECT attrelid, attnum, relname::text, attname::text, new_type
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    JOIN (VALUES
        ('^(auto_update_time|(first|last)_run_date|(start|end)_time|(snapshot_)?timestamp)$',
            'timestamp'::regtype, NULL, 'timestamptz'),
        ('^(smart_)?interval_mask$|^reason$', 'varchar', 255, 'varchar(255)'),
        ('^(full_command|exec_command|(adhoc_)?parameters)$', 'varchar', NULL, 'varchar'),
        ('^computed_usage$', 'real', NULL, 'double precision')
    ) AS wanted (names, old_type, width, new_type) ON attname ~ names AND atttypid = old_type
    WHERE relnamespace = 'public'::regnamespace
        AND (relname ~
            '^(servers|schedules|schedule_log(_historical)?|snapshots|schedule_blocklist)$'
            OR relname = 'schedule_backups'
                AND EXISTS (
                    SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'snapshot_id'
                ))
        -- A modifier is the width plus 4, or -1 for no limit.
        AND (old_type <> 'varchar'::regtype
            OR atttypmod > 0 AND (atttypmod < width + 4) IS NOT FALSE)
)
SELECT relname AS table_name, array_agg(attname ORDER BY attnum) AS columns,
    format(
        'ALTER TABLE %%I %%s', relname,
        string_agg(format('ALTER %%I TYPE %%s', attname, new_type), ', ')
    ) AS statement,
    ARRAY(
        SELECT DISTINCT regexp_replace(
            pg_describe_object(classid, objid, 0), '^rule _RETURN on ', ''
        )
        FROM pg_depend d JOIN changes c ON (refobjid, refobjsubid) = (c.attrelid, c.attnum)
        WHERE c.relname = changes.relname AND refclassid = 'pg_class'::regclass
            AND classid::regclass::text IN ('pg_rewrite', 'pg_policy', 'pg_trigger', 'pg_proc')
    ) AS dependants
FROM changes GROUP BY relname ORDER BY relname

-- name: schedules
-- The schedules, read by way of JSON since older versions lack one of the columns.
SELECT schedule_id, server_id, interval_mask,
    to_jsonb(s) ->> 'smart_interval_mask' AS smart_interval_mask,
    exec_command, parameters
FROM schedules s ORDER BY schedule_id

-- name: snapshot_masks
-- Each mask that a snapshot holds.
SELECT DISTINCT mask
FROM schedule_backups, unnest(ARRAY[interval_mask, smart_interval_mask]) AS mask
WHERE mask IS NOT NULL

-- name: stuck_flags
-- Flags with no open run, or with one that has gone on for an hour and for three times as long as
-- any of the last twenty.
SELECT schedule_id, CASE WHEN end_time IS NULL THEN start_time::timestamptz END AS running_since
FROM schedules s
LEFT JOIN LATERAL (
    SELECT start_time, end_time, max(end_time - start_time) OVER () AS longest FROM (
        SELECT start_time, end_time FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[s.schedule_id])
        ORDER BY schedule_id DESC, start_time DESC LIMIT 21
    ) recent
    ORDER BY start_time DESC LIMIT 1
) latest ON true
WHERE is_running <> 0
    AND (end_time IS NULL AND start_time > now() - greatest(interval '1 hour', 3 * longest))
        IS NOT TRUE
ORDER BY schedule_id

-- name: rewrite_masks
-- Rewrite masks in the schedules and in the snapshots, since a rollback applies only where the two
-- still agree.
CREATE TEMPORARY TABLE new_masks ON COMMIT DROP AS
SELECT * FROM unnest(%(old)s::text[], %(new)s::text[]) AS masks (was, becomes);
INSERT INTO adopted_masks (schedule_id, wise_mask, mask)
SELECT schedule_id, was, becomes FROM schedules JOIN new_masks ON interval_mask = was;
UPDATE schedules SET interval_mask = becomes FROM new_masks WHERE interval_mask = was;
UPDATE schedules SET smart_interval_mask = becomes FROM new_masks WHERE smart_interval_mask = was;
UPDATE schedule_backups SET interval_mask = becomes FROM new_masks WHERE interval_mask = was;
UPDATE schedule_backups SET smart_interval_mask = becomes
FROM new_masks WHERE smart_interval_mask = was
