-- What became of an upstream's tick, and what follows from that for a step. Nothing here writes.

CREATE OR REPLACE FUNCTION cicada_is_mendable(verdict text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT verdict IN ('upstream_failed', 'upstream_skipped', 'not_needed')
$$;

-- When the step last began a tick or a request. A retry is no new start.
CREATE OR REPLACE FUNCTION cicada_last_start(
    step varchar, in_slot integer DEFAULT 0, until timestamptz DEFAULT 'infinity'
) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT start_time FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[step]) AND attempt = 1 AND in_slot IN (0, server_id) AND start_time <= until
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ), '-infinity');
END $$;

-- For an upstream that has no ticks, below a step that has a mask: its latest result since the step
-- last started.
CREATE OR REPLACE FUNCTION cicada_tickless_outcome(
    pair step_pairs, OUT outcome text, OUT run_id varchar, OUT news_at timestamptz
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT CASE status WHEN 'running' THEN NULL WHEN 'succeeded' THEN status ELSE 'failed' END,
        schedule_log_id, end_time
    INTO outcome, run_id, news_at
    FROM (
        SELECT * FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[pair.upstream_id]) AND NOT is_alone
            AND start_time < coalesce(pair.mend_until, 'infinity')
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ) latest
    WHERE (end_time <= cicada_last_start(pair.schedule_id)) IS NOT TRUE;
    IF NOT FOUND THEN
        outcome := 'skipped';
    ELSIF outcome = 'failed' AND EXISTS (
        SELECT FROM active_runs a
        WHERE a.run_id IN (cicada_tickless_outcome.run_id, cicada_next_attempt_id(cicada_tickless_outcome.run_id))
    ) THEN
        outcome := NULL;
    END IF;
END $$;

-- `outcome` is 'succeeded', 'failed', 'skipped' or 'not_needed', and null while the upstream's tick
-- has yet to end. `has_failure` also counts a failure further up. `may_stand_in` says whether a later
-- success of the upstream can take the place of a tick that did not succeed.
CREATE OR REPLACE FUNCTION cicada_outcome_of(
    pair step_pairs, may_stand_in boolean,
    OUT outcome text, OUT run_id varchar, OUT has_failure boolean, OUT news_at timestamptz
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    above step_ticks;
    last_attempt record;
    upstream record;
    stand_in record;
BEGIN
    IF pair.is_tickless THEN
        SELECT *, t.outcome = 'failed' INTO outcome, run_id, news_at, has_failure
        FROM cicada_tickless_outcome(pair) t;
        RETURN;
    END IF;
    SELECT * INTO above FROM step_ticks
    WHERE schedule_id = pair.upstream_id AND slot = 0 AND tick = pair.upstream_tick;
    IF above.look_at IS NOT NULL
        OR EXISTS (SELECT FROM cicada_attempts_at(pair.upstream_id, 0, pair.upstream_tick))
    THEN
        RETURN;
    END IF;

    SELECT * INTO last_attempt FROM (
        SELECT schedule_log_id, status, start_time, end_time FROM schedule_log
        WHERE schedule_id = pair.upstream_id AND scheduled_for = pair.upstream_tick
        UNION ALL
        SELECT schedule_log_id, status, start_time, end_time FROM schedule_log_historical
        WHERE schedule_id = pair.upstream_id AND scheduled_for = pair.upstream_tick
    ) attempts
    ORDER BY start_time DESC LIMIT 1;
    has_failure := above.has_failure IS TRUE;
    IF above.verdict <> 'run' THEN
        outcome := CASE above.verdict
            WHEN 'upstream_failed' THEN 'failed' WHEN 'not_needed' THEN 'not_needed' ELSE 'skipped'
        END;
        news_at := above.news_at;
    ELSIF last_attempt.schedule_log_id IS NOT NULL THEN
        outcome := CASE last_attempt.status WHEN 'succeeded' THEN 'succeeded' ELSE 'failed' END;
        run_id := last_attempt.schedule_log_id;
        -- A lost run may have ended at any time since it began.
        news_at := CASE last_attempt.status WHEN 'lost' THEN last_attempt.start_time ELSE last_attempt.end_time END;
    END IF;
    IF outcome = 'succeeded' THEN
        RETURN;
    END IF;

    SELECT s.catch_up, s.run_after IS NOT NULL AS is_step,
        -- A tick that it has passed with no run, or that it never had.
        pair.upstream_tick NOT BETWEEN s.first_run_date AND s.last_run_date OR (
            c.ticks_from IS NULL OR c.due_at IS NULL OR c.last_tick >= pair.upstream_tick
            OR pair.upstream_tick < least(c.grace_minute, coalesce(c.next_tick, c.ticks_from))
        ) IS TRUE AS has_passed
    INTO upstream FROM schedules s JOIN schedule_cursors c USING (schedule_id)
    WHERE schedule_id = pair.upstream_id AND slot = 0;
    IF outcome IS NULL AND above.verdict IS NULL AND NOT upstream.has_passed THEN
        RETURN;
    END IF;
    outcome := coalesce(outcome, 'skipped');

    -- With catch_up=all each tick has work of its own, which no other run does.
    IF may_stand_in AND upstream.catch_up <> 'all' THEN
        SELECT schedule_log_id, end_time INTO stand_in FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[pair.upstream_id]) AND status = 'succeeded' AND NOT is_alone
            -- An earlier run never stands in, nor does an earlier tick that is done again.
            AND start_time >= greatest(pair.upstream_tick, last_attempt.start_time)
            -- Nor does a step's first run of this tick, once a tick above it is done again and fails.
            AND scheduled_for IS DISTINCT FROM pair.upstream_tick
            AND start_time < coalesce(pair.mend_until, 'infinity')
            -- A step's run with no tick is as old as the request whose results it reads.
            AND coalesce(scheduled_for, CASE WHEN upstream.is_step THEN dated_at END, start_time)
                >= pair.upstream_tick
        ORDER BY schedule_id, start_time LIMIT 1;
        IF FOUND THEN
            SELECT 'succeeded', stand_in.schedule_log_id, false, stand_in.end_time
            INTO outcome, run_id, has_failure, news_at;
        END IF;
    END IF;
    has_failure := has_failure OR outcome = 'failed';
END $$;

-- Each pair of a step's tick, with its outcome as of now.
CREATE OR REPLACE VIEW pair_outcomes AS
SELECT p.*, o.*
FROM step_pairs p CROSS JOIN LATERAL cicada_outcome_of(
    p, (SELECT run_when = 'succeeded' FROM schedules WHERE schedule_id = p.schedule_id)
) o;

-- 'run', or why a step whose upstreams have all ended is skipped.
CREATE OR REPLACE FUNCTION cicada_verdict(run_when text, outcomes text[], has_failure boolean)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN run_when <> 'succeeded' AND has_failure THEN 'run'
        -- If nothing above it ran, there is nothing to clean up after.
        WHEN run_when = 'ended' AND 'skipped' <> ANY (outcomes) THEN 'run'
        WHEN 'failed' = ANY (outcomes) THEN 'upstream_failed'
        WHEN 'skipped' = ANY (outcomes) THEN 'upstream_skipped'
        WHEN run_when = 'failed' OR 'not_needed' = ANY (outcomes) THEN 'not_needed'
        ELSE 'run'
    END
$$;

CREATE OR REPLACE FUNCTION cicada_result_of(id varchar) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT result FROM schedule_log WHERE schedule_log_id = id),
        (SELECT result FROM schedule_log_historical WHERE schedule_log_id = id)
    );
END $$;

-- Leaves out the upstreams that gave no result. `jsonb_strip_nulls` would also change the results.
CREATE OR REPLACE FUNCTION cicada_with_results(inputs jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN inputs - ARRAY(SELECT key FROM jsonb_each(inputs) WHERE value = 'null');
END $$;

-- The inputs of a run that a person asks for: the results of its tick's paired runs, or with no such
-- tick, of each upstream's latest success.
CREATE OR REPLACE FUNCTION cicada_inputs_of(step varchar, in_slot integer, at_tick timestamptz)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM step_ticks WHERE (schedule_id, slot, tick) = (step, in_slot, at_tick)) THEN
        RETURN (
            SELECT cicada_with_results(jsonb_object_agg(upstream_id, cicada_result_of(run_id)))
            FROM pair_outcomes WHERE (schedule_id, slot, tick) = (step, in_slot, at_tick)
        );
    END IF;
    RETURN (
        SELECT cicada_with_results(jsonb_object_agg(upstream_id, (
            SELECT result FROM schedule_log
            WHERE schedule_id = ANY (ARRAY[d.upstream_id]) AND status = 'succeeded' AND NOT is_alone
            ORDER BY schedule_id DESC, start_time DESC LIMIT 1
        )))
        FROM schedule_dependencies d WHERE d.schedule_id = step
    );
END $$;

-- Whether an open tick of some step is paired with this tick, so that its record is still needed.
CREATE OR REPLACE FUNCTION cicada_is_awaited(upstream varchar, its_tick timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM schedule_dependencies d, step_pairs p JOIN step_ticks t USING (schedule_id, slot, tick)
        WHERE d.upstream_id = upstream AND t.look_at IS NOT NULL
            AND (p.upstream_id, p.schedule_id, p.upstream_tick) = (upstream, d.schedule_id, its_tick)
    );
END $$;
