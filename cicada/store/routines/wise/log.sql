-- Rows of `schedule_log` that are written the way Wise's Cicada writes them.

-- Whether Wise's agent logged this run. That agent logs no tick, and its ids are UUIDs of version
-- 1.
CREATE OR REPLACE FUNCTION cicada_is_wises(run schedule_log) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT run.scheduled_for IS NULL AND run.attempt = 1
        AND run.schedule_log_id LIKE '________-____-1___-____-____________'
$$;

-- Works out the status for SQL that writes only the columns of Wise's Cicada.
CREATE OR REPLACE FUNCTION cicada_derive_status() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.status := CASE
        WHEN NEW.returncode = 0 THEN 'succeeded'
        WHEN NEW.error_detail = 'Cicada abort_running' THEN 'aborted'
        ELSE 'failed'
    END;
    RETURN NEW;
END $$;

CREATE TRIGGER derive_status BEFORE INSERT OR UPDATE ON schedule_log
    FOR EACH ROW WHEN (NEW.status = 'running' AND NEW.end_time IS NOT NULL)
    EXECUTE FUNCTION cicada_derive_status();

-- A run was given up for lost, and Wise's agent has logged its result after all.
CREATE TRIGGER wise_run_found BEFORE UPDATE OF returncode ON schedule_log
    FOR EACH ROW WHEN (OLD.status = 'lost' AND NEW.status = 'lost' AND NEW.returncode <> 999)
    EXECUTE FUNCTION cicada_derive_status();
