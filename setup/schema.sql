-- Cicada's schema, for an empty database. As the database's owner, run:
--   psql --dbname=db_cicada --username=cicada --file=setup/schema.sql
-- `cicada init_db` does the same, and also upgrades. `make schema` writes this file
-- from cicada/store/migrations/ and cicada/store/routines/: edit those.

BEGIN;
SET LOCAL search_path = public;

-- The tables. `servers`, `schedules` and the two logs begin with the columns of Wise's Cicada,
-- in its order.

DO $$
BEGIN
    IF getdatabaseencoding() NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE EXCEPTION 'Encoding % cannot hold what jobs print. Create the database as UTF8.',
            getdatabaseencoding();
    END IF;
END $$;

CREATE TABLE cicada_schema (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    version integer NOT NULL,
    -- The oldest schema version whose programs still work with this one.
    oldest_program integer NOT NULL,
    -- Tells a node which of the runs in its state folder belong to this database.
    fleet_id text NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO cicada_schema (version, oldest_program) VALUES (1, 1);

CREATE TABLE servers (
    server_id serial PRIMARY KEY,
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    hostname varchar(255) NOT NULL UNIQUE,
    fqdn varchar(255) NOT NULL,
    ip4_address varchar(255) NOT NULL,
    is_enabled smallint NOT NULL DEFAULT 0,
    -- As the node last reported it.
    timezone text,
    tags text[] NOT NULL DEFAULT '{}',
    max_jobs integer CHECK (max_jobs > 0)
);

-- Apart from `servers`, so that a person's lock or edit never meets a heartbeat.
CREATE TABLE agents (
    server_id integer PRIMARY KEY REFERENCES servers ON DELETE CASCADE,
    machine_key text NOT NULL,
    last_seen timestamptz,
    version text,
    boot_id text,
    booted_at timestamptz,
    -- It concerns only an agent that was at work by then.
    stop_requested_at timestamptz
) WITH (fillfactor = 50);

-- No CHECK constraints: a value that SQL got wrong is reported on its own schedule.
CREATE TABLE schedules (
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    schedule_id varchar(255) PRIMARY KEY DEFAULT gen_random_uuid(),
    schedule_description varchar(1024),
    server_id integer NOT NULL REFERENCES servers,
    schedule_order integer NOT NULL DEFAULT 1,
    is_async smallint NOT NULL DEFAULT 1,
    is_enabled smallint NOT NULL DEFAULT 0,
    adhoc_execute smallint NOT NULL DEFAULT 0,
    is_running smallint NOT NULL DEFAULT 0,
    abort_running smallint NOT NULL DEFAULT 0,
    interval_mask varchar(255),
    smart_interval_mask varchar(255),
    first_run_date timestamptz NOT NULL DEFAULT '1000-01-01 00:00:00+00',
    last_run_date timestamptz NOT NULL DEFAULT '9999-12-31 23:59:59.999+00',
    exec_command varchar NOT NULL,
    parameters varchar,
    adhoc_parameters varchar,
    schedule_group_id integer,
    timezone text,
    delay interval NOT NULL DEFAULT '0',
    first_run_at timestamptz,
    catch_up text NOT NULL DEFAULT 'skip',
    overlap text NOT NULL DEFAULT 'skip',
    timeout interval,
    retries integer NOT NULL DEFAULT 0,
    retry_wait interval NOT NULL DEFAULT '5 minutes',
    run_after text[],
    shell text,
    env jsonb,
    env_file text,
    working_dir text,
    run_as text,
    stdin text,
    tags text[],
    paused_at timestamptz,
    paused_until timestamptz,
    paused_by text,
    pause_reason text
);
CREATE INDEX schedules_by_server ON schedules (server_id);
CREATE INDEX schedules_flagged ON schedules (server_id)
    WHERE adhoc_execute = 1 OR abort_running = 1 OR is_running = 1;

CREATE TABLE schedule_log (
    schedule_log_id varchar(64) PRIMARY KEY DEFAULT gen_random_uuid(),
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    server_id integer NOT NULL,
    schedule_id varchar(255) NOT NULL,
    full_command varchar NOT NULL,
    start_time timestamptz NOT NULL,
    end_time timestamptz,
    returncode integer,
    error_detail varchar(255),
    scheduled_for timestamptz,
    attempt integer NOT NULL DEFAULT 1,
    status text NOT NULL DEFAULT 'running',
    cpu_seconds double precision,
    max_rss_bytes bigint,
    -- All that the job wrote, kept or not.
    output_bytes bigint,
    -- What it was given in place of the schedule's parameters, for `retry_run`.
    adhoc_parameters varchar
);
CREATE INDEX schedule_log_by_schedule ON schedule_log (schedule_id, start_time);
CREATE INDEX schedule_log_by_start ON schedule_log (start_time);

CREATE TABLE schedule_log_historical (
    LIKE schedule_log INCLUDING DEFAULTS,
    PRIMARY KEY (schedule_log_id)
);

CREATE TABLE run_output (
    run_id varchar(64) NOT NULL,
    byte_offset bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (run_id, byte_offset)
);

CREATE TABLE skipped_ticks (
    skip_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL DEFAULT 0,
    server_id integer,
    first_tick timestamptz NOT NULL,
    last_tick timestamptz NOT NULL,
    tick_count bigint NOT NULL,
    reason text NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX skipped_ticks_by_schedule ON skipped_ticks (schedule_id, slot, first_tick);

-- How far each schedule's ticks are accounted for. Triggers make the rows, and agents move them.
CREATE TABLE schedule_cursors (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    -- Runs in one slot do not overlap. A schedule with a server_id has only slot 0.
    slot integer NOT NULL DEFAULT 0,
    server_id integer,
    -- Changes with every write, so that a plan made from an older reading is refused.
    revision bigint GENERATED ALWAYS AS IDENTITY,
    -- When the present timing came into force. Null while the schedule is disabled.
    ticks_from timestamptz,
    -- The minute of creation or enabling, whose cron tick a pass in that minute may still run.
    grace_minute timestamptz,
    -- Earlier timings that may have ticks nobody has accounted for yet.
    superseded jsonb NOT NULL DEFAULT '[]',
    -- Pauses that have ended, as [from, until], until the cursor has passed them.
    pauses jsonb NOT NULL DEFAULT '[]',
    last_tick timestamptz,
    next_tick timestamptz,
    -- When its agent next has to look at it.
    due_at timestamptz DEFAULT '-infinity',
    -- How long before that an agent started by cron stays for it.
    stay_seconds smallint NOT NULL DEFAULT 0,
    -- A backlog waits here, not in `active_runs`: it is not due while one of its ticks waits there.
    holds_back boolean NOT NULL DEFAULT false,
    problem text,
    PRIMARY KEY (schedule_id, slot)
);
CREATE INDEX schedule_cursors_due ON schedule_cursors (server_id, due_at);
CREATE INDEX schedule_cursors_in_grace ON schedule_cursors (server_id, grace_minute)
    WHERE grace_minute IS NOT NULL;

-- What is waiting or running. It has no foreign keys, since a run outlives its schedule.
CREATE TABLE active_runs (
    run_id varchar(64) PRIMARY KEY DEFAULT gen_random_uuid(),
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL DEFAULT 0,
    server_id integer,
    -- Why it runs: 'tick', 'flag' (adhoc_execute), 'request' (run_schedule),
    -- 'exec' (exec_schedule), 'redo' (a past tick again). A retry keeps its first attempt's.
    origin text NOT NULL,
    scheduled_for timestamptz,
    attempt integer NOT NULL DEFAULT 1,
    retries_used integer NOT NULL DEFAULT 0,
    -- If set, in place of the schedule's parameters.
    adhoc_parameters varchar,
    -- What to run and how, fixed as it starts, so that what runs is what the log says.
    command varchar,
    parameters varchar,
    options json,
    is_exclusive boolean NOT NULL DEFAULT true,
    -- The sync runs that one pass entered share this, and run one at a time.
    chain uuid,
    not_before timestamptz NOT NULL DEFAULT now(),
    -- Null while it waits.
    started_at timestamptz,
    boot_id text,
    -- The keeper is known to have a record of it.
    is_launched boolean NOT NULL DEFAULT false,
    -- Why its job is to be stopped: 'aborted' or 'replaced'.
    stop_cause text
);
-- No overlap.
CREATE UNIQUE INDEX active_runs_one_a_slot ON active_runs (schedule_id, slot)
    WHERE started_at IS NOT NULL AND is_exclusive;
CREATE INDEX active_runs_by_schedule ON active_runs (schedule_id, started_at);
CREATE INDEX active_runs_by_server ON active_runs (server_id, started_at);
CREATE INDEX active_runs_by_chain ON active_runs (chain, started_at) WHERE chain IS NOT NULL;

-- `schedules.run_after` as rows, kept by a trigger.
CREATE TABLE schedule_dependencies (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    upstream_id varchar(255) NOT NULL,
    PRIMARY KEY (schedule_id, upstream_id),
    -- Deferred, so that one transaction can make or delete a whole graph in any order.
    CONSTRAINT run_after_must_name_a_schedule FOREIGN KEY (upstream_id) REFERENCES schedules
        DEFERRABLE INITIALLY DEFERRED
);
CREATE INDEX schedule_dependencies_by_upstream ON schedule_dependencies (upstream_id);

-- Successes that a dependant has yet to follow. Its own node reads and removes them.
CREATE TABLE upstream_successes (
    success_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    server_id integer,
    upstream_id varchar(255) NOT NULL,
    tick timestamptz,
    is_redo boolean NOT NULL
);
CREATE INDEX upstream_successes_by_schedule ON upstream_successes (schedule_id, upstream_id);
CREATE INDEX upstream_successes_by_server ON upstream_successes (server_id);

-- How programs read a schedule.

-- Null for a date that means "not set". Python can't hold all of those.
CREATE OR REPLACE FUNCTION cicada_date(instant timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN instant >= '1001-01-01+00' AND instant < '9999-01-01+00' THEN instant END
$$;

-- Bounded, so that no sum with it overflows. A value at a bound shows as invalid.
CREATE OR REPLACE FUNCTION cicada_seconds(duration interval) RETURNS double precision
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN duration < '0' THEN -1
        WHEN duration > '200 years' THEN 200 * 365.25 * 86400
        ELSE extract(epoch FROM duration)
    END::double precision
$$;

CREATE OR REPLACE FUNCTION cicada_is_paused(since timestamptz, until timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (since <= now() AND (until > now() OR until IS NULL)) IS TRUE
$$;

-- Python can't parse very deep JSON or a very long number, and one such value would fail its
-- node's whole poll. What stands in for it shows as invalid.
CREATE OR REPLACE FUNCTION cicada_env(env jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN env @? 'strict $.**{2}' OR env @? 'strict $.** ? (@ > 1e100 || @ < -1e100)'
        THEN '{"": []}' ELSE env
    END
$$;

CREATE OR REPLACE VIEW schedule_definitions AS
SELECT
    auto_update_time, schedule_id, schedule_description, server_id, schedule_order, is_async,
    is_enabled, adhoc_execute, is_running, abort_running, interval_mask, smart_interval_mask,
    -- A start at the end of time, or an end at its start, still means "never".
    cicada_date(least(first_run_date, '9998-12-31+00')) AS first_run_date,
    cicada_date(greatest(last_run_date, '1001-01-01+00')) AS last_run_date,
    exec_command, parameters, adhoc_parameters, schedule_group_id,
    timezone, cicada_seconds(delay) AS delay, cicada_date(first_run_at) AS first_run_at, catch_up,
    overlap, cicada_seconds(timeout) AS timeout, retries, cicada_seconds(retry_wait) AS retry_wait,
    run_after, shell, cicada_env(env) AS env, env_file, working_dir, run_as, stdin, tags,
    cicada_date(paused_at) AS paused_at, cicada_date(paused_until) AS paused_until, paused_by,
    pause_reason
FROM schedules;

-- Recording ticks that did not run.

-- `previous` is the tick just before these. If it was skipped for the same reason, its row grows.
CREATE OR REPLACE FUNCTION cicada_skip(
    schedule text, in_slot integer, node integer,
    first timestamptz, last timestamptz, how_many bigint, why text, previous timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE skipped_ticks SET last_tick = last, tick_count = tick_count + how_many
    WHERE skip_id = (
        SELECT skip_id FROM skipped_ticks WHERE skip_id = (
            SELECT skip_id FROM skipped_ticks
            WHERE schedule_id = schedule AND slot = in_slot AND first_tick <= previous
            ORDER BY first_tick DESC LIMIT 1
        )
        FOR NO KEY UPDATE SKIP LOCKED  -- A second row is better than a wait.
    ) AND last_tick = previous AND reason = why AND server_id IS NOT DISTINCT FROM node;
    IF NOT FOUND THEN
        INSERT INTO skipped_ticks
            (schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason)
        VALUES (schedule, in_slot, node, first, last, how_many, why);
    END IF;
END $$;

-- Withdraws runs that still wait. A tick that thus never starts is accounted for as skipped.
CREATE OR REPLACE FUNCTION cicada_withdraw(run_ids varchar[], why text) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
    withdrawn integer := 0;
BEGIN
    FOR run IN
        DELETE FROM active_runs WHERE run_id = ANY (run_ids) AND started_at IS NULL RETURNING *
    LOOP
        withdrawn := withdrawn + 1;
        IF run.origin = 'tick' AND run.attempt = 1 AND run.scheduled_for IS NOT NULL THEN
            PERFORM cicada_skip(
                run.schedule_id, run.slot, run.server_id,
                run.scheduled_for, run.scheduled_for, 1, why, NULL
            );
        END IF;
    END LOOP;
    RETURN withdrawn;
END $$;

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

-- With catch_up=all, a schedule that has had no tick yet begins at its first_run_date.
CREATE OR REPLACE FUNCTION cicada_backlog_from(schedule schedules) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN schedule.catch_up = 'all' AND schedule.first_run_date < now()
            AND (schedule.interval_mask ILIKE '%@reboot%') IS NOT TRUE
        THEN cicada_date(schedule.first_run_date)
    END
$$;

-- Ends the timing that `was` describes. Every tick is accounted for: SQL can't read a mask, so
-- the old timing is kept until an agent has recorded whatever ticks it left overdue.
CREATE OR REPLACE FUNCTION cicada_retime(was schedules, zone text, becomes schedules)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Locked first, so that "now" is later than any tick that an agent has claimed.
    PERFORM FROM schedule_cursors WHERE schedule_id = was.schedule_id FOR NO KEY UPDATE;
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
        ticks_from = CASE WHEN becomes.is_enabled <> 0 THEN coalesce(
            CASE WHEN last_tick IS NULL THEN cicada_backlog_from(becomes) END, clock_timestamp()
        ) END,
        next_tick = NULL, due_at = '-infinity', revision = DEFAULT
    WHERE schedule_id = was.schedule_id;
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
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_created() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO schedule_cursors (schedule_id, server_id, ticks_from, grace_minute)
    VALUES (
        NEW.schedule_id,
        NEW.server_id,
        CASE WHEN NEW.is_enabled <> 0 THEN coalesce(cicada_backlog_from(NEW), clock_timestamp()) END,
        CASE WHEN NEW.is_enabled <> 0 THEN cicada_grace_minute(NEW.schedule_id) END
    );
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_zone(schedule schedules) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        schedule.timezone, (SELECT timezone FROM servers WHERE server_id = schedule.server_id), 'UTC'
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
    is_moved boolean := NEW.server_id IS DISTINCT FROM OLD.server_id;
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

    UPDATE schedule_cursors SET
        server_id = NEW.server_id,
        grace_minute = CASE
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
    IF is_moved THEN
        UPDATE active_runs SET server_id = NEW.server_id, chain = NULL
        WHERE schedule_id = NEW.schedule_id AND started_at IS NULL AND origin <> 'exec';
        UPDATE upstream_successes SET server_id = NEW.server_id WHERE schedule_id = NEW.schedule_id;
    END IF;
    PERFORM cicada_wake(NEW.server_id);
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
    PERFORM cicada_wake(NEW.server_id);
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
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS tidy ON schedules;
CREATE TRIGGER tidy BEFORE INSERT OR UPDATE OF
    interval_mask, smart_interval_mask, timezone, catch_up, overlap, run_after, tags, env,
    paused_at, paused_until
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
    run_as, stdin, tags, paused_at, paused_until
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

-- An agent's standing with the database.

-- The start of a new boot is the tick of the node's @reboot schedules.
CREATE OR REPLACE FUNCTION cicada_note_boot(node integer, boot text, uptime double precision)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := now() - make_interval(secs => uptime);
BEGIN
    -- A container has its host's uptime, so a boot never begins before the last one was seen.
    UPDATE agents SET
        boot_id = boot,
        booted_at = CASE WHEN began <= greatest(last_seen, booted_at) THEN now() ELSE began END
    WHERE server_id = node AND boot_id IS DISTINCT FROM boot;
    IF FOUND THEN
        UPDATE schedule_cursors SET due_at = '-infinity', revision = DEFAULT
        WHERE (schedule_id, slot) IN (
            SELECT schedule_id, slot FROM schedule_cursors
            WHERE server_id = node AND due_at IS NULL AND ticks_from IS NOT NULL
            FOR NO KEY UPDATE SKIP LOCKED  -- Whoever edits one marks it too.
        );
    END IF;
END $$;

-- Finds the node, and notes that it is alive. The first machine to come takes a node that was
-- made by SQL. No row: it is not registered.
CREATE OR REPLACE FUNCTION cicada_check_in(
    name text, key text, only_exec boolean, zone text, release text, boot text,
    uptime double precision
) RETURNS TABLE (node integer, is_ours boolean) LANGUAGE plpgsql AS $$
DECLARE
    known_zone text;
BEGIN
    SELECT server_id, timezone INTO node, known_zone FROM servers WHERE hostname = name;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    INSERT INTO agents (server_id, machine_key) VALUES (node, key) ON CONFLICT DO NOTHING;
    is_ours := cicada_holds_node(node, key);
    IF is_ours THEN
        PERFORM cicada_note_boot(node, boot, uptime);
        UPDATE agents SET
            last_seen = CASE WHEN only_exec THEN last_seen ELSE now() END, version = release
        WHERE server_id = node;
    END IF;
    IF is_ours AND zone IS NOT NULL AND zone IS DISTINCT FROM known_zone THEN
        BEGIN
            UPDATE servers SET timezone = zone WHERE server_id = node;
        EXCEPTION WHEN lock_not_available THEN
            NULL;  -- Somebody holds one of its rows. The next check-in tries again.
        END;
    END IF;
    RETURN NEXT;
END $$;

-- False for a machine that has been replaced. It also puts one node's claims and starts in line,
-- and makes a replacement wait for them.
CREATE OR REPLACE FUNCTION cicada_holds_node(node integer, key text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM agents WHERE server_id = node AND machine_key = key FOR NO KEY UPDATE;
    RETURN FOUND;
END $$;

-- From ticks and requests to waiting runs.

-- A tick has found the schedule's last run going, or waiting. `policy` is the schedule's overlap,
-- or 'wait' for a tick that is to be caught up. True if the tick is to wait its turn.
CREATE OR REPLACE FUNCTION cicada_admits(schedule varchar, in_slot integer, policy text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF policy = 'replace' THEN
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = schedule AND slot = in_slot AND origin = 'tick'
                FOR UPDATE SKIP LOCKED
            ),
            'overlap'
        );
        UPDATE active_runs SET stop_cause = 'replaced' WHERE run_id = ANY (ARRAY(
            SELECT run_id FROM active_runs
            WHERE schedule_id = schedule AND slot = in_slot AND started_at IS NOT NULL
                AND stop_cause IS NULL AND origin <> 'redo'
            FOR UPDATE SKIP LOCKED
        ));
        RETURN true;
    END IF;
    -- With 'skip' too, one tick may wait for a past one that a person has asked for again.
    RETURN policy IN ('wait', 'allow') OR NOT EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND slot = in_slot AND CASE
            WHEN started_at IS NULL THEN origin = 'tick' AND (attempt = 1 OR policy = 'skip')
            ELSE policy = 'skip' AND origin <> 'redo'
        END
    );
END $$;

-- Whether the schedule's run began, or is yet to begin, after this tick came due.
CREATE OR REPLACE FUNCTION cicada_is_behind(schedule varchar, in_slot integer, tick timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r JOIN schedules s USING (schedule_id)
        WHERE r.schedule_id = schedule AND r.slot = in_slot AND r.origin = 'tick'
            AND coalesce(r.started_at, 'infinity')
                >= tick + make_interval(secs => cicada_seconds(s.delay))
    );
END $$;

-- No tick starts twice, and every tick is accounted for: a cursor moves only from the revision
-- that the plan was made from, and in the transaction that records what became of its ticks.
CREATE OR REPLACE FUNCTION cicada_claim_ticks(node integer, plans json, new_chain uuid)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    applied integer;
    skips json;
BEGIN
    WITH moved AS (
        UPDATE schedule_cursors c SET
            last_tick = greatest(c.last_tick, p.last_tick),
            next_tick = p.next_tick, due_at = p.due_at, stay_seconds = p.stay_seconds,
            grace_minute = CASE WHEN p.keeps_grace THEN c.grace_minute END,
            ticks_from = CASE
                WHEN p.uses_grace THEN least(c.ticks_from, c.grace_minute) ELSE c.ticks_from
            END,
            pauses = CASE WHEN p.keeps_pauses THEN c.pauses ELSE '[]' END,
            superseded = '[]', holds_back = p.holds_back, problem = p.problem, revision = DEFAULT
        FROM json_to_recordset(plans) AS p (
            schedule_id varchar, slot integer, revision bigint, skips json,
            tick timestamptz, tick_before timestamptz, is_async boolean,
            last_tick timestamptz, next_tick timestamptz, due_at timestamptz,
            policy text, stay_seconds smallint, holds_back boolean, uses_grace boolean,
            keeps_grace boolean, keeps_pauses boolean, problem text
        )
        CROSS JOIN LATERAL (
            SELECT schedule_id, slot FROM schedule_cursors
            WHERE (schedule_id, slot, revision) = (p.schedule_id, p.slot, p.revision)
            FOR NO KEY UPDATE SKIP LOCKED
        ) unchanged
        WHERE (c.schedule_id, c.slot) = (unchanged.schedule_id, unchanged.slot)
        RETURNING p.*, CASE
            WHEN p.tick IS NOT NULL
                AND EXISTS (SELECT FROM active_runs WHERE schedule_id = p.schedule_id OFFSET 0)
            THEN NOT cicada_admits(p.schedule_id, p.slot, CASE
                -- The last tick of a backlog does not replace the one before it.
                WHEN p.holds_back AND cicada_is_behind(p.schedule_id, p.slot, p.tick) THEN 'wait'
                ELSE p.policy
            END)
            ELSE false
        END AS is_overlap
    ), entered AS (
        INSERT INTO active_runs (schedule_id, slot, server_id, origin, scheduled_for, chain)
        SELECT schedule_id, slot, node, 'tick', tick, CASE WHEN NOT is_async THEN new_chain END
        FROM moved WHERE tick IS NOT NULL AND NOT is_overlap
    )
    SELECT count(*), json_agg(moved) FILTER (WHERE moved.skips IS NOT NULL OR is_overlap)
    INTO applied, skips FROM moved;

    PERFORM cicada_skip(
        m.schedule_id, m.slot, node, s.first, s.last, s.tick_count, s.reason, s.previous
    )
    FROM json_to_recordset(skips) AS m (
        schedule_id varchar, slot integer, skips json, tick timestamptz, tick_before timestamptz,
        is_overlap boolean
    )
    CROSS JOIN LATERAL (
        SELECT * FROM json_to_recordset(m.skips) AS (
            first timestamptz, last timestamptz, tick_count bigint, reason text,
            previous timestamptz
        )
        UNION ALL
        SELECT m.tick, m.tick, 1, 'overlap', m.tick_before WHERE m.is_overlap
    ) s
    ORDER BY s.first;
    RETURN applied;
END $$;

-- The schedules whose adhoc_execute needs a run of its own. The flag stays up until a run starts,
-- and a tick that starts first serves for it.
CREATE OR REPLACE FUNCTION cicada_unserved_flags(node integer)
RETURNS TABLE (schedule_id varchar, is_async smallint) LANGUAGE sql STABLE AS $$
    SELECT s.schedule_id, s.is_async FROM schedules s
    WHERE s.server_id = node AND s.adhoc_execute = 1
        AND (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
        AND NOT EXISTS (
            SELECT FROM active_runs r
            WHERE r.schedule_id = s.schedule_id AND CASE
                WHEN r.started_at IS NOT NULL THEN s.overlap <> 'allow'
                WHEN r.origin = 'tick'
                    THEN r.attempt = 1 AND NOT cicada_is_paused(s.paused_at, s.paused_until)
                ELSE r.origin = 'flag' AND r.attempt = 1
            END
        )
        AND NOT EXISTS (
            SELECT FROM schedule_cursors c WHERE c.schedule_id = s.schedule_id AND c.due_at <= now()
        )
$$;

-- Whether these cursors are all as they were read, and now ours to move.
CREATE OR REPLACE FUNCTION cicada_holds_cursors(cursors json) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_array_length(cursors) = (
        SELECT count(*)
        FROM json_to_recordset(cursors) AS p (schedule_id varchar, slot integer, revision bigint)
        CROSS JOIN LATERAL (
            SELECT FROM schedule_cursors
            WHERE (schedule_id, slot, revision) = (p.schedule_id, p.slot, p.revision)
            FOR NO KEY UPDATE SKIP LOCKED
        ) unchanged
    );
END $$;

-- Returns how many cursors and requests it dealt with. The plans in `whole_chain` are applied all
-- or none, so that a short edit of one step does not let the others go first.
CREATE OR REPLACE FUNCTION cicada_claim(
    node integer, key text, plans json, whole_chain json, chain_tick timestamptz
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    -- Named after its newest tick, so that a step that is claimed late joins its chain.
    new_chain uuid := coalesce(
        md5(node || ' ' || extract(epoch FROM chain_tick))::uuid, gen_random_uuid()
    );
    ticks integer;
    flags integer;
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    ticks := cicada_claim_ticks(node, plans, new_chain);
    IF whole_chain IS NOT NULL AND cicada_holds_cursors(whole_chain) THEN
        ticks := ticks + cicada_claim_ticks(node, whole_chain, new_chain);
    END IF;
    INSERT INTO active_runs (schedule_id, server_id, origin, chain)
    SELECT schedule_id, node, 'flag', CASE WHEN is_async = 0 THEN new_chain END
    FROM cicada_unserved_flags(node);
    GET DIAGNOSTICS flags = ROW_COUNT;
    RETURN ticks + flags + cicada_claim_dependants(node, new_chain);
END $$;

-- `run_after`. An upstream's end leaves a note for each dependant, whose own node acts on the
-- notes. So no run's result waits for another schedule's lock, and a join is judged in one place.

CREATE OR REPLACE FUNCTION cicada_run_after_edited() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    culprit varchar;
BEGIN
    -- Two edits at once could each close half of a cycle. The number spells "after".
    PERFORM pg_advisory_xact_lock(418330928498);
    DELETE FROM schedule_dependencies WHERE schedule_id = NEW.schedule_id;
    DELETE FROM upstream_successes
    WHERE schedule_id = NEW.schedule_id AND (upstream_id = ANY (NEW.run_after)) IS NOT TRUE;
    INSERT INTO schedule_dependencies
    SELECT DISTINCT NEW.schedule_id, upstream FROM unnest(NEW.run_after) AS upstream;

    WITH RECURSIVE above (upstream_id, through) AS (
        SELECT upstream_id, upstream_id FROM schedule_dependencies
        WHERE schedule_id = NEW.schedule_id
        UNION
        SELECT d.upstream_id, above.through
        FROM above JOIN schedule_dependencies d ON d.schedule_id = above.upstream_id
    )
    SELECT through INTO culprit FROM above WHERE upstream_id = NEW.schedule_id LIMIT 1;
    IF FOUND THEN
        RAISE check_violation USING MESSAGE = format(
            'run_after: %L would wait for itself, by way of %L. That is a cycle',
            NEW.schedule_id, culprit
        );
    END IF;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS run_after_given ON schedules;
CREATE TRIGGER run_after_given AFTER INSERT ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS NOT NULL) EXECUTE FUNCTION cicada_run_after_edited();

DROP TRIGGER IF EXISTS run_after_edited ON schedules;
CREATE TRIGGER run_after_edited AFTER UPDATE OF run_after ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS DISTINCT FROM OLD.run_after)
    EXECUTE FUNCTION cicada_run_after_edited();

-- Of one upstream, or with null of all. A locked note is being acted on, or moved.
CREATE OR REPLACE FUNCTION cicada_forget_successes(
    dependant varchar, upstream varchar, with_redone boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM upstream_successes WHERE success_id = ANY (ARRAY(
        SELECT success_id FROM upstream_successes
        WHERE schedule_id = dependant AND upstream_id = coalesce(upstream, upstream_id)
            AND (with_redone OR NOT is_redo)
        FOR UPDATE SKIP LOCKED
    ));
    RETURN FOUND;
END $$;

-- A result takes the place of that upstream's earlier one, so a failure undoes a success.
CREATE OR REPLACE FUNCTION cicada_tell_dependants(run active_runs, has_succeeded boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dependant record;
BEGIN
    FOR dependant IN
        SELECT s.schedule_id, s.server_id FROM schedule_dependencies d
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = d.schedule_id OFFSET 0) s
        WHERE d.upstream_id = run.schedule_id AND s.is_enabled <> 0
    LOOP
        PERFORM cicada_forget_successes(dependant.schedule_id, run.schedule_id, run.origin <> 'redo');
        CONTINUE WHEN NOT has_succeeded;
        INSERT INTO upstream_successes (schedule_id, server_id, upstream_id, tick, is_redo)
        VALUES (
            dependant.schedule_id, dependant.server_id, run.schedule_id, run.scheduled_for,
            run.origin = 'redo'
        );
        PERFORM cicada_wake(dependant.server_id);
    END LOOP;
END $$;

-- The node's dependants that are to run now, and the notes that say so.
CREATE OR REPLACE FUNCTION cicada_ready_dependants(node integer)
RETURNS TABLE (dependant varchar, newest_tick timestamptz, is_for_redo boolean, notes bigint[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    upstreams varchar[];
BEGIN
    FOR dependant IN SELECT DISTINCT schedule_id FROM upstream_successes WHERE server_id = node LOOP
        upstreams := ARRAY(
            SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = dependant
        );
        -- A past tick that is done again is followed by itself, however many there are.
        RETURN QUERY
            SELECT dependant, tick, true, array_agg(success_id) FROM upstream_successes
            WHERE schedule_id = dependant AND tick IS NOT NULL GROUP BY tick
            HAVING bool_or(is_redo) AND array_agg(upstream_id) @> upstreams;
        CONTINUE WHEN FOUND OR EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = ANY (upstreams)
                AND (started_at IS NOT NULL OR attempt > 1 OR origin = 'redo')
        ) OR EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = dependant
                AND CASE WHEN started_at IS NULL THEN origin = 'tick' ELSE is_exclusive END
        );
        RETURN QUERY
            SELECT dependant, max(tick), false, array_agg(success_id) FROM upstream_successes
            WHERE schedule_id = dependant HAVING array_agg(upstream_id) @> upstreams;
    END LOOP;
END $$;

-- A join runs once: its notes are removed in the transaction that enters its run.
CREATE OR REPLACE FUNCTION cicada_claim_dependants(node integer, new_chain uuid) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    ready record;
    schedule schedules;
    hindrance text;
    handled integer := 0;
BEGIN
    FOR ready IN
        SELECT * FROM cicada_ready_dependants(node)
        WHERE (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
    LOOP
        SELECT * INTO schedule FROM schedules WHERE schedule_id = ready.dependant
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND AND EXISTS (SELECT FROM schedules WHERE schedule_id = ready.dependant);
        CONTINUE WHEN cardinality(ready.notes) > (SELECT count(*) FROM (
            SELECT FROM upstream_successes WHERE success_id = ANY (ready.notes) FOR UPDATE SKIP LOCKED
        ) ours);
        DELETE FROM upstream_successes WHERE success_id = ANY (ready.notes);
        handled := handled + 1;
        CONTINUE WHEN (schedule.is_enabled <> 0 AND coalesce(ready.newest_tick, now())
            BETWEEN schedule.first_run_date AND schedule.last_run_date) IS NOT TRUE;

        hindrance := CASE
            WHEN cicada_is_paused(schedule.paused_at, schedule.paused_until) THEN 'paused'
            WHEN EXISTS (
                SELECT FROM schedule_cursors
                WHERE schedule_id = ready.dependant AND problem IS NOT NULL
            ) THEN 'invalid'
        END;
        IF hindrance IS NOT NULL THEN
            PERFORM cicada_skip(ready.dependant, 0, node, tick, tick, 1, hindrance, NULL)
            FROM coalesce(ready.newest_tick, now()) AS tick;
        ELSIF ready.is_for_redo THEN
            PERFORM cicada_redo(ready.dependant, ARRAY[ready.newest_tick], NULL);
        ELSE
            INSERT INTO active_runs (schedule_id, server_id, origin, scheduled_for, chain, not_before)
            VALUES (
                ready.dependant, schedule.server_id, 'tick', ready.newest_tick,
                CASE WHEN schedule.is_async = 0 THEN new_chain END,
                now() + make_interval(secs => cicada_seconds(schedule.delay))
            );
        END IF;
    END LOOP;
    RETURN handled;
END $$;

-- From waiting runs to running ones.
--
-- Here and in the other routines, OFFSET 0 keeps a subquery as it is written: one probe of one
-- index for each row, whatever the statistics say.

-- The runs that wait on a node and that nobody has put on hold.
CREATE OR REPLACE FUNCTION cicada_waiting(node integer, only_exec boolean)
RETURNS TABLE (run active_runs, place integer, may_overlap boolean) LANGUAGE sql STABLE AS $$
    SELECT r, s.schedule_order, (s.overlap = 'allow') IS TRUE FROM active_runs r
    LEFT JOIN LATERAL (
        SELECT schedule_order, overlap, paused_at, paused_until FROM schedules
        WHERE schedule_id = r.schedule_id OFFSET 0
    ) s ON true
    WHERE r.server_id = node AND r.started_at IS NULL AND (
        r.origin = 'exec'
        OR NOT only_exec AND (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
            AND NOT (r.origin = 'tick' AND cicada_is_paused(s.paused_at, s.paused_until))
    )
$$;

CREATE OR REPLACE FUNCTION cicada_is_taken(schedule varchar, in_slot integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND started_at IS NOT NULL AND slot = in_slot
    );
END $$;

-- Those that may start now, in order: the oldest of each free slot, and the next of each idle
-- chain, up to the node's max_jobs.
CREATE OR REPLACE FUNCTION cicada_startable(node integer, only_exec boolean, room integer)
RETURNS varchar[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    places integer := (
        SELECT max_jobs - (
            SELECT count(*) FROM active_runs WHERE server_id = node AND started_at IS NOT NULL
        )
        FROM servers WHERE server_id = node AND max_jobs IS NOT NULL
    );
BEGIN
    RETURN ARRAY(
        WITH oldest_tick AS (
            -- Ticks keep their order, so a later one also waits for an earlier one's retry.
            SELECT DISTINCT ON (schedule_id, slot, line) *
            FROM (
                SELECT (run).*, place, may_overlap, CASE
                    WHEN (run).origin IN ('tick', 'redo') AND NOT may_overlap THEN (run).origin
                    ELSE (run).run_id
                END AS line
                FROM cicada_waiting(node, only_exec OR (places <= 0) IS TRUE)
            ) w
            ORDER BY schedule_id, slot, line, scheduled_for
        ), first_in_slot AS (
            SELECT DISTINCT ON (schedule_id, slot) * FROM oldest_tick w
            WHERE not_before <= now()
                AND (may_overlap OR NOT cicada_is_taken(schedule_id, slot))
                AND (chain IS NULL OR NOT EXISTS (
                    SELECT FROM active_runs r WHERE r.chain = w.chain AND r.started_at IS NOT NULL
                    OFFSET 0
                ))
            ORDER BY schedule_id, slot, origin <> 'exec', origin = 'redo', not_before, scheduled_for
        ), next_in_chain AS (
            SELECT DISTINCT ON (coalesce(chain::text, run_id)) * FROM first_in_slot
            ORDER BY coalesce(chain::text, run_id), place, schedule_id
        )
        SELECT run_id FROM next_in_chain
        ORDER BY origin <> 'exec', place, not_before, schedule_id
        -- `exec_schedule` means now, so it starts on a full node too.
        LIMIT least(room, CASE WHEN places <= 0 THEN 1 ELSE places END)
    );
END $$;

-- Gives each its slot and its row in the log. Returns how many runs it dealt with.
CREATE OR REPLACE FUNCTION cicada_start(
    node integer, key text, boot text, only_exec boolean, room integer
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    chosen varchar[];
    held varchar[];
    void varchar[];
    handled integer;
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    chosen := cicada_startable(node, only_exec, room);
    -- A schedule that somebody is editing waits for the edit, and holds up no other.
    SELECT
        array_agg(r.run_id) FILTER (
            WHERE s.adhoc_execute = 1 OR NOT r.needs_flag AND s.adhoc_execute IS NOT NULL
        ),
        array_agg(r.run_id) FILTER (WHERE CASE
            WHEN s.adhoc_execute IS NOT NULL THEN r.needs_flag AND s.adhoc_execute <> 1
            ELSE NOT EXISTS (SELECT FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0)
        END)
    INTO held, void
    FROM unnest(chosen) AS given (id)
    CROSS JOIN LATERAL (
        SELECT *, origin = 'flag' AND attempt = 1 AS needs_flag FROM active_runs
        WHERE run_id = given.id OFFSET 0 FOR UPDATE SKIP LOCKED
    ) r
    LEFT JOIN LATERAL (
        SELECT adhoc_execute FROM schedules WHERE schedule_id = r.schedule_id
        FOR NO KEY UPDATE SKIP LOCKED
    ) s ON true
    WHERE r.started_at IS NULL AND r.server_id = node;

    WITH started AS (
        UPDATE active_runs a SET
            started_at = clock_timestamp(), boot_id = boot, command = s.exec_command,
            adhoc_parameters = coalesce(
                r.adhoc_parameters, CASE WHEN r.retries_used = 0 THEN s.adhoc_parameters END
            ),
            parameters = coalesce(
                r.adhoc_parameters, CASE WHEN r.retries_used = 0 THEN s.adhoc_parameters END,
                s.parameters
            ),
            is_exclusive = s.overlap <> 'allow',
            options = CASE WHEN num_nonnulls(
                s.timeout, s.shell, s.env, s.env_file, s.working_dir, s.run_as, s.stdin
            ) > 0 THEN json_build_object(
                'timeout', cicada_seconds(s.timeout), 'shell', s.shell, 'env', cicada_env(s.env),
                'env_file', s.env_file, 'working_dir', s.working_dir, 'run_as', s.run_as,
                'stdin', s.stdin
            ) END
        FROM unnest(held) AS given (id)
        CROSS JOIN LATERAL (SELECT * FROM active_runs WHERE run_id = given.id OFFSET 0) r
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0) s
        -- Another node may have taken the slot since the choice was made.
        WHERE a.run_id = r.run_id
            AND (s.overlap = 'allow' OR NOT cicada_is_taken(r.schedule_id, r.slot))
        RETURNING a.*, r.adhoc_parameters IS NULL AND r.retries_used = 0 AS takes_adhoc_parameters,
            s.run_after IS NOT NULL AS is_dependant
    ), logged AS (
        INSERT INTO schedule_log (
            schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for,
            attempt, adhoc_parameters
        )
        SELECT run_id, node, schedule_id, concat_ws(' ', command, nullif(parameters, '')),
            started_at, scheduled_for, attempt, adhoc_parameters
        FROM started
    ), served AS (
        -- A dependant that a person starts has had its turn.
        SELECT count(cicada_forget_successes(schedule_id, NULL, false)) FROM started
        WHERE is_dependant AND origin NOT IN ('tick', 'redo') AND retries_used = 0
    )
    UPDATE schedules s SET
        is_running = 1,
        adhoc_execute = CASE
            WHEN r.origin IN ('tick', 'flag') AND r.attempt = 1 THEN 0 ELSE adhoc_execute
        END,
        adhoc_parameters = CASE WHEN NOT r.takes_adhoc_parameters THEN s.adhoc_parameters END
    FROM started r, served WHERE s.schedule_id = r.schedule_id;
    GET DIAGNOSTICS handled = ROW_COUNT;
    RETURN handled + cicada_withdraw(void, 'changed');
END $$;

-- Further attempts at a tick: those that its schedule asks for, and those that a person does.

-- Derived, so that whoever follows a run can find its retry.
CREATE OR REPLACE FUNCTION cicada_next_attempt_id(run_id varchar) RETURNS varchar
LANGUAGE sql IMMUTABLE AS $$
    SELECT md5(run_id)::uuid::varchar
$$;

-- Ends an active run, and enters what follows from its status. The caller has locked its row.
-- Returns its schedule, or null if the run was no longer active: a stale holder changes nothing.
CREATE OR REPLACE FUNCTION cicada_free_slot(id varchar, status text) RETURNS varchar
LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
BEGIN
    DELETE FROM active_runs WHERE run_id = id RETURNING * INTO run;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF status IN ('failed', 'timed_out') AND run.stop_cause IS NULL AND run.origin <> 'exec' THEN
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, origin, scheduled_for, attempt, retries_used,
            adhoc_parameters, chain, not_before
        )
        SELECT cicada_next_attempt_id(id), run.schedule_id, run.slot, s.server_id, run.origin,
            run.scheduled_for, run.attempt + 1, run.retries_used + 1, run.adhoc_parameters,
            run.chain, clock_timestamp() + make_interval(secs => cicada_seconds(s.retry_wait))
        FROM schedules s
        WHERE s.schedule_id = run.schedule_id AND s.retries > run.retries_used
            AND (s.is_enabled <> 0 OR run.origin <> 'tick')
        ON CONFLICT DO NOTHING;
    END IF;
    PERFORM cicada_tell_dependants(run, status = 'succeeded');
    RETURN run.schedule_id;
END $$;

-- Enters past ticks again, each as its next attempt, but for those that are waiting or running.
-- A null tick stands for an adhoc run. The caller has locked the schedule.
CREATE OR REPLACE FUNCTION cicada_redo(schedule varchar, ticks timestamptz[], own_parameters varchar)
RETURNS SETOF varchar LANGUAGE plpgsql AS $$
DECLARE
    node integer := (SELECT server_id FROM schedules WHERE schedule_id = schedule);
    -- A run starts before its tick only by first_run_at.
    earliest timestamptz := least(
        (SELECT min(tick) FROM unnest(ticks) AS tick),
        (SELECT first_run_at FROM schedules WHERE schedule_id = schedule)
    );
BEGIN
    RETURN QUERY
        INSERT INTO active_runs
            (schedule_id, server_id, origin, scheduled_for, attempt, adhoc_parameters)
        SELECT schedule, node, 'redo', tick, max(attempt) + 1, own_parameters
        FROM (
            SELECT tick, 0 AS attempt, true AS is_asked, false AS is_active FROM unnest(ticks) AS tick
            UNION ALL
            SELECT scheduled_for, attempt, false, false FROM schedule_log
            WHERE schedule_id = schedule AND start_time >= earliest AND scheduled_for IS NOT NULL
            UNION ALL
            SELECT scheduled_for, attempt, false, true FROM active_runs
            WHERE schedule_id = schedule AND scheduled_for IS NOT NULL
        ) known
        GROUP BY tick HAVING bool_or(is_asked) AND NOT bool_or(is_active) ORDER BY tick
        RETURNING run_id;
    PERFORM cicada_wake(node);
END $$;

-- What nodes report about their runs. Each report is safe to repeat.

-- The flags on `schedules` only mirror `active_runs`, so a locked row can be put right later.
CREATE OR REPLACE FUNCTION cicada_reset_flags(schedule_ids varchar[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    flagged record;
    has_run boolean;
    has_abort boolean;
    reset integer := 0;
BEGIN
    FOR flagged IN
        SELECT s.* FROM unnest(schedule_ids) AS given (id)
        CROSS JOIN LATERAL (
            SELECT schedule_id, abort_running FROM schedules WHERE schedule_id = given.id
            FOR NO KEY UPDATE SKIP LOCKED
        ) s
    LOOP
        reset := reset + 1;
        SELECT count(started_at) > 0, count(*) FILTER (WHERE stop_cause = 'aborted') > 0
        INTO has_run, has_abort FROM active_runs WHERE schedule_id = flagged.schedule_id;
        -- One update a row: a second would check its foreign key, and wait for a locked server.
        IF flagged.abort_running = 1 AND NOT has_abort THEN
            UPDATE schedules SET abort_running = 0, is_running = has_run::integer
            WHERE schedule_id = flagged.schedule_id;
        ELSIF NOT has_run THEN
            UPDATE schedules SET is_running = 0
            WHERE schedule_id = flagged.schedule_id AND is_running = 1;
        END IF;
    END LOOP;
    RETURN reset;
END $$;

CREATE OR REPLACE FUNCTION cicada_stale_flags(node integer) RETURNS varchar[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT schedule_id FROM schedules s
        WHERE server_id = node AND (
            is_running = 1 AND NOT EXISTS (
                SELECT FROM active_runs
                WHERE schedule_id = s.schedule_id AND started_at IS NOT NULL OFFSET 0
            )
            OR abort_running = 1 AND NOT EXISTS (
                SELECT FROM active_runs
                WHERE schedule_id = s.schedule_id AND stop_cause = 'aborted' OFFSET 0
            )
        )
    );
END $$;

-- Notes that the keeper has these runs. Returns those that were locked, to be sent again.
CREATE OR REPLACE FUNCTION cicada_confirm(launches json) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    launch record;
    put_off varchar[] := '{}';
BEGIN
    FOR launch IN
        SELECT * FROM json_to_recordset(launches) AS (run_id varchar, start_time timestamptz)
    LOOP
        UPDATE active_runs SET is_launched = true WHERE run_id = (
            SELECT run_id FROM active_runs WHERE run_id = launch.run_id FOR UPDATE SKIP LOCKED
        );
        IF FOUND THEN
            UPDATE schedule_log
            SET start_time = greatest(start_time, least(launch.start_time, clock_timestamp()))
            WHERE schedule_log_id = (
                SELECT schedule_log_id FROM schedule_log
                WHERE schedule_log_id = launch.run_id FOR UPDATE SKIP LOCKED
            );
        ELSIF EXISTS (SELECT FROM active_runs WHERE run_id = launch.run_id) THEN
            put_off := put_off || launch.run_id;
        END IF;
    END LOOP;
    RETURN put_off;
END $$;

-- Adds to the output of runs that are going, and drops what has fallen between head and tail.
CREATE OR REPLACE FUNCTION cicada_add_output(
    run_ids varchar[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    chunk record;
BEGIN
    FOR chunk IN SELECT * FROM unnest(run_ids, offsets, chunks) AS c (id, start, data) LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM active_runs WHERE run_id = chunk.id);
        CONTINUE WHEN NOT cicada_lock_output(chunk.id);  -- The result will bring it all again.
        -- A new agent sends everything again, cut at other places.
        DELETE FROM run_output
        WHERE run_id = chunk.id AND byte_offset >= chunk.start
            AND byte_offset + length(data) <= chunk.start + length(chunk.data);
        INSERT INTO run_output VALUES (chunk.id, chunk.start, chunk.data) ON CONFLICT DO NOTHING;
        DELETE FROM run_output
        WHERE run_id = chunk.id AND byte_offset >= head_bytes
            AND byte_offset < chunk.start + length(chunk.data) - tail_bytes
            AND byte_offset + length(data) <= chunk.start + length(chunk.data) - tail_bytes;
    END LOOP;
END $$;

-- Logs results, each with all the output that is kept, and frees their slots. Returns the runs
-- whose rows were locked: the node keeps those results and sends them again.
CREATE OR REPLACE FUNCTION cicada_finish(
    node integer, results json, run_ids varchar[], offsets bigint[], chunks bytea[]
) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    result schedule_log;
    freed varchar[] := '{}';
    logged varchar[] := '{}';
    put_off varchar[] := '{}';
BEGIN
    FOR result IN SELECT * FROM json_populate_recordset(NULL::schedule_log, results) LOOP
        IF NOT cicada_lock_run(result.schedule_log_id)
            OR result.output_bytes > 0 AND NOT cicada_lock_output(result.schedule_log_id)
        THEN
            put_off := put_off || result.schedule_log_id;
            CONTINUE;
        END IF;
        freed := freed || cicada_free_slot(result.schedule_log_id, result.status);

        result.start_time := least(result.start_time, clock_timestamp());
        result.end_time := least(result.end_time, clock_timestamp());
        -- A result that the node saw reaches the log, even one restored from before the run.
        INSERT INTO schedule_log AS l (
            schedule_log_id, server_id, schedule_id, full_command, start_time, end_time,
            returncode, error_detail, scheduled_for, attempt, status, cpu_seconds, max_rss_bytes,
            output_bytes
        ) VALUES (
            result.schedule_log_id, node, result.schedule_id, result.full_command,
            result.start_time, result.end_time, result.returncode, result.error_detail,
            result.scheduled_for, result.attempt, result.status, result.cpu_seconds,
            result.max_rss_bytes, result.output_bytes
        )
        ON CONFLICT (schedule_log_id) DO UPDATE SET
            start_time = greatest(l.start_time, result.start_time),
            end_time = greatest(l.start_time, result.end_time),
            returncode = result.returncode, error_detail = result.error_detail,
            status = result.status, cpu_seconds = result.cpu_seconds,
            max_rss_bytes = result.max_rss_bytes, output_bytes = result.output_bytes
        WHERE l.status = 'running' OR l.status = 'lost' AND result.status <> 'lost';
        IF FOUND AND result.output_bytes > 0 THEN
            logged := logged || result.schedule_log_id;
        END IF;
    END LOOP;

    DELETE FROM run_output WHERE run_id = ANY (logged) AND run_id = ANY (run_ids);
    INSERT INTO run_output
    SELECT * FROM unnest(run_ids, offsets, chunks) AS chunk (id, start, data)
    WHERE id = ANY (logged);
    PERFORM cicada_reset_flags(freed);
    RETURN put_off;
END $$;

-- False if somebody else has locked the run's row in either table.
CREATE OR REPLACE FUNCTION cicada_lock_run(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM active_runs WHERE run_id = id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM active_runs WHERE run_id = id) THEN
        RETURN false;
    END IF;
    PERFORM FROM schedule_log WHERE schedule_log_id = id FOR UPDATE SKIP LOCKED;
    RETURN FOUND OR NOT EXISTS (SELECT FROM schedule_log WHERE schedule_log_id = id);
END $$;

-- False if somebody else has locked any of the run's output.
CREATE OR REPLACE FUNCTION cicada_lock_output(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM run_output WHERE run_id = id) = (
        SELECT count(*) FROM (SELECT FROM run_output WHERE run_id = id FOR UPDATE SKIP LOCKED) ours
    );
END $$;

-- Frees the slots of runs that are known to be dead, though nobody saw them end.
CREATE OR REPLACE FUNCTION cicada_close_lost(run_ids varchar[], detail text) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    id varchar;
    schedule varchar;
    freed varchar[] := '{}';
BEGIN
    FOREACH id IN ARRAY run_ids LOOP
        CONTINUE WHEN NOT cicada_lock_run(id);
        schedule := cicada_free_slot(id, 'lost');
        CONTINUE WHEN schedule IS NULL;
        freed := freed || schedule;
        UPDATE schedule_log
        SET status = 'lost', returncode = 999, end_time = clock_timestamp(), error_detail = detail
        WHERE schedule_log_id = id AND status = 'running';
    END LOOP;
    PERFORM cicada_reset_flags(freed);
    RETURN cardinality(freed);
END $$;

-- What an agent reads each round. The work follows what is due or active on its node, not the
-- number of schedules.

CREATE OR REPLACE FUNCTION cicada_listen(node integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('LISTEN %I', 'cicada_' || node);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION cicada_poll(
    node integer, key text, only_exec boolean, room integer,
    invoked_seconds_ago double precision, with_launched boolean,
    OUT is_ours boolean, OUT server_is_enabled boolean, OUT server_zone text,
    OUT booted_at double precision, OUT stop_requested_at double precision,
    OUT read_at double precision, OUT invoked_minute double precision,
    OUT due json, OUT has_requests boolean, OUT stale_flags varchar[],
    OUT has_startable boolean, OUT started json, OUT has_work boolean,
    OUT next_due_at double precision, OUT clock double precision
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    minute timestamptz := date_trunc('minute', now() - make_interval(secs => invoked_seconds_ago));
BEGIN
    SELECT extract(epoch FROM a.booted_at), extract(epoch FROM a.stop_requested_at)
    INTO booted_at, stop_requested_at FROM agents a WHERE server_id = node AND machine_key = key;
    is_ours := FOUND;
    SELECT is_enabled = 1, timezone INTO server_is_enabled, server_zone
    FROM servers WHERE server_id = node;
    read_at := extract(epoch FROM now());
    invoked_minute := extract(epoch FROM minute);

    SELECT json_strip_nulls(json_agg(due_cursor)) INTO due FROM (
        SELECT c.slot, c.revision, c.ticks_from, c.grace_minute, c.last_tick,
            nullif(c.superseded, '[]') AS superseded, nullif(c.pauses, '[]') AS pauses,
            (SELECT row_to_json(d) FROM schedule_definitions d WHERE d.schedule_id = c.schedule_id)
                AS definition
        FROM (
            SELECT * FROM schedule_cursors WHERE server_id = node AND due_at <= now()
            UNION ALL
            SELECT * FROM schedule_cursors
            WHERE server_id = node AND grace_minute = minute AND (due_at <= now()) IS NOT TRUE
        ) c
        WHERE NOT only_exec AND NOT (c.holds_back AND c.due_at > '-infinity' AND EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = c.schedule_id AND slot = c.slot AND started_at IS NULL
                AND origin = 'tick'
            OFFSET 0
        ))
    ) due_cursor;

    has_requests := NOT only_exec AND (
        EXISTS (SELECT FROM cicada_unserved_flags(node))
        OR server_is_enabled AND EXISTS (SELECT FROM cicada_ready_dependants(node))
    );
    stale_flags := cicada_stale_flags(node);
    has_startable := cardinality(cicada_startable(node, only_exec, least(room, 1))) > 0;

    SELECT json_agg(going) INTO started FROM (
        SELECT run_id, boot_id, is_launched, stop_cause FROM active_runs
        WHERE server_id = node AND started_at IS NOT NULL
            AND (with_launched OR NOT is_launched OR stop_cause IS NOT NULL)
    ) going;

    -- What could start now is left out: if it has not, it is locked, and need not be waited for.
    has_work := EXISTS (
        SELECT FROM active_runs
        WHERE server_id = node AND started_at IS NOT NULL AND (origin = 'exec' OR NOT only_exec)
    ) OR NOT has_startable AND EXISTS (
        SELECT FROM cicada_waiting(node, only_exec)
    ) OR NOT only_exec AND EXISTS (
        SELECT FROM schedule_cursors
        WHERE server_id = node AND due_at > now() AND due_at <= now() + interval '75 s'
            AND due_at <= now() + make_interval(secs => stay_seconds)
    );

    next_due_at := extract(epoch FROM least(
        (SELECT min(due_at) FROM schedule_cursors
            WHERE server_id = node AND due_at > now() AND NOT only_exec),
        (SELECT min((run).not_before) FROM cicada_waiting(node, only_exec)
            WHERE (run).not_before > now())
    ));
    clock := extract(epoch FROM clock_timestamp());
END $$;

-- Trigger functions run as the schema's owner, so the right to edit `schedules` is enough to edit
-- a schedule. Nobody but the owner may call anything else.
DO $$
DECLARE
    routine record;
BEGIN
    FOR routine IN
        SELECT oid::regprocedure AS name, prorettype = 'trigger'::regtype AS is_trigger
        FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND proname LIKE 'cicada\_%'
            AND proname NOT IN (
                'cicada_date', 'cicada_seconds', 'cicada_is_paused', 'cicada_stamp',
                'cicada_tidy_schedule', 'cicada_derive_status'
            )
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', routine.name);
        IF routine.is_trigger THEN
            EXECUTE format(
                'ALTER FUNCTION %s SECURITY DEFINER SET search_path = public, pg_temp', routine.name
            );
        END IF;
    END LOOP;
END $$;

COMMIT;
