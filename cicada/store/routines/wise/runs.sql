-- Nodes that still run the agent of Wise's Cicada.
--
-- Its jobs hold their slots as started `active_runs` with no server_id and no task_type, which no
-- agent of ours reads as its own, and which no node's silence makes lost.

CREATE OR REPLACE FUNCTION cicada_wise_runs()
RETURNS TABLE (run_id varchar, schedule_id varchar, node integer, full_command varchar)
LANGUAGE sql STABLE AS $$
    SELECT r.run_id, r.schedule_id, l.server_id, l.full_command FROM active_runs r
    CROSS JOIN LATERAL (
        SELECT server_id, full_command FROM schedule_log WHERE schedule_log_id = r.run_id OFFSET 0
    ) l
    WHERE r.server_id IS NULL AND r.started_at IS NOT NULL AND r.task_type IS NULL
$$;

-- Its agent logs no tick and no output, and its ids are UUIDs of version 1.
CREATE OR REPLACE FUNCTION cicada_is_wises(run schedule_log) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT run.scheduled_for IS NULL AND run.attempt = 1
        AND run.schedule_log_id LIKE '________-____-1___-____-____________'
$$;

CREATE OR REPLACE FUNCTION cicada_refuse_for_wise(schedule varchar, node integer, problem text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING CONSTRAINT = 'wise_node', MESSAGE = format(
        '%L is on %s, where the agent of Wise''s Cicada %s',
        schedule, (SELECT hostname FROM servers WHERE server_id = node), problem
    );
END $$;

-- Ends Wise's time with a node's schedules, or with one. None of its ticks is counted. If it has
-- started anything in this minute, the whole minute is its own, since a sync chain may be pending.
CREATE OR REPLACE FUNCTION cicada_take_from_wise(node integer, only_schedule varchar) RETURNS void
LANGUAGE plpgsql AS $$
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

-- Its users mend a stuck schedule by lowering is_running, which is their word that the job is dead.
CREATE OR REPLACE FUNCTION cicada_close_disowned_runs() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_close_lost(
        ARRAY[w.run_id], 'Wise''s agent logged no end, and is_running was reset'
    )
    FROM cicada_wise_runs() w
    WHERE (SELECT is_running FROM schedules WHERE schedule_id = w.schedule_id) = 0;
END $$;

CREATE OR REPLACE FUNCTION cicada_pass_made() RETURNS trigger LANGUAGE plpgsql AS $$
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

DROP TRIGGER IF EXISTS pass_made ON agents;
CREATE TRIGGER pass_made AFTER UPDATE OF last_seen ON agents
    FOR EACH ROW WHEN (NEW.last_seen IS DISTINCT FROM OLD.last_seen)
    EXECUTE FUNCTION cicada_pass_made();

-- A chain that began before the switch goes on after it. That is no switch back.
CREATE OR REPLACE FUNCTION cicada_continues_wise_chain(run schedule_log) RETURNS boolean
LANGUAGE sql STABLE AS $$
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

-- No tick starts twice, and no overlap. This row is its agent's first write, and comes before it
-- spawns the job, so an exception here stops the run cleanly.
CREATE OR REPLACE FUNCTION cicada_wise_run_begins() RETURNS trigger LANGUAGE plpgsql AS $$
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

-- Our agents never log a start at the transaction's own time.
DROP TRIGGER IF EXISTS wise_run_begins ON schedule_log;
CREATE TRIGGER wise_run_begins AFTER INSERT ON schedule_log
    FOR EACH ROW WHEN (NEW.start_time = now() AND NEW.end_time IS NULL AND cicada_is_wises(NEW))
    EXECUTE FUNCTION cicada_wise_run_begins();

CREATE OR REPLACE FUNCTION cicada_wise_run_ends() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_wake_for(cicada_free_slot(run_id, NEW.status, true))
    FROM active_runs WHERE run_id = NEW.schedule_log_id;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS wise_run_ends ON schedule_log;
CREATE TRIGGER wise_run_ends AFTER UPDATE OF end_time ON schedule_log
    FOR EACH ROW WHEN (NEW.end_time IS NOT NULL AND cicada_is_wises(NEW))
    EXECUTE FUNCTION cicada_wise_run_ends();

-- It was given up for lost, and its agent has logged a result after all.
DROP TRIGGER IF EXISTS wise_run_found ON schedule_log;
CREATE TRIGGER wise_run_found BEFORE UPDATE OF returncode ON schedule_log
    FOR EACH ROW WHEN (OLD.status = 'lost' AND NEW.status = 'lost' AND NEW.returncode <> 999)
    EXECUTE FUNCTION cicada_derive_status();

-- Wise's own upsert_schedule, and plain SQL, may set the text that adoption rewrote again.
-- Our commands have replaced it by now, as they must check and show the mask before they write it.
CREATE OR REPLACE FUNCTION cicada_keep_adopted_mask() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.interval_mask := coalesce((
        SELECT mask FROM adopted_masks
        WHERE schedule_id = NEW.schedule_id AND wise_mask = NEW.interval_mask
    ), NEW.interval_mask);
    RETURN NEW;
END $$;

-- By its name it fires before `tidy`, which would take the old text for an edit of the mask.
DROP TRIGGER IF EXISTS keep_adopted_mask ON schedules;
CREATE TRIGGER keep_adopted_mask BEFORE INSERT OR UPDATE OF interval_mask ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_keep_adopted_mask();

-- What a schedule already had under its agent does not stand in the way of an edit or a move.
CREATE OR REPLACE FUNCTION cicada_wise_schedule_saved() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    is_moved boolean := NEW.server_id IS DISTINCT FROM OLD.server_id;
    was_wises boolean := EXISTS (SELECT FROM servers WHERE server_id = OLD.server_id AND is_wise);
    beyond text;
BEGIN
    IF EXISTS (SELECT FROM servers WHERE server_id = NEW.server_id AND is_wise) THEN
        SELECT string_agg(key, ', ') INTO beyond FROM jsonb_each(cicada_unsupported_by_wise(NEW))
        WHERE NOT was_wises OR value IS DISTINCT FROM cicada_unsupported_by_wise(OLD) -> key;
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

-- Triggers fire in the order of their names, and this one must follow `edited`.
DROP TRIGGER IF EXISTS wise_schedule_saved ON schedules;
CREATE TRIGGER wise_schedule_saved AFTER INSERT OR UPDATE OF
    server_id, server_tags, interval_mask, smart_interval_mask, timezone, delay, first_run_at,
    catch_up, overlap, timeout, retries, run_after, shell, env, env_file, working_dir, run_as,
    stdin, paused_at, paused_until, on_lost, run_offline
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_wise_schedule_saved();

-- It would wait for ever, since that agent does not read `active_runs`.
CREATE OR REPLACE FUNCTION cicada_wise_run_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_refuse_for_wise(
        NEW.schedule_id, server_id,
        'takes only adhoc_execute. Use run_schedule without --follow, or switch that node first'
    )
    FROM servers WHERE server_id = NEW.server_id AND is_wise;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS wise_run_requested ON active_runs;
CREATE TRIGGER wise_run_requested AFTER INSERT ON active_runs
    FOR EACH ROW
    WHEN (NEW.origin IN ('request', 'redo') AND NEW.slot = 0 AND NEW.server_id IS NOT NULL
        AND NEW.started_at IS NULL
        AND NEW.retries_used + NEW.reruns_used = 0)
    EXECUTE FUNCTION cicada_wise_run_requested();
