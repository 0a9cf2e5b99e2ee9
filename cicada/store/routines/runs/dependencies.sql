-- `run_after`. An upstream's end leaves a note for each dependant, whose own node acts on the
-- notes. So no run's result waits for another schedule's lock, and a join is judged in one target.

CREATE OR REPLACE FUNCTION cicada_refuse_upstream(upstream varchar) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = format(
        'run_after: nothing can wait for %L with run_on=all, which has a result for each node',
        upstream
    );
END $$;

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

CREATE TRIGGER run_after_given AFTER INSERT ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS NOT NULL) EXECUTE FUNCTION cicada_run_after_edited();

CREATE TRIGGER run_after_edited AFTER UPDATE OF run_after ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS DISTINCT FROM OLD.run_after)
    EXECUTE FUNCTION cicada_run_after_edited();

-- The usual notes of one upstream, or with null of all. A locked note is being acted on, or moved.
CREATE OR REPLACE FUNCTION cicada_forget_successes(dependant varchar, upstream varchar)
RETURNS timestamptz LANGUAGE plpgsql AS $$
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

-- A tick that is done again stands apart from the schedule's usual course, unless it mends the
-- schedule's latest failure.
CREATE OR REPLACE FUNCTION cicada_stands_apart(run active_runs) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN run.origin = 'redo' AND run.scheduled_for IS NOT NULL AND (
        run.attempt - run.retries_used - run.reruns_used = 1 OR EXISTS (
            SELECT FROM schedule_log
            WHERE schedule_id = run.schedule_id AND scheduled_for >= run.scheduled_for
                AND (scheduled_for > run.scheduled_for OR status = 'succeeded')
        )
    );
END $$;

-- Whether a later tick began after this run, and has its result in already: it overlapped this one,
-- or this one's result was held up. Only the next few are looked at, as an upload can bring thousands.
CREATE OR REPLACE FUNCTION cicada_is_overtaken(run active_runs) RETURNS boolean
LANGUAGE plpgsql AS $$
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

-- A usual result takes the place of that upstream's earlier one, so a failure undoes a success.
CREATE OR REPLACE FUNCTION cicada_tell_dependants(run active_runs, has_succeeded boolean)
RETURNS void LANGUAGE plpgsql AS $$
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
                    AND slot = target.slot AND last_tick < passed_over AND last_tick > coalesce((
                        SELECT scheduled_for FROM schedule_log
                        WHERE schedule_id = ANY (ARRAY[dependant.schedule_id])
                        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
                    ), '-infinity')
                    ORDER BY schedule_id DESC, first_tick DESC LIMIT 1)
            )
            FROM cicada_targets(dependant.schedule_id) target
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

-- The node's dependants whose notes are to be acted on. `action` is 'follow' for the usual run,
-- 'redo' for a tick that stands apart, or 'drop'.
CREATE OR REPLACE FUNCTION cicada_ready_dependants(node integer)
RETURNS TABLE (dependant varchar, newest_tick timestamptz, action text, notes bigint[])
LANGUAGE plpgsql STABLE AS $$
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
                SELECT FROM unnest(upstreams) AS upstream, cicada_attempts_at(upstream, 0, tick) OFFSET 0
            )
            ORDER BY tick LIMIT 200;
        CONTINUE WHEN EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = ANY (upstreams) AND (
                started_at IS NOT NULL OR retries_used + reruns_used > 0
                OR task_type IS NOT NULL AND attempt > 1 AND origin <> 'redo'  -- handed back
            )
        ) OR EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = dependant AND stage IN ('tick', 'going') AND slot = 0
                AND (stage = 'tick' OR is_exclusive AND origin <> 'redo')
        );
        RETURN QUERY
            SELECT dependant, max(tick), 'follow', array_agg(success_id) FROM upstream_successes
            WHERE schedule_id = dependant AND NOT is_redo
            HAVING array_agg(upstream_id) @> upstreams;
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
            FROM cicada_targets(ready.dependant), coalesce(ready.newest_tick, now()) AS tick;
        ELSIF ready.action = 'redo' THEN
            PERFORM cicada_redo(ready.dependant, ARRAY[ready.newest_tick], NULL);
        ELSE
            WITH entered AS (
                INSERT INTO active_runs
                    (schedule_id, slot, server_id, pool, origin, scheduled_for, chain, not_before)
                SELECT ready.dependant, slot, server_id, pool, 'tick', ready.newest_tick,
                    CASE WHEN schedule.is_async = 0 AND slot = 0 THEN new_chain END,
                    now() + make_interval(secs => cicada_seconds(schedule.delay))
                FROM cicada_targets(ready.dependant)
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
