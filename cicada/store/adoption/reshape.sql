-- Makes the tables of Wise's Cicada what migration 0 would have made. Their types are right by now.

CREATE TABLE IF NOT EXISTS schedule_log_historical
    (LIKE schedule_log, PRIMARY KEY (schedule_log_id));

DO $$
DECLARE
    step text;
BEGIN
    -- One version of Wise's Cicada had a different table of this name. That table and its indexes
    -- make way for ours.
    IF to_regclass('schedule_backups') IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_attribute
        WHERE attrelid = to_regclass('schedule_backups') AND attname = 'snapshot_id'
    ) THEN
        ALTER TABLE schedule_backups RENAME TO wise_schedule_backups;
        FOR step IN
            SELECT format('ALTER INDEX %I RENAME TO %I', indexname, 'wise_' || indexname)
            FROM pg_indexes WHERE schemaname = 'public' AND tablename = 'wise_schedule_backups'
        LOOP
            EXECUTE step;
        END LOOP;
    END IF;

    FOR step IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgfoid = to_regproc('set_auto_update_time')
            AND tgrelid::regclass::text IN ('servers', 'schedules', 'schedule_log')
        UNION ALL
        -- History outlives its schedule and its server.
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
        FROM pg_constraint
        WHERE contype = 'f' AND confrelid::regclass::text IN ('servers', 'schedules')
            AND conrelid::regclass::text IN (
                'schedule_log', 'schedule_log_historical', 'snapshots', 'schedule_backups',
                'schedule_blocklist'
            )
        UNION ALL
        SELECT 'ALTER TABLE servers RENAME CONSTRAINT servers_name_key TO servers_hostname_key'
        FROM pg_constraint WHERE conrelid = 'servers'::regclass AND conname = 'servers_name_key'
    LOOP
        EXECUTE step;
    END LOOP;
END $$;

ALTER TABLE servers
    DROP CONSTRAINT IF EXISTS servers_ip4_address_key,
    ALTER auto_update_time SET DEFAULT now();

ALTER TABLE schedules
    ADD COLUMN IF NOT EXISTS smart_interval_mask varchar(255),
    ALTER auto_update_time SET DEFAULT now(),
    ALTER schedule_id SET DEFAULT gen_random_uuid(),
    ALTER server_id DROP NOT NULL,
    ALTER interval_mask DROP NOT NULL,
    ALTER first_run_date SET DEFAULT '1000-01-01 00:00:00+00',
    ALTER last_run_date SET DEFAULT '9999-12-31 00:00:00+00';
-- In a zone further east, the date that Wise's Cicada uses for "never" would be in the year 10000.
UPDATE schedules SET last_run_date = DEFAULT WHERE last_run_date > '9999-12-31 00:00:00+00';

ALTER TABLE schedule_log
    ALTER schedule_log_id SET DEFAULT gen_random_uuid(),
    ALTER auto_update_time SET DEFAULT now(),
    ALTER error_detail DROP DEFAULT;
ALTER TABLE schedule_log_historical
    ALTER schedule_log_id SET DEFAULT gen_random_uuid(),
    ALTER auto_update_time SET DEFAULT now();
ALTER TABLE IF EXISTS snapshots ALTER snapshot_timestamp SET DEFAULT now();
ALTER TABLE IF EXISTS schedule_blocklist ALTER "timestamp" SET DEFAULT now();

DROP INDEX IF EXISTS schedules_adhoc_execute_idx, schedules_is_enabled_idx,
    schedules_schedule_group_id_idx, schedule_log_schedule_id_idx;
ALTER INDEX IF EXISTS schedules_server_id_idx RENAME TO schedules_by_server;
ALTER INDEX IF EXISTS schedule_log_schedule_id_start_time_idx RENAME TO schedule_log_by_schedule;
CREATE INDEX IF NOT EXISTS schedules_by_server ON schedules (server_id);
CREATE INDEX IF NOT EXISTS schedule_log_by_schedule ON schedule_log (schedule_id, start_time);
