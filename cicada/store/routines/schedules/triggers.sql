-- What follows from a change to a schedule, whether a command or plain SQL made it.

CREATE OR REPLACE FUNCTION cicada_wake(node integer) RETURNS void LANGUAGE sql AS $$
    SELECT pg_notify('cicada_' || node, '') WHERE node IS NOT NULL
$$;

-- The nodes or workers that may run a schedule.
CREATE OR REPLACE FUNCTION cicada_wake_for(schedule varchar) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_wake(server_id),
        CASE WHEN task_type IS NOT NULL THEN pg_notify('cicada_tasks', '') END
    FROM schedule_cursors WHERE schedule_id = schedule;
    PERFORM cicada_wake(v.server_id) FROM schedule_cursors c, servers v
    WHERE c.schedule_id = schedule AND c.pool IS NOT NULL AND v.tags @> c.pool;
END $$;

-- Null if this minute's tick is accounted for already, under an earlier schedule of this id. Null
-- too for imports and their kin, which say so with: SET LOCAL cicada.grace = off
CREATE OR REPLACE FUNCTION cicada_grace_minute(schedule text) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    this_minute timestamptz := date_trunc('minute', clock_timestamp());
BEGIN
    IF current_setting('cicada.grace', true) = 'off' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT this_minute WHERE NOT EXISTS (
        SELECT FROM retired_cursors WHERE schedule_id = schedule AND last_tick >= this_minute
    ));
END $$;

-- With catch_up=all, a schedule that has had no tick yet begins at its first_run_date, or just
-- after the last tick that an earlier schedule of its id accounted for.
CREATE OR REPLACE FUNCTION cicada_backlog_from(schedule schedules) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (schedule.catch_up = 'all' AND cicada_date(schedule.first_run_date) < now()) IS NOT TRUE
        OR schedule.interval_mask ILIKE '%@reboot%'
    THEN
        RETURN NULL;
    END IF;
    RETURN greatest(schedule.first_run_date, (
        SELECT last_tick + interval '1 microsecond' FROM retired_cursors
        WHERE schedule_id = schedule.schedule_id
    ));
END $$;

-- Ends the timing that `was` describes. Every tick is accounted for: SQL can't read a mask, so
-- the old timing is kept until an agent has recorded whatever ticks it left overdue.
CREATE OR REPLACE FUNCTION cicada_retime(
    was schedules, zone text, becomes schedules, only_slot integer DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Locked first, so that "now" is later than any tick that an agent has claimed.
    PERFORM FROM schedule_cursors
    WHERE schedule_id = was.schedule_id AND slot = coalesce(only_slot, slot) FOR NO KEY UPDATE;
    UPDATE schedule_cursors SET
        superseded = CASE
            -- A backlog that has not begun is only being put differently.
            WHEN last_tick IS NULL
                AND coalesce(cicada_backlog_from(was), cicada_backlog_from(becomes)) IS NOT NULL
                THEN '[]'
            WHEN ticks_from IS NULL OR next_tick > clock_timestamp() THEN superseded
            ELSE superseded || jsonb_build_object(
                'mask', coalesce(was.smart_interval_mask, was.interval_mask, '@manual'),
                'zone', zone,
                'first_run_date', cicada_date(least(was.first_run_date, '9998-12-31+00')),
                'last_run_date', cicada_date(greatest(was.last_run_date, '1001-01-01+00')),
                'since', ticks_from,
                'until', clock_timestamp()
            )
        END,
        ticks_from = CASE WHEN becomes.is_enabled <> 0 AND is_in_use THEN coalesce(
            CASE WHEN last_tick IS NULL THEN cicada_backlog_from(becomes) END, clock_timestamp()
        ) END,
        next_tick = NULL, due_at = '-infinity', revision = DEFAULT
    WHERE schedule_id = was.schedule_id AND slot = coalesce(only_slot, slot);
END $$;

-- One spelling for each value, so that SQL and Python read it alike.
CREATE OR REPLACE FUNCTION cicada_tidy_schedule() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.interval_mask := nullif(NEW.interval_mask, '');
    NEW.smart_interval_mask := nullif(NEW.smart_interval_mask, '');
    NEW.timezone := nullif(btrim(NEW.timezone), '');
    NEW.catch_up := lower(btrim(NEW.catch_up));
    NEW.overlap := lower(btrim(NEW.overlap));
    NEW.run_after := nullif(NEW.run_after, '{}');
    NEW.tags := nullif(NEW.tags, '{}');
    NEW.env := nullif(nullif(NEW.env, '{}'), 'null');
    IF NEW.paused_at < '1001-01-01+00' THEN
        NEW.paused_at := '1001-01-01+00';
    END IF;
    IF NEW.paused_until < '1001-01-01+00' THEN
        NEW.paused_until := '1001-01-01+00';
    END IF;
    NEW.server_tags := nullif(NEW.server_tags, '{}');
    NEW.run_on := lower(btrim(NEW.run_on));
    NEW.task_type := nullif(btrim(NEW.task_type), '');
    NEW.data := nullif(NEW.data, 'null');
    IF TG_OP = 'UPDATE' AND (NEW.task_type IS NULL) <> (OLD.task_type IS NULL) THEN
        -- It changes kind, and sheds what it had only as the other kind.
        NEW.on_lost := nullif(NEW.on_lost, OLD.on_lost);
        IF NEW.task_type IS NOT NULL THEN
            NEW.exec_command := nullif(NEW.exec_command, OLD.exec_command);
            NEW.parameters := nullif(NEW.parameters, OLD.parameters);
            NEW.server_id := nullif(NEW.server_id, OLD.server_id);
            NEW.server_tags := nullif(NEW.server_tags, OLD.server_tags);
        ELSE
            NEW.data := nullif(NEW.data, OLD.data);
        END IF;
    END IF;
    IF NEW.task_type IS NOT NULL THEN
        NEW.exec_command := coalesce(NEW.exec_command, '');
    END IF;
    NEW.on_lost := coalesce(
        lower(btrim(NEW.on_lost)), CASE WHEN NEW.task_type IS NULL THEN 'report' ELSE 'rerun' END
    );
    -- Each of these two takes the other's place.
    IF TG_OP = 'UPDATE' AND NEW.server_id IS NOT NULL AND NEW.server_tags IS NOT NULL THEN
        IF OLD.server_tags IS NULL AND NEW.server_id = OLD.server_id THEN
            NEW.server_id := NULL;
        ELSIF OLD.server_id IS NULL AND NEW.server_tags = OLD.server_tags THEN
            NEW.server_tags := NULL;
        END IF;
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_created() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    of_type text := cicada_task_type(NEW);
    grace timestamptz := CASE
        WHEN NEW.is_enabled <> 0 AND of_type IS NULL THEN cicada_grace_minute(NEW.schedule_id)
    END;
BEGIN
    INSERT INTO schedule_cursors
        (schedule_id, server_id, offline_on, ticks_from, grace_minute, task_type)
    VALUES (
        NEW.schedule_id,
        NEW.server_id,
        CASE WHEN NEW.run_offline = 1 THEN NEW.server_id END,
        CASE WHEN NEW.is_enabled <> 0
            THEN coalesce(cicada_backlog_from(NEW), clock_timestamp()) END,
        grace,
        of_type
    );
    IF of_type IS NOT NULL THEN
        NOTIFY cicada_tasks;
    ELSIF NEW.server_id IS NULL THEN
        PERFORM cicada_place(NEW, NEW);
        UPDATE schedule_cursors SET grace_minute = grace, superseded = '[]'
        WHERE schedule_id = NEW.schedule_id;
    END IF;
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_zone(schedule schedules) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        schedule.timezone, (SELECT timezone FROM servers WHERE server_id = schedule.server_id),
        'UTC'
    )
$$;

CREATE OR REPLACE FUNCTION cicada_is_retimed(was schedules, becomes schedules) RETURNS boolean
LANGUAGE sql AS $$
    SELECT (
        was.is_enabled <> 0, cicada_zone(was), was.interval_mask, was.smart_interval_mask,
        was.first_run_date
    ) IS DISTINCT FROM (
        becomes.is_enabled <> 0, cicada_zone(becomes), becomes.interval_mask,
        becomes.smart_interval_mask, becomes.first_run_date
    )
    -- Extending dates that have run out does not bring back the ticks in between.
    OR was.last_run_date < clock_timestamp() AND becomes.last_run_date > was.last_run_date
    -- The new node's last boot is none of this schedule's.
    OR was.interval_mask ILIKE '%@reboot%' AND becomes.server_id IS DISTINCT FROM was.server_id
    OR cicada_backlog_from(was) IS DISTINCT FROM cicada_backlog_from(becomes) AND EXISTS (
        SELECT FROM schedule_cursors WHERE schedule_id = was.schedule_id AND last_tick IS NULL
    )
$$;

CREATE OR REPLACE FUNCTION cicada_schedule_edited() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    was_enabled boolean := OLD.is_enabled <> 0;
    now_enabled boolean := NEW.is_enabled <> 0;
    is_moved boolean := (NEW.server_id, NEW.server_tags, NEW.run_on, NEW.task_type)
        IS DISTINCT FROM (OLD.server_id, OLD.server_tags, OLD.run_on, OLD.task_type);
    pause_changed boolean :=
        (OLD.paused_at, OLD.paused_until) IS DISTINCT FROM (NEW.paused_at, NEW.paused_until);
BEGIN
    IF NEW.schedule_id <> OLD.schedule_id THEN
        UPDATE active_runs SET schedule_id = NEW.schedule_id WHERE schedule_id = OLD.schedule_id;
        UPDATE upstream_successes SET schedule_id = NEW.schedule_id
        WHERE schedule_id = OLD.schedule_id;
        OLD.schedule_id := NEW.schedule_id;
    END IF;
    IF cicada_is_retimed(OLD, NEW) THEN
        PERFORM cicada_retime(OLD, cicada_zone(OLD), NEW);
    END IF;
    IF NEW.schedule_order <> OLD.schedule_order THEN
        UPDATE active_runs SET start_order = NEW.schedule_order WHERE schedule_id = NEW.schedule_id;
    END IF;
    IF is_moved OR NEW.run_offline <> OLD.run_offline THEN
        PERFORM cicada_place(OLD, NEW);
    END IF;

    UPDATE schedule_cursors SET
        grace_minute = CASE
            WHEN task_type IS NOT NULL THEN NULL
            WHEN now_enabled AND NOT was_enabled THEN cicada_grace_minute(NEW.schedule_id)
            WHEN now_enabled AND NOT is_moved AND NOT pause_changed THEN grace_minute
        END,
        -- Time spent paused is never caught up.
        pauses = CASE WHEN pause_changed AND cicada_date(OLD.paused_at) < clock_timestamp()
            THEN pauses || jsonb_build_array(jsonb_build_array(
                OLD.paused_at, greatest(OLD.paused_at, least(OLD.paused_until, clock_timestamp()))
            ))
            ELSE pauses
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
        DELETE FROM upstream_successes WHERE schedule_id = NEW.schedule_id;
    ELSIF pause_changed AND NEW.paused_at <= clock_timestamp() AND NEW.catch_up = 'skip' THEN
        -- Retries, and ticks that are to be caught up, wait for the pause to end.
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = NEW.schedule_id AND origin = 'tick' AND attempt = 1
            ),
            'paused'
        );
    END IF;
    PERFORM cicada_wake_for(NEW.schedule_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_withdraw(
        ARRAY(SELECT run_id FROM active_runs WHERE schedule_id = OLD.schedule_id), 'changed'
    );
    DELETE FROM upstream_successes WHERE schedule_id = OLD.schedule_id;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_adhoc_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_wake_for(NEW.schedule_id);
    RETURN NULL;
END $$;

-- The flag is aimed here and now, at the runs that are going, so it never hits a later one.
CREATE OR REPLACE FUNCTION cicada_abort_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET stop_cause = 'aborted'
    WHERE schedule_id = NEW.schedule_id AND started_at IS NOT NULL;
    -- Second, so that it also finds the retry of a run that ended a moment ago.
    DELETE FROM active_runs
    WHERE schedule_id = NEW.schedule_id AND started_at IS NULL AND (attempt > 1 OR origin = 'redo');
    PERFORM cicada_wake(server_id) FROM active_runs WHERE schedule_id = NEW.schedule_id;
    PERFORM cicada_wake_for(NEW.schedule_id);
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS tidy ON schedules;
CREATE TRIGGER tidy BEFORE INSERT OR UPDATE OF
    interval_mask, smart_interval_mask, timezone, catch_up, overlap, run_after, tags, env,
    paused_at, paused_until, server_id, server_tags, run_on, on_lost, task_type, data
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_tidy_schedule();

DROP TRIGGER IF EXISTS created ON schedules;
CREATE TRIGGER created AFTER INSERT ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_schedule_created();

-- Every column that can change a schedule's ticks or make it invalid. Agents write none of them.
DROP TRIGGER IF EXISTS edited ON schedules;
CREATE TRIGGER edited AFTER UPDATE OF
    schedule_id, server_id, is_async, is_enabled, interval_mask, smart_interval_mask,
    first_run_date, last_run_date, exec_command, parameters, timezone, delay, first_run_at,
    catch_up, overlap, timeout, retries, retry_wait, run_after, shell, env, env_file, working_dir,
    run_as, stdin, tags, paused_at, paused_until, server_tags, run_on, on_lost, run_offline,
    schedule_order, task_type, data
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
