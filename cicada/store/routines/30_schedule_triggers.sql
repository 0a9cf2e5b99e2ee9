-- What follows from a change to a schedule, whether a command or plain SQL made it.

CREATE OR REPLACE FUNCTION cicada_wake(node integer) RETURNS void LANGUAGE sql AS $$
    SELECT pg_notify('cicada_' || node, '') WHERE node IS NOT NULL
$$;

-- Null if this minute's tick has run already, under a schedule since deleted and made again.
CREATE OR REPLACE FUNCTION cicada_grace_minute(schedule text) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    this_minute timestamptz := date_trunc('minute', clock_timestamp());
BEGIN
    RETURN (SELECT this_minute WHERE NOT EXISTS (
        SELECT FROM schedule_log
        WHERE schedule_id = schedule AND start_time >= this_minute AND scheduled_for >= this_minute
    ));
END $$;

-- Ends the timing that `was` describes. Every tick is accounted for: SQL can't read a mask, so
-- the old timing is kept until an agent has recorded whatever ticks it left overdue.
CREATE OR REPLACE FUNCTION cicada_retime(was schedules, zone text, stays_enabled boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Locked first, so that "now" is later than any tick that an agent has claimed.
    PERFORM FROM schedule_cursors WHERE schedule_id = was.schedule_id FOR NO KEY UPDATE;
    UPDATE schedule_cursors SET
        superseded = CASE
            WHEN ticks_from IS NULL OR next_tick > clock_timestamp() THEN superseded
            ELSE superseded || jsonb_build_object(
                'mask', coalesce(nullif(was.smart_interval_mask, ''), was.interval_mask),
                'zone', zone,
                'first_run_date', cicada_date(least(was.first_run_date, '9998-12-31+00')),
                'last_run_date', cicada_date(greatest(was.last_run_date, '1001-01-01+00')),
                'since', ticks_from,
                'until', clock_timestamp()
            )
        END,
        ticks_from = CASE WHEN stays_enabled THEN clock_timestamp() END,
        next_tick = NULL, due_at = '-infinity', revision = DEFAULT
    WHERE schedule_id = was.schedule_id;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_created() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO schedule_cursors (schedule_id, server_id, ticks_from, grace_minute)
    VALUES (
        NEW.schedule_id,
        NEW.server_id,
        CASE WHEN NEW.is_enabled <> 0 THEN clock_timestamp() END,
        CASE WHEN NEW.is_enabled <> 0 THEN cicada_grace_minute(NEW.schedule_id) END
    );
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_edited() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    old_zone text := (SELECT timezone FROM servers WHERE server_id = OLD.server_id);
    new_zone text := (SELECT timezone FROM servers WHERE server_id = NEW.server_id);
    was_enabled boolean := OLD.is_enabled <> 0;
    now_enabled boolean := NEW.is_enabled <> 0;
BEGIN
    IF NEW.schedule_id <> OLD.schedule_id THEN
        UPDATE active_runs SET schedule_id = NEW.schedule_id WHERE schedule_id = OLD.schedule_id;
        OLD.schedule_id := NEW.schedule_id;
    END IF;

    IF (was_enabled, old_zone, OLD.interval_mask, OLD.smart_interval_mask, OLD.first_run_date)
        IS DISTINCT FROM
        (now_enabled, new_zone, NEW.interval_mask, NEW.smart_interval_mask, NEW.first_run_date)
        -- Extending dates that have run out does not bring back the ticks in between.
        OR (OLD.last_run_date < clock_timestamp() AND NEW.last_run_date > OLD.last_run_date)
    THEN
        PERFORM cicada_retime(OLD, old_zone, now_enabled);
    END IF;

    UPDATE schedule_cursors SET
        server_id = NEW.server_id,
        grace_minute = CASE
            WHEN now_enabled AND NOT was_enabled THEN cicada_grace_minute(NEW.schedule_id)
            WHEN now_enabled AND NEW.server_id = OLD.server_id THEN grace_minute
        END,
        due_at = '-infinity', revision = DEFAULT
    WHERE schedule_id = NEW.schedule_id;

    IF was_enabled AND NOT now_enabled THEN
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = NEW.schedule_id AND origin = 'tick'
            ),
            'changed'
        );
    END IF;
    IF NEW.server_id <> OLD.server_id THEN
        UPDATE active_runs SET server_id = NEW.server_id, chain = NULL
        WHERE schedule_id = NEW.schedule_id AND started_at IS NULL AND origin <> 'exec';
    END IF;
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_withdraw(
        ARRAY(SELECT run_id FROM active_runs WHERE schedule_id = OLD.schedule_id), 'changed'
    );
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_adhoc_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

-- The flag is aimed here and now, at the runs that are going, so it never hits a later one.
CREATE OR REPLACE FUNCTION cicada_abort_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET abort_requested = true
    WHERE schedule_id = NEW.schedule_id AND started_at IS NOT NULL;
    PERFORM cicada_wake(server_id) FROM active_runs WHERE schedule_id = NEW.schedule_id;
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS created ON schedules;
CREATE TRIGGER created AFTER INSERT ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_schedule_created();

-- Every column that can change a schedule's ticks or make it invalid. Agents write none of them.
DROP TRIGGER IF EXISTS edited ON schedules;
CREATE TRIGGER edited AFTER UPDATE OF
    schedule_id, server_id, is_async, is_enabled, interval_mask, smart_interval_mask,
    first_run_date, last_run_date, exec_command, parameters
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_schedule_edited();

DROP TRIGGER IF EXISTS deleted ON schedules;
CREATE TRIGGER deleted AFTER DELETE ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_schedule_deleted();

DROP TRIGGER IF EXISTS adhoc_requested ON schedules;
CREATE TRIGGER adhoc_requested AFTER UPDATE OF adhoc_execute ON schedules
    FOR EACH ROW WHEN (NEW.adhoc_execute = 1) EXECUTE FUNCTION cicada_adhoc_requested();

DROP TRIGGER IF EXISTS abort_requested ON schedules;
CREATE TRIGGER abort_requested AFTER UPDATE OF abort_running ON schedules
    FOR EACH ROW WHEN (NEW.abort_running = 1) EXECUTE FUNCTION cicada_abort_requested();
