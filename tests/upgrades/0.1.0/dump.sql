--
-- PostgreSQL database dump
--



SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.cicada_abort_requested() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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


ALTER FUNCTION public.cicada_abort_requested() OWNER TO cicada;

CREATE FUNCTION public.cicada_abort_run(id character varying, only_waiting boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_withdraw(ARRAY[id], 'aborted');
    UPDATE active_runs SET stop_cause = 'aborted' WHERE run_id = id AND NOT only_waiting;
    PERFORM cicada_wake(server_id) FROM active_runs WHERE run_id = id;
END $$;


ALTER FUNCTION public.cicada_abort_run(id character varying, only_waiting boolean) OWNER TO cicada;

CREATE FUNCTION public.cicada_actor() RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(nullif(current_setting('cicada.actor', true), ''), cicada_role())
$$;


ALTER FUNCTION public.cicada_actor() OWNER TO cicada;

CREATE FUNCTION public.cicada_add_output(run_ids character varying[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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


ALTER FUNCTION public.cicada_add_output(run_ids character varying[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_address_task() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    SELECT task_type, schedule_order INTO NEW.task_type, NEW.task_order FROM schedules
    WHERE schedule_id = NEW.schedule_id;
    RETURN NEW;
END $$;


ALTER FUNCTION public.cicada_address_task() OWNER TO cicada;

CREATE FUNCTION public.cicada_adhoc_requested() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_wake_for(NEW.schedule_id);
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_adhoc_requested() OWNER TO cicada;

CREATE FUNCTION public.cicada_admits(schedule character varying, in_slot integer, policy text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
        WHERE schedule_id = schedule AND cicada_slots_meet(slot, in_slot) AND CASE
            WHEN started_at IS NULL THEN origin = 'tick' AND (attempt = 1 OR policy = 'skip')
            ELSE policy = 'skip' AND origin <> 'redo'
        END
    );
END $$;


ALTER FUNCTION public.cicada_admits(schedule character varying, in_slot integer, policy text) OWNER TO cicada;

CREATE FUNCTION public.cicada_after(ticks timestamp with time zone[], passed timestamp with time zone) RETURNS timestamp with time zone[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN (
        SELECT array_agg(DISTINCT tick ORDER BY tick) FROM unnest(ticks) AS tick
        WHERE tick > coalesce(passed, '-infinity')
    );
END $$;


ALTER FUNCTION public.cicada_after(ticks timestamp with time zone[], passed timestamp with time zone) OWNER TO cicada;

CREATE FUNCTION public.cicada_agent_routines() RETURNS name[]
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ARRAY[
        'cicada_check_in', 'cicada_note_boot', 'cicada_listen', 'cicada_poll', 'cicada_claim',
        'cicada_start', 'cicada_confirm', 'cicada_add_output', 'cicada_finish', 'cicada_close_lost',
        'cicada_reset_flags', 'cicada_renew', 'cicada_readopt', 'cicada_watch',
        'cicada_offline_copy', 'cicada_release_offline', 'cicada_upload', 'cicada_request_exec',
        'cicada_abort_run', 'cicada_alert_turn', 'cicada_note_channel_tests', 'cicada_prune',
        'cicada_worker_check_in', 'cicada_worker_listen', 'cicada_worker_poll',
        'cicada_start_tasks', 'cicada_put_back', 'cicada_finish_tasks', 'cicada_expire_tasks',
        'cicada_note_folder_trouble'
    ]::name[]
$$;


ALTER FUNCTION public.cicada_agent_routines() OWNER TO cicada;

CREATE FUNCTION public.cicada_alert_turn(node integer, keys text[], labels text[], receipts json, may_lease boolean, OUT leases json, OUT has_more boolean, OUT place integer, OUT muted_until double precision) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_offer_channels(node, keys, labels);
    PERFORM cicada_settle_alerts(receipts);
    PERFORM cicada_take_alert_news();
    WITH leased AS (
        -- Long enough for a receipt to wait for cron's next pass.
        UPDATE alert_channels SET lease = gen_random_uuid(), free_at = now() + interval '150 s'
        WHERE channel_key = ANY (ARRAY(
            SELECT channel_key FROM alert_channels
            WHERE may_lease AND channel_key = ANY (keys) AND free_at <= now()
                AND (channel_key LIKE 'ping-%' OR sent_through < (SELECT max(alert_id) FROM alerts))
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING channel_key, lease, failures
    )
    SELECT coalesce(json_agg(leased), '[]') INTO leases FROM leased;
    has_more := cicada_has_alert_news();
    place := (SELECT s.place FROM alert_senders s WHERE server_id = node);
    muted_until := (
        SELECT extract(epoch FROM max(m.muted_until)) FROM alert_mutes m
        WHERE num_nonnulls(schedule_ids, tags) = 0 AND (server_id IS NULL OR server_id = node)
    );
END $$;


ALTER FUNCTION public.cicada_alert_turn(node integer, keys text[], labels text[], receipts json, may_lease boolean, OUT leases json, OUT has_more boolean, OUT place integer, OUT muted_until double precision) OWNER TO cicada;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.schedules (
    auto_update_time timestamp with time zone DEFAULT now() NOT NULL,
    schedule_id character varying(255) DEFAULT gen_random_uuid() NOT NULL,
    schedule_description character varying(1024),
    server_id integer,
    schedule_order integer DEFAULT 1 NOT NULL,
    is_async smallint DEFAULT 1 NOT NULL,
    is_enabled smallint DEFAULT 0 NOT NULL,
    adhoc_execute smallint DEFAULT 0 NOT NULL,
    is_running smallint DEFAULT 0 NOT NULL,
    abort_running smallint DEFAULT 0 NOT NULL,
    interval_mask character varying(255),
    smart_interval_mask character varying(255),
    first_run_date timestamp with time zone DEFAULT '1000-01-01 00:00:00+00'::timestamp with time zone NOT NULL,
    last_run_date timestamp with time zone DEFAULT '9999-12-31 00:00:00+00'::timestamp with time zone NOT NULL,
    exec_command character varying NOT NULL,
    parameters character varying,
    adhoc_parameters character varying,
    schedule_group_id integer,
    timezone text,
    delay interval DEFAULT '00:00:00'::interval NOT NULL,
    first_run_at timestamp with time zone,
    catch_up text DEFAULT 'skip'::text NOT NULL,
    overlap text DEFAULT 'skip'::text NOT NULL,
    timeout interval,
    retries integer DEFAULT 0 NOT NULL,
    retry_wait interval DEFAULT '00:05:00'::interval NOT NULL,
    run_after text[],
    shell text,
    env jsonb,
    env_file text,
    working_dir text,
    run_as text,
    stdin text,
    tags text[],
    paused_at timestamp with time zone,
    paused_until timestamp with time zone,
    paused_by text,
    pause_reason text,
    server_tags text[],
    run_on text DEFAULT 'any'::text NOT NULL,
    on_lost text NOT NULL,
    run_offline smallint DEFAULT 0 NOT NULL,
    task_type text,
    data jsonb
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='500', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on', vacuum_truncate=off);


ALTER TABLE public.schedules OWNER TO cicada;

CREATE FUNCTION public.cicada_backlog_from(schedule public.schedules) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN schedule.catch_up = 'all' AND schedule.first_run_date < now()
            AND (schedule.interval_mask ILIKE '%@reboot%') IS NOT TRUE
        THEN cicada_date(schedule.first_run_date)
    END
$$;


ALTER FUNCTION public.cicada_backlog_from(schedule public.schedules) OWNER TO cicada;

CREATE FUNCTION public.cicada_begin(chosen character varying[], node integer, in_worker text, boot text, lease double precision) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    held varchar[];
    void varchar[];
    handled integer;
BEGIN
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
    WHERE r.started_at IS NULL AND CASE WHEN node IS NULL THEN r.task_type IS NOT NULL
        ELSE r.server_id = node OR r.pool IS NOT NULL
    END;

    WITH started AS (
        UPDATE active_runs a SET
            started_at = clock_timestamp(), server_id = node, worker = in_worker, boot_id = boot,
            lease_until = CASE WHEN s.on_lost = 'rerun' AND r.origin <> 'exec'
                THEN clock_timestamp() + make_interval(secs => lease)
            END,
            command = coalesce('task ' || r.task_type, s.exec_command),
            adhoc_parameters = coalesce(
                r.adhoc_parameters, CASE WHEN r.retries_used + r.reruns_used = 0 THEN s.adhoc_parameters END
            ),
            parameters = coalesce(
                r.adhoc_parameters, CASE WHEN r.retries_used + r.reruns_used = 0 THEN s.adhoc_parameters END,
                s.parameters
            ),
            is_exclusive = s.overlap <> 'allow',
            options = CASE WHEN num_nonnulls(
                s.timeout, s.shell, s.env, s.env_file, s.working_dir, s.run_as, s.stdin, s.data
            ) > 0 THEN json_build_object(
                'timeout', cicada_seconds(s.timeout), 'shell', s.shell, 'env', cicada_env(s.env),
                'env_file', s.env_file, 'working_dir', s.working_dir, 'run_as', s.run_as,
                'stdin', s.stdin, 'data', cicada_data(s.data)
            ) END
        FROM unnest(held) AS given (id)
        CROSS JOIN LATERAL (SELECT * FROM active_runs WHERE run_id = given.id OFFSET 0) r
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0) s
        -- Another node may have taken the slot since the choice was made.
        WHERE a.run_id = ANY (ARRAY[r.run_id])
            AND (s.overlap = 'allow' OR NOT cicada_is_taken(r.schedule_id, r.slot))
        RETURNING a.*, r.adhoc_parameters IS NULL AND r.retries_used + r.reruns_used = 0 AS takes_adhoc_parameters,
            s.run_after IS NOT NULL AS is_dependant
    ), logged AS (
        INSERT INTO schedule_log (
            schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for,
            attempt, adhoc_parameters, worker
        )
        SELECT run_id, node, schedule_id, concat_ws(' ', command, nullif(parameters, '')),
            started_at, scheduled_for, attempt, adhoc_parameters, worker
        FROM started
    ), served AS (
        -- A dependant that a person starts has had its turn.
        SELECT count(cicada_forget_successes(schedule_id, NULL)) FROM started
        WHERE is_dependant AND origin NOT IN ('tick', 'redo') AND retries_used = 0
    )
    UPDATE schedules s SET
        is_running = 1,
        adhoc_execute = CASE
            WHEN r.origin IN ('tick', 'flag') AND r.attempt = 1 THEN 0 ELSE adhoc_execute
        END,
        adhoc_parameters = CASE WHEN NOT r.takes_adhoc_parameters THEN s.adhoc_parameters END
    FROM started r, served WHERE s.schedule_id = ANY (ARRAY[r.schedule_id]);
    GET DIAGNOSTICS handled = ROW_COUNT;
    RETURN handled + cicada_withdraw(void, 'changed');
END $$;


ALTER FUNCTION public.cicada_begin(chosen character varying[], node integer, in_worker text, boot text, lease double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_beyond_wise(s public.schedules) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT cicada_vital_fields(s) || jsonb_strip_nulls(jsonb_build_object(
        'first_run_at', s.first_run_at, 'catch_up', nullif(s.catch_up, 'skip'),
        'overlap', nullif(s.overlap, 'skip'), 'timeout', s.timeout, 'retries', nullif(s.retries, 0),
        'on_lost', nullif(s.on_lost, 'report'), 'run_offline', nullif(s.run_offline, 0)
    )) || coalesce((
        SELECT jsonb_object_agg(format('the mask %L', mask), true)
        FROM unnest(ARRAY[coalesce(s.interval_mask, '@manual'), s.smart_interval_mask]) AS mask
        WHERE mask IS NOT NULL AND NOT cicada_is_shared_mask(mask)
    ), '{}')
$$;


ALTER FUNCTION public.cicada_beyond_wise(s public.schedules) OWNER TO cicada;

CREATE FUNCTION public.cicada_bookkeeping(relation name) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE relation
        WHEN 'servers' THEN ARRAY['auto_update_time', 'timezone', 'is_wise']
        ELSE ARRAY[
            'auto_update_time', 'is_running', 'adhoc_execute', 'adhoc_parameters', 'abort_running'
        ]
    END
$$;


ALTER FUNCTION public.cicada_bookkeeping(relation name) OWNER TO cicada;

CREATE FUNCTION public.cicada_bury_offline() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO offline_tombstones (schedule_id, server_id) VALUES (OLD.schedule_id, OLD.offline_on)
    ON CONFLICT (schedule_id) DO UPDATE SET server_id = OLD.offline_on, deleted_at = DEFAULT;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_bury_offline() OWNER TO cicada;

CREATE TABLE public.changes (
    change_id bigint NOT NULL,
    changed_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    changed_by text NOT NULL,
    database_role text NOT NULL,
    schedule_id character varying(255),
    server_id integer,
    action text NOT NULL,
    before jsonb,
    after jsonb
);


ALTER TABLE public.changes OWNER TO cicada;

CREATE FUNCTION public.cicada_changed_since(change public.changes) RETURNS text[]
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET "IntervalStyle" TO 'postgres'
    AS $$
DECLARE
    present jsonb;
BEGIN
    IF change.server_id IS NULL THEN
        SELECT to_jsonb(s) - cicada_bookkeeping('schedules') INTO present FROM schedules s
        WHERE schedule_id = change.schedule_id FOR NO KEY UPDATE;
    ELSE
        SELECT to_jsonb(s) - cicada_bookkeeping('servers') INTO present FROM servers s
        WHERE server_id = change.server_id FOR NO KEY UPDATE;
    END IF;
    RETURN CASE WHEN present IS NOT NULL THEN ARRAY(
        SELECT key FROM jsonb_each(change.after) WHERE value <> present -> key ORDER BY key
    ) END;
END $$;


ALTER FUNCTION public.cicada_changed_since(change public.changes) OWNER TO cicada;

CREATE FUNCTION public.cicada_check_in(name text, key text, only_exec boolean, zone text, release text, boot text, uptime double precision) RETURNS TABLE(node integer, is_ours boolean)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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
            last_seen = CASE WHEN only_exec THEN last_seen ELSE now() END,
            heard_at = now(), version = release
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


ALTER FUNCTION public.cicada_check_in(name text, key text, only_exec boolean, zone text, release text, boot text, uptime double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_claim(node integer, key text, plans json, whole_chain json, chain_tick timestamp with time zone) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    -- Named after its newest tick, so that a step that is claimed late joins its chain.
    new_chain uuid := coalesce(
        md5(node || ' ' || extract(epoch FROM chain_tick))::uuid, gen_random_uuid()
    );
    ticks integer;
    flags integer;
    pooled varchar[];
BEGIN
    IF node IS NOT NULL AND NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    ticks := cicada_claim_ticks(node, plans, new_chain);
    IF whole_chain IS NOT NULL AND cicada_holds_cursors(whole_chain) THEN
        ticks := ticks + cicada_claim_ticks(node, whole_chain, new_chain);
    END IF;
    WITH entered AS (
        INSERT INTO active_runs (schedule_id, server_id, pool, origin, chain)
        SELECT f.schedule_id, c.server_id, c.pool, 'flag', CASE WHEN is_async = 0 THEN new_chain END
        FROM cicada_unserved_flags(node) f CROSS JOIN LATERAL cicada_places(f.schedule_id) c
        WHERE c.slot = 0 AND (c.pool IS NULL OR cicada_holds_flag(f.schedule_id))
        RETURNING run_id, pool, chain
    )
    SELECT count(*), array_agg(run_id) FILTER (WHERE pool IS NOT NULL AND chain IS NULL)
    INTO flags, pooled FROM entered;
    PERFORM cicada_deal_if_many(node, pooled);
    flags := flags + cicada_spread_flags();
    RETURN ticks + flags + cicada_claim_dependants(node, new_chain);
END $$;


ALTER FUNCTION public.cicada_claim(node integer, key text, plans json, whole_chain json, chain_tick timestamp with time zone) OWNER TO cicada;

CREATE FUNCTION public.cicada_claim_dependants(node integer, new_chain uuid) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    ready record;
    schedule schedules;
    hindrance text;
    handled integer := 0;
    pooled varchar[] := '{}';
BEGIN
    FOR ready IN
        SELECT * FROM cicada_ready_dependants(node)
        WHERE node IS NULL OR (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
    LOOP
        SELECT * INTO schedule FROM schedules WHERE schedule_id = ready.dependant
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND AND EXISTS (SELECT FROM schedules WHERE schedule_id = ready.dependant);
        CONTINUE WHEN cardinality(ready.notes) > (SELECT count(*) FROM (
            SELECT FROM upstream_successes WHERE success_id = ANY (ready.notes) FOR UPDATE SKIP LOCKED
        ) ours);
        DELETE FROM upstream_successes WHERE success_id = ANY (ready.notes);
        handled := handled + 1;
        CONTINUE WHEN ready.action = 'drop' OR (schedule.is_enabled <> 0 AND coalesce(ready.newest_tick, now())
            BETWEEN schedule.first_run_date AND schedule.last_run_date) IS NOT TRUE;

        hindrance := CASE
            WHEN cicada_is_paused(schedule.paused_at, schedule.paused_until) THEN 'paused'
            WHEN EXISTS (
                SELECT FROM schedule_cursors
                WHERE schedule_id = ready.dependant AND problem IS NOT NULL
            ) THEN 'invalid'
        END;
        IF hindrance IS NOT NULL THEN
            PERFORM cicada_skip(ready.dependant, slot, server_id, tick, tick, 1, hindrance, NULL)
            FROM cicada_places(ready.dependant), coalesce(ready.newest_tick, now()) AS tick;
        ELSIF ready.action = 'redo' THEN
            PERFORM cicada_redo(ready.dependant, ARRAY[ready.newest_tick], NULL);
        ELSE
            WITH entered AS (
                INSERT INTO active_runs
                    (schedule_id, slot, server_id, pool, origin, scheduled_for, chain, not_before)
                SELECT ready.dependant, slot, server_id, pool, 'tick', ready.newest_tick,
                    CASE WHEN schedule.is_async = 0 AND slot = 0 THEN new_chain END,
                    now() + make_interval(secs => cicada_seconds(schedule.delay))
                FROM cicada_places(ready.dependant)
                RETURNING run_id, pool, chain
            )
            SELECT pooled || array_agg(run_id) INTO pooled FROM entered
            WHERE pool IS NOT NULL AND chain IS NULL;
            PERFORM cicada_wake_for(ready.dependant);
        END IF;
    END LOOP;
    PERFORM cicada_deal_if_many(node, pooled);
    RETURN handled;
END $$;


ALTER FUNCTION public.cicada_claim_dependants(node integer, new_chain uuid) OWNER TO cicada;

CREATE FUNCTION public.cicada_claim_ticks(node integer, plans json, new_chain uuid) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    applied integer;
    skips json;
    pooled varchar[];
BEGIN
    WITH moved AS (
        UPDATE schedule_cursors c SET
            last_tick = greatest(c.last_tick, p.last_tick),
            ran_early = CASE WHEN c.ran_early IS NOT NULL THEN cicada_after(c.ran_early, p.last_tick) END,
            next_tick = p.next_tick, due_at = p.due_at, stay_seconds = p.stay_seconds,
            grace_minute = CASE WHEN p.keeps_grace THEN c.grace_minute END,
            ticks_from = CASE
                WHEN p.uses_grace THEN least(c.ticks_from, c.grace_minute) ELSE c.ticks_from
            END,
            pauses = CASE WHEN p.keeps_pauses THEN c.pauses ELSE '[]' END,
            superseded = '[]', holds_back = p.holds_back, problem = p.problem, revision = DEFAULT
        FROM json_to_recordset(plans) AS p (
            schedule_id varchar, slot integer, revision bigint, skips json, run_id varchar,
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
        WHERE c.schedule_id = ANY (ARRAY[unchanged.schedule_id]) AND c.slot = ANY (ARRAY[unchanged.slot])
            -- A cursor never moves back, so a node gone wrong must not move it into the future.
            AND ((p.last_tick > greatest(c.last_tick, now() + interval '1 min')) IS NOT TRUE
                OR c.last_tick IS NULL AND cicada_starts_early(c.schedule_id))
        RETURNING p.*, c.server_id, c.pool, CASE
            WHEN p.run_id IS NOT NULL AND cicada_is_known(p.run_id) THEN false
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
        INSERT INTO active_runs
            (run_id, schedule_id, slot, server_id, pool, open_at, origin, scheduled_for, chain)
        SELECT coalesce(run_id, gen_random_uuid()::varchar), schedule_id, slot, node, pool,
            -- Well before the next tick, so that a node that has died costs none.
            now() + least(interval '10 s', (due_at - now()) / 3),
            'tick', tick, CASE WHEN NOT is_async THEN new_chain END
        FROM moved
        WHERE tick IS NOT NULL AND NOT is_overlap AND (run_id IS NULL OR NOT cicada_is_known(run_id))
        RETURNING run_id, pool, chain
    )
    SELECT count(*), json_agg(moved) FILTER (WHERE moved.skips IS NOT NULL OR is_overlap),
        ARRAY(SELECT run_id FROM entered WHERE pool IS NOT NULL AND chain IS NULL)
    INTO applied, skips, pooled FROM moved;
    IF cardinality(pooled) > 0 THEN
        PERFORM cicada_deal(node, pooled);
    END IF;

    PERFORM cicada_skip(
        m.schedule_id, m.slot, m.server_id, s.first, s.last, s.tick_count, s.reason, s.previous
    )
    FROM json_to_recordset(skips) AS m (
        schedule_id varchar, slot integer, skips json, tick timestamptz, tick_before timestamptz,
        is_overlap boolean, server_id integer
    )
    CROSS JOIN LATERAL (
        SELECT * FROM json_to_recordset(m.skips) AS (
            first timestamptz, last timestamptz, tick_count bigint, reason text,
            previous timestamptz
        )
        UNION ALL
        SELECT m.tick, m.tick, 1, CASE
            WHEN EXISTS (
                SELECT FROM active_runs r
                WHERE schedule_id = m.schedule_id AND cicada_slots_meet(slot, m.slot)
                    AND (is_lost OR EXISTS (SELECT FROM active_runs WHERE chain = r.chain AND is_lost))
            ) THEN 'holder_silent' ELSE 'overlap'
        END, m.tick_before
        WHERE m.is_overlap
    ) s
    ORDER BY s.first;
    RETURN applied;
END $$;


ALTER FUNCTION public.cicada_claim_ticks(node integer, plans json, new_chain uuid) OWNER TO cicada;

CREATE FUNCTION public.cicada_close_disowned_runs() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM cicada_close_lost(
        ARRAY[w.run_id], 'Wise''s agent logged no end, and is_running was reset'
    )
    FROM cicada_wise_runs() w
    WHERE (SELECT is_running FROM schedules WHERE schedule_id = w.schedule_id) = 0;
END $$;


ALTER FUNCTION public.cicada_close_disowned_runs() OWNER TO cicada;

CREATE FUNCTION public.cicada_close_lost(run_ids character varying[], detail text, is_seen_dead boolean DEFAULT false) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    id varchar;
    schedule varchar;
    freed varchar[] := '{}';
BEGIN
    FOREACH id IN ARRAY run_ids LOOP
        CONTINUE WHEN NOT cicada_lock_run(id);
        schedule := cicada_free_slot(id, 'lost', is_seen_dead);
        CONTINUE WHEN schedule IS NULL;
        freed := freed || schedule;
        UPDATE schedule_log
        SET status = 'lost', returncode = 999, end_time = clock_timestamp(), error_detail = detail
        WHERE schedule_log_id = id AND status IN ('running', 'lost');
    END LOOP;
    PERFORM cicada_reset_flags(freed);
    RETURN cardinality(freed);
END $$;


ALTER FUNCTION public.cicada_close_lost(run_ids character varying[], detail text, is_seen_dead boolean) OWNER TO cicada;

CREATE FUNCTION public.cicada_confirm(launches json) RETURNS character varying[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    launch record;
    put_off varchar[] := '{}';
BEGIN
    FOR launch IN
        SELECT * FROM json_to_recordset(launches)
        AS (run_id varchar, start_time timestamptz, dead_by timestamptz)
    LOOP
        IF NOT cicada_lock_run(launch.run_id) THEN
            put_off := put_off || launch.run_id;
            CONTINUE;
        END IF;
        UPDATE active_runs SET is_launched = true, is_lost = false, dead_by = launch.dead_by
        WHERE run_id = launch.run_id;
        CONTINUE WHEN NOT FOUND;
        -- If it showed as lost, its node was only silent.
        UPDATE schedule_log SET
            start_time = greatest(start_time, least(launch.start_time, clock_timestamp())),
            status = 'running', end_time = NULL, returncode = NULL, error_detail = NULL
        WHERE schedule_log_id = launch.run_id;
    END LOOP;
    RETURN put_off;
END $$;


ALTER FUNCTION public.cicada_confirm(launches json) OWNER TO cicada;

CREATE TABLE public.schedule_log (
    schedule_log_id character varying(64) DEFAULT gen_random_uuid() NOT NULL,
    auto_update_time timestamp with time zone DEFAULT now() NOT NULL,
    server_id integer,
    schedule_id character varying(255) NOT NULL,
    full_command character varying NOT NULL,
    start_time timestamp with time zone NOT NULL,
    end_time timestamp with time zone,
    returncode integer,
    error_detail character varying(255),
    scheduled_for timestamp with time zone,
    attempt integer DEFAULT 1 NOT NULL,
    status text DEFAULT 'running'::text NOT NULL,
    cpu_seconds double precision,
    max_rss_bytes bigint,
    output_bytes bigint,
    adhoc_parameters character varying,
    worker text
);


ALTER TABLE public.schedule_log OWNER TO cicada;

CREATE FUNCTION public.cicada_continues_wise_chain(run public.schedule_log) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM schedules WHERE schedule_id = run.schedule_id AND is_async = 0)
        AND EXISTS (
            SELECT FROM schedules s CROSS JOIN LATERAL (
                SELECT cicada_is_wises(l) AS is_wises, end_time FROM schedule_log l
                WHERE schedule_id = ANY (ARRAY[s.schedule_id])
                ORDER BY schedule_id DESC, start_time DESC LIMIT 1
            ) latest
            WHERE s.server_id = run.server_id AND s.is_async = 0 AND is_wises
                AND end_time > run.start_time - interval '20 s'
        )
$$;


ALTER FUNCTION public.cicada_continues_wise_chain(run public.schedule_log) OWNER TO cicada;

CREATE FUNCTION public.cicada_cron_values(field text, lowest integer, highest integer) RETURNS integer[]
    LANGUAGE plpgsql IMMUTABLE STRICT
    AS $_$
DECLARE
    term text;
    parts integer[];
    first integer;
    last integer;
    result integer[] := '{}';
BEGIN
    FOREACH term IN ARRAY string_to_array(field, ',') LOOP
        parts := regexp_match(term, '^(?:\*|([0-9]{1,4})(?:-([0-9]{1,4}))?)(?:/([0-9]{1,4}))?$');
        first := coalesce(parts[1], lowest);
        last := coalesce(parts[2], CASE WHEN parts[3] IS NULL THEN parts[1] END, highest);
        IF parts IS NULL OR first < lowest OR first > last OR last > highest OR parts[3] = 0 THEN
            RETURN NULL;
        END IF;
        result := result || ARRAY(SELECT generate_series(first, last, coalesce(parts[3], 1)));
    END LOOP;
    RETURN result;
END $_$;


ALTER FUNCTION public.cicada_cron_values(field text, lowest integer, highest integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_data(data jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $_$
    SELECT CASE
        WHEN data @? 'strict $.**{65}' OR data @? 'strict $.** ? (@ > 1e308 || @ < -1e308)'
        THEN '{"": "unreadable"}' ELSE data
    END
$_$;


ALTER FUNCTION public.cicada_data(data jsonb) OWNER TO cicada;

CREATE FUNCTION public.cicada_date(instant timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN instant >= '1001-01-01+00' AND instant < '9999-01-01+00' THEN instant END
$$;


ALTER FUNCTION public.cicada_date(instant timestamp with time zone) OWNER TO cicada;

CREATE FUNCTION public.cicada_env(env jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $_$
    SELECT CASE
        WHEN env @? 'strict $.**{2}' OR env @? 'strict $.** ? (@ > 1e100 || @ < -1e100)'
        THEN '{"": []}' ELSE env
    END
$_$;


ALTER FUNCTION public.cicada_env(env jsonb) OWNER TO cicada;

CREATE FUNCTION public.cicada_hidden(env jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(split_part(name, '=', 1), '***'::text)
        FROM jsonb_object_keys(CASE WHEN jsonb_typeof(env) = 'object' THEN env END) AS name
    );
END $$;


ALTER FUNCTION public.cicada_hidden(env jsonb) OWNER TO cicada;

CREATE FUNCTION public.cicada_seconds(duration interval) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE
        WHEN duration < '0' THEN -1
        WHEN duration > '200 years' THEN 200 * 365.25 * 86400
        ELSE extract(epoch FROM duration)
    END::double precision
$$;


ALTER FUNCTION public.cicada_seconds(duration interval) OWNER TO cicada;

CREATE TABLE public.schedule_cursors (
    schedule_id character varying(255) NOT NULL,
    slot integer DEFAULT 0 NOT NULL,
    is_in_use boolean DEFAULT true NOT NULL,
    server_id integer,
    pool text[],
    offline_on integer,
    seed uuid DEFAULT gen_random_uuid() NOT NULL,
    revision bigint NOT NULL,
    ticks_from timestamp with time zone,
    grace_minute timestamp with time zone,
    superseded jsonb DEFAULT '[]'::jsonb NOT NULL,
    pauses jsonb DEFAULT '[]'::jsonb NOT NULL,
    last_tick timestamp with time zone,
    next_tick timestamp with time zone,
    due_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone,
    stay_seconds smallint DEFAULT 0 NOT NULL,
    holds_back boolean DEFAULT false NOT NULL,
    problem text,
    task_type text,
    ran_early timestamp with time zone[]
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='500', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on', vacuum_truncate=off);


ALTER TABLE public.schedule_cursors OWNER TO cicada;

CREATE VIEW public.schedule_definitions AS
 SELECT schedules.auto_update_time,
    schedules.schedule_id,
    schedules.schedule_description,
    schedules.server_id,
    schedules.schedule_order,
    schedules.is_async,
    schedules.is_enabled,
    schedules.adhoc_execute,
    schedules.is_running,
    schedules.abort_running,
    schedules.interval_mask,
    schedules.smart_interval_mask,
    public.cicada_date(LEAST(schedules.first_run_date, '9998-12-31 00:00:00+00'::timestamp with time zone)) AS first_run_date,
    public.cicada_date(GREATEST(schedules.last_run_date, '1001-01-01 00:00:00+00'::timestamp with time zone)) AS last_run_date,
    schedules.exec_command,
    schedules.parameters,
    schedules.adhoc_parameters,
    schedules.schedule_group_id,
    schedules.timezone,
    public.cicada_seconds(schedules.delay) AS delay,
    public.cicada_date(schedules.first_run_at) AS first_run_at,
    schedules.catch_up,
    schedules.overlap,
    public.cicada_seconds(schedules.timeout) AS timeout,
    schedules.retries,
    public.cicada_seconds(schedules.retry_wait) AS retry_wait,
    schedules.run_after,
    schedules.shell,
        CASE
            WHEN ((schedules.env IS NULL) OR has_column_privilege(('public.schedules'::regclass)::oid, 'env'::text, 'SELECT'::text)) THEN public.cicada_env(schedules.env)
            ELSE public.cicada_hidden(schedules.env)
        END AS env,
    schedules.env_file,
    schedules.working_dir,
    schedules.run_as,
    schedules.stdin,
    schedules.tags,
    public.cicada_date(schedules.paused_at) AS paused_at,
    public.cicada_date(schedules.paused_until) AS paused_until,
    schedules.paused_by,
    schedules.pause_reason,
    schedules.server_tags,
    schedules.run_on,
    schedules.on_lost,
    schedules.run_offline,
    schedules.task_type,
    public.cicada_data(schedules.data) AS data
   FROM public.schedules;


ALTER TABLE public.schedule_definitions OWNER TO cicada;

CREATE VIEW public.cursor_readings AS
 SELECT c.schedule_id,
    c.slot,
    c.server_id,
    c.pool,
    c.offline_on,
    c.due_at,
    c.stay_seconds,
    c.grace_minute,
    c.holds_back,
    ( SELECT json_strip_nulls(row_to_json(reading.*)) AS json_strip_nulls
           FROM ( SELECT c.slot,
                    c.revision,
                    c.ticks_from,
                    c.grace_minute,
                    c.last_tick,
                    c.ran_early,
                    NULLIF(c.superseded, '[]'::jsonb) AS superseded,
                    NULLIF(c.pauses, '[]'::jsonb) AS pauses,
                        CASE
                            WHEN (c.offline_on IS NOT NULL) THEN c.seed
                            ELSE NULL::uuid
                        END AS seed,
                    ( SELECT d.*::public.schedule_definitions AS d
                           FROM public.schedule_definitions d
                          WHERE ((d.schedule_id)::text = (c.schedule_id)::text)) AS definition) reading) AS reading,
    c.task_type
   FROM public.schedule_cursors c;


ALTER TABLE public.cursor_readings OWNER TO cicada;

CREATE FUNCTION public.cicada_cursors_of(node integer, pool_tags text[]) RETURNS SETOF public.cursor_readings
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM cursor_readings WHERE server_id = node
    UNION ALL
    SELECT * FROM cursor_readings WHERE pool_tags <> '{}' AND server_id IS NULL AND pool <@ pool_tags
$$;


ALTER FUNCTION public.cicada_cursors_of(node integer, pool_tags text[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_deal(dealer integer, run_ids character varying[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    hand record;
    nodes integer[];
BEGIN
    FOR hand IN
        SELECT pool, array_agg(run_id) AS ids FROM active_runs
        WHERE run_id = ANY (run_ids) GROUP BY pool
    LOOP
        nodes := ARRAY(
            SELECT server_id FROM live_servers v, LATERAL (
                SELECT count(*) AS load FROM active_runs
                WHERE server_id = v.server_id AND run_id <> ALL (hand.ids)
            ) work
            WHERE tags @> hand.pool AND folder_trouble IS NULL
            ORDER BY (load >= max_jobs) IS TRUE, server_id <> dealer, load
        );
        CONTINUE WHEN cardinality(nodes) = 0;
        UPDATE active_runs SET server_id = nodes[1 + (card.number - 1) % cardinality(nodes)]
        FROM unnest(hand.ids) WITH ORDINALITY AS card (id, number)
        WHERE run_id = ANY (ARRAY[card.id]);
        PERFORM cicada_wake(unnest(nodes[1:cardinality(hand.ids)]));
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_deal(dealer integer, run_ids character varying[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_deal_if_many(dealer integer, run_ids character varying[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF cardinality(run_ids) >= 10 THEN
        UPDATE active_runs SET open_at = not_before + interval '10 s' WHERE run_id = ANY (run_ids);
        PERFORM cicada_deal(dealer, run_ids);
    END IF;
END $$;


ALTER FUNCTION public.cicada_deal_if_many(dealer integer, run_ids character varying[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_derive_status() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.status := CASE
        WHEN NEW.returncode = 0 THEN 'succeeded'
        WHEN NEW.error_detail = 'Cicada abort_running' THEN 'aborted'
        ELSE 'failed'
    END;
    RETURN NEW;
END $$;


ALTER FUNCTION public.cicada_derive_status() OWNER TO cicada;

CREATE FUNCTION public.cicada_expire_tasks(types text[]) RETURNS integer
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
    SELECT cicada_close_lost(
        ARRAY(
            SELECT run_id FROM active_runs
            WHERE lease_until < now() - interval '0.5 s' AND task_type = ANY (types)
                AND pg_postmaster_start_time() < greatest(started_at, now() - interval '10 s')
            FOR UPDATE SKIP LOCKED
        ),
        'Its worker did not renew its lease'
    )
$$;


ALTER FUNCTION public.cicada_expire_tasks(types text[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_finish(node integer, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) RETURNS character varying[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    result schedule_log;
    others schedule_log[];
    freed varchar[];
    logged varchar[] := '{}';
    put_off varchar[] := '{}';
BEGIN
    SELECT * INTO others, freed
    FROM cicada_finish_plain(ARRAY(SELECT r FROM json_populate_recordset(NULL::schedule_log, results) r));
    FOREACH result IN ARRAY others LOOP
        IF NOT cicada_lock_run(result.schedule_log_id)
            OR result.output_bytes > 0 AND NOT cicada_lock_output(result.schedule_log_id)
        THEN
            put_off := put_off || result.schedule_log_id;
            CONTINUE;
        END IF;
        freed := freed || cicada_free_slot(result.schedule_log_id, result.status, true);

        result.start_time := least(result.start_time, clock_timestamp());
        result.end_time := least(
            coalesce(result.end_time, (
                SELECT end_time FROM schedule_log WHERE schedule_log_id = result.schedule_log_id
            )),
            clock_timestamp()
        );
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
        WHERE l.status IN ('running', 'lost');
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


ALTER FUNCTION public.cicada_finish(node integer, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_finish_plain(results public.schedule_log[], OUT others public.schedule_log[], OUT freed character varying[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH logged AS (
        UPDATE schedule_log l SET
            start_time = greatest(l.start_time, least(r.start_time, clock_timestamp())),
            end_time = greatest(l.start_time, least(r.end_time, clock_timestamp())),
            returncode = r.returncode, error_detail = r.error_detail, status = r.status,
            cpu_seconds = r.cpu_seconds, max_rss_bytes = r.max_rss_bytes, output_bytes = 0
        FROM unnest(results) r
        CROSS JOIN LATERAL (
            SELECT run_id FROM active_runs a
            WHERE run_id = r.schedule_log_id AND NOT EXISTS (
                SELECT FROM schedule_dependencies WHERE upstream_id = a.schedule_id OFFSET 0
            )
            FOR UPDATE SKIP LOCKED
        ) active
        CROSS JOIN LATERAL (
            SELECT schedule_log_id FROM schedule_log
            WHERE schedule_log_id = active.run_id AND status = 'running' FOR UPDATE SKIP LOCKED
        ) ours
        WHERE l.schedule_log_id = ANY (ARRAY[ours.schedule_log_id])
            AND r.status = 'succeeded' AND r.output_bytes = 0
        RETURNING l.schedule_log_id
    ), ended AS (
        DELETE FROM active_runs WHERE run_id = ANY (ARRAY(SELECT * FROM logged))
        RETURNING run_id, schedule_id
    )
    SELECT
        ARRAY(SELECT r FROM unnest(results) r WHERE schedule_log_id NOT IN (SELECT run_id FROM ended)),
        ARRAY(SELECT schedule_id FROM ended)
    INTO others, freed;
END $$;


ALTER FUNCTION public.cicada_finish_plain(results public.schedule_log[], OUT others public.schedule_log[], OUT freed character varying[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_finish_tasks(waits json, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) RETURNS character varying[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    freed varchar[] := ARRAY(
        SELECT cicada_free_slot(key, 'aborted', true, make_interval(secs => value::float8))
        FROM json_each_text(waits) WHERE cicada_lock_run(key)
    );
    -- One that was locked just now may not be any more, and must not end with no next attempt.
    locked varchar[] := ARRAY(
        SELECT run_id FROM active_runs WHERE run_id = ANY (ARRAY(SELECT json_object_keys(waits)))
    );
BEGIN
    IF cardinality(locked) > 0 THEN
        SELECT json_agg(result) INTO results FROM json_array_elements(results) AS result
        WHERE result ->> 'schedule_log_id' <> ALL (locked);
    END IF;
    locked := locked || cicada_finish(NULL, results, run_ids, offsets, chunks);
    PERFORM cicada_reset_flags(freed);
    RETURN locked;
END $$;


ALTER FUNCTION public.cicada_finish_tasks(waits json, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_follows_a_step(of_chain uuid, place integer, schedule character varying) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r JOIN schedules s USING (schedule_id)
        WHERE r.chain = of_chain AND r.started_at IS NULL AND r.not_before <= now()
            AND (s.schedule_order, s.schedule_id) < (place, schedule)
            AND EXISTS (SELECT FROM live_servers v WHERE v.server_id = r.server_id)
    );
END $$;


ALTER FUNCTION public.cicada_follows_a_step(of_chain uuid, place integer, schedule character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_forget_successes(dependant character varying, upstream character varying) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
DECLARE
    newest timestamptz;
BEGIN
    WITH forgotten AS (
        DELETE FROM upstream_successes WHERE success_id = ANY (ARRAY(
            SELECT success_id FROM upstream_successes
            WHERE schedule_id = dependant AND upstream_id = coalesce(upstream, upstream_id)
                AND NOT is_redo
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING tick
    )
    SELECT max(tick) INTO newest FROM forgotten;
    RETURN newest;
END $$;


ALTER FUNCTION public.cicada_forget_successes(dependant character varying, upstream character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_free_slot(id character varying, status text, is_seen_dead boolean, again_after interval DEFAULT NULL::interval) RETURNS character varying
    LANGUAGE plpgsql
    AS $$
DECLARE
    run active_runs;
    is_rerun boolean;
    is_retry boolean := status IN ('failed', 'timed_out');
BEGIN
    DELETE FROM active_runs WHERE run_id = id RETURNING * INTO run;
    IF NOT FOUND AND status = 'succeeded' THEN
        -- It was given up for lost, but its rerun has not begun and is not needed.
        DELETE FROM active_runs WHERE run_id = (
            SELECT run_id FROM active_runs WHERE run_id = cicada_next_attempt_id(id)
            FOR UPDATE SKIP LOCKED
        ) AND started_at IS NULL
        RETURNING * INTO run;
    END IF;
    IF run.run_id IS NULL THEN
        PERFORM cicada_tell_of_late_success(id) WHERE status = 'succeeded';
        RETURN NULL;
    END IF;
    is_rerun := status = 'lost' AND run.lease_until IS NOT NULL;
    IF (is_rerun OR is_retry OR again_after IS NOT NULL)
        AND run.stop_cause IS NULL AND run.origin <> 'exec'
    THEN
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, pool, origin, scheduled_for, attempt,
            retries_used, reruns_used, adhoc_parameters, chain, not_before
        )
        SELECT cicada_next_attempt_id(id), run.schedule_id, run.slot, c.server_id, c.pool,
            run.origin, run.scheduled_for, run.attempt + 1,
            run.retries_used + is_retry::integer, run.reruns_used + is_rerun::integer,
            run.adhoc_parameters, run.chain, CASE
                WHEN again_after IS NOT NULL THEN clock_timestamp() + again_after
                WHEN is_retry
                    THEN clock_timestamp() + make_interval(secs => cicada_seconds(s.retry_wait))
                -- No overlap: without its own node's word, it is dead only when its lease is over.
                WHEN NOT is_seen_dead THEN run.lease_until
                ELSE now()
            END
        FROM schedules s, cicada_places(run.schedule_id) c
        WHERE s.schedule_id = run.schedule_id AND c.slot = run.slot
            AND (s.is_enabled <> 0 OR run.origin <> 'tick')
            AND NOT cicada_is_known(cicada_next_attempt_id(id))
            -- Bounded, so that a job that kills its node does not go on to kill the fleet.
            AND (NOT is_rerun OR s.on_lost = 'rerun' AND run.reruns_used < 2)
            AND (NOT is_retry OR run.retries_used < s.retries)
        ON CONFLICT DO NOTHING;
        PERFORM cicada_wake_for(run.schedule_id) WHERE FOUND;
    END IF;
    PERFORM cicada_tell_dependants(run, status = 'succeeded');
    RETURN run.schedule_id;
END $$;


ALTER FUNCTION public.cicada_free_slot(id character varying, status text, is_seen_dead boolean, again_after interval) OWNER TO cicada;

CREATE FUNCTION public.cicada_grace_minute(schedule text) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
DECLARE
    this_minute timestamptz := date_trunc('minute', clock_timestamp());
BEGIN
    IF current_setting('cicada.grace', true) = 'off' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT this_minute WHERE NOT EXISTS (
        SELECT FROM schedule_log
        WHERE schedule_id = schedule AND start_time >= this_minute AND scheduled_for >= this_minute
    ));
END $$;


ALTER FUNCTION public.cicada_grace_minute(schedule text) OWNER TO cicada;

CREATE FUNCTION public.cicada_grant() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    role name;
    readable record;
    routine regprocedure;
BEGIN
    FOR role IN
        SELECT rolname FROM pg_roles
        WHERE rolname IN ('cicada_agent', 'cicada_reader')
            AND has_table_privilege(oid, 'cicada_schema', 'SELECT')
    LOOP
        FOR readable IN
            SELECT attrelid::regclass AS name, string_agg(quote_ident(attname), ', ') AS columns
            FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
            WHERE relnamespace = 'public'::regnamespace AND attnum > 0 AND NOT attisdropped
                AND relname = ANY (ARRAY[
                    'servers', 'agents', 'schedules', 'schedule_log', 'schedule_log_historical',
                    'run_output', 'skipped_ticks', 'schedule_cursors', 'active_runs',
                    'schedule_dependencies', 'upstream_successes', 'fleet_watch',
                    'schedule_definitions', 'cursor_readings', 'live_servers', 'change_history',
                    'alerts', 'alert_states', 'alert_channels', 'alert_mutes',
                    'schedule_sources', 'snapshots', 'schedule_backups', 'schedule_blocklist',
                    'workers', 'live_workers'
                ])
                AND (role = 'cicada_agent' OR (relname, attname) NOT IN (
                    ('schedules', 'env'), ('active_runs', 'options'), ('agents', 'machine_key')
                ))
            GROUP BY attrelid
        LOOP
            EXECUTE format('GRANT SELECT (%s) ON %s TO %I', readable.columns, readable.name, role);
        END LOOP;
        CONTINUE WHEN role <> 'cicada_agent';
        -- For `register_server`. Tags say whose jobs a node gets, so they are not its own to set.
        GRANT INSERT (hostname, fqdn, ip4_address, is_enabled, timezone),
            UPDATE (fqdn, ip4_address, timezone) ON servers TO cicada_agent;
        GRANT USAGE ON SEQUENCE servers_server_id_seq TO cicada_agent;
        GRANT INSERT (server_id, machine_key), UPDATE (machine_key) ON agents TO cicada_agent;
        FOR routine IN
            SELECT oid FROM pg_proc
            WHERE pronamespace = 'public'::regnamespace AND proname = ANY (cicada_agent_routines())
        LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO cicada_agent', routine);
        END LOOP;
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_grant() OWNER TO cicada;

CREATE FUNCTION public.cicada_has_alert_news() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT min(signal_id) FROM alert_signals) IS NOT NULL
        OR EXISTS (SELECT FROM alert_states WHERE tell_at <= now());
END $$;


ALTER FUNCTION public.cicada_has_alert_news() OWNER TO cicada;

CREATE FUNCTION public.cicada_has_fit_member(pool text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM live_servers WHERE tags @> pool AND folder_trouble IS NULL);
END $$;


ALTER FUNCTION public.cicada_has_fit_member(pool text[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_has_tick_waiting(schedule character varying, in_slot integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND slot = in_slot AND started_at IS NULL AND origin = 'tick'
    );
END $$;


ALTER FUNCTION public.cicada_has_tick_waiting(schedule character varying, in_slot integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_holds_alerts() RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT pg_try_advisory_xact_lock(hashtext('cicada alerts'), 0)
$$;


ALTER FUNCTION public.cicada_holds_alerts() OWNER TO cicada;

CREATE FUNCTION public.cicada_holds_cursors(cursors json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION public.cicada_holds_cursors(cursors json) OWNER TO cicada;

CREATE FUNCTION public.cicada_holds_flag(schedule character varying) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM schedules WHERE schedule_id = schedule AND adhoc_execute = 1
    FOR NO KEY UPDATE SKIP LOCKED;
    RETURN FOUND AND NOT EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND origin = 'flag' AND attempt = 1 AND started_at IS NULL
    );
END $$;


ALTER FUNCTION public.cicada_holds_flag(schedule character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_holds_node(node integer, key text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM agents WHERE server_id = node AND machine_key = key FOR NO KEY UPDATE;
    RETURN FOUND;
END $$;


ALTER FUNCTION public.cicada_holds_node(node integer, key text) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_behind(schedule character varying, in_slot integer, tick timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r JOIN schedules s USING (schedule_id)
        WHERE r.schedule_id = schedule AND r.slot = in_slot AND r.origin = 'tick'
            AND coalesce(r.started_at, 'infinity')
                >= tick + make_interval(secs => cicada_seconds(s.delay))
    );
END $$;


ALTER FUNCTION public.cicada_is_behind(schedule character varying, in_slot integer, tick timestamp with time zone) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_kept(id character varying) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM active_runs WHERE run_id = id) OR EXISTS (
        SELECT FROM schedule_log l, upstream_successes
        WHERE schedule_log_id = id AND is_redo AND tick = l.scheduled_for
    ) OR EXISTS (
        SELECT FROM schedule_log l WHERE schedule_log_id = id
            AND EXISTS (SELECT FROM schedules WHERE schedule_id = l.schedule_id OFFSET 0)
            AND NOT EXISTS (
                SELECT FROM schedule_log
                WHERE schedule_id = l.schedule_id AND start_time > l.start_time
                    AND end_time IS NOT NULL
                OFFSET 0
            )
    );
END $$;


ALTER FUNCTION public.cicada_is_kept(id character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_known(id character varying) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM schedule_log WHERE schedule_log_id = id)
        OR EXISTS (SELECT FROM active_runs WHERE run_id = id);
END $$;


ALTER FUNCTION public.cicada_is_known(id character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_on_all(schedule public.schedules) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT schedule.server_id IS NULL AND schedule.server_tags IS NOT NULL
        AND schedule.run_on = 'all'
$$;


ALTER FUNCTION public.cicada_is_on_all(schedule public.schedules) OWNER TO cicada;

CREATE TABLE public.active_runs (
    run_id character varying(64) DEFAULT gen_random_uuid() NOT NULL,
    schedule_id character varying(255) NOT NULL,
    slot integer DEFAULT 0 NOT NULL,
    server_id integer,
    pool text[],
    open_at timestamp with time zone DEFAULT now() NOT NULL,
    origin text NOT NULL,
    scheduled_for timestamp with time zone,
    attempt integer DEFAULT 1 NOT NULL,
    retries_used integer DEFAULT 0 NOT NULL,
    reruns_used integer DEFAULT 0 NOT NULL,
    adhoc_parameters character varying,
    command character varying,
    parameters character varying,
    options json,
    is_exclusive boolean DEFAULT true NOT NULL,
    chain uuid,
    not_before timestamp with time zone DEFAULT now() NOT NULL,
    started_at timestamp with time zone,
    boot_id text,
    is_launched boolean DEFAULT false NOT NULL,
    stop_cause text,
    lease_until timestamp with time zone,
    dead_by timestamp with time zone,
    is_lost boolean DEFAULT false NOT NULL,
    task_type text,
    task_order integer,
    worker text,
    CONSTRAINT active_runs_run_id_check CHECK ((strpos((run_id)::text, '/'::text) = 0))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='500', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on', vacuum_truncate=off);


ALTER TABLE public.active_runs OWNER TO cicada;

CREATE FUNCTION public.cicada_is_overtaken(run public.active_runs) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (
            SELECT start_time, status FROM schedule_log
            WHERE schedule_id = ANY (ARRAY[run.schedule_id]) AND scheduled_for > run.scheduled_for
            ORDER BY schedule_id, scheduled_for LIMIT 20
        ) later
        WHERE start_time > run.started_at AND status <> 'running'
    );
END $$;


ALTER FUNCTION public.cicada_is_overtaken(run public.active_runs) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_paused(since timestamp with time zone, until timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT (since <= now() AND (until > now() OR until IS NULL)) IS TRUE
$$;


ALTER FUNCTION public.cicada_is_paused(since timestamp with time zone, until timestamp with time zone) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_retimed(was public.schedules, becomes public.schedules) RETURNS boolean
    LANGUAGE sql
    AS $$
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


ALTER FUNCTION public.cicada_is_retimed(was public.schedules, becomes public.schedules) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_served(of_type text, its_tags text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF NOT has_any_column_privilege('live_workers', 'SELECT') THEN
        RETURN NULL;
    END IF;
    RETURN EXISTS (
        SELECT FROM live_workers
        WHERE of_type = ANY (task_types) AND (tags IS NULL OR tags && its_tags)
    );
END $$;


ALTER FUNCTION public.cicada_is_served(of_type text, its_tags text[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_shared_mask(mask text) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
DECLARE
    fields text[] := regexp_split_to_array(btrim(lower(mask), E' \t\r\n'), '[ \t\r\n]+');
    day text := fields[3];
    weekday text := cicada_numbered(fields[5], 'sun mon tue wed thu fri sat', 0);
    -- It finds the last day of a short month only if `L` stands alone.
    days integer[] := cicada_cron_values(
        CASE day WHEN 'l' THEN '1' ELSE regexp_replace(day, '(?<![^,])l(?![^,])', '31', 'g') END,
        1, 31
    );
    months integer[] := cicada_cron_values(
        cicada_numbered(fields[4], 'jan feb mar apr may jun jul aug sep oct nov dec', 1), 1, 12
    );
BEGIN
    RETURN (lower(mask) ~ '^@(hourly|daily|midnight|weekly|monthly|yearly|annually)$' OR (
        cardinality(fields) = 5
        AND cicada_cron_values(fields[1], 0, 59) IS NOT NULL
        AND cicada_cron_values(fields[2], 0, 23) IS NOT NULL
        -- A date that never comes breaks every pass of its node.
        AND EXISTS (
            SELECT FROM unnest(months) AS month
            WHERE (ARRAY[31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])[month] >= ANY (days)
        )
        -- It takes any 31 days for all of them, even if one is `L`.
        AND (day NOT LIKE '%l%' OR (SELECT count(DISTINCT each) < 30 FROM unnest(days) AS each))
        AND (day = '*' OR weekday = '*' OR day || weekday NOT LIKE '%*%')
        AND (
            day = '*' AND weekday || ',' ~ '^([0-7]#[1-5],|l[0-7],)+$'
            OR cicada_cron_values(weekday, 0, 7) IS NOT NULL
        )
        -- To it, `1/2` runs on to day 7, which is Sunday.
        AND NOT EXISTS (
            SELECT FROM regexp_matches(weekday, '(?:^|,)(0*[1-7]/[0-9]+)', 'g') AS term
            WHERE 7 = ANY (cicada_cron_values(term[1], 0, 7))
        )
    )) IS TRUE;
END $_$;


ALTER FUNCTION public.cicada_is_shared_mask(mask text) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_taken(schedule character varying, in_slot integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND started_at IS NOT NULL AND cicada_slots_meet(slot, in_slot)
    );
END $$;


ALTER FUNCTION public.cicada_is_taken(schedule character varying, in_slot integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_taken_elsewhere(schedule character varying, node integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND started_at IS NOT NULL AND server_id <> node
    );
END $$;


ALTER FUNCTION public.cicada_is_taken_elsewhere(schedule character varying, node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_is_wises(run public.schedule_log) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT run.scheduled_for IS NULL AND run.attempt = 1
        AND run.schedule_log_id LIKE '________-____-1___-____-____________'
$$;


ALTER FUNCTION public.cicada_is_wises(run public.schedule_log) OWNER TO cicada;

CREATE FUNCTION public.cicada_listen(node integer) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    EXECUTE format('LISTEN %I', 'cicada_' || node);
    RETURN true;
END $$;


ALTER FUNCTION public.cicada_listen(node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_lock_output(id character varying) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN (SELECT count(*) FROM run_output WHERE run_id = id) = (
        SELECT count(*) FROM (SELECT FROM run_output WHERE run_id = id FOR UPDATE SKIP LOCKED) ours
    );
END $$;


ALTER FUNCTION public.cicada_lock_output(id character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_lock_run(id character varying) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM active_runs WHERE run_id = id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM active_runs WHERE run_id = id) THEN
        RETURN false;
    END IF;
    PERFORM FROM schedule_log WHERE schedule_log_id = id FOR UPDATE SKIP LOCKED;
    RETURN FOUND OR NOT EXISTS (SELECT FROM schedule_log WHERE schedule_log_id = id);
END $$;


ALTER FUNCTION public.cicada_lock_run(id character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_look_for_recoveries() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM cicada_note_recovery(schedule_id, slot, topic, why) FROM (
        SELECT a.schedule_id, a.slot, a.topic, CASE
            WHEN a.topic = 'node_silent' THEN CASE
                WHEN (SELECT is_enabled FROM servers WHERE server_id = a.slot) IS DISTINCT FROM 1
                    THEN 'It was disabled or deleted'
                WHEN NOT EXISTS (SELECT FROM cicada_silent_nodes() WHERE node = a.slot OFFSET 0)
                    THEN 'It has had a pass again'
            END
            WHEN s.schedule_id IS NULL THEN 'It was deleted'
            WHEN a.topic = 'invalid' AND s.is_enabled = 0 THEN 'It was disabled'
            WHEN a.topic = 'slow'
                AND NOT EXISTS (SELECT FROM active_runs WHERE run_id = a.run_id OFFSET 0)
                THEN 'The run has ended'
        END AS why
        FROM alert_states a LEFT JOIN LATERAL (
            SELECT schedule_id, is_enabled FROM schedules WHERE schedule_id = a.schedule_id OFFSET 0
        ) s ON true
        WHERE a.recovered_at IS NULL OFFSET 0
    ) open
    WHERE why IS NOT NULL;
END $$;


ALTER FUNCTION public.cicada_look_for_recoveries() OWNER TO cicada;

CREATE FUNCTION public.cicada_look_for_silence() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM cicada_note_silence(node) FROM (
        SELECT node FROM cicada_silent_nodes() WHERE NOT EXISTS (
            SELECT FROM alert_states WHERE schedule_id = '' AND slot = node AND recovered_at IS NULL
            OFFSET 0
        ) LIMIT 50
    ) unreported;
    -- What has somebody to run it, or needs no node, and still nobody claims.
    PERFORM cicada_note_trouble(schedule_id, slot, 'missed', server_id, format(
        'It was due at %s UTC, and nothing has claimed it',
        date_trunc('second', due_at AT TIME ZONE 'UTC')
    ))
    FROM (
        SELECT c.* FROM (
            SELECT own.* FROM agents a JOIN servers v USING (server_id), LATERAL (
                SELECT * FROM schedule_cursors
                WHERE server_id = a.server_id AND due_at > '-infinity'
                    AND due_at < a.last_seen - interval '5 min'
                OFFSET 0
            ) own
            WHERE v.is_enabled = 1 AND NOT v.is_wise AND a.last_seen > now() - cicada_silence()
            UNION ALL
            SELECT * FROM schedule_cursors
            WHERE task_type IS NOT NULL AND due_at > '-infinity'
                AND due_at < now() - interval '5 min'
        ) c JOIN schedules s USING (schedule_id)
        WHERE NOT c.holds_back AND c.problem IS NULL AND s.is_enabled <> 0
            AND NOT cicada_is_paused(s.paused_at, s.paused_until)
            AND NOT EXISTS (
                SELECT FROM alert_states
                WHERE (schedule_id, slot, topic) = (c.schedule_id, c.slot, 'missed')
                    AND recovered_at IS NULL
                OFFSET 0
            )
        LIMIT 300
    ) overdue;
END $$;


ALTER FUNCTION public.cicada_look_for_silence() OWNER TO cicada;

CREATE FUNCTION public.cicada_look_for_slow_runs() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM cicada_note_trouble(schedule_id, slot, 'slow', server_id, format(
        'It has run for %s, and usually takes %s',
        date_trunc('second', now() - started_at), date_trunc('second', usual)
    ), run_id)
    FROM (
        SELECT r.*, usual FROM (
            SELECT * FROM active_runs r
            WHERE started_at < now() - interval '5 min' AND NOT is_lost AND NOT EXISTS (
                SELECT FROM alert_states
                WHERE (schedule_id, slot, topic) = (r.schedule_id, r.slot, 'slow')
                    AND recovered_at IS NULL
                OFFSET 0
            )
            OFFSET 0
        ) r, LATERAL (
            SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY end_time - start_time) AS usual
            FROM (
                SELECT status, start_time, end_time FROM schedule_log
                WHERE schedule_id = ANY (ARRAY[r.schedule_id])
                ORDER BY schedule_id DESC, start_time DESC LIMIT 20
            ) latest
            WHERE status = 'succeeded' AND isfinite(start_time) AND isfinite(end_time)
            HAVING count(*) >= 3
        ) history
        WHERE now() - started_at > greatest(3 * usual, usual + interval '5 min')
        LIMIT 300
    ) slow;
END $$;


ALTER FUNCTION public.cicada_look_for_slow_runs() OWNER TO cicada;

CREATE FUNCTION public.cicada_lost_runs() RETURNS SETOF character varying
    LANGUAGE sql STABLE
    AS $$
    SELECT r.run_id FROM active_runs r
    LEFT JOIN agents a USING (server_id) LEFT JOIN workers w USING (worker)
    WHERE r.is_lost OR r.started_at IS NOT NULL AND (r.lease_until > now()) IS NOT TRUE
        AND coalesce(w.last_seen, a.heard_at, a.registered_at) < now() - cicada_silence()
        -- After an outage, nodes get a pass of cron to report.
        AND now() - interval '75 s' > (
            SELECT greatest(outage_ended_at, CASE
                WHEN isfinite(watched_at) AND pg_postmaster_start_time() > watched_at
                THEN pg_postmaster_start_time()
            END)
            FROM fleet_watch WHERE is_only_row
        )
$$;


ALTER FUNCTION public.cicada_lost_runs() OWNER TO cicada;

CREATE FUNCTION public.cicada_mask_edited() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    IF NEW.smart_interval_mask IS NOT DISTINCT FROM OLD.smart_interval_mask THEN
        NEW.smart_interval_mask := NULL;
    END IF;
    PERFORM cicada_withdraw(
        ARRAY(
            SELECT run_id FROM active_runs
            WHERE schedule_id = OLD.schedule_id AND origin = 'tick' AND attempt = 1
                AND scheduled_for > now() AND not_before > now()
        ),
        'changed'
    );
    RETURN NEW;
END $$;


ALTER FUNCTION public.cicada_mask_edited() OWNER TO cicada;

CREATE TABLE public.alert_states (
    schedule_id character varying(255) NOT NULL,
    slot integer NOT NULL,
    topic text NOT NULL,
    event text NOT NULL,
    server_id integer,
    run_id character varying(64),
    returncode integer,
    detail text,
    causes text[] DEFAULT '{}'::text[] NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL,
    times bigint DEFAULT 0 NOT NULL,
    tellings integer DEFAULT 0 NOT NULL,
    told_at timestamp with time zone,
    tell_at timestamp with time zone,
    recovered_at timestamp with time zone,
    is_closed boolean DEFAULT false NOT NULL,
    relapses integer DEFAULT 0 NOT NULL
);


ALTER TABLE public.alert_states OWNER TO cicada;

CREATE FUNCTION public.cicada_muted_until(state public.alert_states) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT max(muted_until) FROM alert_mutes m
        WHERE muted_until > now()
            AND (m.schedule_ids IS NULL OR state.schedule_id = ANY (m.schedule_ids))
            AND (m.server_id IS NULL OR m.server_id = state.server_id)
            AND (m.tags IS NULL
                OR m.tags <@ (SELECT tags FROM schedules WHERE schedule_id = state.schedule_id))
    );
END $$;


ALTER FUNCTION public.cicada_muted_until(state public.alert_states) OWNER TO cicada;

CREATE FUNCTION public.cicada_next_attempt_id(run_id character varying) RETURNS character varying
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT md5(run_id)::uuid::varchar
$$;


ALTER FUNCTION public.cicada_next_attempt_id(run_id character varying) OWNER TO cicada;

CREATE TABLE public.alert_signals (
    signal_id bigint NOT NULL,
    schedule_id character varying(255) NOT NULL,
    event text NOT NULL,
    server_id integer,
    run_id character varying(64),
    returncode integer,
    detail text,
    last_tick timestamp with time zone
);


ALTER TABLE public.alert_signals OWNER TO cicada;

CREATE FUNCTION public.cicada_note_abort(signal public.alert_signals) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    state alert_states;
BEGIN
    SELECT signal.schedule_id, signal.server_id, signal.run_id, signal.returncode, 'aborted',
        'aborted', ARRAY[concat_ws(':', 'aborted', signal.returncode)], now(), 1
    INTO state.schedule_id, state.server_id, state.run_id, state.returncode, state.topic,
        state.event, state.causes, state.since, state.times;
    PERFORM cicada_post_alert(state, 'raised') WHERE cicada_muted_until(state) IS NULL;
END $$;


ALTER FUNCTION public.cicada_note_abort(signal public.alert_signals) OWNER TO cicada;

CREATE FUNCTION public.cicada_note_boot(node integer, boot text, uptime double precision) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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


ALTER FUNCTION public.cicada_note_boot(node integer, boot text, uptime double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_note_channel_tests(keys text[], labels text[], problems text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_offer_channels(NULL, keys, labels);
    UPDATE alert_channels SET
        problem = tested.problem,
        free_at = CASE WHEN tested.problem IS NULL AND lease IS NULL THEN now() ELSE free_at END
    FROM unnest(keys, problems) AS tested (key, problem) WHERE channel_key = key;
END $$;


ALTER FUNCTION public.cicada_note_channel_tests(keys text[], labels text[], problems text[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_note_folder_trouble(node integer, key text, trouble text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    given_up varchar;
BEGIN
    UPDATE agents SET folder_trouble = trouble WHERE server_id = node AND machine_key = key;
    IF NOT FOUND OR trouble IS NULL THEN
        RETURN;
    END IF;
    FOR given_up IN
        UPDATE active_runs SET open_at = now() WHERE run_id = ANY (ARRAY(
            SELECT run_id FROM active_runs
            WHERE server_id = node AND pool IS NOT NULL AND started_at IS NULL AND chain IS NULL
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING schedule_id
    LOOP
        PERFORM cicada_wake_for(given_up);
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_note_folder_trouble(node integer, key text, trouble text) OWNER TO cicada;

CREATE FUNCTION public.cicada_note_recovery(schedule character varying, in_slot integer, about text, why text DEFAULT NULL::text, run character varying DEFAULT NULL::character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    state alert_states;
BEGIN
    UPDATE alert_states SET
        recovered_at = now(), detail = why, run_id = coalesce(run, run_id), returncode = NULL,
        -- What keeps relapsing has to stay well for a while, or it would never be quiet.
        tell_at = now() + CASE WHEN relapses >= 2 THEN interval '10 min' ELSE '0' END,
        -- It came and went within a mute.
        is_closed = tellings = 0
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about) AND recovered_at IS NULL
    RETURNING * INTO state;
    IF state.is_closed THEN
        UPDATE alert_states SET tell_at = NULL, told_at = now()
        WHERE (schedule_id, slot, topic) = (schedule, in_slot, about);
    ELSIF state.tell_at <= now() THEN
        PERFORM cicada_tell(state);
    END IF;
END $$;


ALTER FUNCTION public.cicada_note_recovery(schedule character varying, in_slot integer, about text, why text, run character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_note_silence(id integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    last_pass timestamptz := (SELECT seen_at FROM cicada_silent_nodes() WHERE node = id);
    going text[];
BEGIN
    IF last_pass IS NOT NULL AND NOT EXISTS (
        SELECT FROM alert_states WHERE schedule_id = '' AND slot = id AND recovered_at IS NULL
    ) THEN
        going := ARRAY(
            SELECT DISTINCT schedule_id FROM active_runs
            WHERE server_id = id AND started_at IS NOT NULL ORDER BY 1 LIMIT 10
        );
        PERFORM cicada_note_trouble(
            '', id, 'node_silent', id,
            format(
                'Its last pass was at %s UTC', date_trunc('second', last_pass AT TIME ZONE 'UTC')
            ) || coalesce(
                '. Its lost runs include ' || nullif(array_to_string(going, ', '), ''), ''
            ),
            also => CASE WHEN going = '{}' THEN '{missed}' ELSE '{missed,lost}' END::text[]
        );
    END IF;
    RETURN last_pass IS NOT NULL;
END $$;


ALTER FUNCTION public.cicada_note_silence(id integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_note_trouble(schedule character varying, in_slot integer, what text, node integer, why text, run character varying DEFAULT NULL::character varying, code integer DEFAULT NULL::integer, also text[] DEFAULT '{}'::text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    about text := CASE WHEN what IN ('failed', 'timed_out', 'lost') THEN 'run' ELSE what END;
    cause text := concat_ws(':', what, code);
    state alert_states;
    is_new_cause boolean;
BEGIN
    DELETE FROM alert_states
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about) AND is_closed
    RETURNING * INTO state;
    INSERT INTO alert_states (schedule_id, slot, topic, event, causes, relapses)
    VALUES (schedule, in_slot, about, what, also, coalesce(state.relapses + 1, 0))
    ON CONFLICT DO NOTHING;
    SELECT cause <> ALL (causes) AND cardinality(causes) < 300 INTO is_new_cause
    FROM alert_states WHERE (schedule_id, slot, topic) = (schedule, in_slot, about);
    UPDATE alert_states SET
        event = what, server_id = node, run_id = run, returncode = code, detail = why,
        causes = CASE WHEN is_new_cause THEN causes || cause ELSE causes END,
        times = times + 1, recovered_at = NULL,
        tell_at = coalesce(told_at + cicada_reminder_gap(tellings), now())
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about)
    RETURNING * INTO state;
    IF state.tell_at <= now() THEN
        PERFORM cicada_tell(state);
    ELSIF is_new_cause AND cicada_muted_until(state) IS NULL THEN
        -- For the channels that wanted none of its earlier causes.
        PERFORM cicada_post_alert(state, 'changed');
    END IF;
END $$;


ALTER FUNCTION public.cicada_note_trouble(schedule character varying, in_slot integer, what text, node integer, why text, run character varying, code integer, also text[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_numbered(field text, names text, lowest integer) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    FOR place IN 0 .. length(names) / 4 LOOP
        field := regexp_replace(
            field, '(?<![0-9a-z/#])' || substr(names, 4 * place + 1, 3) || '\M',
            (lowest + place)::text, 'g'
        );
    END LOOP;
    RETURN field;
END $$;


ALTER FUNCTION public.cicada_numbered(field text, names text, lowest integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_offer_channels(node integer, keys text[], labels text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO alert_channels (channel_key, label)
    SELECT key, name FROM unnest(keys, labels) AS given (key, name)
    WHERE NOT EXISTS (SELECT FROM alert_channels WHERE channel_key = key) ORDER BY key
    ON CONFLICT DO NOTHING;
    UPDATE alert_channels SET seen_at = now() WHERE channel_key = ANY (ARRAY(
        SELECT channel_key FROM alert_channels
        WHERE channel_key = ANY (keys) AND seen_at < now() - interval '50 s' FOR UPDATE SKIP LOCKED
    ));
    IF node IS NULL THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM alert_senders WHERE server_id = node) THEN
        INSERT INTO alert_senders (server_id, place) SELECT node, count(*) FROM alert_senders
        ON CONFLICT DO NOTHING;
    END IF;
    UPDATE alert_senders SET seen_at = now() WHERE server_id = (
        SELECT server_id FROM alert_senders
        WHERE server_id = node AND seen_at < now() - interval '50 s' FOR UPDATE SKIP LOCKED
    );
END $$;


ALTER FUNCTION public.cicada_offer_channels(node integer, keys text[], labels text[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_offline_copy(node integer) RETURNS json
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'stamp', cicada_offline_stamp(node), 'zone', timezone, 'is_enabled', is_enabled = 1,
            'max_jobs', max_jobs,
            'readings', ARRAY(SELECT reading FROM cursor_readings WHERE offline_on = node),
            'taken_elsewhere', ARRAY(
                SELECT schedule_id FROM schedule_cursors
                WHERE offline_on = node AND cicada_is_taken_elsewhere(schedule_id, node)
            )
        )
        FROM servers WHERE server_id = node
    );
END $$;


ALTER FUNCTION public.cicada_offline_copy(node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_offline_stamp(node integer) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT sum(revision) || '/' || count(*) FILTER (WHERE cicada_is_taken_elsewhere(schedule_id, node))
        FROM schedule_cursors WHERE offline_on = node
    );
END $$;


ALTER FUNCTION public.cicada_offline_stamp(node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_output_end(id character varying, size integer) RETURNS bytea
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    chunk record;
    ending bytea := '';
    begins_at bigint;
BEGIN
    FOR chunk IN
        SELECT byte_offset, data FROM run_output WHERE run_id = id ORDER BY byte_offset DESC
    LOOP
        EXIT WHEN length(ending) >= size OR chunk.byte_offset + length(chunk.data) < begins_at;
        ending := substr(
            chunk.data, 1, coalesce(begins_at - chunk.byte_offset, length(chunk.data))::integer
        ) || ending;
        begins_at := chunk.byte_offset;
    END LOOP;
    RETURN substr(ending, greatest(1, length(ending) - size + 1));
END $$;


ALTER FUNCTION public.cicada_output_end(id character varying, size integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_pass_made() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    UPDATE servers SET is_wise = false WHERE server_id = NEW.server_id AND is_wise;
    IF FOUND THEN
        PERFORM cicada_take_from_wise(NEW.server_id, NULL);
        -- What we left waiting when the node switched back has been overtaken.
        PERFORM cicada_withdraw(ARRAY[run_id], 'changed') FROM active_runs
        WHERE server_id = NEW.server_id AND origin = 'tick' AND pool IS NULL
            AND OLD.last_seen < now() - cicada_silence();
    END IF;
    PERFORM cicada_close_disowned_runs();
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_pass_made() OWNER TO cicada;

CREATE FUNCTION public.cicada_place(was public.schedules, becomes public.schedules) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    id varchar := becomes.schedule_id;
    home schedule_cursors;
    is_on_all boolean;
    changed record;
BEGIN
    -- No tick starts twice: a node that may be running it from its own copy keeps it for now.
    UPDATE schedule_cursors SET
        offline_on = coalesce(
            offline_on, CASE WHEN becomes.run_offline = 1 THEN becomes.server_id END
        ),
        server_id = coalesce(offline_on, becomes.server_id),
        pool = CASE WHEN coalesce(offline_on, becomes.server_id) IS NULL
            THEN becomes.server_tags END,
        task_type = CASE WHEN offline_on IS NULL THEN cicada_task_type(becomes) END,
        due_at = '-infinity', revision = DEFAULT
    WHERE schedule_id = id AND slot = 0
    RETURNING * INTO home;
    is_on_all := cicada_is_on_all(becomes) AND home.offline_on IS NULL;

    IF is_on_all THEN
        PERFORM cicada_refuse_upstream(id) FROM schedule_dependencies WHERE upstream_id = id;
        INSERT INTO schedule_cursors (schedule_id, slot, server_id, is_in_use)
        SELECT id, server_id, server_id, false FROM servers WHERE tags @> becomes.server_tags
        ON CONFLICT DO NOTHING;
    END IF;
    FOR changed IN
        UPDATE schedule_cursors c SET
            is_in_use = NOT is_in_use,
            -- A slot that comes into use begins where the others are, not with all their past.
            -- One that has yet to account for an earlier spell stays where it is.
            last_tick = CASE WHEN is_in_use OR superseded <> '[]' THEN last_tick
                ELSE (SELECT max(last_tick) FROM schedule_cursors WHERE schedule_id = id)
            END,
            ran_early = home.ran_early
        WHERE schedule_id = id AND is_in_use <> CASE WHEN slot = 0 THEN NOT is_on_all
            ELSE is_on_all AND EXISTS (
                SELECT FROM servers WHERE server_id = c.slot AND tags @> becomes.server_tags
            )
        END
        RETURNING slot
    LOOP
        PERFORM cicada_retime(was, cicada_zone(was), becomes, changed.slot);
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = id AND slot = changed.slot AND origin <> 'exec'
            ),
            'changed'
        );
    END LOOP;

    UPDATE active_runs SET
        server_id = home.server_id, pool = home.pool, open_at = now(), chain = NULL,
        task_type = home.task_type, task_order = becomes.schedule_order
    WHERE schedule_id = id AND slot = 0 AND started_at IS NULL AND origin <> 'exec'
        AND (server_id, pool, task_type)
            IS DISTINCT FROM (home.server_id, home.pool, home.task_type);
    UPDATE upstream_successes SET server_id = becomes.server_id WHERE schedule_id = id;
    PERFORM cicada_wake_for(id);
END $$;


ALTER FUNCTION public.cicada_place(was public.schedules, becomes public.schedules) OWNER TO cicada;

CREATE FUNCTION public.cicada_places(schedule character varying) RETURNS TABLE(slot integer, server_id integer, pool text[])
    LANGUAGE sql STABLE
    AS $$
    SELECT c.slot, c.server_id, c.pool FROM schedule_cursors c
    WHERE c.schedule_id = schedule AND c.is_in_use
        AND (c.slot = 0 OR (SELECT is_enabled = 1 FROM servers v WHERE v.server_id = c.server_id))
$$;


ALTER FUNCTION public.cicada_places(schedule character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_poll(node integer, key text, only_exec boolean, room integer, invoked_seconds_ago double precision, with_launched boolean, divisor integer, OUT is_ours boolean, OUT server_is_enabled boolean, OUT server_zone text, OUT booted_at double precision, OUT stop_requested_at double precision, OUT read_at double precision, OUT invoked_minute double precision, OUT due json, OUT is_due_in_part boolean, OUT has_requests boolean, OUT stale_flags character varying[], OUT has_startable boolean, OUT started json, OUT has_work boolean, OUT offline_stamp text, OUT is_watch_due boolean, OUT has_suspects boolean, OUT next_due_at double precision, OUT clock double precision) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    pool_tags text[];
    is_unfit boolean;
    is_fleet_busy boolean := EXISTS (SELECT FROM active_runs);
    minute timestamptz := date_trunc('minute', now() - make_interval(secs => invoked_seconds_ago));
BEGIN
    SELECT extract(epoch FROM a.booted_at), extract(epoch FROM a.stop_requested_at),
        a.folder_trouble IS NOT NULL
    INTO booted_at, stop_requested_at, is_unfit FROM agents a WHERE server_id = node AND machine_key = key;
    is_ours := FOUND;
    SELECT is_enabled = 1, timezone, CASE WHEN is_enabled = 1 THEN tags END
    INTO server_is_enabled, server_zone, pool_tags
    FROM servers WHERE server_id = node;
    read_at := extract(epoch FROM now());
    invoked_minute := extract(epoch FROM minute);

    WITH candidates AS (
        SELECT schedule_id, slot FROM (
            SELECT * FROM cicada_cursors_of(node, pool_tags) WHERE due_at <= now()
            UNION ALL
            SELECT * FROM cicada_cursors_of(node, pool_tags)
            WHERE grace_minute = minute AND (due_at <= now()) IS NOT TRUE
        ) c
        WHERE NOT only_exec
            AND NOT (is_unfit AND c.pool IS NOT NULL AND cicada_has_fit_member(c.pool))
            AND NOT (c.holds_back AND c.due_at > '-infinity' AND cicada_has_tick_waiting(c.schedule_id, c.slot))
    ), head AS (
        SELECT c.*, s.is_async FROM candidates c, LATERAL (
            SELECT is_async, schedule_order FROM schedules WHERE schedule_id = c.schedule_id OFFSET 0
        ) s
        WHERE divisor > 1 AND (SELECT count(*) >= 200 FROM candidates)
        ORDER BY schedule_order, is_async DESC LIMIT (SELECT count(*) / divisor FROM candidates)
    ), verdict AS (
        -- Of a burst, a first part gives the keeper work while the rest is read and claimed.
        -- Sync schedules stay together, since those of one claim make one chain.
        SELECT bool_and(is_async <> 0) IS TRUE AS is_part FROM head
    )
    SELECT json_agg((
        SELECT reading FROM cursor_readings r WHERE (r.schedule_id, r.slot) = (c.schedule_id, c.slot)
    )), (SELECT is_part FROM verdict)
    INTO due, is_due_in_part
    FROM (
        SELECT schedule_id, slot FROM head WHERE (SELECT is_part FROM verdict)
        UNION ALL
        SELECT schedule_id, slot FROM candidates WHERE NOT (SELECT is_part FROM verdict)
    ) c;
    offline_stamp := cicada_offline_stamp(node);
    SELECT
        watched_at < now() - CASE WHEN is_fleet_busy
            THEN interval '0.9 s' ELSE interval '30 s'
        END OR chores_done_at < now() - interval '30 s',  -- Workers watch too, but do no chores.
        w.has_suspects
    INTO is_watch_due, has_suspects FROM fleet_watch w WHERE is_only_row AND NOT only_exec;

    has_requests := NOT only_exec AND (
        EXISTS (SELECT FROM cicada_unserved_flags(node))
        OR server_is_enabled AND EXISTS (SELECT FROM cicada_ready_dependants(node))
    );
    -- Every node would otherwise look at all that runs in pools and workers, each round.
    stale_flags := cicada_stale_flags(node, is_watch_due OR NOT is_fleet_busy);
    has_startable := cardinality(cicada_startable(node, only_exec, least(room, 1))) > 0;

    SELECT json_agg(going) INTO started FROM (
        SELECT run_id, boot_id, is_launched, stop_cause, is_lost FROM active_runs
        WHERE server_id = node AND started_at IS NOT NULL
            AND (with_launched OR NOT is_launched OR stop_cause IS NOT NULL OR is_lost)
    ) going;

    -- What could start now is left out: if it has not, it is locked, and need not be waited for.
    has_work := EXISTS (
        SELECT FROM active_runs
        WHERE server_id = node AND started_at IS NOT NULL AND (origin = 'exec' OR NOT only_exec)
    ) OR NOT has_startable AND EXISTS (
        SELECT FROM cicada_waiting(node, only_exec)
    ) OR NOT only_exec AND EXISTS (
        SELECT FROM cicada_cursors_of(node, pool_tags)
        WHERE due_at > now() AND due_at <= now() + interval '75 s'
            AND due_at <= now() + make_interval(secs => stay_seconds)
    );

    next_due_at := extract(epoch FROM least(
        (SELECT min(due_at) FROM schedule_cursors
            WHERE server_id = node AND due_at > now() AND NOT only_exec),
        (SELECT min(due_at) FROM schedule_cursors
            WHERE pool_tags <> '{}' AND NOT only_exec AND server_id IS NULL AND pool <@ pool_tags
                AND due_at > now() AND due_at <= now() + interval '75 s'),
        (SELECT min(moment) FROM cicada_waiting(node, only_exec),
            LATERAL (VALUES ((run).not_before), ((run).open_at)) AS moments (moment)
            WHERE moment > now())
    ));
    clock := extract(epoch FROM clock_timestamp());
END $$;


ALTER FUNCTION public.cicada_poll(node integer, key text, only_exec boolean, room integer, invoked_seconds_ago double precision, with_launched boolean, divisor integer, OUT is_ours boolean, OUT server_is_enabled boolean, OUT server_zone text, OUT booted_at double precision, OUT stop_requested_at double precision, OUT read_at double precision, OUT invoked_minute double precision, OUT due json, OUT is_due_in_part boolean, OUT has_requests boolean, OUT stale_flags character varying[], OUT has_startable boolean, OUT started json, OUT has_work boolean, OUT offline_stamp text, OUT is_watch_due boolean, OUT has_suspects boolean, OUT next_due_at double precision, OUT clock double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_post_alert(state public.alert_states, in_phase text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    this_subject text := concat_ws(' ', state.topic, state.slot, state.schedule_id);
    concerned text[] := ARRAY[state.schedule_id];
BEGIN
    IF state.schedule_id = '' THEN
        -- Whoever heard of the silence hears of its end, though the schedules have moved since.
        concerned := coalesce(
            (
                SELECT schedule_ids FROM alerts
                WHERE in_phase = 'recovered' AND created_at = state.told_at
                    AND subject = this_subject LIMIT 1
            ),
            cicada_stranded_by(state.slot)
        );
    END IF;
    INSERT INTO alerts (
        phase, event, causes, subject, schedule_id, server_id, hostname, run_id, returncode, detail,
        since, times, schedule_ids, tags
    ) VALUES (
        in_phase, state.event, state.causes, this_subject, nullif(state.schedule_id, ''),
        state.server_id, (SELECT hostname FROM servers WHERE server_id = state.server_id),
        state.run_id, state.returncode, left(state.detail, 1000), state.since, state.times,
        concerned,
        ARRAY(
            SELECT DISTINCT tag FROM schedules s, unnest(s.tags) AS tag
            WHERE s.schedule_id = ANY (concerned::varchar[]) AND tag IS NOT NULL
        )
    );
END $$;


ALTER FUNCTION public.cicada_post_alert(state public.alert_states, in_phase text) OWNER TO cicada;

CREATE FUNCTION public.cicada_prune(output_seconds double precision, run_seconds double precision) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    sweep retention_sweeps;
    cutoff timestamptz;
BEGIN
    SELECT * INTO sweep FROM retention_sweeps
    WHERE subject = ANY (ARRAY['output', 'runs', 'archive', 'skips']) AND due_at <= now()
        AND CASE WHEN subject = 'output' THEN output_seconds ELSE run_seconds END IS NOT NULL
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- No tick starts twice: a schedule that is made again looks for this minute's run in the log.
    cutoff := now() - make_interval(secs => CASE
        WHEN sweep.subject = 'output' THEN output_seconds ELSE greatest(run_seconds, 60)
    END);
    -- Once a day it begins again, for what it had to keep and what was uploaded late.
    IF sweep.began_at < now() - interval '1 day' THEN
        sweep.reached := '-infinity';
        sweep.began_at := now();
    END IF;
    sweep.reached := cicada_sweep(sweep.subject, sweep.reached, cutoff);
    UPDATE retention_sweeps SET
        reached = sweep.reached, began_at = sweep.began_at,
        due_at = now() + CASE WHEN sweep.reached >= cutoff THEN interval '20 s' ELSE '0' END
    WHERE subject = sweep.subject;
    RETURN true;
END $$;


ALTER FUNCTION public.cicada_prune(output_seconds double precision, run_seconds double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_put_back(name text, run_ids character varying[]) RETURNS character varying[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    id varchar;
    run active_runs;
    freed varchar[] := '{}';
    put_off varchar[] := '{}';
BEGIN
    FOREACH id IN ARRAY run_ids LOOP
        IF NOT cicada_lock_run(id) THEN
            put_off := put_off || id;
            CONTINUE;
        END IF;
        UPDATE active_runs r SET
            started_at = NULL, worker = NULL, lease_until = NULL,
            -- The start has lowered the flag.
            origin = CASE WHEN origin = 'flag' THEN 'request' ELSE origin END,
            (server_id, pool, task_type) = (
                SELECT server_id, pool, task_type FROM schedule_cursors
                WHERE schedule_id = r.schedule_id AND slot = 0
            )
        WHERE run_id = id AND worker = name RETURNING * INTO run;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM schedule_log WHERE schedule_log_id = id;
        freed := freed || run.schedule_id;
        PERFORM cicada_withdraw(ARRAY[id], CASE WHEN run.stop_cause IS NULL THEN 'changed' ELSE 'aborted' END)
        WHERE run.stop_cause IS NOT NULL OR NOT EXISTS (
            SELECT FROM schedules
            WHERE schedule_id = run.schedule_id AND (is_enabled <> 0 OR run.origin <> 'tick')
        );
        PERFORM cicada_wake_for(run.schedule_id);
    END LOOP;
    PERFORM cicada_reset_flags(freed);
    RETURN put_off;
END $$;


ALTER FUNCTION public.cicada_put_back(name text, run_ids character varying[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_raise_offline() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    holder integer;
BEGIN
    -- A node that has been heard from for a while since has dropped its copy.
    DELETE FROM offline_tombstones t WHERE schedule_id = NEW.schedule_id
    RETURNING (
        SELECT server_id FROM agents
        WHERE server_id = t.server_id AND heard_at < t.deleted_at + interval '30 s'
    ) INTO holder;
    IF holder IS NOT NULL AND NEW.task_type IS NULL THEN
        UPDATE schedule_cursors SET offline_on = holder WHERE schedule_id = NEW.schedule_id AND slot = 0;
        PERFORM cicada_place(NEW, NEW);
    END IF;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_raise_offline() OWNER TO cicada;

CREATE FUNCTION public.cicada_readopt(node integer, runs json) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    run record;
BEGIN
    FOR run IN
        SELECT * FROM json_to_recordset(runs) AS (
            run_id varchar, schedule_id varchar, slot integer, origin text, full_command varchar,
            scheduled_for timestamptz, attempt integer, start_time timestamptz, boot_id text
        )
    LOOP
        CONTINUE WHEN NOT cicada_lock_run(run.run_id);
        INSERT INTO schedule_log AS l (
            schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for, attempt
        ) VALUES (
            run.run_id, node, run.schedule_id, run.full_command,
            least(run.start_time, clock_timestamp()), run.scheduled_for, run.attempt
        )
        ON CONFLICT (schedule_log_id) DO UPDATE
        SET status = 'running', end_time = NULL, returncode = NULL, error_detail = NULL
        WHERE l.status IN ('running', 'lost');
        CONTINUE WHEN NOT FOUND;
        -- It is a fact and not a claim, so it stands beside whatever else has the slot.
        INSERT INTO active_runs AS a (
            run_id, schedule_id, slot, server_id, origin, scheduled_for, attempt, started_at,
            boot_id, is_launched, is_exclusive
        ) VALUES (
            run.run_id, run.schedule_id, run.slot, node, run.origin, run.scheduled_for, run.attempt,
            run.start_time, run.boot_id, true, false
        )
        ON CONFLICT (run_id) DO UPDATE SET
            server_id = node, started_at = run.start_time, boot_id = run.boot_id,
            is_launched = true, is_exclusive = false;
        UPDATE schedules SET is_running = 1 WHERE schedule_id = (
            SELECT schedule_id FROM schedules WHERE schedule_id = run.schedule_id AND is_running = 0
            FOR NO KEY UPDATE SKIP LOCKED
        );
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_readopt(node integer, runs json) OWNER TO cicada;

CREATE FUNCTION public.cicada_ready_dependants(node integer) RETURNS TABLE(dependant character varying, newest_tick timestamp with time zone, action text, notes bigint[])
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    upstreams varchar[];
BEGIN
    FOR dependant IN
        SELECT DISTINCT schedule_id FROM upstream_successes u
        WHERE coalesce(server_id, 0) = ANY (ARRAY[node, 0]) AND (node IS NOT NULL OR (
            SELECT task_type IS NOT NULL FROM schedules WHERE schedule_id = u.schedule_id
        ))
    LOOP
        upstreams := ARRAY(
            SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = dependant
        );
        -- Such a tick is followed by itself, once every upstream has succeeded at that very tick.
        RETURN QUERY
            SELECT dependant, tick, CASE WHEN NOT EXISTS (
                SELECT FROM unnest(upstreams) AS other WHERE other <> ALL (noted) AND (
                    SELECT status FROM schedule_log
                    WHERE schedule_id = other AND scheduled_for = tick
                    ORDER BY attempt DESC LIMIT 1
                ) IS DISTINCT FROM 'succeeded'
            ) THEN 'redo' ELSE 'drop' END, ids
            FROM (
                SELECT tick, array_agg(upstream_id) AS noted, array_agg(success_id) AS ids
                FROM upstream_successes WHERE schedule_id = dependant AND is_redo GROUP BY tick
            ) apart
            WHERE NOT EXISTS (
                SELECT FROM active_runs WHERE schedule_id = ANY (upstreams) AND scheduled_for = tick
            )
            ORDER BY tick;
        CONTINUE WHEN EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = ANY (upstreams) AND (
                started_at IS NOT NULL OR retries_used + reruns_used > 0
                OR task_type IS NOT NULL AND attempt > 1 AND origin <> 'redo'  -- handed back
            )
        ) OR EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = dependant AND slot = 0 AND CASE
                WHEN started_at IS NULL THEN origin = 'tick' ELSE is_exclusive AND origin <> 'redo'
            END
        );
        RETURN QUERY
            SELECT dependant, max(tick), 'follow', array_agg(success_id) FROM upstream_successes
            WHERE schedule_id = dependant AND NOT is_redo
            HAVING array_agg(upstream_id) @> upstreams;
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_ready_dependants(node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_record_edit() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET "TimeZone" TO 'UTC'
    SET "IntervalStyle" TO 'postgres'
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    was jsonb := to_jsonb(OLD);
    becomes jsonb := to_jsonb(NEW);
    is_request boolean := TG_ARGV[0] = 'requested';
BEGIN
    INSERT INTO changes (changed_by, database_role, action, schedule_id, server_id, before, after)
    SELECT cicada_actor(), cicada_role(), TG_ARGV[0],
        CASE TG_TABLE_NAME WHEN 'schedules' THEN becomes ->> 'schedule_id' END,
        CASE TG_TABLE_NAME WHEN 'servers' THEN NEW.server_id END,
        jsonb_object_agg(key, was -> key), jsonb_object_agg(key, value)
    FROM jsonb_each(becomes)
    WHERE value <> was -> key AND key <> 'auto_update_time'
        AND is_request = (key = ANY (cicada_bookkeeping(TG_TABLE_NAME)))
    HAVING count(*) > 0;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_record_edit() OWNER TO cicada;

CREATE FUNCTION public.cicada_record_rows() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET "TimeZone" TO 'UTC'
    SET "IntervalStyle" TO 'postgres'
    SET search_path TO 'public', 'pg_temp'
    AS $_$
BEGIN
    EXECUTE format(
        'INSERT INTO changes (changed_by, database_role, action, %1$I, %2$I) '
        'SELECT $1, $2, $3, %1$I, to_jsonb(affected.*) FROM %3$I affected',
        TG_ARGV[0],
        CASE TG_OP WHEN 'INSERT' THEN 'after' ELSE 'before' END,
        CASE TG_OP WHEN 'TRUNCATE' THEN TG_TABLE_NAME ELSE 'affected' END
    ) USING cicada_actor(), cicada_role(),
        CASE TG_OP WHEN 'INSERT' THEN 'created' ELSE 'deleted' END;
    RETURN NULL;
END $_$;


ALTER FUNCTION public.cicada_record_rows() OWNER TO cicada;

CREATE FUNCTION public.cicada_redo(schedule character varying, ticks timestamp with time zone[], own_parameters character varying, only_node integer DEFAULT NULL::integer) RETURNS SETOF character varying
    LANGUAGE plpgsql
    AS $$
DECLARE
    place record;
BEGIN
    FOR place IN
        SELECT * FROM cicada_places(schedule) WHERE slot IN (0, coalesce(only_node, slot))
    LOOP
        RETURN QUERY
            INSERT INTO active_runs
                (schedule_id, slot, server_id, pool, origin, scheduled_for, attempt, adhoc_parameters)
            SELECT schedule, place.slot, place.server_id, place.pool, 'redo', tick,
                max(attempt) + 1, own_parameters
            FROM (
                SELECT tick, 0 AS attempt, true AS is_asked, false AS is_active
                FROM unnest(ticks) AS tick
                UNION ALL
                SELECT scheduled_for, attempt, false, false FROM schedule_log
                WHERE schedule_id = schedule AND place.slot IN (0, server_id)
                    AND scheduled_for >= (SELECT min(tick) FROM unnest(ticks) AS tick)
                UNION ALL
                SELECT scheduled_for, attempt, false, true FROM active_runs
                WHERE schedule_id = schedule AND scheduled_for IS NOT NULL
                    AND cicada_slots_meet(slot, place.slot)
            ) known
            GROUP BY tick HAVING bool_or(is_asked) AND NOT bool_or(is_active) ORDER BY tick
            RETURNING run_id;
    END LOOP;
    PERFORM cicada_wake_for(schedule);
END $$;


ALTER FUNCTION public.cicada_redo(schedule character varying, ticks timestamp with time zone[], own_parameters character varying, only_node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_refuse_for_wise(schedule character varying, node integer, problem text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE check_violation USING CONSTRAINT = 'wise_node', MESSAGE = format(
        '%L is on %s, where the agent of Wise''s Cicada %s',
        schedule, (SELECT hostname FROM servers WHERE server_id = node), problem
    );
END $$;


ALTER FUNCTION public.cicada_refuse_for_wise(schedule character varying, node integer, problem text) OWNER TO cicada;

CREATE FUNCTION public.cicada_refuse_upstream(upstream character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE check_violation USING MESSAGE = format(
        'run_after: nothing can wait for %L with run_on=all, which has a result for each node',
        upstream
    );
END $$;


ALTER FUNCTION public.cicada_refuse_upstream(upstream character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_release_offline(node integer, schedule_ids character varying[]) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    schedule schedules;
    has_released boolean := false;
BEGIN
    FOR schedule IN
        SELECT * FROM schedules WHERE schedule_id = ANY (schedule_ids) FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        -- After a forced move two nodes may run one tick, and each run needs its own id.
        UPDATE schedule_cursors SET offline_on = NULL, seed = DEFAULT
        WHERE schedule_id = schedule.schedule_id AND slot = 0 AND offline_on = node;
        CONTINUE WHEN NOT FOUND;
        PERFORM cicada_place(schedule, schedule);
        has_released := true;
    END LOOP;
    RETURN has_released;
END $$;


ALTER FUNCTION public.cicada_release_offline(node integer, schedule_ids character varying[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_reminder_gap(tellings integer) RETURNS interval
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT interval '1 hour' * CASE tellings WHEN 1 THEN 1 WHEN 2 THEN 4 ELSE 12 END
$$;


ALTER FUNCTION public.cicada_reminder_gap(tellings integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_renew(node integer, key text, run_ids character varying[], lease double precision) RETURNS character varying[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    refused varchar[];
BEGIN
    IF node IS NOT NULL AND NOT cicada_holds_node(node, key) THEN
        RETURN run_ids;
    END IF;
    WITH renewed AS (
        UPDATE active_runs
        -- Never shorter: the keeper may not hear of this renewal.
        SET lease_until = greatest(lease_until, clock_timestamp() + make_interval(secs => lease))
        WHERE run_id = ANY (ARRAY(
            SELECT run_id FROM active_runs WHERE run_id = ANY (run_ids) FOR UPDATE SKIP LOCKED
        )) AND coalesce(server_id = node, worker = key) AND lease_until IS NOT NULL
        RETURNING run_id
    )
    SELECT ARRAY(SELECT unnest(run_ids) EXCEPT SELECT run_id FROM renewed) INTO refused;
    RETURN refused;
END $$;


ALTER FUNCTION public.cicada_renew(node integer, key text, run_ids character varying[], lease double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_report_silence() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    run record;
BEGIN
    FOR run IN SELECT * FROM cicada_unheard_runs() LOOP
        CONTINUE WHEN NOT cicada_lock_run(run.run_id);
        IF (SELECT dead_by < now() FROM active_runs WHERE run_id = run.run_id) THEN
            PERFORM cicada_close_lost(ARRAY[run.run_id], 'Its node is silent, and its timeout is over');
            CONTINUE;
        END IF;
        PERFORM cicada_show_lost(run.run_id, 'Its node is silent. The job may still be running');
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_report_silence() OWNER TO cicada;

CREATE FUNCTION public.cicada_request(schedule character varying, own_parameters character varying) RETURNS SETOF character varying
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
        INSERT INTO active_runs (schedule_id, slot, server_id, pool, origin, adhoc_parameters)
        SELECT schedule, slot, server_id, pool, 'request', own_parameters
        FROM cicada_places(schedule)
        RETURNING run_id;
    PERFORM cicada_wake_for(schedule);
END $$;


ALTER FUNCTION public.cicada_request(schedule character varying, own_parameters character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_request_exec(id character varying, schedule character varying, node integer) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    may_overlap boolean;
    in_slot integer := coalesce((SELECT slot FROM cicada_places(schedule) WHERE slot = node), 0);
BEGIN
    SELECT overlap = 'allow' INTO may_overlap FROM schedules WHERE schedule_id = schedule
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'unknown';
    ELSIF EXISTS (SELECT FROM schedule_cursors WHERE schedule_id = schedule AND offline_on <> node) THEN
        RETURN 'offline';  -- Its node could not know of this run, and would overlap it.
    ELSIF NOT may_overlap AND EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND cicada_slots_meet(slot, in_slot)
            AND (started_at IS NOT NULL OR origin = 'exec')
    ) THEN
        RETURN 'running';
    END IF;
    INSERT INTO active_runs (run_id, schedule_id, slot, server_id, origin)
    VALUES (id, schedule, in_slot, node, 'exec');
    PERFORM cicada_wake(node);
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_request_exec(id character varying, schedule character varying, node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_require_utf8() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM convert_from(convert_to(NEW::text, 'SQL_ASCII'), 'UTF8');
    RETURN NEW;
END $$;


ALTER FUNCTION public.cicada_require_utf8() OWNER TO cicada;

CREATE FUNCTION public.cicada_reset_flags(schedule_ids character varying[]) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    held varchar[] := ARRAY(
        SELECT s.schedule_id FROM unnest(schedule_ids) AS given (id)
        CROSS JOIN LATERAL (
            SELECT schedule_id FROM schedules WHERE schedule_id = given.id
            FOR NO KEY UPDATE SKIP LOCKED
        ) s
    );
BEGIN
    -- One update a row: a second would check its foreign key, and wait for a locked server.
    WITH facts AS MATERIALIZED (
        SELECT id, has_run, s.is_running, s.abort_running = 1 AND NOT has_abort AS lowers_abort
        FROM (SELECT DISTINCT unnest(held)) AS given (id)
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = given.id OFFSET 0) s
        CROSS JOIN LATERAL (
            SELECT count(started_at) > 0 AS has_run,
                count(*) FILTER (WHERE stop_cause = 'aborted') > 0 AS has_abort
            FROM active_runs WHERE schedule_id = given.id
        ) runs
    ), lowered AS (
        UPDATE schedules SET abort_running = 0, is_running = has_run::integer
        FROM facts WHERE schedule_id = ANY (ARRAY[id]) AND lowers_abort
    )
    UPDATE schedules SET is_running = 0 WHERE schedule_id = ANY (ARRAY(
        SELECT id FROM facts WHERE is_running = 1 AND NOT has_run AND NOT lowers_abort
    ));
    RETURN cardinality(held);
END $$;


ALTER FUNCTION public.cicada_reset_flags(schedule_ids character varying[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_restore(change public.changes) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    relation name := CASE WHEN change.server_id IS NULL THEN 'schedules' ELSE 'servers' END;
    columns text := (
        SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
        WHERE attrelid = relation::text::regclass AND change.before ? attname
            AND attname <> ALL (cicada_bookkeeping(relation))
    );
    source text := format('SELECT %s FROM jsonb_populate_record(NULL::%I, $1)', columns, relation);
BEGIN
    SET LOCAL cicada.grace = off;
    IF change.action = 'deleted' THEN
        EXECUTE format('INSERT INTO %I (%s) %s', relation, columns, source) USING change.before;
    ELSE
        EXECUTE format(
            'UPDATE %I SET (%s) = (%s) WHERE %s', relation, columns, source,
            CASE relation WHEN 'servers' THEN 'server_id = $3' ELSE 'schedule_id = $2' END
        ) USING change.before, change.schedule_id, change.server_id;
    END IF;
END $_$;


ALTER FUNCTION public.cicada_restore(change public.changes) OWNER TO cicada;

CREATE FUNCTION public.cicada_retime(was public.schedules, zone text, becomes public.schedules, only_slot integer DEFAULT NULL::integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION public.cicada_retime(was public.schedules, zone text, becomes public.schedules, only_slot integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_role() RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(nullif(current_setting('role'), 'none'), session_user)
$$;


ALTER FUNCTION public.cicada_role() OWNER TO cicada;

CREATE FUNCTION public.cicada_run_after_edited() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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

    SELECT upstream_id INTO culprit FROM schedule_dependencies d, schedules s
    WHERE d.schedule_id = NEW.schedule_id AND s.schedule_id = d.upstream_id AND cicada_is_on_all(s);
    IF FOUND THEN
        PERFORM cicada_refuse_upstream(culprit);
    END IF;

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


ALTER FUNCTION public.cicada_run_after_edited() OWNER TO cicada;

CREATE FUNCTION public.cicada_schedule_created() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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


ALTER FUNCTION public.cicada_schedule_created() OWNER TO cicada;

CREATE FUNCTION public.cicada_schedule_deleted() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_withdraw(
        ARRAY(SELECT run_id FROM active_runs WHERE schedule_id = OLD.schedule_id), 'changed'
    );
    DELETE FROM upstream_successes WHERE schedule_id = OLD.schedule_id;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_schedule_deleted() OWNER TO cicada;

CREATE FUNCTION public.cicada_schedule_edited() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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


ALTER FUNCTION public.cicada_schedule_edited() OWNER TO cicada;

CREATE FUNCTION public.cicada_server_edited() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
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


ALTER FUNCTION public.cicada_server_edited() OWNER TO cicada;

CREATE FUNCTION public.cicada_settle_alerts(receipts json) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    receipt record;
BEGIN
    FOR receipt IN
        SELECT * FROM json_to_recordset(receipts) AS (
            channel_key text, lease uuid, sent_through bigint, delivered bigint[], problem text,
            wait_seconds double precision
        ) ORDER BY channel_key
    LOOP
        UPDATE alert_channels SET sent_through = receipt.sent_through
        WHERE channel_key = receipt.channel_key AND sent_through < receipt.sent_through;
        UPDATE alert_channels SET
            lease = NULL,
            -- A turn in which nothing was tried says nothing about the channel.
            problem = CASE WHEN receipt.problem IS NULL AND receipt.delivered = '{}'
                AND channel_key NOT LIKE 'ping-%' THEN problem ELSE receipt.problem
            END,
            failures = CASE WHEN receipt.problem IS NULL THEN 0 ELSE failures + 1 END,
            free_at = now() + make_interval(secs => greatest(
                receipt.wait_seconds,
                CASE WHEN receipt.problem IS NOT NULL
                    THEN least(300, 5 * 2 ^ least(failures, 6)) END
            ))
        WHERE channel_key = receipt.channel_key AND lease = receipt.lease;
        UPDATE alerts SET delivered_at = now() WHERE alert_id = ANY (ARRAY(
            SELECT alert_id FROM alerts
            WHERE alert_id = ANY (receipt.delivered) AND delivered_at IS NULL
            FOR UPDATE SKIP LOCKED  -- Then another channel is saying the same.
        ));
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_settle_alerts(receipts json) OWNER TO cicada;

CREATE FUNCTION public.cicada_show_lost(id character varying, detail text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE active_runs SET is_lost = true WHERE run_id = id;
    UPDATE schedule_log
    SET status = 'lost', returncode = 999, end_time = clock_timestamp(), error_detail = detail
    WHERE schedule_log_id = id AND status = 'running';
END $$;


ALTER FUNCTION public.cicada_show_lost(id character varying, detail text) OWNER TO cicada;

CREATE FUNCTION public.cicada_signal_problem() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, detail)
    SELECT NEW.schedule_id, CASE WHEN NEW.problem IS NULL THEN 'valid' ELSE 'invalid' END,
        NEW.server_id, NEW.problem
    FROM schedules WHERE schedule_id = NEW.schedule_id AND (is_enabled <> 0 OR NEW.problem IS NULL);
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_signal_problem() OWNER TO cicada;

CREATE FUNCTION public.cicada_signal_run() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    IF NEW.status = 'succeeded' THEN
        IF NOT EXISTS (
            SELECT FROM alert_states WHERE schedule_id = NEW.schedule_id AND recovered_at IS NULL
        ) AND NOT EXISTS (SELECT FROM alert_signals WHERE schedule_id = NEW.schedule_id) THEN
            RETURN NULL;
        END IF;
    ELSIF EXISTS (
        SELECT FROM active_runs WHERE run_id = cicada_next_attempt_id(NEW.schedule_log_id)
    ) THEN
        RETURN NULL;  -- Only the last attempt counts.
    ELSIF cicada_is_wises(NEW) THEN
        RETURN NULL;  -- Wise's agent tells of its own failures.
    END IF;
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    VALUES (
        NEW.schedule_id, NEW.status, NEW.server_id, NEW.schedule_log_id, NEW.returncode,
        NEW.error_detail
    );
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_signal_run() OWNER TO cicada;

CREATE FUNCTION public.cicada_signal_skip() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, last_tick, detail)
    VALUES (NEW.schedule_id, 'missed', NEW.server_id, NEW.last_tick, format(
        '%s did not run, up to the one at %s UTC: %s',
        CASE NEW.tick_count WHEN 1 THEN '1 tick' ELSE NEW.tick_count || ' ticks' END,
        date_trunc('second', NEW.last_tick AT TIME ZONE 'UTC'),
        CASE NEW.reason WHEN 'late' THEN 'nothing claimed them in time'
            ELSE 'the pool has no live node'
        END
    ));
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_signal_skip() OWNER TO cicada;

CREATE FUNCTION public.cicada_signal_withdrawn_retry() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    SELECT schedule_id, status, server_id, schedule_log_id, returncode, error_detail
    FROM (
        -- Not if it has run since: the newer result stands.
        SELECT * FROM schedule_log
        WHERE schedule_id = OLD.schedule_id AND OLD.slot IN (0, server_id)
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ) latest
    WHERE cicada_next_attempt_id(schedule_log_id) = OLD.run_id AND status IN ('failed', 'timed_out')
        AND EXISTS (SELECT FROM schedules WHERE schedule_id = OLD.schedule_id);
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_signal_withdrawn_retry() OWNER TO cicada;

CREATE FUNCTION public.cicada_silence() RETURNS interval
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT interval '180 s'
$$;


ALTER FUNCTION public.cicada_silence() OWNER TO cicada;

CREATE FUNCTION public.cicada_silence_explains(signal public.alert_signals) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM alert_states
        WHERE schedule_id = '' AND slot = signal.server_id
            AND (recovered_at < signal.last_tick) IS NOT TRUE
    ) OR signal.server_id IS NULL AND EXISTS (
        SELECT FROM alert_states a JOIN servers v ON v.server_id = a.slot
        WHERE a.schedule_id = '' AND (a.recovered_at < signal.last_tick) IS NOT TRUE
            AND v.tags @> (SELECT server_tags FROM schedules WHERE schedule_id = signal.schedule_id)
    );
END $$;


ALTER FUNCTION public.cicada_silence_explains(signal public.alert_signals) OWNER TO cicada;

CREATE FUNCTION public.cicada_silent_nodes() RETURNS TABLE(node integer, seen_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    SELECT server_id, last_seen FROM agents JOIN servers USING (server_id)
    WHERE is_enabled = 1 AND NOT is_wise AND last_seen < now() - cicada_silence()
$$;


ALTER FUNCTION public.cicada_silent_nodes() OWNER TO cicada;

CREATE FUNCTION public.cicada_skip(schedule text, in_slot integer, node integer, first timestamp with time zone, last timestamp with time zone, how_many bigint, why text, previous timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE skipped_ticks SET last_tick = last, tick_count = tick_count + how_many
    WHERE skip_id = (
        SELECT skip_id FROM skipped_ticks WHERE skip_id = (
            SELECT skip_id FROM skipped_ticks
            WHERE schedule_id = ANY (ARRAY[schedule]) AND slot = in_slot AND first_tick <= previous
            ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
        )
        FOR NO KEY UPDATE SKIP LOCKED  -- A second row is better than a wait.
    ) AND last_tick = previous AND reason = why AND server_id IS NOT DISTINCT FROM node;
    IF NOT FOUND THEN
        INSERT INTO skipped_ticks
            (schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason)
        VALUES (schedule, in_slot, node, first, last, how_many, why);
    END IF;
END $$;


ALTER FUNCTION public.cicada_skip(schedule text, in_slot integer, node integer, first timestamp with time zone, last timestamp with time zone, how_many bigint, why text, previous timestamp with time zone) OWNER TO cicada;

CREATE TABLE public.skipped_ticks (
    skip_id bigint NOT NULL,
    schedule_id character varying(255) NOT NULL,
    slot integer DEFAULT 0 NOT NULL,
    server_id integer,
    first_tick timestamp with time zone NOT NULL,
    last_tick timestamp with time zone NOT NULL,
    tick_count bigint NOT NULL,
    reason text NOT NULL
)
WITH (fillfactor='90');


ALTER TABLE public.skipped_ticks OWNER TO cicada;

CREATE FUNCTION public.cicada_skips_over(schedule character varying, ticks timestamp with time zone[]) RETURNS SETOF public.skipped_ticks
    LANGUAGE sql STABLE
    AS $$
    SELECT DISTINCT ON (skip_id) skip.* FROM unnest(ticks) AS tick CROSS JOIN LATERAL (
        SELECT * FROM skipped_ticks
        WHERE schedule_id = ANY (ARRAY[schedule]) AND slot = 0 AND first_tick <= tick
        ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
    ) skip
    WHERE last_tick >= tick
$$;


ALTER FUNCTION public.cicada_skips_over(schedule character varying, ticks timestamp with time zone[]) OWNER TO cicada;

CREATE FUNCTION public.cicada_slots_meet(one integer, other integer) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT one = other OR one = 0 OR other = 0
$$;


ALTER FUNCTION public.cicada_slots_meet(one integer, other integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_spread_flags() RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    flagged record;
    spread integer := 0;
BEGIN
    FOR flagged IN
        SELECT schedule_id, adhoc_parameters FROM schedules
        WHERE coalesce(server_id, 0) = 0 AND adhoc_execute = 1 AND run_on = 'all'
        FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        PERFORM cicada_request(flagged.schedule_id, flagged.adhoc_parameters);
        UPDATE schedules SET adhoc_execute = 0, adhoc_parameters = NULL
        WHERE schedule_id = flagged.schedule_id;
        spread := spread + 1;
    END LOOP;
    RETURN spread;
END $$;


ALTER FUNCTION public.cicada_spread_flags() OWNER TO cicada;

CREATE FUNCTION public.cicada_stale_flags(node integer, with_shared boolean DEFAULT true) RETURNS character varying[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT schedule_id FROM schedules s
        WHERE coalesce(server_id, 0) = ANY (ARRAY[node, CASE WHEN with_shared THEN 0 END]) AND (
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


ALTER FUNCTION public.cicada_stale_flags(node integer, with_shared boolean) OWNER TO cicada;

CREATE FUNCTION public.cicada_stamp() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.auto_update_time := now();
    RETURN NEW;
END $$;


ALTER FUNCTION public.cicada_stamp() OWNER TO cicada;

CREATE FUNCTION public.cicada_stands_apart(run public.active_runs) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN run.origin = 'redo' AND run.scheduled_for IS NOT NULL AND (
        run.attempt - run.retries_used - run.reruns_used = 1 OR EXISTS (
            SELECT FROM schedule_log
            WHERE schedule_id = run.schedule_id AND scheduled_for >= run.scheduled_for
                AND (scheduled_for > run.scheduled_for OR status = 'succeeded')
        )
    );
END $$;


ALTER FUNCTION public.cicada_stands_apart(run public.active_runs) OWNER TO cicada;

CREATE FUNCTION public.cicada_start(node integer, key text, boot text, only_exec boolean, room integer, lease double precision) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    RETURN cicada_begin(cicada_startable(node, only_exec, room), node, NULL, boot, lease);
END $$;


ALTER FUNCTION public.cicada_start(node integer, key text, boot text, only_exec boolean, room integer, lease double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_start_tasks(name text, holder text, types text[], any_tags text[], room integer, spare integer, lease double precision) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET enable_sort TO 'off'
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    RETURN cicada_begin(ARRAY(
        SELECT DISTINCT ON (schedule_id) run_id FROM (
            SELECT *, row_number() OVER (ORDER BY task_order, not_before) AS turn
            FROM unnest(types) AS given (name) CROSS JOIN LATERAL (
                SELECT w.run_id, w.schedule_id, w.task_order, w.not_before,
                    s.on_lost = 'rerun' AND w.reruns_used = 0 AS may_wait
                FROM (
                    SELECT * FROM active_runs
                    WHERE task_type = given.name AND started_at IS NULL AND not_before <= now()
                    ORDER BY task_order, not_before OFFSET 0
                ) w
                CROSS JOIN LATERAL (
                    SELECT on_lost FROM schedules
                    WHERE schedule_id = w.schedule_id AND (any_tags IS NULL OR tags && any_tags)
                        AND NOT (w.origin = 'tick' AND cicada_is_paused(paused_at, paused_until))
                        AND (overlap = 'allow' OR NOT EXISTS (
                            SELECT FROM active_runs
                            WHERE schedule_id = w.schedule_id AND (
                                started_at IS NOT NULL
                                -- Ticks keep their order, as on a node.
                                OR origin = w.origin AND scheduled_for < w.scheduled_for
                            )
                            OFFSET 0
                        ))
                    FOR NO KEY UPDATE SKIP LOCKED
                ) s
                CROSS JOIN LATERAL (
                    SELECT FROM active_runs WHERE run_id = w.run_id AND s.on_lost IS NOT NULL
                    FOR UPDATE SKIP LOCKED
                ) ours
                LIMIT room + spare
            ) free
        ) line
        WHERE turn <= room OR may_wait AND turn <= room + spare
        ORDER BY schedule_id, turn
    ), NULL, name, holder, lease);
END $$;


ALTER FUNCTION public.cicada_start_tasks(name text, holder text, types text[], any_tags text[], room integer, spare integer, lease double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_startable(node integer, only_exec boolean, room integer) RETURNS character varying[]
    LANGUAGE plpgsql STABLE
    AS $$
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
                AND (server_id = node OR open_at <= now()
                    AND (chain IS NULL OR NOT cicada_follows_a_step(chain, place, schedule_id)))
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


ALTER FUNCTION public.cicada_startable(node integer, only_exec boolean, room integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_starts_early(schedule character varying) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM schedules WHERE schedule_id = schedule AND first_run_at IS NOT NULL);
END $$;


ALTER FUNCTION public.cicada_starts_early(schedule character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_stranded_by(node integer) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    node_tags text[] := (SELECT tags FROM servers WHERE server_id = node);
BEGIN
    RETURN ARRAY(
        SELECT schedule_id FROM schedule_cursors
        WHERE server_id = node AND is_in_use AND ticks_from IS NOT NULL
        UNION SELECT schedule_id FROM active_runs WHERE server_id = node AND started_at IS NOT NULL
        UNION SELECT unnest(ids) FROM (
            SELECT pool, array_agg(schedule_id) AS ids FROM schedule_cursors
            WHERE node_tags <> '{}' AND server_id IS NULL AND pool IS NOT NULL AND pool <@ node_tags
                AND is_in_use AND ticks_from IS NOT NULL
            GROUP BY pool OFFSET 0
        ) pools
        WHERE NOT EXISTS (SELECT FROM live_servers WHERE tags @> pool)
        ORDER BY 1
    );
END $$;


ALTER FUNCTION public.cicada_stranded_by(node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_sweep(subject text, reached timestamp with time zone, cutoff timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
DECLARE
    upto timestamptz := least(cutoff, CASE subject
        -- Few at a time, since a run's output may be a megabyte.
        WHEN 'output' THEN (
            SELECT stored_at FROM run_output WHERE stored_at > reached
            ORDER BY stored_at OFFSET 199 LIMIT 1
        )
        WHEN 'runs' THEN (
            SELECT start_time FROM schedule_log WHERE start_time > reached
            ORDER BY start_time OFFSET 199 LIMIT 1
        )
        WHEN 'archive' THEN (
            SELECT start_time FROM schedule_log_historical WHERE start_time > reached
            ORDER BY start_time OFFSET 199 LIMIT 1
        )
        WHEN 'skips' THEN (
            SELECT first_tick FROM skipped_ticks WHERE first_tick > reached
            ORDER BY first_tick OFFSET 499 LIMIT 1
        )
    END);
    run_ids varchar[];
    deleted integer;
BEGIN
    IF subject = 'skips' THEN
        DELETE FROM skipped_ticks WHERE skip_id = ANY (ARRAY(
            SELECT skip_id FROM skipped_ticks
            WHERE first_tick > reached AND first_tick <= upto AND last_tick < cutoff
            LIMIT 500 FOR UPDATE SKIP LOCKED
        ));
        GET DIAGNOSTICS deleted = ROW_COUNT;
        IF deleted = 500 THEN
            RETURN reached;  -- After an outage, a whole fleet's ranges begin at one tick.
        END IF;
    ELSIF subject = 'output' THEN
        run_ids := ARRAY(
            SELECT run_id FROM run_output
            WHERE stored_at > reached AND stored_at <= upto AND NOT cicada_is_kept(run_id)
        );
    ELSIF subject = 'runs' THEN
        run_ids := ARRAY(
            SELECT schedule_log_id FROM schedule_log
            WHERE start_time > reached AND start_time <= upto
                AND coalesce(end_time, start_time) < cutoff AND NOT cicada_is_kept(schedule_log_id)
            FOR UPDATE SKIP LOCKED
        );
        DELETE FROM schedule_log WHERE schedule_log_id = ANY (run_ids);
    ELSE
        run_ids := ARRAY(
            SELECT schedule_log_id FROM schedule_log_historical
            WHERE start_time > reached AND start_time <= upto FOR UPDATE SKIP LOCKED
        );
        DELETE FROM schedule_log_historical WHERE schedule_log_id = ANY (run_ids);
    END IF;
    DELETE FROM run_output WHERE (run_id, byte_offset) IN (
        SELECT run_id, byte_offset FROM run_output WHERE run_id = ANY (run_ids)
        FOR UPDATE SKIP LOCKED
    );
    RETURN upto;
END $$;


ALTER FUNCTION public.cicada_sweep(subject text, reached timestamp with time zone, cutoff timestamp with time zone) OWNER TO cicada;

CREATE FUNCTION public.cicada_tags_changed() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_place(s, s) FROM schedules s
    WHERE s.server_id IS NULL AND s.run_on = 'all'
        AND (s.server_tags <@ NEW.tags) IS DISTINCT FROM (s.server_tags <@ OLD.tags);
    IF TG_OP = 'DELETE' THEN
        PERFORM cicada_show_lost(run_id, 'Its node was deleted. The job may still be running')
        FROM active_runs
        WHERE server_id = OLD.server_id AND started_at IS NOT NULL AND lease_until IS NULL;
        -- Every tick is accounted for: the rest of the pool records those that it left overdue.
        DELETE FROM schedule_cursors
        WHERE server_id = OLD.server_id AND slot <> 0 AND superseded = '[]';
        UPDATE schedule_cursors c SET server_id = NULL, pool = coalesce(s.server_tags, OLD.tags)
        FROM schedules s
        WHERE c.server_id = OLD.server_id AND slot <> 0 AND s.schedule_id = c.schedule_id;
        PERFORM cicada_release_offline(
            OLD.server_id,
            ARRAY(SELECT schedule_id FROM schedule_cursors WHERE offline_on = OLD.server_id)
        );
    END IF;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_tags_changed() OWNER TO cicada;

CREATE FUNCTION public.cicada_take_alert_news() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    signal alert_signals;
    state alert_states;
BEGIN
    IF NOT cicada_has_alert_news() THEN
        RETURN;
    ELSIF NOT cicada_holds_alerts() THEN
        RETURN;
    END IF;
    FOR signal IN SELECT * FROM alert_signals ORDER BY signal_id LIMIT 300 LOOP
        DELETE FROM alert_signals WHERE signal_id = signal.signal_id;
        PERFORM cicada_take_signal(signal);
    END LOOP;
    FOR state IN SELECT * FROM alert_states WHERE tell_at <= now() ORDER BY tell_at LIMIT 300 LOOP
        PERFORM cicada_tell(state);
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_take_alert_news() OWNER TO cicada;

CREATE FUNCTION public.cicada_take_from_wise(node integer, only_schedule character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    ours_from timestamptz := date_trunc('minute', clock_timestamp());
BEGIN
    IF EXISTS (
        SELECT FROM schedule_log l
        WHERE start_time >= ours_from AND server_id = node AND cicada_is_wises(l)
    ) THEN
        ours_from := ours_from + interval '1 minute';
    END IF;
    UPDATE schedule_cursors SET
        ticks_from = CASE WHEN ticks_from IS NOT NULL THEN greatest(ticks_from, ours_from) END,
        -- So that no edit, and no catch_up, goes back to them.
        last_tick = greatest(last_tick, ours_from - interval '1 microsecond'),
        superseded = '[]', next_tick = NULL, due_at = '-infinity', revision = DEFAULT
    WHERE schedule_id = only_schedule OR only_schedule IS NULL AND server_id = node;
END $$;


ALTER FUNCTION public.cicada_take_from_wise(node integer, only_schedule character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_take_signal(signal public.alert_signals) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    id varchar := signal.schedule_id;
    -- With run_on=all, one node's success does not mend another's failure.
    in_slot integer := coalesce((
        SELECT slot FROM schedule_cursors
        WHERE schedule_id = id AND slot = signal.server_id AND is_in_use
    ), 0);
BEGIN
    IF signal.event = 'aborted' THEN
        PERFORM cicada_note_abort(signal);
    ELSIF signal.event = 'succeeded' THEN
        PERFORM cicada_note_recovery(id, in_slot, about, NULL, signal.run_id)
        FROM unnest(ARRAY['run', 'missed']) AS about;
    ELSIF signal.event = 'valid' THEN
        PERFORM cicada_note_recovery(id, 0, 'invalid');
    ELSIF signal.event = 'invalid' THEN
        PERFORM cicada_note_trouble(id, 0, 'invalid', signal.server_id, signal.detail);
    ELSIF NOT (CASE signal.event
        WHEN 'lost' THEN cicada_note_silence(signal.server_id)
        WHEN 'missed' THEN cicada_silence_explains(signal)
        ELSE false
    END) THEN
        PERFORM cicada_note_trouble(
            id, in_slot, signal.event, signal.server_id, signal.detail, signal.run_id,
            signal.returncode
        );
    END IF;
END $$;


ALTER FUNCTION public.cicada_take_signal(signal public.alert_signals) OWNER TO cicada;

CREATE FUNCTION public.cicada_task_type(schedule public.schedules) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN schedule.server_id IS NULL AND schedule.server_tags IS NULL
        THEN schedule.task_type
    END
$$;


ALTER FUNCTION public.cicada_task_type(schedule public.schedules) OWNER TO cicada;

CREATE FUNCTION public.cicada_task_types() RETURNS text[]
    LANGUAGE sql STABLE
    AS $$
    WITH RECURSIVE found (task_type) AS (
        SELECT min(task_type) FROM schedule_cursors
        UNION ALL
        SELECT (SELECT min(task_type) FROM schedule_cursors WHERE task_type > found.task_type)
        FROM found WHERE task_type IS NOT NULL
    )
    SELECT ARRAY(SELECT task_type FROM found WHERE task_type IS NOT NULL)
$$;


ALTER FUNCTION public.cicada_task_types() OWNER TO cicada;

CREATE FUNCTION public.cicada_tell(state public.alert_states) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    mute_end timestamptz := cicada_muted_until(state);
BEGIN
    IF mute_end IS NOT NULL THEN
        UPDATE alert_states SET tell_at = mute_end
        WHERE (schedule_id, slot, topic) = (state.schedule_id, state.slot, state.topic);
        RETURN;
    END IF;
    PERFORM cicada_post_alert(state, CASE
        WHEN state.recovered_at IS NOT NULL THEN 'recovered'
        WHEN state.tellings = 0 THEN 'raised'
        ELSE 'reminder'
    END);
    UPDATE alert_states SET
        tellings = tellings + 1, told_at = now(), is_closed = recovered_at IS NOT NULL,
        -- These last by themselves. The others earn a reminder by happening again.
        tell_at = CASE WHEN recovered_at IS NULL AND topic IN ('node_silent', 'invalid', 'slow')
            THEN now() + cicada_reminder_gap(tellings + 1)
        END
    WHERE (schedule_id, slot, topic) = (state.schedule_id, state.slot, state.topic);
END $$;


ALTER FUNCTION public.cicada_tell(state public.alert_states) OWNER TO cicada;

CREATE FUNCTION public.cicada_tell_dependants(run public.active_runs, has_succeeded boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    dependant schedules;
    is_apart boolean;
    is_overtaken boolean;
    passed_over timestamptz;
BEGIN
    FOR dependant IN
        SELECT s.* FROM schedule_dependencies d
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = d.schedule_id OFFSET 0) s
        WHERE d.upstream_id = run.schedule_id AND s.is_enabled <> 0
    LOOP
        is_apart := dependant.catch_up = 'all' AND run.scheduled_for IS NOT NULL
            OR cicada_stands_apart(run);
        IF NOT is_apart THEN
            is_overtaken := has_succeeded AND cicada_is_overtaken(run);
            passed_over := CASE WHEN is_overtaken THEN run.scheduled_for
                ELSE cicada_forget_successes(dependant.schedule_id, run.schedule_id)
            END;
            -- Every tick is accounted for. A join has none until all its upstreams have succeeded.
            PERFORM cicada_skip(
                dependant.schedule_id, slot, server_id, passed_over, passed_over, 1, 'late',
                (SELECT last_tick FROM skipped_ticks WHERE schedule_id = ANY (ARRAY[dependant.schedule_id])
                    AND slot = place.slot AND last_tick < passed_over AND last_tick > coalesce((
                        SELECT scheduled_for FROM schedule_log
                        WHERE schedule_id = ANY (ARRAY[dependant.schedule_id])
                        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
                    ), '-infinity')
                    ORDER BY schedule_id DESC, first_tick DESC LIMIT 1)
            )
            FROM cicada_places(dependant.schedule_id) place
            WHERE passed_over IS NOT NULL AND cardinality(dependant.run_after) = 1;
            CONTINUE WHEN is_overtaken;
        END IF;
        CONTINUE WHEN NOT has_succeeded;
        INSERT INTO upstream_successes (schedule_id, server_id, upstream_id, tick, is_redo)
        VALUES (
            dependant.schedule_id, dependant.server_id, run.schedule_id, run.scheduled_for, is_apart
        );
        PERFORM cicada_wake_for(dependant.schedule_id);
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_tell_dependants(run public.active_runs, has_succeeded boolean) OWNER TO cicada;

CREATE FUNCTION public.cicada_tell_of_late_success(id character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    run active_runs;
BEGIN
    SELECT id, l.schedule_id, l.scheduled_for, 1, 0, 0, CASE WHEN EXISTS (
        SELECT FROM schedule_log WHERE schedule_id = l.schedule_id AND start_time > l.start_time
    ) THEN 'redo' ELSE 'tick' END
    INTO run.run_id, run.schedule_id, run.scheduled_for, run.attempt, run.retries_used,
        run.reruns_used, run.origin
    FROM schedule_log l
    WHERE schedule_log_id = id AND status = 'lost' AND NOT cicada_is_known(cicada_next_attempt_id(id));
    PERFORM cicada_tell_dependants(run, true) WHERE FOUND;
END $$;


ALTER FUNCTION public.cicada_tell_of_late_success(id character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_tidy_alerts() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    sender record;
BEGIN
    DELETE FROM alert_states WHERE is_closed AND told_at < now() - interval '30 min';
    DELETE FROM alerts WHERE alert_id = ANY (ARRAY(
        SELECT alert_id FROM alerts WHERE created_at < now() - interval '7 days'
        LIMIT 10000 FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM alert_mutes WHERE muted_until < now();
    DELETE FROM alert_channels WHERE seen_at < now() - interval '7 days';
    DELETE FROM alert_senders WHERE seen_at < now() - interval '5 min';
    FOR sender IN
        SELECT server_id, place, row_number() OVER (ORDER BY place, server_id) - 1 AS new_place
        FROM alert_senders
    LOOP
        CONTINUE WHEN sender.place = sender.new_place;
        UPDATE alert_senders SET place = sender.new_place WHERE server_id = sender.server_id;
    END LOOP;
END $$;


ALTER FUNCTION public.cicada_tidy_alerts() OWNER TO cicada;

CREATE FUNCTION public.cicada_tidy_schedule() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION public.cicada_tidy_schedule() OWNER TO cicada;

CREATE FUNCTION public.cicada_unheard_runs() RETURNS TABLE(run_id character varying)
    LANGUAGE sql STABLE
    AS $$
    SELECT r.run_id FROM agents a
    CROSS JOIN LATERAL (
        SELECT * FROM active_runs WHERE server_id = a.server_id AND started_at IS NOT NULL OFFSET 0
    ) r
    WHERE coalesce(a.heard_at, a.registered_at) < now() - cicada_silence()
        AND r.lease_until IS NULL AND (NOT r.is_lost OR r.dead_by < now())
    UNION ALL
    SELECT r.run_id FROM workers w
    CROSS JOIN LATERAL (SELECT * FROM active_runs WHERE worker = w.worker OFFSET 0) r
    WHERE w.last_seen < now() - cicada_silence()
        AND r.lease_until IS NULL AND (NOT r.is_lost OR r.dead_by < now())
$$;


ALTER FUNCTION public.cicada_unheard_runs() OWNER TO cicada;

CREATE FUNCTION public.cicada_unserved_flags(node integer) RETURNS TABLE(schedule_id character varying, is_async smallint)
    LANGUAGE sql STABLE
    AS $$
    SELECT s.schedule_id, s.is_async FROM schedules s
    WHERE coalesce(s.server_id, 0) = ANY (ARRAY[node, 0]) AND s.adhoc_execute = 1
        AND CASE WHEN node IS NULL THEN s.task_type IS NOT NULL
            ELSE (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
        END
        AND NOT EXISTS (
            SELECT FROM active_runs r
            WHERE r.schedule_id = s.schedule_id AND CASE
                WHEN r.slot <> 0 THEN false
                WHEN r.started_at IS NOT NULL THEN s.overlap <> 'allow'
                WHEN r.origin = 'tick'
                    THEN r.attempt = 1 AND r.not_before <= now()
                        AND NOT cicada_is_paused(s.paused_at, s.paused_until)
                ELSE r.origin = 'flag' AND r.attempt = 1
            END
            OFFSET 0
        )
        AND NOT EXISTS (
            SELECT FROM schedule_cursors c
            WHERE c.schedule_id = s.schedule_id AND c.slot = 0 AND c.is_in_use
                AND (c.due_at <= now() OR num_nonnulls(c.server_id, c.pool, c.task_type) = 0)
            OFFSET 0
        )
$$;


ALTER FUNCTION public.cicada_unserved_flags(node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_upload(node integer, key text, schedule character varying, read_revision bigint, reached timestamp with time zone, skips json, runs json) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    passed timestamptz;
    ran timestamptz[] := ARRAY(
        SELECT scheduled_for FROM json_to_recordset(runs) AS (scheduled_for timestamptz)
    );
BEGIN
    IF read_revision IS NOT NULL AND cicada_holds_node(node, key) THEN
        SELECT last_tick INTO passed FROM schedule_cursors
        WHERE (schedule_id, slot, revision) = (schedule, 0, read_revision)
        FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
        -- On its own, the node could only estimate the instant that is this boot's tick.
        reached := greatest(reached, (
            SELECT date_trunc('second', a.booted_at) + interval '1 s' FROM agents a, schedules s
            WHERE a.server_id = node AND s.schedule_id = schedule AND s.interval_mask ILIKE '%@reboot%'
                AND a.boot_id IN (SELECT run ->> 'boot_id' FROM json_array_elements(runs) AS run)
        ));
        -- A cursor never moves back, so a node gone wrong must not move it far into the future.
        reached := greatest(passed, CASE
            WHEN reached > now() + interval '1 day' THEN now() + interval '1 day' ELSE reached
        END);
        UPDATE schedule_cursors SET
            last_tick = reached, ran_early = cicada_after(ran_early || ran, reached),
            next_tick = NULL, due_at = '-infinity', revision = DEFAULT
        WHERE schedule_id = schedule AND slot = 0;
        DELETE FROM skipped_ticks WHERE skip_id = ANY (ARRAY(
            SELECT skip_id
            FROM cicada_skips_over(schedule, ARRAY(SELECT t FROM unnest(ran) t WHERE t <= passed))
        ));
        PERFORM cicada_skip(schedule, 0, node, first, last, tick_count, reason, previous)
        FROM json_to_recordset(skips) AS (
            first timestamptz, last timestamptz, tick_count bigint, reason text, previous timestamptz
        );
    END IF;
    PERFORM cicada_readopt(node, runs);
    RETURN true;
END $$;


ALTER FUNCTION public.cicada_upload(node integer, key text, schedule character varying, read_revision bigint, reached timestamp with time zone, skips json, runs json) OWNER TO cicada;

CREATE FUNCTION public.cicada_vital_fields(s public.schedules) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'timezone', s.timezone, 'delay', nullif(s.delay, '0'), 'run_after', s.run_after,
        'shell', s.shell, 'env', s.env, 'env_file', s.env_file, 'working_dir', s.working_dir,
        'run_as', s.run_as, 'stdin', s.stdin,
        'a pause', CASE WHEN (s.paused_until <= now()) IS NOT TRUE THEN s.paused_at END
    ))
$$;


ALTER FUNCTION public.cicada_vital_fields(s public.schedules) OWNER TO cicada;

CREATE FUNCTION public.cicada_waiting(node integer, only_exec boolean) RETURNS TABLE(run public.active_runs, place integer, may_overlap boolean)
    LANGUAGE sql STABLE
    AS $$
    SELECT r.run, s.schedule_order, (s.overlap = 'allow') IS TRUE
    FROM (
        SELECT w AS run FROM active_runs w
        WHERE server_id = node AND started_at IS NULL AND pool IS NULL
        UNION ALL
        SELECT w FROM active_runs w
        WHERE pool IS NOT NULL AND started_at IS NULL
            AND pool <@ (SELECT tags FROM servers WHERE server_id = node)
            -- A step of its own chain stays, or the later steps would go ahead of it.
            AND ((SELECT folder_trouble FROM agents WHERE server_id = node) IS NULL
                OR server_id = node AND chain IS NOT NULL OR NOT cicada_has_fit_member(pool))
    ) r
    LEFT JOIN LATERAL (
        SELECT schedule_order, overlap, paused_at, paused_until FROM schedules
        WHERE schedule_id = (r.run).schedule_id OFFSET 0
    ) s ON true
    WHERE (r.run).origin = 'exec'
        OR NOT only_exec AND (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
            AND NOT ((r.run).origin = 'tick' AND cicada_is_paused(s.paused_at, s.paused_until))
$$;


ALTER FUNCTION public.cicada_waiting(node integer, only_exec boolean) OWNER TO cicada;

CREATE FUNCTION public.cicada_wake(node integer) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_notify('cicada_' || node, '') WHERE node IS NOT NULL
$$;


ALTER FUNCTION public.cicada_wake(node integer) OWNER TO cicada;

CREATE FUNCTION public.cicada_wake_for(schedule character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM cicada_wake(server_id),
        CASE WHEN task_type IS NOT NULL THEN pg_notify('cicada_tasks', '') END
    FROM schedule_cursors WHERE schedule_id = schedule;
    PERFORM cicada_wake(v.server_id) FROM schedule_cursors c, servers v
    WHERE c.schedule_id = schedule AND c.pool IS NOT NULL AND v.tags @> c.pool;
END $$;


ALTER FUNCTION public.cicada_wake_for(schedule character varying) OWNER TO cicada;

CREATE FUNCTION public.cicada_watch(saw_outage boolean, is_agent boolean DEFAULT true, OUT has_news boolean, OUT does_chores boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    watch fleet_watch;
    -- The half second is for the kill to take effect.
    expired_before timestamptz := now() - interval '0.5 s';
    had_suspects boolean;
BEGIN
    SELECT * INTO watch FROM fleet_watch WHERE is_only_row FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    had_suspects := watch.has_suspects;
    -- After a gap, nodes may have been unable to report. They get time to: seconds for an agent
    -- that is at work, and after an outage a whole pass of cron.
    IF watch.watched_at < now() - interval '3.5 s' THEN
        watch.resumed_at := now();
    END IF;
    IF watch.resumed_at > now() - interval '4 s'
        AND (saw_outage OR pg_postmaster_start_time() > watch.watched_at)
        AND watch.watched_at > '-infinity'
    THEN
        watch.outage_ended_at := watch.resumed_at;
    END IF;

    IF now() > greatest(watch.resumed_at + interval '4 s', watch.outage_ended_at + interval '10 s') THEN
        has_news := 0 < cicada_close_lost(
            ARRAY(
                SELECT run_id FROM active_runs WHERE lease_until < expired_before
                FOR UPDATE SKIP LOCKED
            ),
            'Its node did not renew its lease'
        );
    END IF;
    watch.has_suspects := EXISTS (SELECT FROM active_runs WHERE lease_until < expired_before);
    IF now() > watch.outage_ended_at + interval '75 s' THEN
        IF now() > watch.resumed_at + interval '4 s' THEN
            PERFORM cicada_report_silence();
        ELSE
            watch.has_suspects := watch.has_suspects OR EXISTS (SELECT FROM cicada_unheard_runs());
        END IF;
    END IF;

    does_chores := is_agent AND watch.chores_done_at < now() - interval '29 s';
    UPDATE fleet_watch SET
        watched_at = now(), resumed_at = watch.resumed_at, outage_ended_at = watch.outage_ended_at,
        has_suspects = watch.has_suspects AND now() < watch.resumed_at + interval '12 s',
        chores_done_at = CASE WHEN does_chores THEN now() ELSE chores_done_at END
    WHERE is_only_row
    RETURNING has_news IS TRUE OR has_suspects <> had_suspects INTO has_news;
END $$;


ALTER FUNCTION public.cicada_watch(saw_outage boolean, is_agent boolean, OUT has_news boolean, OUT does_chores boolean) OWNER TO cicada;

CREATE FUNCTION public.cicada_watch_for_alerts() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_take_alert_news();
    IF NEW.chores_done_at > OLD.chores_done_at THEN
        IF cicada_holds_alerts() THEN
            -- After an outage, every node gets a whole pass of cron to report.
            IF now() > NEW.outage_ended_at + interval '75 s' THEN
                PERFORM cicada_look_for_silence();
                PERFORM cicada_look_for_slow_runs();
            END IF;
            PERFORM cicada_look_for_recoveries();
            PERFORM cicada_tidy_alerts();
        END IF;
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN NULL;  -- Somebody's lock on an alert must not stop the watch on leases.
END $$;


ALTER FUNCTION public.cicada_watch_for_alerts() OWNER TO cicada;

CREATE FUNCTION public.cicada_wise_run_begins() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    minute timestamptz := date_trunc('minute', NEW.start_time);
    schedule schedules;
    vital text;
BEGIN
    UPDATE servers SET is_wise = true
    WHERE server_id = NEW.server_id AND NOT is_wise AND NOT cicada_continues_wise_chain(NEW);
    -- Our agents hold the first of these rows to start a run, and the second to claim a tick.
    SELECT * INTO schedule FROM schedules WHERE schedule_id = NEW.schedule_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE schedule_cursors SET
        last_tick = greatest(last_tick, minute), superseded = '[]', next_tick = NULL,
        due_at = '-infinity', revision = DEFAULT
    -- A run by hand on another node is none of its ticks.
    WHERE schedule_id = NEW.schedule_id AND server_id = NEW.server_id;
    PERFORM cicada_close_disowned_runs()
    WHERE schedule.is_running = 0 AND cicada_is_taken(NEW.schedule_id, 0);

    vital := (
        SELECT string_agg(name, ', ') FROM jsonb_object_keys(cicada_vital_fields(schedule)) name
    );
    IF vital IS NOT NULL THEN
        RAISE '% was not started: Wise''s agent can''t honour %',
            quote_literal(NEW.schedule_id), vital;
    ELSIF cicada_is_taken(NEW.schedule_id, 0) THEN
        RAISE '% was not started: it is already running', quote_literal(NEW.schedule_id);
    ELSIF schedule.adhoc_execute <> 1 AND (
        EXISTS (
            SELECT FROM active_runs WHERE schedule_id = NEW.schedule_id AND scheduled_for >= minute
        )
        OR EXISTS (
            SELECT FROM schedule_log l
            WHERE schedule_id = NEW.schedule_id AND start_time >= minute AND (
                scheduled_for >= minute
                -- It has just been moved here from another node of Wise's.
                OR cicada_is_wises(l) AND server_id <> NEW.server_id
                    AND schedule.server_id = NEW.server_id
            )
        )
    ) THEN
        RAISE '% was not started: another agent has this minute''s run',
            quote_literal(NEW.schedule_id);
    END IF;

    INSERT INTO active_runs (run_id, schedule_id, origin, started_at, is_launched)
    VALUES (NEW.schedule_log_id, NEW.schedule_id, 'exec', NEW.start_time, true);
    UPDATE schedules SET is_running = 1 WHERE schedule_id = NEW.schedule_id;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_wise_run_begins() OWNER TO cicada;

CREATE FUNCTION public.cicada_wise_run_ends() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_wake_for(cicada_free_slot(run_id, NEW.status, true))
    FROM active_runs WHERE run_id = NEW.schedule_log_id;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_wise_run_ends() OWNER TO cicada;

CREATE FUNCTION public.cicada_wise_run_requested() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    PERFORM cicada_refuse_for_wise(
        NEW.schedule_id, server_id,
        'takes only adhoc_execute. Use run_schedule without --follow, or switch that node first'
    )
    FROM servers WHERE server_id = NEW.server_id AND is_wise;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_wise_run_requested() OWNER TO cicada;

CREATE FUNCTION public.cicada_wise_runs() RETURNS TABLE(run_id character varying, schedule_id character varying, node integer, full_command character varying)
    LANGUAGE sql STABLE
    AS $$
    SELECT r.run_id, r.schedule_id, l.server_id, l.full_command FROM active_runs r
    CROSS JOIN LATERAL (
        SELECT server_id, full_command FROM schedule_log WHERE schedule_log_id = r.run_id OFFSET 0
    ) l
    WHERE r.server_id IS NULL AND r.started_at IS NOT NULL AND r.task_type IS NULL
$$;


ALTER FUNCTION public.cicada_wise_runs() OWNER TO cicada;

CREATE FUNCTION public.cicada_wise_schedule_saved() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    is_moved boolean := NEW.server_id IS DISTINCT FROM OLD.server_id;
    was_wises boolean := EXISTS (SELECT FROM servers WHERE server_id = OLD.server_id AND is_wise);
    beyond text;
BEGIN
    IF EXISTS (SELECT FROM servers WHERE server_id = NEW.server_id AND is_wise) THEN
        SELECT string_agg(key, ', ') INTO beyond FROM jsonb_each(cicada_beyond_wise(NEW))
        WHERE NOT was_wises OR value IS DISTINCT FROM cicada_beyond_wise(OLD) -> key;
        IF beyond IS NOT NULL THEN
            PERFORM cicada_refuse_for_wise(NEW.schedule_id, NEW.server_id, format(
                'can''t honour %s as we would. Switch that node first, or use another', beyond
            ));
        END IF;
        PERFORM cicada_withdraw(ARRAY[run_id], 'changed') FROM active_runs
        WHERE is_moved AND schedule_id = NEW.schedule_id AND origin <> 'exec';
    END IF;
    IF is_moved AND was_wises THEN
        PERFORM cicada_take_from_wise(OLD.server_id, NEW.schedule_id);
    END IF;
    RETURN NULL;
END $$;


ALTER FUNCTION public.cicada_wise_schedule_saved() OWNER TO cicada;

CREATE FUNCTION public.cicada_with_env(columns jsonb, env jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT jsonb_set(columns, '{env}', coalesce(env, 'null'), create_if_missing => false)
$$;


ALTER FUNCTION public.cicada_with_env(columns jsonb, env jsonb) OWNER TO cicada;

CREATE FUNCTION public.cicada_withdraw(run_ids character varying[], why text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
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
                run.schedule_id, run.slot, CASE WHEN run.pool IS NULL THEN run.server_id END,
                run.scheduled_for, run.scheduled_for, 1, why, NULL
            );
        END IF;
    END LOOP;
    RETURN withdrawn;
END $$;


ALTER FUNCTION public.cicada_withdraw(run_ids character varying[], why text) OWNER TO cicada;

CREATE FUNCTION public.cicada_worker_check_in(name text, types text[], any_tags text[], release text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO workers (worker, task_types, tags, version) VALUES (name, types, any_tags, release)
    ON CONFLICT (worker) DO UPDATE SET task_types = types, last_seen = now();
    DELETE FROM workers WHERE worker = ANY (ARRAY(
        SELECT worker FROM workers w
        WHERE (last_seen < now() - interval '1 hour' OR worker = name AND types IS NOT DISTINCT FROM '{}')
            AND NOT EXISTS (SELECT FROM active_runs WHERE worker = w.worker OFFSET 0)
        FOR UPDATE SKIP LOCKED
    ));
END $$;


ALTER FUNCTION public.cicada_worker_check_in(name text, types text[], any_tags text[], release text) OWNER TO cicada;

CREATE FUNCTION public.cicada_worker_listen() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    LISTEN cicada_tasks;
    RETURN true;
END $$;


ALTER FUNCTION public.cicada_worker_listen() OWNER TO cicada;

CREATE FUNCTION public.cicada_worker_poll(name text, types text[], any_tags text[], most integer, pass_over integer, OUT due json, OUT has_requests boolean, OUT stale_flags character varying[], OUT stops json, OUT is_watch_due boolean, OUT read_at double precision, OUT next_due_at double precision, OUT clock double precision) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET enable_sort TO 'off'
    SET search_path TO 'public', 'pg_temp'
    AS $$
BEGIN
    read_at := extract(epoch FROM now());
    SELECT json_agg((
        SELECT reading FROM cursor_readings r WHERE r.schedule_id = part.schedule_id AND r.slot = 0
    )) INTO due
    FROM (
        SELECT schedule_id FROM unnest(types) AS given (name) CROSS JOIN LATERAL (
            SELECT schedule_id, due_at FROM schedule_cursors c
            WHERE task_type = given.name AND due_at <= now() AND slot = 0
                AND (any_tags IS NULL
                    OR any_tags && (SELECT tags FROM schedules WHERE schedule_id = c.schedule_id))
                AND NOT (holds_back AND due_at > '-infinity' AND cicada_has_tick_waiting(schedule_id, 0))
            ORDER BY due_at LIMIT most + pass_over
        ) oldest
        ORDER BY due_at OFFSET pass_over LIMIT most
    ) part;
    has_requests := EXISTS (SELECT FROM cicada_unserved_flags(NULL))
        OR EXISTS (SELECT FROM cicada_ready_dependants(NULL));
    stale_flags := cicada_stale_flags(NULL);
    SELECT json_object_agg(run_id, stop_cause) INTO stops FROM active_runs
    WHERE worker = name AND stop_cause IS NOT NULL;
    SELECT watched_at < now() - interval '0.9 s' INTO is_watch_due FROM fleet_watch WHERE is_only_row;
    SELECT extract(epoch FROM min((
        SELECT min(due_at) FROM schedule_cursors WHERE task_type = given.name AND due_at > now()
    ))) INTO next_due_at FROM unnest(types) AS given (name);
    clock := extract(epoch FROM clock_timestamp());
END $$;


ALTER FUNCTION public.cicada_worker_poll(name text, types text[], any_tags text[], most integer, pass_over integer, OUT due json, OUT has_requests boolean, OUT stale_flags character varying[], OUT stops json, OUT is_watch_due boolean, OUT read_at double precision, OUT next_due_at double precision, OUT clock double precision) OWNER TO cicada;

CREATE FUNCTION public.cicada_zone(schedule public.schedules) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(
        schedule.timezone, (SELECT timezone FROM servers WHERE server_id = schedule.server_id),
        'UTC'
    )
$$;


ALTER FUNCTION public.cicada_zone(schedule public.schedules) OWNER TO cicada;

CREATE TABLE public.agents (
    server_id integer NOT NULL,
    machine_key text NOT NULL,
    registered_at timestamp with time zone DEFAULT now() NOT NULL,
    last_seen timestamp with time zone,
    heard_at timestamp with time zone,
    version text,
    boot_id text,
    booted_at timestamp with time zone,
    stop_requested_at timestamp with time zone,
    folder_trouble text
)
WITH (fillfactor='50');


ALTER TABLE public.agents OWNER TO cicada;

CREATE TABLE public.alert_channels (
    channel_key text NOT NULL,
    label text NOT NULL,
    known_since timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    sent_through bigint DEFAULT 0 NOT NULL,
    lease uuid,
    free_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    problem text
)
WITH (fillfactor='50');


ALTER TABLE public.alert_channels OWNER TO cicada;

CREATE TABLE public.alert_mutes (
    mute_id integer NOT NULL,
    schedule_ids text[],
    tags text[],
    server_id integer,
    muted_until timestamp with time zone NOT NULL,
    muted_by text NOT NULL,
    reason text
);


ALTER TABLE public.alert_mutes OWNER TO cicada;

ALTER TABLE public.alert_mutes ALTER COLUMN mute_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.alert_mutes_mute_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE public.alert_senders (
    server_id integer NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    place integer NOT NULL
)
WITH (fillfactor='50');


ALTER TABLE public.alert_senders OWNER TO cicada;

ALTER TABLE public.alert_signals ALTER COLUMN signal_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.alert_signals_signal_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE public.alerts (
    alert_id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    phase text NOT NULL,
    event text NOT NULL,
    causes text[] NOT NULL,
    subject text NOT NULL,
    schedule_id character varying(255),
    server_id integer,
    hostname text,
    run_id character varying(64),
    returncode integer,
    detail text,
    since timestamp with time zone NOT NULL,
    times bigint NOT NULL,
    schedule_ids text[] NOT NULL,
    tags text[] NOT NULL,
    delivered_at timestamp with time zone
);


ALTER TABLE public.alerts OWNER TO cicada;

ALTER TABLE public.alerts ALTER COLUMN alert_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.alerts_alert_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE VIEW public.change_history AS
 SELECT changes.change_id,
    changes.changed_at,
    changes.changed_by,
    changes.database_role,
    changes.schedule_id,
    changes.server_id,
    changes.action,
    public.cicada_with_env(changes.before, public.cicada_hidden((changes.before -> 'env'::text))) AS before,
    public.cicada_with_env(changes.after, public.cicada_hidden((changes.after -> 'env'::text))) AS after
   FROM public.changes;


ALTER TABLE public.change_history OWNER TO cicada;

ALTER TABLE public.changes ALTER COLUMN change_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.changes_change_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE public.cicada_schema (
    is_only_row boolean DEFAULT true NOT NULL,
    version integer NOT NULL,
    oldest_program integer NOT NULL,
    fleet_id text DEFAULT gen_random_uuid() NOT NULL,
    CONSTRAINT cicada_schema_is_only_row_check CHECK (is_only_row)
);


ALTER TABLE public.cicada_schema OWNER TO cicada;

CREATE TABLE public.fleet_watch (
    is_only_row boolean DEFAULT true NOT NULL,
    watched_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    resumed_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    outage_ended_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    has_suspects boolean DEFAULT false NOT NULL,
    chores_done_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT fleet_watch_is_only_row_check CHECK (is_only_row)
)
WITH (fillfactor='10');


ALTER TABLE public.fleet_watch OWNER TO cicada;

CREATE TABLE public.servers (
    server_id integer NOT NULL,
    auto_update_time timestamp with time zone DEFAULT now() NOT NULL,
    hostname character varying(255) NOT NULL,
    fqdn character varying(255) NOT NULL,
    ip4_address character varying(255) NOT NULL,
    is_enabled smallint DEFAULT 0 NOT NULL,
    timezone text,
    tags text[] DEFAULT '{}'::text[] NOT NULL,
    max_jobs integer,
    is_wise boolean DEFAULT false NOT NULL,
    CONSTRAINT servers_max_jobs_check CHECK ((max_jobs > 0))
);


ALTER TABLE public.servers OWNER TO cicada;

CREATE VIEW public.live_servers AS
 SELECT servers.server_id,
    servers.tags,
    servers.max_jobs,
    agents.folder_trouble
   FROM (public.servers
     JOIN public.agents USING (server_id))
  WHERE ((servers.is_enabled = 1) AND (COALESCE(agents.last_seen, agents.registered_at) > (now() - public.cicada_silence())));


ALTER TABLE public.live_servers OWNER TO cicada;

CREATE TABLE public.workers (
    worker text NOT NULL,
    task_types text[] NOT NULL,
    tags text[],
    version text,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    last_seen timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='50');


ALTER TABLE public.workers OWNER TO cicada;

CREATE VIEW public.live_workers AS
 SELECT workers.worker,
    workers.task_types,
    workers.tags
   FROM public.workers
  WHERE (workers.last_seen > (now() - public.cicada_silence()));


ALTER TABLE public.live_workers OWNER TO cicada;

CREATE TABLE public.offline_tombstones (
    schedule_id character varying(255) NOT NULL,
    server_id integer NOT NULL,
    deleted_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);


ALTER TABLE public.offline_tombstones OWNER TO cicada;

CREATE TABLE public.retention_sweeps (
    subject text NOT NULL,
    reached timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    began_at timestamp with time zone DEFAULT now() NOT NULL,
    due_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL
)
WITH (fillfactor='10');


ALTER TABLE public.retention_sweeps OWNER TO cicada;

CREATE TABLE public.run_output (
    run_id character varying(64) NOT NULL,
    byte_offset bigint NOT NULL,
    data bytea NOT NULL,
    stored_at timestamp with time zone DEFAULT now() NOT NULL
);


ALTER TABLE public.run_output OWNER TO cicada;

CREATE TABLE public.schedule_backups (
    schedule_id character varying(255) NOT NULL,
    snapshot_id integer NOT NULL,
    server_id integer,
    interval_mask character varying(255),
    smart_interval_mask character varying(255)
);


ALTER TABLE public.schedule_backups OWNER TO cicada;

CREATE TABLE public.schedule_blocklist (
    schedule_id character varying(255) NOT NULL,
    "timestamp" timestamp with time zone DEFAULT now() NOT NULL,
    reason character varying(255)
);


ALTER TABLE public.schedule_blocklist OWNER TO cicada;

ALTER TABLE public.schedule_cursors ALTER COLUMN revision ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.schedule_cursors_revision_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE public.schedule_dependencies (
    schedule_id character varying(255) NOT NULL,
    upstream_id character varying(255) NOT NULL
);


ALTER TABLE public.schedule_dependencies OWNER TO cicada;

CREATE TABLE public.schedule_log_historical (
    schedule_log_id character varying(64) DEFAULT gen_random_uuid() NOT NULL,
    auto_update_time timestamp with time zone DEFAULT now() NOT NULL,
    server_id integer,
    schedule_id character varying(255) NOT NULL,
    full_command character varying NOT NULL,
    start_time timestamp with time zone NOT NULL,
    end_time timestamp with time zone,
    returncode integer,
    error_detail character varying(255),
    scheduled_for timestamp with time zone,
    attempt integer DEFAULT 1 NOT NULL,
    status text DEFAULT 'running'::text NOT NULL,
    cpu_seconds double precision,
    max_rss_bytes bigint,
    output_bytes bigint,
    adhoc_parameters character varying,
    worker text
);


ALTER TABLE public.schedule_log_historical OWNER TO cicada;

CREATE TABLE public.schedule_sources (
    schedule_id character varying(255) NOT NULL,
    source text,
    worded_dates jsonb DEFAULT '{}'::jsonb NOT NULL
);


ALTER TABLE public.schedule_sources OWNER TO cicada;

CREATE SEQUENCE public.servers_server_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER TABLE public.servers_server_id_seq OWNER TO cicada;

ALTER SEQUENCE public.servers_server_id_seq OWNED BY public.servers.server_id;


ALTER TABLE public.skipped_ticks ALTER COLUMN skip_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.skipped_ticks_skip_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE public.snapshots (
    snapshot_id integer NOT NULL,
    snapshot_timestamp timestamp with time zone DEFAULT now() NOT NULL,
    server_id integer,
    computed_usage double precision,
    reason character varying(255)
);


ALTER TABLE public.snapshots OWNER TO cicada;

CREATE SEQUENCE public.snapshots_snapshot_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER TABLE public.snapshots_snapshot_id_seq OWNER TO cicada;

ALTER SEQUENCE public.snapshots_snapshot_id_seq OWNED BY public.snapshots.snapshot_id;


CREATE TABLE public.tokens (
    token_id integer NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    token_hash text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    created_by text NOT NULL,
    expires_at timestamp with time zone,
    last_used_at timestamp with time zone,
    revoked_at timestamp with time zone,
    CONSTRAINT tokens_role_check CHECK ((role = ANY (ARRAY['viewer'::text, 'operator'::text, 'admin'::text])))
);


ALTER TABLE public.tokens OWNER TO cicada;

ALTER TABLE public.tokens ALTER COLUMN token_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tokens_token_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE public.upstream_successes (
    success_id bigint NOT NULL,
    schedule_id character varying(255) NOT NULL,
    server_id integer,
    upstream_id character varying(255) NOT NULL,
    tick timestamp with time zone,
    is_redo boolean NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='500', autovacuum_vacuum_cost_delay='0', vacuum_index_cleanup='on', vacuum_truncate=off);


ALTER TABLE public.upstream_successes OWNER TO cicada;

ALTER TABLE public.upstream_successes ALTER COLUMN success_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.upstream_successes_success_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE public.web_sessions (
    session_hash text NOT NULL,
    token_id integer NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


ALTER TABLE public.web_sessions OWNER TO cicada;

ALTER TABLE ONLY public.servers ALTER COLUMN server_id SET DEFAULT nextval('public.servers_server_id_seq'::regclass);


ALTER TABLE ONLY public.snapshots ALTER COLUMN snapshot_id SET DEFAULT nextval('public.snapshots_snapshot_id_seq'::regclass);


COPY public.active_runs (run_id, schedule_id, slot, server_id, pool, open_at, origin, scheduled_for, attempt, retries_used, reruns_used, adhoc_parameters, command, parameters, options, is_exclusive, chain, not_before, started_at, boot_id, is_launched, stop_cause, lease_until, dead_by, is_lost, task_type, task_order, worker) FROM stdin;
41ac48b5-d11c-403e-860e-83a58d8ea73e	waiting_result	0	1	\N	2026-12-31 06:31:29.313143+00	flag	\N	1	0	0	\N	sh	-c 'until [ -e $HOME/gate ]; do sleep 0.1; done; echo the result; exit 7'	\N	t	\N	2026-12-31 06:31:29.313143+00	2026-12-31 06:31:29.350028+00	earlier-boot	t	\N	\N	\N	f	\N	\N	\N
3ba65a17-0933-4d86-89c1-10b19008d93e	running	0	1	\N	2026-12-31 06:31:29.313143+00	flag	\N	1	0	0	\N	sh	-c 'echo so far; sleep 600'	\N	t	\N	2026-12-31 06:31:29.313143+00	2026-12-31 06:31:29.35+00	earlier-boot	t	\N	\N	\N	f	\N	\N	\N
a4faacff-231a-c16f-7b98-caae0ac4431d	retrying	0	2	\N	2026-12-31 06:31:28.178488+00	flag	\N	2	1	0	\N	\N	\N	\N	t	\N	2026-12-31 07:31:28.181886+00	\N	\N	f	\N	\N	\N	f	\N	\N	\N
250b9aca-e2d1-41d0-b0ab-83e31f0dfef6	requested	0	2	\N	2026-12-31 06:31:28.812946+00	request	\N	1	0	0	\N	\N	\N	\N	t	\N	2026-12-31 06:31:28.812946+00	\N	\N	f	\N	\N	\N	f	\N	\N	\N
\.


COPY public.agents (server_id, machine_key, registered_at, last_seen, heard_at, version, boot_id, booted_at, stop_requested_at, folder_trouble) FROM stdin;
2	MACHINE_KEY	2026-12-31 06:31:20.869954+00	2026-12-31 06:31:28.100233+00	2026-12-31 06:31:28.100233+00	0.1.0	earlier-boot	2026-12-31 06:14:02.230138+00	\N	\N
1	MACHINE_KEY	2026-12-31 06:31:20.552965+00	2026-12-31 06:31:29.291046+00	2026-12-31 06:31:29.291046+00	0.1.0	earlier-boot	2026-12-31 06:14:02.22867+00	\N	\N
\.


COPY public.alert_channels (channel_key, label, known_since, seen_at, sent_through, lease, free_at, failures, problem) FROM stdin;
apprise-917a5dda42353115	alerts.urls[1] (json)	2026-12-31 06:31:22.126508+00	2026-12-31 06:31:22.126508+00	5	\N	2026-12-31 06:31:24.086784+00	0	\N
\.


COPY public.alert_mutes (mute_id, schedule_ids, tags, server_id, muted_until, muted_by, reason) FROM stdin;
1	\N	{etl}	\N	2999-01-01 00:00:00+00	root@example	moving
\.


COPY public.alert_senders (server_id, seen_at, place) FROM stdin;
1	2026-12-31 06:31:22.126508+00	0
\.


COPY public.alert_signals (signal_id, schedule_id, event, server_id, run_id, returncode, detail, last_tick) FROM stdin;
6	heavy_a	failed	2	14793bac-7e9c-4b65-8855-5cccc89aee2c	1	\N	\N
\.


COPY public.alert_states (schedule_id, slot, topic, event, server_id, run_id, returncode, detail, causes, since, times, tellings, told_at, tell_at, recovered_at, is_closed, relapses) FROM stdin;
invalid	0	invalid	invalid	1	\N	\N	interval_mask: Invalid mask '61 * * * *': the minute 61 is out of range. Write a number from 0 to 59.	{invalid}	2026-12-31 06:31:22.112716+00	1	1	2026-12-31 06:31:22.112716+00	2026-12-31 07:31:22.112716+00	\N	f	0
skipping	0	missed	missed	1	\N	\N	1 tick did not run, up to the one at 2026-12-31 06:01:00 UTC: nothing claimed them in time	{missed}	2026-12-31 06:31:22.112716+00	1	1	2026-12-31 06:31:22.112716+00	\N	\N	f	0
failing	0	run	failed	1	01c63adc-b863-4740-baae-d2b07d801418	3	no � luck	{failed:3}	2026-12-31 06:31:22.112716+00	1	1	2026-12-31 06:31:22.112716+00	\N	\N	f	0
timing_out	0	run	timed_out	1	02afa274-ee3b-464e-869a-144c87f91774	-15	Timed out after 1s	{timed_out:-15}	2026-12-31 06:31:23.273858+00	1	1	2026-12-31 06:31:23.273858+00	\N	\N	f	0
\.


COPY public.alerts (alert_id, created_at, phase, event, causes, subject, schedule_id, server_id, hostname, run_id, returncode, detail, since, times, schedule_ids, tags, delivered_at) FROM stdin;
1	2026-12-31 06:31:22.112716+00	raised	invalid	{invalid}	invalid 0 invalid	invalid	1	one	\N	\N	interval_mask: Invalid mask '61 * * * *': the minute 61 is out of range. Write a number from 0 to 59.	2026-12-31 06:31:22.112716+00	1	{invalid}	{}	2026-12-31 06:31:23.154079+00
2	2026-12-31 06:31:22.112716+00	raised	missed	{missed}	missed 0 skipping	skipping	1	one	\N	\N	1 tick did not run, up to the one at 2026-12-31 06:01:00 UTC: nothing claimed them in time	2026-12-31 06:31:22.112716+00	1	{skipping}	{}	2026-12-31 06:31:23.154079+00
3	2026-12-31 06:31:22.112716+00	raised	failed	{failed:3}	run 0 failing	failing	1	one	01c63adc-b863-4740-baae-d2b07d801418	3	no � luck	2026-12-31 06:31:22.112716+00	1	{failing}	{}	2026-12-31 06:31:23.154079+00
4	2026-12-31 06:31:23.273858+00	raised	timed_out	{timed_out:-15}	run 0 timing_out	timing_out	1	one	02afa274-ee3b-464e-869a-144c87f91774	-15	Timed out after 1s	2026-12-31 06:31:23.273858+00	1	{timing_out}	{}	2026-12-31 06:31:23.97659+00
5	2026-12-31 06:31:23.97659+00	raised	aborted	{aborted:-15}	aborted aborted	aborted	1	one	d2a8fe19-f61b-4cb9-8a73-5590532d440d	-15	\N	2026-12-31 06:31:23.97659+00	1	{aborted}	{}	\N
\.


COPY public.changes (change_id, changed_at, changed_by, database_role, schedule_id, server_id, action, before, after) FROM stdin;
1	2026-12-31 06:31:20.557153+00	root@example	cicada	\N	1	created	\N	{"fqdn": "localhost", "tags": [], "is_wise": false, "hostname": "one", "max_jobs": null, "timezone": "UTC", "server_id": 1, "is_enabled": 1, "ip4_address": "198.51.100.1", "auto_update_time": "2026-12-31T06:31:20.552965+00:00"}
2	2026-12-31 06:31:20.562196+00	root@example	cicada	\N	1	changed	{"tags": []}	{"tags": ["pool"]}
3	2026-12-31 06:31:20.873491+00	root@example	cicada	\N	2	created	\N	{"fqdn": "localhost", "tags": [], "is_wise": false, "hostname": "two", "max_jobs": null, "timezone": "UTC", "server_id": 2, "is_enabled": 1, "ip4_address": "198.51.100.1", "auto_update_time": "2026-12-31T06:31:20.869954+00:00"}
4	2026-12-31 06:31:20.877247+00	root@example	cicada	\N	2	changed	{"tags": []}	{"tags": ["pool"]}
5	2026-12-31 06:31:21.364265+00	root@example	cicada	extract	\N	created	\N	{"env": null, "data": null, "tags": ["etl"], "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": null, "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "extract", "server_tags": null, "working_dir": null, "exec_command": "echo extracted", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "@manual", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.204387+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
6	2026-12-31 06:31:21.367758+00	root@example	cicada	later	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": ["extract"], "server_id": 2, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": null, "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "later", "server_tags": null, "working_dir": null, "exec_command": "echo later", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": null, "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.204387+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
7	2026-12-31 06:31:21.367804+00	root@example	cicada	load	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": ["extract"], "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": null, "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "load", "server_tags": null, "working_dir": null, "exec_command": "echo loaded", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": null, "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.204387+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
8	2026-12-31 06:31:21.369457+00	root@example	cicada	everything	\N	created	\N	{"env": {"TOKEN": "not-a-real-secret"}, "data": null, "tags": null, "delay": "00:01:30", "shell": "/bin/sh", "stdin": "a line", "run_as": "nobody", "run_on": "any", "on_lost": "rerun", "overlap": "queue", "retries": 2, "timeout": "01:00:00", "catch_up": "latest", "env_file": "/etc/example.env", "is_async": 1, "timezone": "Europe/London", "paused_at": null, "paused_by": null, "run_after": null, "server_id": 2, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": null, "retry_wait": "00:10:00", "run_offline": 0, "schedule_id": "everything", "server_tags": null, "working_dir": "/srv", "exec_command": "echo $TOKEN", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "30 2 * * mon", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "2126-12-07T06:31:21.213324+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.204387+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": "Größe ☃"}
9	2026-12-31 06:31:21.783338+00	cicada	cicada	failing	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 0, "is_running": 0, "parameters": "-c 'printf '\\"'\\"'no \\\\377 luck'\\"'\\"'; exit 3'", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "failing", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 1, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.777795+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
10	2026-12-31 06:31:21.795175+00	cicada	cicada	timing_out	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": "00:00:01", "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 0, "is_running": 0, "parameters": "-c 'sleep 60'", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "timing_out", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 1, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.78932+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
11	2026-12-31 06:31:21.807507+00	cicada	cicada	invalid	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "invalid", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "61 * * * *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.801481+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
12	2026-12-31 06:31:21.826702+00	cicada	cicada	skipping	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "skipping", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "1 6 31 12 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.820025+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
13	2026-12-31 06:31:21.849618+00	cicada	cicada	catching_up	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "all", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "catching_up", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "every 1h", "last_run_date": "2026-12-31T04:31:21+00:00", "first_run_date": "2026-12-31T02:31:21+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.843585+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
14	2026-12-31 06:31:21.863343+00	cicada	cicada	on_all	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "all", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": null, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "on_all", "server_tags": ["pool"], "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.85328+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
15	2026-12-31 06:31:21.876538+00	cicada	cicada	on_any	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": null, "task_type": null, "is_enabled": 0, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "on_any", "server_tags": ["pool"], "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 1, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:21.869203+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
16	2026-12-31 06:31:23.355099+00	cicada	cicada	aborted	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c 'echo $$ >>/srv/example/aborted.arrivals; until [ -e /srv/example/aborted -o ! -e /srv/example ]; do sleep 0.05; done; true'", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "aborted", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "30 6 31 12 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:23.3468+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
17	2026-12-31 06:31:23.902456+00	root@example	cicada	aborted	\N	requested	{"abort_running": 0}	{"abort_running": 1}
18	2026-12-31 06:31:24.019438+00	cicada	cicada	aborted	\N	changed	{"is_enabled": 1, "parameters": "-c 'echo $$ >>/srv/example/aborted.arrivals; until [ -e /srv/example/aborted -o ! -e /srv/example ]; do sleep 0.05; done; true'"}	{"is_enabled": 0, "parameters": "-c true"}
19	2026-12-31 06:31:24.300824+00	root@example	cicada	catching_up	\N	deleted	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "all", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "catching_up", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "every 1h", "last_run_date": "2026-12-31T04:31:21+00:00", "first_run_date": "2026-12-31T02:31:21+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:22.136705+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}	\N
20	2026-12-31 06:31:24.378123+00	cicada	cicada	heavy_a	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 2, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "heavy_a", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "0 * * * *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:24.371159+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
21	2026-12-31 06:31:24.401156+00	cicada	cicada	heavy_b	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 2, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "heavy_b", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "0 * * * *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:24.394371+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
22	2026-12-31 06:31:24.688214+00	root@example	cicada	heavy_a	\N	changed	{"smart_interval_mask": null}	{"smart_interval_mask": "5 * * * *"}
23	2026-12-31 06:31:24.689392+00	root@example	cicada	heavy_b	\N	changed	{"smart_interval_mask": null}	{"smart_interval_mask": "7 * * * *"}
24	2026-12-31 06:31:25.028081+00	root@example	cicada	heavy_a	\N	changed	{"smart_interval_mask": "5 * * * *"}	{"smart_interval_mask": null}
25	2026-12-31 06:31:25.357136+00	root@example	cicada	heavy_b	\N	changed	{"paused_at": null, "paused_by": null, "pause_reason": null}	{"paused_at": "2026-12-31T06:31:25.347066+00:00", "paused_by": "root@example", "pause_reason": "audit"}
26	2026-12-31 06:31:26.054102+00	cicada	cicada	task	\N	created	\N	{"env": null, "data": {"n": 1}, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "rerun", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": null, "task_type": "report", "is_enabled": 0, "is_running": 0, "parameters": null, "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "task", "server_tags": null, "working_dir": null, "exec_command": "", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "@manual", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:26.048613+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
27	2026-12-31 06:31:27.997006+00	cicada	cicada	buried	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 2, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 1, "schedule_id": "buried", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:27.990818+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
28	2026-12-31 06:31:28.005826+00	cicada	cicada	retrying	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 1, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 2, "task_type": null, "is_enabled": 0, "is_running": 0, "parameters": "-c 'exit 4'", "retry_wait": "01:00:00", "run_offline": 0, "schedule_id": "retrying", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 1, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:28.000193+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
29	2026-12-31 06:31:28.017074+00	cicada	cicada	later_too	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": ["extract"], "server_id": 2, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "later_too", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": null, "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:28.009513+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
30	2026-12-31 06:31:28.512296+00	root@example	cicada	buried	\N	deleted	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 2, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c true", "retry_wait": "00:05:00", "run_offline": 1, "schedule_id": "buried", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:27.990818+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}	\N
31	2026-12-31 06:31:28.574695+00	cicada	cicada	requested	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 2, "task_type": null, "is_enabled": 0, "is_running": 0, "parameters": "-c 'echo requested'", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "requested", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:28.569403+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
32	2026-12-31 06:31:29.18881+00	cicada	cicada	offline	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 1, "is_running": 0, "parameters": "-c 'echo offline'", "retry_wait": "00:05:00", "run_offline": 1, "schedule_id": "offline", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 0, "interval_mask": "every 2s", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:29.182636+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
33	2026-12-31 06:31:29.199261+00	cicada	cicada	running	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 0, "is_running": 0, "parameters": "-c 'echo so far; sleep 600'", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "running", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 1, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:29.19401+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
34	2026-12-31 06:31:29.207993+00	cicada	cicada	waiting_result	\N	created	\N	{"env": null, "data": null, "tags": null, "delay": "00:00:00", "shell": null, "stdin": null, "run_as": null, "run_on": "any", "on_lost": "report", "overlap": "skip", "retries": 0, "timeout": null, "catch_up": "skip", "env_file": null, "is_async": 1, "timezone": null, "paused_at": null, "paused_by": null, "run_after": null, "server_id": 1, "task_type": null, "is_enabled": 0, "is_running": 0, "parameters": "-c 'until [ -e $HOME/gate ]; do sleep 0.1; done; echo the result; exit 7'", "retry_wait": "00:05:00", "run_offline": 0, "schedule_id": "waiting_result", "server_tags": null, "working_dir": null, "exec_command": "sh", "first_run_at": null, "pause_reason": null, "paused_until": null, "abort_running": 0, "adhoc_execute": 1, "interval_mask": "0 0 1 1 *", "last_run_date": "9999-12-31T00:00:00+00:00", "first_run_date": "1000-01-01T00:00:00+00:00", "schedule_order": 1, "adhoc_parameters": null, "auto_update_time": "2026-12-31T06:31:29.202648+00:00", "schedule_group_id": null, "smart_interval_mask": null, "schedule_description": null}
\.


COPY public.cicada_schema (is_only_row, version, oldest_program, fleet_id) FROM stdin;
t	13	1	3328a368-f754-4c52-bded-d32f71470422
\.


COPY public.fleet_watch (is_only_row, watched_at, resumed_at, outage_ended_at, has_suspects, chores_done_at) FROM stdin;
t	2026-12-31 06:31:29.361877+00	2026-12-31 06:31:22.112716+00	-infinity	f	2026-12-31 06:31:22.112716+00
\.


COPY public.offline_tombstones (schedule_id, server_id, deleted_at) FROM stdin;
buried	2	2026-12-31 06:31:28.512599+00
\.


COPY public.retention_sweeps (subject, reached, began_at, due_at) FROM stdin;
output	-infinity	2026-12-31 06:31:20.133965+00	-infinity
runs	-infinity	2026-12-31 06:31:20.133965+00	-infinity
archive	-infinity	2026-12-31 06:31:20.133965+00	-infinity
skips	-infinity	2026-12-31 06:31:20.133965+00	-infinity
\.


COPY public.run_output (run_id, byte_offset, data, stored_at) FROM stdin;
040c89c8-c111-4c2e-b283-9d9f812227d3	0	\\x6578747261637465640a	2026-12-31 06:31:22.045523+00
01c63adc-b863-4740-baae-d2b07d801418	0	\\x6e6f20ff206c75636b	2026-12-31 06:31:22.045523+00
24e5ef02-c8b8-4546-b577-5238a4198abd	0	\\x6c6f616465640a	2026-12-31 06:31:22.086558+00
15b1aa4b-19fa-4da7-979d-f3059366fe81	0	\\x6c617465720a	2026-12-31 06:31:28.178488+00
bcadb4e8-4ce5-423f-8561-1a64afb2e9a5	0	\\x6578747261637465640a	2026-12-31 06:31:29.368421+00
3ba65a17-0933-4d86-89c1-10b19008d93e	0	\\x736f206661720a	2026-12-31 06:31:29.396538+00
faf29658-9b70-4225-992f-1f8c3dbee319	0	\\x6c6f616465640a	2026-12-31 06:31:29.400374+00
5db1f3da-b558-5a67-a9f1-1a64a6e75dbd	0	\\x6f66666c696e650a	2026-12-31 06:31:30.025751+00
\.


COPY public.schedule_backups (schedule_id, snapshot_id, server_id, interval_mask, smart_interval_mask) FROM stdin;
everything	1	2	30 2 * * mon	\N
heavy_b	1	2	0 * * * *	7 * * * *
\.


COPY public.schedule_blocklist (schedule_id, "timestamp", reason) FROM stdin;
heavy_a	2026-12-31 06:31:25.013722+00	fragile
\.


COPY public.schedule_cursors (schedule_id, slot, is_in_use, server_id, pool, offline_on, seed, revision, ticks_from, grace_minute, superseded, pauses, last_tick, next_tick, due_at, stay_seconds, holds_back, problem, task_type, ran_early) FROM stdin;
task	0	t	\N	\N	\N	4ff5fa65-8431-4543-95b1-fb3f7bb9f71f	47	\N	\N	[]	[]	\N	\N	\N	0	f	\N	report	\N
extract	0	t	1	\N	\N	d814cdcc-5489-484e-96d5-9317c13696ff	20	2026-12-31 06:31:21.362955+00	\N	[]	[]	\N	\N	\N	0	f	\N	\N	\N
load	0	t	1	\N	\N	46309769-0aae-4bda-932c-8650d258b001	21	2026-12-31 06:31:21.367073+00	\N	[]	[]	\N	\N	\N	0	f	\N	\N	\N
failing	0	t	1	\N	\N	67375cd2-57ef-4379-b9ef-859dc107521d	22	\N	\N	[]	[]	\N	\N	\N	10	f	\N	\N	\N
timing_out	0	t	1	\N	\N	93b504e8-9a40-4e5d-af2b-08e914689cb6	23	\N	\N	[]	[]	\N	\N	\N	10	f	\N	\N	\N
invalid	0	t	1	\N	\N	9120b2c0-886b-4c44-a49f-8cde18a7ff50	24	2026-12-31 06:31:21.805707+00	\N	[]	[]	\N	\N	2026-12-31 06:36:21.969831+00	0	f	interval_mask: Invalid mask '61 * * * *': the minute 61 is out of range. Write a number from 0 to 59.	\N	\N
skipping	0	t	1	\N	\N	0b5815ce-c533-41cb-add7-46462971de6b	25	2026-12-31 06:01:00+00	\N	[]	[]	2026-12-31 06:01:00+00	2027-12-31 06:01:00+00	2027-12-31 06:01:00+00	10	f	\N	\N	\N
on_all	1	t	1	\N	\N	2c6e8f8d-7be8-4984-8a35-39d7f704c08e	27	2026-12-31 06:31:00+00	\N	[]	[]	\N	2027-01-01 00:00:00+00	2027-01-01 00:00:00+00	10	f	\N	\N	\N
on_all	0	f	\N	{pool}	\N	aed24524-8e63-46d1-970a-abbf22845b60	28	2026-12-31 06:31:00+00	\N	[]	[]	\N	\N	\N	10	f	\N	\N	\N
on_any	0	t	\N	{pool}	\N	91e24824-4f3c-414a-b8d5-3bc21b935b0b	29	\N	\N	[]	[]	\N	\N	\N	10	f	\N	\N	\N
later	0	t	2	\N	\N	e82dde86-e647-4058-850e-5ba34f4bdc6c	51	2026-12-31 06:31:21.365454+00	\N	[]	[]	\N	\N	\N	0	f	\N	\N	\N
everything	0	t	2	\N	\N	e0c6464b-daaa-4c2e-8630-c15d3ac8ff4c	52	2026-12-31 06:31:21.369147+00	\N	[]	[]	\N	2126-12-09 02:30:00+00	2126-12-09 02:31:30+00	10	f	\N	\N	\N
on_all	2	t	2	\N	\N	905be7d1-8710-418a-8036-afe517e760ff	54	2026-12-31 06:31:00+00	\N	[]	[]	\N	2027-01-01 00:00:00+00	2027-01-01 00:00:00+00	10	f	\N	\N	\N
retrying	0	t	2	\N	\N	ad18b9b5-d225-4c25-a7fb-ee4a15d93ac2	55	\N	\N	[]	[]	\N	\N	\N	10	f	\N	\N	\N
later_too	0	t	2	\N	\N	eb311be8-0012-46be-9ce1-868440e173e1	56	2026-12-31 06:31:28.014015+00	\N	[]	[]	\N	\N	\N	0	f	\N	\N	\N
heavy_a	0	t	2	\N	\N	f50eec2b-4494-4974-add5-e23b94ce8397	57	2026-12-31 07:00:00+00	\N	[]	[]	\N	2026-12-31 07:00:00+00	2026-12-31 07:00:00+00	10	f	\N	\N	\N
heavy_b	0	t	2	\N	\N	5af4a51e-056c-4272-b402-a127071dbc56	58	2026-12-31 07:07:00+00	\N	[]	[]	\N	2026-12-31 07:07:00+00	2026-12-31 07:07:00+00	0	f	\N	\N	\N
requested	0	t	2	\N	\N	675889c1-2f8e-4d97-b665-c57d039db1ab	59	\N	\N	[]	[]	\N	\N	-infinity	0	f	\N	\N	\N
aborted	0	t	1	\N	\N	f9ea84dc-3e0c-43ba-8f35-968a22b9812d	63	\N	\N	[]	[]	2026-12-31 06:30:00+00	\N	\N	10	f	\N	\N	\N
running	0	t	1	\N	\N	44a90f68-ab56-4dce-82b4-5df44a76817a	65	\N	\N	[]	[]	\N	\N	\N	10	f	\N	\N	\N
waiting_result	0	t	1	\N	\N	a62017b9-0b68-4d5c-83c0-0334aabf65b6	66	\N	\N	[]	[]	\N	\N	\N	10	f	\N	\N	\N
offline	0	t	1	\N	1	bd1b8904-a866-4d35-9205-72e4e727811f	67	2026-12-31 06:31:29.187112+00	\N	[]	[]	2026-12-31 06:31:30+00	2026-12-31 06:31:32+00	2026-12-31 06:31:32+00	75	f	\N	\N	\N
\.


COPY public.schedule_dependencies (schedule_id, upstream_id) FROM stdin;
later	extract
load	extract
later_too	extract
\.


COPY public.schedule_log (schedule_log_id, auto_update_time, server_id, schedule_id, full_command, start_time, end_time, returncode, error_detail, scheduled_for, attempt, status, cpu_seconds, max_rss_bytes, output_bytes, adhoc_parameters, worker) FROM stdin;
2aea6f9d-b031-4c3b-91fe-b9a80ce8bbfd	2026-12-31 06:31:22.045523+00	1	catching_up	sh -c true	2026-12-31 06:31:22.028067+00	2026-12-31 06:31:22.036662+00	0	\N	2026-12-31 02:31:21+00	1	succeeded	0.000404	\N	0	\N	\N
d8baf255-8b56-4963-a73c-cb43ef8fd621	2026-12-31 06:31:22.045523+00	1	on_any	sh -c true	2026-12-31 06:31:22.034719+00	2026-12-31 06:31:22.036722+00	0	\N	\N	1	succeeded	0.000389	\N	0	\N	\N
040c89c8-c111-4c2e-b283-9d9f812227d3	2026-12-31 06:31:22.045523+00	1	extract	echo extracted	2026-12-31 06:31:22.026881+00	2026-12-31 06:31:22.036623+00	0	\N	\N	1	succeeded	0.000388	\N	10	\N	\N
01c63adc-b863-4740-baae-d2b07d801418	2026-12-31 06:31:22.045523+00	1	failing	sh -c 'printf '"'"'no \\377 luck'"'"'; exit 3'	2026-12-31 06:31:22.032916+00	2026-12-31 06:31:22.036692+00	3	no � luck	\N	1	failed	0.000545	\N	9	\N	\N
426c44a4-eda3-4421-867e-5ceaa20349e4	2026-12-31 06:31:22.086558+00	1	catching_up	sh -c true	2026-12-31 06:31:22.069628+00	2026-12-31 06:31:22.07679+00	0	\N	2026-12-31 03:31:21+00	1	succeeded	0.000758	\N	0	\N	\N
24e5ef02-c8b8-4546-b577-5238a4198abd	2026-12-31 06:31:22.086558+00	1	load	echo loaded	2026-12-31 06:31:22.074591+00	2026-12-31 06:31:22.077743+00	0	\N	\N	1	succeeded	0.000429	\N	7	\N	\N
878a7d32-66da-4d4c-9103-d6c0a8e065d0	2026-12-31 06:31:22.136705+00	1	catching_up	sh -c true	2026-12-31 06:31:22.099807+00	2026-12-31 06:31:22.106897+00	0	\N	2026-12-31 04:31:21+00	1	succeeded	0.000548	\N	0	\N	\N
02afa274-ee3b-464e-869a-144c87f91774	2026-12-31 06:31:23.26642+00	1	timing_out	sh -c 'sleep 60'	2026-12-31 06:31:22.035167+00	2026-12-31 06:31:23.263303+00	-15	Timed out after 1s	\N	1	timed_out	0.00074	1437696	0	\N	\N
d2a8fe19-f61b-4cb9-8a73-5590532d440d	2026-12-31 06:31:23.957901+00	1	aborted	sh -c 'echo $$ >>/srv/example/aborted.arrivals; until [ -e /srv/example/aborted -o ! -e /srv/example ]; do sleep 0.05; done; true'	2026-12-31 06:31:23.542144+00	2026-12-31 06:31:23.95643+00	-15	Cicada abort_running	2026-12-31 06:30:00+00	1	aborted	0.005365	\N	0	\N	\N
f390e679-d098-4707-a68f-9b140feae2b0	2026-12-31 06:31:24.385143+00	1	heavy_a	true	2026-12-30 06:31:24.385143+00	2026-12-30 06:33:24.385143+00	0	\N	\N	1	succeeded	\N	104857600	\N	\N	\N
7d162090-a82b-437f-9f33-89708b3056ba	2026-12-31 06:31:24.406797+00	1	heavy_b	true	2026-12-30 06:31:24.406797+00	2026-12-30 06:33:24.406797+00	0	\N	\N	1	succeeded	\N	104857600	\N	\N	\N
a4ac7171-60cf-42b4-97fc-0534741bed20	2026-12-31 06:31:26.471301+00	\N	task	task report	2026-12-31 06:31:26.468905+00	2026-12-31 06:31:26.470636+00	0	\N	\N	1	succeeded	\N	\N	0	\N	example:1896:3a53e4e8
15b1aa4b-19fa-4da7-979d-f3059366fe81	2026-12-31 06:31:28.178488+00	2	later	echo later	2026-12-31 06:31:28.165782+00	2026-12-31 06:31:28.172007+00	0	\N	\N	1	succeeded	0.000698	\N	6	\N	\N
9352da46-e9f0-4ff8-9981-fc2149a3c642	2026-12-31 06:31:28.178488+00	2	retrying	sh -c 'exit 4'	2026-12-31 06:31:28.170906+00	2026-12-31 06:31:28.17271+00	4	\N	\N	1	failed	0.000621	\N	0	\N	\N
bcadb4e8-4ce5-423f-8561-1a64afb2e9a5	2026-12-31 06:31:29.368421+00	1	extract	echo extracted	2026-12-31 06:31:29.353296+00	2026-12-31 06:31:29.356163+00	0	\N	\N	1	succeeded	0.000653	\N	10	\N	\N
41ac48b5-d11c-403e-860e-83a58d8ea73e	2026-12-31 06:31:29.394276+00	1	waiting_result	sh -c 'until [ -e $HOME/gate ]; do sleep 0.1; done; echo the result; exit 7'	2026-12-31 06:31:29.355056+00	\N	\N	\N	\N	1	running	\N	\N	\N	\N	\N
3ba65a17-0933-4d86-89c1-10b19008d93e	2026-12-31 06:31:29.394276+00	1	running	sh -c 'echo so far; sleep 600'	2026-12-31 06:31:29.353966+00	\N	\N	\N	\N	1	running	\N	\N	\N	\N	\N
faf29658-9b70-4225-992f-1f8c3dbee319	2026-12-31 06:31:29.400374+00	1	load	echo loaded	2026-12-31 06:31:29.38773+00	2026-12-31 06:31:29.389066+00	0	\N	\N	1	succeeded	0.000658	\N	7	\N	\N
5db1f3da-b558-5a67-a9f1-1a64a6e75dbd	2026-12-31 06:31:30.025751+00	1	offline	sh -c 'echo offline'	2026-12-31 06:31:30.018894+00	2026-12-31 06:31:30.023658+00	0	\N	2026-12-31 06:31:30+00	1	succeeded	0.000827	\N	8	\N	\N
14793bac-7e9c-4b65-8855-5cccc89aee2c	2026-12-31 06:31:34.113093+00	2	heavy_a	true	2026-12-31 06:31:34.113093+00	2026-12-31 06:31:34.113093+00	1	\N	2026-12-31 06:31:34.113093+00	1	failed	\N	\N	\N	\N	\N
\.


COPY public.schedule_log_historical (schedule_log_id, auto_update_time, server_id, schedule_id, full_command, start_time, end_time, returncode, error_detail, scheduled_for, attempt, status, cpu_seconds, max_rss_bytes, output_bytes, adhoc_parameters, worker) FROM stdin;
archived	2026-12-31 06:31:25.425784+00	2	heavy_a	true	2020-01-01 00:00:00+00	2020-01-02 00:00:00+00	0	\N	\N	1	succeeded	\N	\N	\N	\N	\N
\.


COPY public.schedule_sources (schedule_id, source, worded_dates) FROM stdin;
extract	jobs	{}
load	jobs	{}
later	jobs	{}
everything	jobs	{"first_run_date": ["in 36500 days", "2126-12-07 06:31:21.213324+00:00"]}
\.


COPY public.schedules (auto_update_time, schedule_id, schedule_description, server_id, schedule_order, is_async, is_enabled, adhoc_execute, is_running, abort_running, interval_mask, smart_interval_mask, first_run_date, last_run_date, exec_command, parameters, adhoc_parameters, schedule_group_id, timezone, delay, first_run_at, catch_up, overlap, timeout, retries, retry_wait, run_after, shell, env, env_file, working_dir, run_as, stdin, tags, paused_at, paused_until, paused_by, pause_reason, server_tags, run_on, on_lost, run_offline, task_type, data) FROM stdin;
2026-12-31 06:31:21.204387+00	everything	Größe ☃	2	1	1	1	0	0	0	30 2 * * mon	\N	2126-12-07 06:31:21.213324+00	9999-12-31 00:00:00+00	echo $TOKEN	\N	\N	\N	Europe/London	00:01:30	\N	latest	queue	01:00:00	2	00:10:00	\N	/bin/sh	{"TOKEN": "not-a-real-secret"}	/etc/example.env	/srv	nobody	a line	\N	\N	\N	\N	\N	\N	any	rerun	0	\N	\N
2026-12-31 06:31:21.801481+00	invalid	\N	1	1	1	1	0	0	0	61 * * * *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:21.820025+00	skipping	\N	1	1	1	1	0	0	0	1 6 31 12 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:21.85328+00	on_all	\N	\N	1	1	1	0	0	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	{pool}	all	report	0	\N	\N
2026-12-31 06:31:22.045523+00	failing	\N	1	1	1	0	0	0	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c 'printf '"'"'no \\377 luck'"'"'; exit 3'	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:22.045523+00	on_any	\N	\N	1	1	0	0	0	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	{pool}	any	report	0	\N	\N
2026-12-31 06:31:23.26642+00	timing_out	\N	1	1	1	0	0	0	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c 'sleep 60'	\N	\N	\N	00:00:00	\N	skip	skip	00:00:01	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:24.009976+00	aborted	\N	1	1	1	0	0	0	0	30 6 31 12 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:29.400374+00	load	\N	1	1	1	1	0	0	0	\N	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	echo loaded	\N	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	{extract}	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:25.013722+00	heavy_a	\N	2	1	1	1	0	0	0	0 * * * *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:25.347066+00	heavy_b	\N	2	1	1	1	0	0	0	0 * * * *	7 * * * *	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	2026-12-31 06:31:25.347066+00	\N	root@example	audit	\N	any	report	0	\N	\N
2026-12-31 06:31:26.471301+00	task	\N	\N	1	1	0	0	0	0	@manual	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00		\N	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	rerun	0	report	{"n": 1}
2026-12-31 06:31:28.009513+00	later_too	\N	2	1	1	1	0	0	0	\N	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c true	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	{extract}	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:28.178488+00	later	\N	2	1	1	1	0	0	0	\N	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	echo later	\N	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	{extract}	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:28.178488+00	retrying	\N	2	1	1	0	0	0	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c 'exit 4'	\N	\N	\N	00:00:00	\N	skip	skip	\N	1	01:00:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:28.569403+00	requested	\N	2	1	1	0	0	0	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c 'echo requested'	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:29.34496+00	running	\N	1	1	1	0	0	1	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c 'echo so far; sleep 600'	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:29.34496+00	waiting_result	\N	1	1	1	0	0	1	0	0 0 1 1 *	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c 'until [ -e $HOME/gate ]; do sleep 0.1; done; echo the result; exit 7'	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:29.368421+00	extract	\N	1	1	1	1	0	0	0	@manual	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	echo extracted	\N	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	{etl}	\N	\N	\N	\N	\N	any	report	0	\N	\N
2026-12-31 06:31:30.025751+00	offline	\N	1	1	1	1	0	0	0	every 2s	\N	1000-01-01 00:00:00+00	9999-12-31 00:00:00+00	sh	-c 'echo offline'	\N	\N	\N	00:00:00	\N	skip	skip	\N	0	00:05:00	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	any	report	1	\N	\N
\.


COPY public.servers (server_id, auto_update_time, hostname, fqdn, ip4_address, is_enabled, timezone, tags, max_jobs, is_wise) FROM stdin;
1	2026-12-31 06:31:20.552965+00	one	localhost	198.51.100.1	1	UTC	{pool}	\N	f
2	2026-12-31 06:31:20.869954+00	two	localhost	198.51.100.1	1	UTC	{pool}	\N	f
\.


COPY public.skipped_ticks (skip_id, schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason) FROM stdin;
1	skipping	0	1	2026-12-31 06:01:00+00	2026-12-31 06:01:00+00	1	late
\.


COPY public.snapshots (snapshot_id, snapshot_timestamp, server_id, computed_usage, reason) FROM stdin;
1	2026-12-31 06:31:24.678464+00	2	2	optimise
\.


COPY public.tokens (token_id, name, role, token_hash, created_at, created_by, expires_at, last_used_at, revoked_at) FROM stdin;
2	former	viewer	def29b66659d042c2680694e7a256000ae0100653999189c9c51ae6f63e7069b	2026-12-31 06:31:27.018545+00	root@example	\N	\N	2026-12-31 06:31:27.336465+00
1	admin	admin	d4614174d157e7518d6b9e248dca74628536c41b64fec06cd1d4714d6d59aa93	2026-12-31 06:31:26.708838+00	root@example	\N	2026-12-31 06:31:27.982635+00	\N
\.


COPY public.upstream_successes (success_id, schedule_id, server_id, upstream_id, tick, is_redo) FROM stdin;
3	later	2	extract	\N	f
5	later_too	2	extract	\N	f
\.


COPY public.web_sessions (session_hash, token_id, expires_at) FROM stdin;
284cf71abf7f5db782d1444070bd1fcd37328c54428cde18d7a63192976d6010	1	2027-01-07 06:31:27.984752+00
\.


COPY public.workers (worker, task_types, tags, version, started_at, last_seen) FROM stdin;
example:1896:3a53e4e8	{report}	\N	0.1.0	2026-12-31 06:31:26.444725+00	2026-12-31 06:31:26.470068+00
\.


SELECT pg_catalog.setval('public.alert_mutes_mute_id_seq', 1, true);


SELECT pg_catalog.setval('public.alert_signals_signal_id_seq', 6, true);


SELECT pg_catalog.setval('public.alerts_alert_id_seq', 5, true);


SELECT pg_catalog.setval('public.changes_change_id_seq', 34, true);


SELECT pg_catalog.setval('public.schedule_cursors_revision_seq', 67, true);


SELECT pg_catalog.setval('public.servers_server_id_seq', 2, true);


SELECT pg_catalog.setval('public.skipped_ticks_skip_id_seq', 1, true);


SELECT pg_catalog.setval('public.snapshots_snapshot_id_seq', 1, true);


SELECT pg_catalog.setval('public.tokens_token_id_seq', 2, true);


SELECT pg_catalog.setval('public.upstream_successes_success_id_seq', 5, true);


ALTER TABLE ONLY public.active_runs
    ADD CONSTRAINT active_runs_pkey PRIMARY KEY (run_id);


ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (server_id);


ALTER TABLE ONLY public.alert_channels
    ADD CONSTRAINT alert_channels_pkey PRIMARY KEY (channel_key);


ALTER TABLE ONLY public.alert_mutes
    ADD CONSTRAINT alert_mutes_pkey PRIMARY KEY (mute_id);


ALTER TABLE ONLY public.alert_senders
    ADD CONSTRAINT alert_senders_pkey PRIMARY KEY (server_id);


ALTER TABLE ONLY public.alert_signals
    ADD CONSTRAINT alert_signals_pkey PRIMARY KEY (signal_id);


ALTER TABLE ONLY public.alert_states
    ADD CONSTRAINT alert_states_pkey PRIMARY KEY (schedule_id, slot, topic);


ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (alert_id);


ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (change_id);


ALTER TABLE ONLY public.cicada_schema
    ADD CONSTRAINT cicada_schema_pkey PRIMARY KEY (is_only_row);


ALTER TABLE ONLY public.fleet_watch
    ADD CONSTRAINT fleet_watch_pkey PRIMARY KEY (is_only_row);


ALTER TABLE ONLY public.offline_tombstones
    ADD CONSTRAINT offline_tombstones_pkey PRIMARY KEY (schedule_id);


ALTER TABLE ONLY public.retention_sweeps
    ADD CONSTRAINT retention_sweeps_pkey PRIMARY KEY (subject);


ALTER TABLE ONLY public.run_output
    ADD CONSTRAINT run_output_pkey PRIMARY KEY (run_id, byte_offset);


ALTER TABLE ONLY public.schedule_backups
    ADD CONSTRAINT schedule_backups_pkey PRIMARY KEY (schedule_id, snapshot_id);


ALTER TABLE ONLY public.schedule_blocklist
    ADD CONSTRAINT schedule_blocklist_pkey PRIMARY KEY (schedule_id);


ALTER TABLE ONLY public.schedule_cursors
    ADD CONSTRAINT schedule_cursors_pkey PRIMARY KEY (schedule_id, slot);


ALTER TABLE ONLY public.schedule_dependencies
    ADD CONSTRAINT schedule_dependencies_pkey PRIMARY KEY (schedule_id, upstream_id);


ALTER TABLE ONLY public.schedule_log_historical
    ADD CONSTRAINT schedule_log_historical_pkey PRIMARY KEY (schedule_log_id);


ALTER TABLE ONLY public.schedule_log
    ADD CONSTRAINT schedule_log_pkey PRIMARY KEY (schedule_log_id);


ALTER TABLE ONLY public.schedule_sources
    ADD CONSTRAINT schedule_sources_pkey PRIMARY KEY (schedule_id);


ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (schedule_id);


ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_hostname_key UNIQUE (hostname);


ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (server_id);


ALTER TABLE ONLY public.skipped_ticks
    ADD CONSTRAINT skipped_ticks_pkey PRIMARY KEY (skip_id);


ALTER TABLE ONLY public.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (snapshot_id);


ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (token_id);


ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_token_hash_key UNIQUE (token_hash);


ALTER TABLE ONLY public.upstream_successes
    ADD CONSTRAINT upstream_successes_pkey PRIMARY KEY (success_id);


ALTER TABLE ONLY public.web_sessions
    ADD CONSTRAINT web_sessions_pkey PRIMARY KEY (session_hash);


ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (worker);


CREATE INDEX active_runs_by_chain ON public.active_runs USING btree (chain, started_at) WHERE (chain IS NOT NULL);


CREATE INDEX active_runs_by_lease ON public.active_runs USING btree (lease_until) WHERE (lease_until IS NOT NULL);


CREATE INDEX active_runs_by_schedule ON public.active_runs USING btree (schedule_id);


CREATE INDEX active_runs_by_server ON public.active_runs USING btree (server_id);


CREATE INDEX active_runs_by_worker ON public.active_runs USING btree (worker) WHERE (worker IS NOT NULL);


CREATE INDEX active_runs_in_pools ON public.active_runs USING btree (open_at) WHERE ((pool IS NOT NULL) AND (started_at IS NULL));


CREATE INDEX active_runs_of_tasks ON public.active_runs USING btree (task_type, task_order, not_before) WHERE ((task_type IS NOT NULL) AND (started_at IS NULL));


CREATE INDEX active_runs_of_wise ON public.active_runs USING btree (started_at) WHERE ((server_id IS NULL) AND (started_at IS NOT NULL) AND (task_type IS NULL));


CREATE UNIQUE INDEX active_runs_one_a_slot ON public.active_runs USING btree (schedule_id, slot) WHERE ((started_at IS NOT NULL) AND is_exclusive);


CREATE INDEX alert_signals_by_schedule ON public.alert_signals USING btree (schedule_id);


CREATE INDEX alert_states_closed ON public.alert_states USING btree (told_at) WHERE is_closed;


CREATE INDEX alert_states_to_tell ON public.alert_states USING btree (tell_at) WHERE (tell_at IS NOT NULL);


CREATE INDEX alerts_by_age ON public.alerts USING btree (created_at);


CREATE INDEX changes_by_schedule ON public.changes USING btree (schedule_id, change_id);


CREATE INDEX changes_by_server ON public.changes USING btree (server_id, change_id) WHERE (server_id IS NOT NULL);


CREATE INDEX run_output_by_age ON public.run_output USING btree (stored_at);


CREATE INDEX schedule_cursors_due ON public.schedule_cursors USING btree (server_id, due_at) WHERE ((server_id IS NOT NULL) OR (pool IS NOT NULL));


CREATE INDEX schedule_cursors_in_grace ON public.schedule_cursors USING btree (server_id, grace_minute) WHERE (grace_minute IS NOT NULL);


CREATE INDEX schedule_cursors_of_tasks ON public.schedule_cursors USING btree (task_type, due_at) WHERE (task_type IS NOT NULL);


CREATE INDEX schedule_cursors_offline ON public.schedule_cursors USING btree (offline_on) WHERE (offline_on IS NOT NULL);


CREATE INDEX schedule_dependencies_by_upstream ON public.schedule_dependencies USING btree (upstream_id);


CREATE INDEX schedule_log_by_schedule ON public.schedule_log USING btree (schedule_id, start_time);


CREATE INDEX schedule_log_by_start ON public.schedule_log USING btree (start_time);


CREATE INDEX schedule_log_by_tick ON public.schedule_log USING btree (schedule_id, scheduled_for) WHERE (scheduled_for IS NOT NULL);


CREATE INDEX schedule_log_historical_by_schedule ON public.schedule_log_historical USING btree (schedule_id, start_time);


CREATE INDEX schedule_log_historical_by_start ON public.schedule_log_historical USING btree (start_time);


CREATE INDEX schedule_log_historical_by_tick ON public.schedule_log_historical USING btree (schedule_id, scheduled_for) WHERE (scheduled_for IS NOT NULL);


CREATE INDEX schedule_log_unsuccessful ON public.schedule_log USING btree (status, start_time) WHERE (status <> ALL (ARRAY['running'::text, 'succeeded'::text]));


CREATE INDEX schedule_sources_by_source ON public.schedule_sources USING btree (source);


CREATE INDEX schedules_by_server ON public.schedules USING btree (server_id);


CREATE INDEX schedules_flagged ON public.schedules USING btree (COALESCE(server_id, 0)) WHERE ((abort_running = 1) OR (is_running = 1));


CREATE INDEX schedules_requested ON public.schedules USING btree (COALESCE(server_id, 0)) WHERE (adhoc_execute = 1);


CREATE INDEX skipped_ticks_by_age ON public.skipped_ticks USING btree (first_tick);


CREATE INDEX skipped_ticks_by_schedule ON public.skipped_ticks USING btree (schedule_id, slot, first_tick);


CREATE UNIQUE INDEX tokens_by_name ON public.tokens USING btree (lower(name)) WHERE (revoked_at IS NULL);


CREATE INDEX upstream_successes_by_schedule ON public.upstream_successes USING btree (schedule_id, upstream_id);


CREATE INDEX upstream_successes_by_server ON public.upstream_successes USING btree (COALESCE(server_id, 0));


CREATE TRIGGER abort_requested AFTER UPDATE OF abort_running ON public.schedules FOR EACH ROW WHEN ((new.abort_running = 1)) EXECUTE FUNCTION public.cicada_abort_requested();


CREATE TRIGGER address_task BEFORE INSERT ON public.active_runs FOR EACH ROW WHEN (((new.server_id IS NULL) AND (new.pool IS NULL))) EXECUTE FUNCTION public.cicada_address_task();


CREATE TRIGGER adhoc_requested AFTER UPDATE OF adhoc_execute ON public.schedules FOR EACH ROW WHEN ((new.adhoc_execute = 1)) EXECUTE FUNCTION public.cicada_adhoc_requested();


CREATE TRIGGER bury_offline AFTER DELETE ON public.schedule_cursors FOR EACH ROW WHEN ((old.offline_on IS NOT NULL)) EXECUTE FUNCTION public.cicada_bury_offline();


CREATE TRIGGER created AFTER INSERT ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_schedule_created();


CREATE TRIGGER deleted AFTER DELETE ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_schedule_deleted();


CREATE TRIGGER derive_status BEFORE INSERT OR UPDATE ON public.schedule_log FOR EACH ROW WHEN (((new.status = 'running'::text) AND (new.end_time IS NOT NULL))) EXECUTE FUNCTION public.cicada_derive_status();


CREATE TRIGGER edited AFTER UPDATE OF schedule_id, server_id, is_async, is_enabled, interval_mask, smart_interval_mask, first_run_date, last_run_date, exec_command, parameters, timezone, delay, first_run_at, catch_up, overlap, timeout, retries, retry_wait, run_after, shell, env, env_file, working_dir, run_as, stdin, tags, paused_at, paused_until, server_tags, run_on, on_lost, run_offline, schedule_order, task_type, data ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_schedule_edited();


CREATE TRIGGER edited AFTER UPDATE ON public.servers FOR EACH ROW WHEN ((((old.is_enabled IS DISTINCT FROM new.is_enabled) OR (old.timezone IS DISTINCT FROM new.timezone)) OR (old.max_jobs IS DISTINCT FROM new.max_jobs))) EXECUTE FUNCTION public.cicada_server_edited();


CREATE TRIGGER mask_edited BEFORE UPDATE OF interval_mask ON public.schedules FOR EACH ROW WHEN (((new.interval_mask)::text IS DISTINCT FROM (old.interval_mask)::text)) EXECUTE FUNCTION public.cicada_mask_edited();


CREATE TRIGGER pass_made AFTER UPDATE OF last_seen ON public.agents FOR EACH ROW WHEN ((new.last_seen IS DISTINCT FROM old.last_seen)) EXECUTE FUNCTION public.cicada_pass_made();


CREATE TRIGGER raise_offline AFTER INSERT ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_raise_offline();


CREATE TRIGGER record_creation AFTER INSERT ON public.schedules REFERENCING NEW TABLE AS affected FOR EACH STATEMENT EXECUTE FUNCTION public.cicada_record_rows('schedule_id');


CREATE TRIGGER record_creation AFTER INSERT ON public.servers REFERENCING NEW TABLE AS affected FOR EACH STATEMENT EXECUTE FUNCTION public.cicada_record_rows('server_id');


CREATE TRIGGER record_deletion AFTER DELETE ON public.schedules REFERENCING OLD TABLE AS affected FOR EACH STATEMENT EXECUTE FUNCTION public.cicada_record_rows('schedule_id');


CREATE TRIGGER record_deletion AFTER DELETE ON public.servers REFERENCING OLD TABLE AS affected FOR EACH STATEMENT EXECUTE FUNCTION public.cicada_record_rows('server_id');


CREATE TRIGGER record_edit AFTER UPDATE OF schedule_id, schedule_description, server_id, schedule_order, is_async, is_enabled, interval_mask, smart_interval_mask, first_run_date, last_run_date, exec_command, parameters, schedule_group_id, timezone, delay, first_run_at, catch_up, overlap, timeout, retries, retry_wait, run_after, shell, env, env_file, working_dir, run_as, stdin, tags, paused_at, paused_until, paused_by, pause_reason, server_tags, run_on, on_lost, run_offline, task_type, data ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_record_edit('changed');


CREATE TRIGGER record_edit AFTER UPDATE OF server_id, hostname, fqdn, ip4_address, is_enabled, tags, max_jobs ON public.servers FOR EACH ROW EXECUTE FUNCTION public.cicada_record_edit('changed');


CREATE TRIGGER record_request AFTER UPDATE OF adhoc_execute, adhoc_parameters, abort_running ON public.schedules FOR EACH ROW WHEN (((new.adhoc_execute > old.adhoc_execute) OR (new.abort_running > old.abort_running) OR ((new.adhoc_parameters IS NOT NULL) AND ((new.adhoc_parameters)::text IS DISTINCT FROM (old.adhoc_parameters)::text)))) EXECUTE FUNCTION public.cicada_record_edit('requested');


CREATE TRIGGER record_truncation BEFORE TRUNCATE ON public.schedules FOR EACH STATEMENT EXECUTE FUNCTION public.cicada_record_rows('schedule_id');


CREATE TRIGGER record_truncation BEFORE TRUNCATE ON public.servers FOR EACH STATEMENT EXECUTE FUNCTION public.cicada_record_rows('server_id');


CREATE TRIGGER run_after_edited AFTER UPDATE OF run_after ON public.schedules FOR EACH ROW WHEN ((new.run_after IS DISTINCT FROM old.run_after)) EXECUTE FUNCTION public.cicada_run_after_edited();


CREATE TRIGGER run_after_given AFTER INSERT ON public.schedules FOR EACH ROW WHEN ((new.run_after IS NOT NULL)) EXECUTE FUNCTION public.cicada_run_after_edited();


CREATE TRIGGER signal_end AFTER UPDATE ON public.schedule_log FOR EACH ROW WHEN (((new.status <> old.status) AND (new.end_time > (now() - '7 days'::interval)) AND ((new.status = ANY (ARRAY['succeeded'::text, 'failed'::text, 'timed_out'::text, 'lost'::text])) OR ((new.status = 'aborted'::text) AND ((new.error_detail)::text = 'Cicada abort_running'::text))))) EXECUTE FUNCTION public.cicada_signal_run();


CREATE TRIGGER signal_entry AFTER INSERT ON public.schedule_log FOR EACH ROW WHEN (((new.status = ANY (ARRAY['succeeded'::text, 'failed'::text, 'timed_out'::text, 'lost'::text])) AND (new.end_time > (now() - '1 day'::interval)))) EXECUTE FUNCTION public.cicada_signal_run();


CREATE TRIGGER signal_problem AFTER UPDATE OF problem ON public.schedule_cursors FOR EACH ROW WHEN (((new.problem IS DISTINCT FROM old.problem) OR ((new.problem IS NOT NULL) AND (old.due_at = '-infinity'::timestamp with time zone)))) EXECUTE FUNCTION public.cicada_signal_problem();


CREATE TRIGGER signal_skip AFTER INSERT OR UPDATE OF tick_count ON public.skipped_ticks FOR EACH ROW WHEN ((new.reason = ANY (ARRAY['late'::text, 'no_live_node'::text]))) EXECUTE FUNCTION public.cicada_signal_skip();


CREATE TRIGGER signal_withdrawn_retry AFTER DELETE ON public.active_runs FOR EACH ROW WHEN (((old.started_at IS NULL) AND (old.retries_used > 0))) EXECUTE FUNCTION public.cicada_signal_withdrawn_retry();


CREATE TRIGGER stamp BEFORE UPDATE ON public.schedule_log FOR EACH ROW EXECUTE FUNCTION public.cicada_stamp();


CREATE TRIGGER stamp BEFORE UPDATE ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_stamp();


CREATE TRIGGER stamp BEFORE UPDATE ON public.servers FOR EACH ROW EXECUTE FUNCTION public.cicada_stamp();


CREATE TRIGGER tags_changed AFTER INSERT OR DELETE OR UPDATE OF tags ON public.servers FOR EACH ROW EXECUTE FUNCTION public.cicada_tags_changed();


CREATE TRIGGER tidy BEFORE INSERT OR UPDATE OF interval_mask, smart_interval_mask, timezone, catch_up, overlap, run_after, tags, env, paused_at, paused_until, server_id, server_tags, run_on, on_lost, task_type, data ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_tidy_schedule();


CREATE TRIGGER watch_for_alerts AFTER UPDATE ON public.fleet_watch FOR EACH ROW EXECUTE FUNCTION public.cicada_watch_for_alerts();


CREATE TRIGGER wise_run_begins AFTER INSERT ON public.schedule_log FOR EACH ROW WHEN (((new.start_time = now()) AND (new.end_time IS NULL) AND public.cicada_is_wises(new.*))) EXECUTE FUNCTION public.cicada_wise_run_begins();


CREATE TRIGGER wise_run_ends AFTER UPDATE OF end_time ON public.schedule_log FOR EACH ROW WHEN (((new.end_time IS NOT NULL) AND public.cicada_is_wises(new.*))) EXECUTE FUNCTION public.cicada_wise_run_ends();


CREATE TRIGGER wise_run_found BEFORE UPDATE OF returncode ON public.schedule_log FOR EACH ROW WHEN (((old.status = 'lost'::text) AND (new.status = 'lost'::text) AND (new.returncode <> 999))) EXECUTE FUNCTION public.cicada_derive_status();


CREATE TRIGGER wise_run_requested AFTER INSERT ON public.active_runs FOR EACH ROW WHEN (((new.origin = ANY (ARRAY['request'::text, 'redo'::text])) AND (new.slot = 0) AND (new.server_id IS NOT NULL) AND (new.started_at IS NULL) AND ((new.retries_used + new.reruns_used) = 0))) EXECUTE FUNCTION public.cicada_wise_run_requested();


CREATE TRIGGER wise_schedule_saved AFTER INSERT OR UPDATE OF server_id, server_tags, interval_mask, smart_interval_mask, timezone, delay, first_run_at, catch_up, overlap, timeout, retries, run_after, shell, env, env_file, working_dir, run_as, stdin, paused_at, paused_until, on_lost, run_offline ON public.schedules FOR EACH ROW EXECUTE FUNCTION public.cicada_wise_schedule_saved();


ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_server_id_fkey FOREIGN KEY (server_id) REFERENCES public.servers(server_id) ON DELETE CASCADE;


ALTER TABLE ONLY public.schedule_dependencies
    ADD CONSTRAINT run_after_must_name_a_schedule FOREIGN KEY (upstream_id) REFERENCES public.schedules(schedule_id) DEFERRABLE INITIALLY DEFERRED;


ALTER TABLE ONLY public.schedule_backups
    ADD CONSTRAINT schedule_backups_snapshot_id_fkey FOREIGN KEY (snapshot_id) REFERENCES public.snapshots(snapshot_id) ON DELETE CASCADE;


ALTER TABLE ONLY public.schedule_cursors
    ADD CONSTRAINT schedule_cursors_schedule_id_fkey FOREIGN KEY (schedule_id) REFERENCES public.schedules(schedule_id) ON UPDATE CASCADE ON DELETE CASCADE;


ALTER TABLE ONLY public.schedule_dependencies
    ADD CONSTRAINT schedule_dependencies_schedule_id_fkey FOREIGN KEY (schedule_id) REFERENCES public.schedules(schedule_id) ON UPDATE CASCADE ON DELETE CASCADE;


ALTER TABLE ONLY public.schedule_sources
    ADD CONSTRAINT schedule_sources_schedule_id_fkey FOREIGN KEY (schedule_id) REFERENCES public.schedules(schedule_id) ON UPDATE CASCADE ON DELETE CASCADE;


ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_server_id_fkey FOREIGN KEY (server_id) REFERENCES public.servers(server_id);


ALTER TABLE ONLY public.web_sessions
    ADD CONSTRAINT web_sessions_token_id_fkey FOREIGN KEY (token_id) REFERENCES public.tokens(token_id) ON DELETE CASCADE;


GRANT CREATE ON SCHEMA public TO cicada;


REVOKE ALL ON FUNCTION public.cicada_abort_requested() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_abort_run(id character varying, only_waiting boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_abort_run(id character varying, only_waiting boolean) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_add_output(run_ids character varying[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_add_output(run_ids character varying[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_address_task() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_adhoc_requested() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_admits(schedule character varying, in_slot integer, policy text) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_alert_turn(node integer, keys text[], labels text[], receipts json, may_lease boolean, OUT leases json, OUT has_more boolean, OUT place integer, OUT muted_until double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_alert_turn(node integer, keys text[], labels text[], receipts json, may_lease boolean, OUT leases json, OUT has_more boolean, OUT place integer, OUT muted_until double precision) TO cicada_agent;


GRANT SELECT(auto_update_time) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(auto_update_time) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(schedule_description) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(schedule_description) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(schedule_order) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(schedule_order) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(is_async) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(is_async) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(is_enabled) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(is_enabled) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(adhoc_execute) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(adhoc_execute) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(is_running) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(is_running) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(abort_running) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(abort_running) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(interval_mask) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(interval_mask) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(smart_interval_mask) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(smart_interval_mask) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(first_run_date) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(first_run_date) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(last_run_date) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(last_run_date) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(exec_command) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(exec_command) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(parameters) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(parameters) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(adhoc_parameters) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(adhoc_parameters) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(schedule_group_id) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(schedule_group_id) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(timezone) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(timezone) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(delay) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(delay) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(first_run_at) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(first_run_at) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(catch_up) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(catch_up) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(overlap) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(overlap) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(timeout) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(timeout) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(retries) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(retries) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(retry_wait) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(retry_wait) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(run_after) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(run_after) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(shell) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(shell) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(env) ON TABLE public.schedules TO cicada_agent;


GRANT SELECT(env_file) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(env_file) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(working_dir) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(working_dir) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(run_as) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(run_as) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(stdin) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(stdin) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(paused_at) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(paused_at) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(paused_until) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(paused_until) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(paused_by) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(paused_by) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(pause_reason) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(pause_reason) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(server_tags) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(server_tags) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(run_on) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(run_on) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(on_lost) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(on_lost) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(run_offline) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(run_offline) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(task_type) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(task_type) ON TABLE public.schedules TO cicada_reader;


GRANT SELECT(data) ON TABLE public.schedules TO cicada_agent;
GRANT SELECT(data) ON TABLE public.schedules TO cicada_reader;


REVOKE ALL ON FUNCTION public.cicada_begin(chosen character varying[], node integer, in_worker text, boot text, lease double precision) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_bury_offline() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_changed_since(change public.changes) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_check_in(name text, key text, only_exec boolean, zone text, release text, boot text, uptime double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_check_in(name text, key text, only_exec boolean, zone text, release text, boot text, uptime double precision) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_claim(node integer, key text, plans json, whole_chain json, chain_tick timestamp with time zone) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_claim(node integer, key text, plans json, whole_chain json, chain_tick timestamp with time zone) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_claim_dependants(node integer, new_chain uuid) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_claim_ticks(node integer, plans json, new_chain uuid) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_close_disowned_runs() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_close_lost(run_ids character varying[], detail text, is_seen_dead boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_close_lost(run_ids character varying[], detail text, is_seen_dead boolean) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_confirm(launches json) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_confirm(launches json) TO cicada_agent;


GRANT SELECT(schedule_log_id) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(schedule_log_id) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(auto_update_time) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(auto_update_time) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(full_command) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(full_command) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(start_time) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(start_time) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(end_time) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(end_time) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(returncode) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(returncode) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(error_detail) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(error_detail) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(scheduled_for) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(scheduled_for) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(attempt) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(attempt) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(status) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(status) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(cpu_seconds) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(cpu_seconds) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(max_rss_bytes) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(max_rss_bytes) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(output_bytes) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(output_bytes) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(adhoc_parameters) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(adhoc_parameters) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(worker) ON TABLE public.schedule_log TO cicada_agent;
GRANT SELECT(worker) ON TABLE public.schedule_log TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(slot) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(slot) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(is_in_use) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(is_in_use) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(pool) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(pool) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(offline_on) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(offline_on) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(seed) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(seed) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(revision) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(revision) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(ticks_from) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(ticks_from) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(grace_minute) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(grace_minute) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(superseded) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(superseded) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(pauses) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(pauses) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(last_tick) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(last_tick) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(next_tick) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(next_tick) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(due_at) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(due_at) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(stay_seconds) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(stay_seconds) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(holds_back) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(holds_back) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(problem) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(problem) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(task_type) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(task_type) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(ran_early) ON TABLE public.schedule_cursors TO cicada_agent;
GRANT SELECT(ran_early) ON TABLE public.schedule_cursors TO cicada_reader;


GRANT SELECT(auto_update_time) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(auto_update_time) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(schedule_description) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(schedule_description) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(schedule_order) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(schedule_order) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(is_async) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(is_async) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(is_enabled) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(is_enabled) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(adhoc_execute) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(adhoc_execute) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(is_running) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(is_running) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(abort_running) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(abort_running) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(interval_mask) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(interval_mask) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(smart_interval_mask) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(smart_interval_mask) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(first_run_date) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(first_run_date) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(last_run_date) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(last_run_date) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(exec_command) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(exec_command) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(parameters) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(parameters) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(adhoc_parameters) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(adhoc_parameters) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(schedule_group_id) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(schedule_group_id) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(timezone) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(timezone) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(delay) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(delay) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(first_run_at) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(first_run_at) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(catch_up) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(catch_up) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(overlap) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(overlap) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(timeout) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(timeout) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(retries) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(retries) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(retry_wait) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(retry_wait) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(run_after) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(run_after) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(shell) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(shell) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(env) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(env) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(env_file) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(env_file) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(working_dir) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(working_dir) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(run_as) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(run_as) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(stdin) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(stdin) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(paused_at) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(paused_at) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(paused_until) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(paused_until) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(paused_by) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(paused_by) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(pause_reason) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(pause_reason) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(server_tags) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(server_tags) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(run_on) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(run_on) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(on_lost) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(on_lost) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(run_offline) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(run_offline) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(task_type) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(task_type) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(data) ON TABLE public.schedule_definitions TO cicada_agent;
GRANT SELECT(data) ON TABLE public.schedule_definitions TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(slot) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(slot) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(pool) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(pool) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(offline_on) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(offline_on) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(due_at) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(due_at) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(stay_seconds) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(stay_seconds) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(grace_minute) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(grace_minute) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(holds_back) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(holds_back) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(reading) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(reading) ON TABLE public.cursor_readings TO cicada_reader;


GRANT SELECT(task_type) ON TABLE public.cursor_readings TO cicada_agent;
GRANT SELECT(task_type) ON TABLE public.cursor_readings TO cicada_reader;


REVOKE ALL ON FUNCTION public.cicada_deal(dealer integer, run_ids character varying[]) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_deal_if_many(dealer integer, run_ids character varying[]) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_expire_tasks(types text[]) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_expire_tasks(types text[]) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_finish(node integer, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_finish(node integer, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_finish_plain(results public.schedule_log[], OUT others public.schedule_log[], OUT freed character varying[]) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_finish_tasks(waits json, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_finish_tasks(waits json, results json, run_ids character varying[], offsets bigint[], chunks bytea[]) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_forget_successes(dependant character varying, upstream character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_free_slot(id character varying, status text, is_seen_dead boolean, again_after interval) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_grace_minute(schedule text) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_grant() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_holds_alerts() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_holds_cursors(cursors json) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_holds_flag(schedule character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_holds_node(node integer, key text) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_is_behind(schedule character varying, in_slot integer, tick timestamp with time zone) FROM PUBLIC;


GRANT SELECT(run_id) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(run_id) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(slot) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(slot) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(pool) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(pool) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(open_at) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(open_at) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(origin) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(origin) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(scheduled_for) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(scheduled_for) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(attempt) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(attempt) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(retries_used) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(retries_used) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(reruns_used) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(reruns_used) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(adhoc_parameters) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(adhoc_parameters) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(command) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(command) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(parameters) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(parameters) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(options) ON TABLE public.active_runs TO cicada_agent;


GRANT SELECT(is_exclusive) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(is_exclusive) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(chain) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(chain) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(not_before) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(not_before) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(started_at) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(started_at) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(boot_id) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(boot_id) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(is_launched) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(is_launched) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(stop_cause) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(stop_cause) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(lease_until) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(lease_until) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(dead_by) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(dead_by) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(is_lost) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(is_lost) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(task_type) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(task_type) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(task_order) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(task_order) ON TABLE public.active_runs TO cicada_reader;


GRANT SELECT(worker) ON TABLE public.active_runs TO cicada_agent;
GRANT SELECT(worker) ON TABLE public.active_runs TO cicada_reader;


REVOKE ALL ON FUNCTION public.cicada_is_overtaken(run public.active_runs) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_is_retimed(was public.schedules, becomes public.schedules) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_listen(node integer) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_listen(node integer) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_lock_output(id character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_lock_run(id character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_look_for_recoveries() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_look_for_silence() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_look_for_slow_runs() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_mask_edited() FROM PUBLIC;


GRANT SELECT(schedule_id) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(slot) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(slot) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(topic) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(topic) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(event) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(event) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(run_id) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(run_id) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(returncode) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(returncode) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(detail) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(detail) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(causes) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(causes) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(since) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(since) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(times) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(times) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(tellings) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(tellings) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(told_at) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(told_at) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(tell_at) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(tell_at) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(recovered_at) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(recovered_at) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(is_closed) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(is_closed) ON TABLE public.alert_states TO cicada_reader;


GRANT SELECT(relapses) ON TABLE public.alert_states TO cicada_agent;
GRANT SELECT(relapses) ON TABLE public.alert_states TO cicada_reader;


REVOKE ALL ON FUNCTION public.cicada_note_abort(signal public.alert_signals) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_note_boot(node integer, boot text, uptime double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_note_boot(node integer, boot text, uptime double precision) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_note_channel_tests(keys text[], labels text[], problems text[]) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_note_channel_tests(keys text[], labels text[], problems text[]) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_note_folder_trouble(node integer, key text, trouble text) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_note_folder_trouble(node integer, key text, trouble text) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_note_recovery(schedule character varying, in_slot integer, about text, why text, run character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_note_silence(id integer) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_note_trouble(schedule character varying, in_slot integer, what text, node integer, why text, run character varying, code integer, also text[]) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_offer_channels(node integer, keys text[], labels text[]) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_offline_copy(node integer) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_offline_copy(node integer) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_pass_made() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_place(was public.schedules, becomes public.schedules) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_poll(node integer, key text, only_exec boolean, room integer, invoked_seconds_ago double precision, with_launched boolean, divisor integer, OUT is_ours boolean, OUT server_is_enabled boolean, OUT server_zone text, OUT booted_at double precision, OUT stop_requested_at double precision, OUT read_at double precision, OUT invoked_minute double precision, OUT due json, OUT is_due_in_part boolean, OUT has_requests boolean, OUT stale_flags character varying[], OUT has_startable boolean, OUT started json, OUT has_work boolean, OUT offline_stamp text, OUT is_watch_due boolean, OUT has_suspects boolean, OUT next_due_at double precision, OUT clock double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_poll(node integer, key text, only_exec boolean, room integer, invoked_seconds_ago double precision, with_launched boolean, divisor integer, OUT is_ours boolean, OUT server_is_enabled boolean, OUT server_zone text, OUT booted_at double precision, OUT stop_requested_at double precision, OUT read_at double precision, OUT invoked_minute double precision, OUT due json, OUT is_due_in_part boolean, OUT has_requests boolean, OUT stale_flags character varying[], OUT has_startable boolean, OUT started json, OUT has_work boolean, OUT offline_stamp text, OUT is_watch_due boolean, OUT has_suspects boolean, OUT next_due_at double precision, OUT clock double precision) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_post_alert(state public.alert_states, in_phase text) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_prune(output_seconds double precision, run_seconds double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_prune(output_seconds double precision, run_seconds double precision) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_put_back(name text, run_ids character varying[]) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_put_back(name text, run_ids character varying[]) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_raise_offline() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_readopt(node integer, runs json) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_readopt(node integer, runs json) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_record_edit() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_record_rows() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_redo(schedule character varying, ticks timestamp with time zone[], own_parameters character varying, only_node integer) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_refuse_for_wise(schedule character varying, node integer, problem text) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_refuse_upstream(upstream character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_release_offline(node integer, schedule_ids character varying[]) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_release_offline(node integer, schedule_ids character varying[]) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_renew(node integer, key text, run_ids character varying[], lease double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_renew(node integer, key text, run_ids character varying[], lease double precision) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_report_silence() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_request(schedule character varying, own_parameters character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_request_exec(id character varying, schedule character varying, node integer) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_request_exec(id character varying, schedule character varying, node integer) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_require_utf8() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_reset_flags(schedule_ids character varying[]) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_reset_flags(schedule_ids character varying[]) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_restore(change public.changes) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_retime(was public.schedules, zone text, becomes public.schedules, only_slot integer) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_run_after_edited() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_schedule_created() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_schedule_deleted() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_schedule_edited() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_server_edited() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_settle_alerts(receipts json) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_show_lost(id character varying, detail text) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_signal_problem() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_signal_run() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_signal_skip() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_signal_withdrawn_retry() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_skip(schedule text, in_slot integer, node integer, first timestamp with time zone, last timestamp with time zone, how_many bigint, why text, previous timestamp with time zone) FROM PUBLIC;


GRANT SELECT(skip_id) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(skip_id) ON TABLE public.skipped_ticks TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.skipped_ticks TO cicada_reader;


GRANT SELECT(slot) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(slot) ON TABLE public.skipped_ticks TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.skipped_ticks TO cicada_reader;


GRANT SELECT(first_tick) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(first_tick) ON TABLE public.skipped_ticks TO cicada_reader;


GRANT SELECT(last_tick) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(last_tick) ON TABLE public.skipped_ticks TO cicada_reader;


GRANT SELECT(tick_count) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(tick_count) ON TABLE public.skipped_ticks TO cicada_reader;


GRANT SELECT(reason) ON TABLE public.skipped_ticks TO cicada_agent;
GRANT SELECT(reason) ON TABLE public.skipped_ticks TO cicada_reader;


REVOKE ALL ON FUNCTION public.cicada_spread_flags() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_stands_apart(run public.active_runs) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_start(node integer, key text, boot text, only_exec boolean, room integer, lease double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_start(node integer, key text, boot text, only_exec boolean, room integer, lease double precision) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_start_tasks(name text, holder text, types text[], any_tags text[], room integer, spare integer, lease double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_start_tasks(name text, holder text, types text[], any_tags text[], room integer, spare integer, lease double precision) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_sweep(subject text, reached timestamp with time zone, cutoff timestamp with time zone) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_tags_changed() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_take_alert_news() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_take_from_wise(node integer, only_schedule character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_take_signal(signal public.alert_signals) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_tell(state public.alert_states) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_tell_dependants(run public.active_runs, has_succeeded boolean) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_tell_of_late_success(id character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_tidy_alerts() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_upload(node integer, key text, schedule character varying, read_revision bigint, reached timestamp with time zone, skips json, runs json) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_upload(node integer, key text, schedule character varying, read_revision bigint, reached timestamp with time zone, skips json, runs json) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_wake(node integer) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_wake_for(schedule character varying) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_watch(saw_outage boolean, is_agent boolean, OUT has_news boolean, OUT does_chores boolean) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_watch(saw_outage boolean, is_agent boolean, OUT has_news boolean, OUT does_chores boolean) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_watch_for_alerts() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_wise_run_begins() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_wise_run_ends() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_wise_run_requested() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_wise_schedule_saved() FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_withdraw(run_ids character varying[], why text) FROM PUBLIC;


REVOKE ALL ON FUNCTION public.cicada_worker_check_in(name text, types text[], any_tags text[], release text) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_worker_check_in(name text, types text[], any_tags text[], release text) TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_worker_listen() FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_worker_listen() TO cicada_agent;


REVOKE ALL ON FUNCTION public.cicada_worker_poll(name text, types text[], any_tags text[], most integer, pass_over integer, OUT due json, OUT has_requests boolean, OUT stale_flags character varying[], OUT stops json, OUT is_watch_due boolean, OUT read_at double precision, OUT next_due_at double precision, OUT clock double precision) FROM PUBLIC;
GRANT ALL ON FUNCTION public.cicada_worker_poll(name text, types text[], any_tags text[], most integer, pass_over integer, OUT due json, OUT has_requests boolean, OUT stale_flags character varying[], OUT stops json, OUT is_watch_due boolean, OUT read_at double precision, OUT next_due_at double precision, OUT clock double precision) TO cicada_agent;


GRANT SELECT(server_id),INSERT(server_id) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(machine_key),INSERT(machine_key),UPDATE(machine_key) ON TABLE public.agents TO cicada_agent;


GRANT SELECT(registered_at) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(registered_at) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(last_seen) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(last_seen) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(heard_at) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(heard_at) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(version) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(version) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(boot_id) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(boot_id) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(booted_at) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(booted_at) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(stop_requested_at) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(stop_requested_at) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(folder_trouble) ON TABLE public.agents TO cicada_agent;
GRANT SELECT(folder_trouble) ON TABLE public.agents TO cicada_reader;


GRANT SELECT(channel_key) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(channel_key) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(label) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(label) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(known_since) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(known_since) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(seen_at) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(seen_at) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(sent_through) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(sent_through) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(lease) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(lease) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(free_at) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(free_at) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(failures) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(failures) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(problem) ON TABLE public.alert_channels TO cicada_agent;
GRANT SELECT(problem) ON TABLE public.alert_channels TO cicada_reader;


GRANT SELECT(mute_id) ON TABLE public.alert_mutes TO cicada_agent;
GRANT SELECT(mute_id) ON TABLE public.alert_mutes TO cicada_reader;


GRANT SELECT(schedule_ids) ON TABLE public.alert_mutes TO cicada_agent;
GRANT SELECT(schedule_ids) ON TABLE public.alert_mutes TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.alert_mutes TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.alert_mutes TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.alert_mutes TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.alert_mutes TO cicada_reader;


GRANT SELECT(muted_until) ON TABLE public.alert_mutes TO cicada_agent;
GRANT SELECT(muted_until) ON TABLE public.alert_mutes TO cicada_reader;


GRANT SELECT(muted_by) ON TABLE public.alert_mutes TO cicada_agent;
GRANT SELECT(muted_by) ON TABLE public.alert_mutes TO cicada_reader;


GRANT SELECT(reason) ON TABLE public.alert_mutes TO cicada_agent;
GRANT SELECT(reason) ON TABLE public.alert_mutes TO cicada_reader;


GRANT SELECT(alert_id) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(alert_id) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(created_at) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(created_at) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(phase) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(phase) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(event) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(event) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(causes) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(causes) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(subject) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(subject) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(hostname) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(hostname) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(run_id) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(run_id) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(returncode) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(returncode) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(detail) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(detail) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(since) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(since) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(times) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(times) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(schedule_ids) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(schedule_ids) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(delivered_at) ON TABLE public.alerts TO cicada_agent;
GRANT SELECT(delivered_at) ON TABLE public.alerts TO cicada_reader;


GRANT SELECT(change_id) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(change_id) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(changed_at) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(changed_at) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(changed_by) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(changed_by) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(database_role) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(database_role) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(action) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(action) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(before) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(before) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT(after) ON TABLE public.change_history TO cicada_agent;
GRANT SELECT(after) ON TABLE public.change_history TO cicada_reader;


GRANT SELECT ON TABLE public.cicada_schema TO cicada_agent;
GRANT SELECT ON TABLE public.cicada_schema TO cicada_reader;


GRANT SELECT(is_only_row) ON TABLE public.fleet_watch TO cicada_agent;
GRANT SELECT(is_only_row) ON TABLE public.fleet_watch TO cicada_reader;


GRANT SELECT(watched_at) ON TABLE public.fleet_watch TO cicada_agent;
GRANT SELECT(watched_at) ON TABLE public.fleet_watch TO cicada_reader;


GRANT SELECT(resumed_at) ON TABLE public.fleet_watch TO cicada_agent;
GRANT SELECT(resumed_at) ON TABLE public.fleet_watch TO cicada_reader;


GRANT SELECT(outage_ended_at) ON TABLE public.fleet_watch TO cicada_agent;
GRANT SELECT(outage_ended_at) ON TABLE public.fleet_watch TO cicada_reader;


GRANT SELECT(has_suspects) ON TABLE public.fleet_watch TO cicada_agent;
GRANT SELECT(has_suspects) ON TABLE public.fleet_watch TO cicada_reader;


GRANT SELECT(chores_done_at) ON TABLE public.fleet_watch TO cicada_agent;
GRANT SELECT(chores_done_at) ON TABLE public.fleet_watch TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(auto_update_time) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(auto_update_time) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(hostname),INSERT(hostname) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(hostname) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(fqdn),INSERT(fqdn),UPDATE(fqdn) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(fqdn) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(ip4_address),INSERT(ip4_address),UPDATE(ip4_address) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(ip4_address) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(is_enabled),INSERT(is_enabled) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(is_enabled) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(timezone),INSERT(timezone),UPDATE(timezone) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(timezone) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(max_jobs) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(max_jobs) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(is_wise) ON TABLE public.servers TO cicada_agent;
GRANT SELECT(is_wise) ON TABLE public.servers TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.live_servers TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.live_servers TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.live_servers TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.live_servers TO cicada_reader;


GRANT SELECT(max_jobs) ON TABLE public.live_servers TO cicada_agent;
GRANT SELECT(max_jobs) ON TABLE public.live_servers TO cicada_reader;


GRANT SELECT(folder_trouble) ON TABLE public.live_servers TO cicada_agent;
GRANT SELECT(folder_trouble) ON TABLE public.live_servers TO cicada_reader;


GRANT SELECT(worker) ON TABLE public.workers TO cicada_agent;
GRANT SELECT(worker) ON TABLE public.workers TO cicada_reader;


GRANT SELECT(task_types) ON TABLE public.workers TO cicada_agent;
GRANT SELECT(task_types) ON TABLE public.workers TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.workers TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.workers TO cicada_reader;


GRANT SELECT(version) ON TABLE public.workers TO cicada_agent;
GRANT SELECT(version) ON TABLE public.workers TO cicada_reader;


GRANT SELECT(started_at) ON TABLE public.workers TO cicada_agent;
GRANT SELECT(started_at) ON TABLE public.workers TO cicada_reader;


GRANT SELECT(last_seen) ON TABLE public.workers TO cicada_agent;
GRANT SELECT(last_seen) ON TABLE public.workers TO cicada_reader;


GRANT SELECT(worker) ON TABLE public.live_workers TO cicada_agent;
GRANT SELECT(worker) ON TABLE public.live_workers TO cicada_reader;


GRANT SELECT(task_types) ON TABLE public.live_workers TO cicada_agent;
GRANT SELECT(task_types) ON TABLE public.live_workers TO cicada_reader;


GRANT SELECT(tags) ON TABLE public.live_workers TO cicada_agent;
GRANT SELECT(tags) ON TABLE public.live_workers TO cicada_reader;


GRANT SELECT(run_id) ON TABLE public.run_output TO cicada_agent;
GRANT SELECT(run_id) ON TABLE public.run_output TO cicada_reader;


GRANT SELECT(byte_offset) ON TABLE public.run_output TO cicada_agent;
GRANT SELECT(byte_offset) ON TABLE public.run_output TO cicada_reader;


GRANT SELECT(data) ON TABLE public.run_output TO cicada_agent;
GRANT SELECT(data) ON TABLE public.run_output TO cicada_reader;


GRANT SELECT(stored_at) ON TABLE public.run_output TO cicada_agent;
GRANT SELECT(stored_at) ON TABLE public.run_output TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_backups TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_backups TO cicada_reader;


GRANT SELECT(snapshot_id) ON TABLE public.schedule_backups TO cicada_agent;
GRANT SELECT(snapshot_id) ON TABLE public.schedule_backups TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.schedule_backups TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.schedule_backups TO cicada_reader;


GRANT SELECT(interval_mask) ON TABLE public.schedule_backups TO cicada_agent;
GRANT SELECT(interval_mask) ON TABLE public.schedule_backups TO cicada_reader;


GRANT SELECT(smart_interval_mask) ON TABLE public.schedule_backups TO cicada_agent;
GRANT SELECT(smart_interval_mask) ON TABLE public.schedule_backups TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_blocklist TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_blocklist TO cicada_reader;


GRANT SELECT("timestamp") ON TABLE public.schedule_blocklist TO cicada_agent;
GRANT SELECT("timestamp") ON TABLE public.schedule_blocklist TO cicada_reader;


GRANT SELECT(reason) ON TABLE public.schedule_blocklist TO cicada_agent;
GRANT SELECT(reason) ON TABLE public.schedule_blocklist TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_dependencies TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_dependencies TO cicada_reader;


GRANT SELECT(upstream_id) ON TABLE public.schedule_dependencies TO cicada_agent;
GRANT SELECT(upstream_id) ON TABLE public.schedule_dependencies TO cicada_reader;


GRANT SELECT(schedule_log_id) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(schedule_log_id) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(auto_update_time) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(auto_update_time) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(full_command) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(full_command) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(start_time) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(start_time) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(end_time) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(end_time) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(returncode) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(returncode) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(error_detail) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(error_detail) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(scheduled_for) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(scheduled_for) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(attempt) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(attempt) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(status) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(status) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(cpu_seconds) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(cpu_seconds) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(max_rss_bytes) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(max_rss_bytes) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(output_bytes) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(output_bytes) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(adhoc_parameters) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(adhoc_parameters) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(worker) ON TABLE public.schedule_log_historical TO cicada_agent;
GRANT SELECT(worker) ON TABLE public.schedule_log_historical TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.schedule_sources TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.schedule_sources TO cicada_reader;


GRANT SELECT(source) ON TABLE public.schedule_sources TO cicada_agent;
GRANT SELECT(source) ON TABLE public.schedule_sources TO cicada_reader;


GRANT SELECT(worded_dates) ON TABLE public.schedule_sources TO cicada_agent;
GRANT SELECT(worded_dates) ON TABLE public.schedule_sources TO cicada_reader;


GRANT USAGE ON SEQUENCE public.servers_server_id_seq TO cicada_agent;


GRANT SELECT(snapshot_id) ON TABLE public.snapshots TO cicada_agent;
GRANT SELECT(snapshot_id) ON TABLE public.snapshots TO cicada_reader;


GRANT SELECT(snapshot_timestamp) ON TABLE public.snapshots TO cicada_agent;
GRANT SELECT(snapshot_timestamp) ON TABLE public.snapshots TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.snapshots TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.snapshots TO cicada_reader;


GRANT SELECT(computed_usage) ON TABLE public.snapshots TO cicada_agent;
GRANT SELECT(computed_usage) ON TABLE public.snapshots TO cicada_reader;


GRANT SELECT(reason) ON TABLE public.snapshots TO cicada_agent;
GRANT SELECT(reason) ON TABLE public.snapshots TO cicada_reader;


GRANT SELECT(success_id) ON TABLE public.upstream_successes TO cicada_agent;
GRANT SELECT(success_id) ON TABLE public.upstream_successes TO cicada_reader;


GRANT SELECT(schedule_id) ON TABLE public.upstream_successes TO cicada_agent;
GRANT SELECT(schedule_id) ON TABLE public.upstream_successes TO cicada_reader;


GRANT SELECT(server_id) ON TABLE public.upstream_successes TO cicada_agent;
GRANT SELECT(server_id) ON TABLE public.upstream_successes TO cicada_reader;


GRANT SELECT(upstream_id) ON TABLE public.upstream_successes TO cicada_agent;
GRANT SELECT(upstream_id) ON TABLE public.upstream_successes TO cicada_reader;


GRANT SELECT(tick) ON TABLE public.upstream_successes TO cicada_agent;
GRANT SELECT(tick) ON TABLE public.upstream_successes TO cicada_reader;


GRANT SELECT(is_redo) ON TABLE public.upstream_successes TO cicada_agent;
GRANT SELECT(is_redo) ON TABLE public.upstream_successes TO cicada_reader;


--
-- PostgreSQL database dump complete
--


