-- What follows from a change to a server or to the log.

CREATE OR REPLACE FUNCTION cicada_stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.auto_update_time := now();
    RETURN NEW;
END $$;

DROP TRIGGER IF EXISTS stamp ON servers;
CREATE TRIGGER stamp BEFORE UPDATE ON servers FOR EACH ROW EXECUTE FUNCTION cicada_stamp();
DROP TRIGGER IF EXISTS stamp ON schedules;
CREATE TRIGGER stamp BEFORE UPDATE ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_stamp();
DROP TRIGGER IF EXISTS stamp ON schedule_log;
CREATE TRIGGER stamp BEFORE UPDATE ON schedule_log FOR EACH ROW EXECUTE FUNCTION cicada_stamp();

-- For SQL that writes only the columns of Wise's Cicada.
CREATE OR REPLACE FUNCTION cicada_derive_status() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.status := CASE
        WHEN NEW.returncode = 0 THEN 'succeeded'
        WHEN NEW.error_detail = 'Cicada abort_running' THEN 'aborted'
        ELSE 'failed'
    END;
    RETURN NEW;
END $$;

DROP TRIGGER IF EXISTS derive_status ON schedule_log;
CREATE TRIGGER derive_status BEFORE INSERT OR UPDATE ON schedule_log
    FOR EACH ROW WHEN (NEW.status = 'running' AND NEW.end_time IS NOT NULL)
    EXECUTE FUNCTION cicada_derive_status();

CREATE OR REPLACE FUNCTION cicada_server_edited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Before its first zone is known, no agent has read the server's masks in another.
    IF NEW.timezone <> OLD.timezone THEN
        PERFORM cicada_retime(s, OLD.timezone, s)
        FROM schedules s WHERE server_id = NEW.server_id AND timezone IS NULL;
    END IF;
    UPDATE schedule_cursors SET due_at = '-infinity', revision = DEFAULT
    WHERE server_id = NEW.server_id;
    IF NEW.is_enabled <> 1 THEN
        UPDATE active_runs SET server_id = NULL, open_at = now()
        WHERE server_id = NEW.server_id AND started_at IS NULL AND pool IS NOT NULL;
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs r JOIN schedules s USING (schedule_id)
                WHERE r.server_id = NEW.server_id AND origin = 'tick' AND attempt = 1
                    AND catch_up = 'skip'
            ),
            'server_disabled'
        );
    END IF;
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS edited ON servers;
CREATE TRIGGER edited AFTER UPDATE ON servers
    FOR EACH ROW
    WHEN (
        (OLD.is_enabled, OLD.timezone, OLD.max_jobs)
        IS DISTINCT FROM (NEW.is_enabled, NEW.timezone, NEW.max_jobs)
    )
    EXECUTE FUNCTION cicada_server_edited();

-- SQL_ASCII stores any bytes. A row that is not UTF-8 would fail the whole of its node's poll.
CREATE OR REPLACE FUNCTION cicada_require_utf8() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM convert_from(convert_to(NEW::text, 'SQL_ASCII'), 'UTF8');
    RETURN NEW;
END $$;

DO $$
BEGIN
    DROP TRIGGER IF EXISTS require_utf8 ON schedules;
    IF getdatabaseencoding() = 'SQL_ASCII' THEN
        CREATE TRIGGER require_utf8 BEFORE INSERT OR UPDATE ON schedules
            FOR EACH ROW EXECUTE FUNCTION cicada_require_utf8();
    END IF;
END $$;
