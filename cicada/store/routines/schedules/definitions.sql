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

CREATE OR REPLACE FUNCTION cicada_data(data jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN data @? 'strict $.**{65}' OR data @? 'strict $.** ? (@ > 1e308 || @ < -1e308)'
        THEN '{"": "unreadable"}' ELSE data
    END
$$;

CREATE OR REPLACE FUNCTION cicada_hidden(env jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(split_part(name, '=', 1), '***'::text)
        FROM jsonb_object_keys(CASE WHEN jsonb_typeof(env) = 'object' THEN env END) AS name
    );
END $$;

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
    run_after, shell,
    CASE WHEN env IS NULL OR has_column_privilege('public.schedules'::regclass, 'env', 'SELECT')
        THEN cicada_env(env) ELSE cicada_hidden(env)
    END AS env,
    env_file, working_dir, run_as, stdin, tags,
    cicada_date(paused_at) AS paused_at, cicada_date(paused_until) AS paused_until, paused_by,
    pause_reason, server_tags, run_on, on_lost, run_offline, task_type, cicada_data(data) AS data
FROM schedules;

-- How long a node or a worker may go unheard before it counts as silent.
CREATE OR REPLACE FUNCTION cicada_silence() RETURNS interval LANGUAGE sql IMMUTABLE AS $$
    SELECT interval '180 s'
$$;

-- The nodes that take work, and have had a pass or registered within the last three minutes.
CREATE OR REPLACE VIEW live_servers AS
SELECT server_id, tags, max_jobs, folder_trouble FROM servers JOIN agents USING (server_id)
WHERE is_enabled = 1 AND coalesce(last_seen, registered_at) > now() - cicada_silence();

CREATE OR REPLACE VIEW live_workers AS
SELECT worker, task_types, tags FROM workers WHERE last_seen > now() - cicada_silence();

-- Whether a live worker takes tasks of this type that have these tags. Null for a role that may
-- not see the workers.
CREATE OR REPLACE FUNCTION cicada_is_served(of_type text, its_tags text[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT has_any_column_privilege('live_workers', 'SELECT') THEN
        RETURN NULL;
    END IF;
    RETURN EXISTS (
        SELECT FROM live_workers
        WHERE of_type = ANY (task_types) AND (tags IS NULL OR tags && its_tags)
    );
END $$;
