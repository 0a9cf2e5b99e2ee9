-- What holds a waiting run back. Starts, `explain_schedule` and listings all ask `cicada_waits_for`.

-- Whether this is a retry that `cicada_earliest_retry` has put off to its tick. Until then it takes no
-- part in its slot, or the ticks that come before it would be skipped.
CREATE OR REPLACE FUNCTION cicada_awaits_its_tick(run active_runs) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT run.stage = 'tick' AND run.attempt > 1
        AND run.scheduled_for > now() AND run.not_before >= run.scheduled_for
$$;

-- The active runs of a schedule that are at this stage, and that count against this slot. Slot 0 is
-- the whole schedule's, so a change to or from run_on=all makes no overlap.
CREATE OR REPLACE FUNCTION cicada_runs_against(schedule varchar, at_stage text, in_slot integer)
RETURNS TABLE (origin text, attempt integer, chain uuid, is_lost boolean) LANGUAGE sql STABLE AS $$
    SELECT origin, attempt, chain, is_lost FROM active_runs r
    WHERE schedule_id = schedule AND stage = at_stage AND NOT cicada_awaits_its_tick(r)
        AND slot BETWEEN in_slot AND CASE WHEN in_slot = 0 THEN 2147483647 ELSE in_slot END
    UNION ALL
    SELECT origin, attempt, chain, is_lost FROM active_runs
    WHERE in_slot <> 0 AND schedule_id = schedule AND stage = at_stage AND slot = 0
$$;

-- A row for each attempt at this tick that is waiting or going.
CREATE OR REPLACE FUNCTION cicada_attempts_at(schedule varchar, in_slot integer, tick timestamptz)
RETURNS TABLE (attempt integer) LANGUAGE sql STABLE AS $$
    SELECT attempt FROM active_runs
    WHERE schedule_id = schedule AND stage IN ('going', 'tick', 'redo') AND slot IN (0, in_slot)
        AND scheduled_for = tick
    UNION ALL
    -- These were begun before the schedule ceased to have run_on=all.
    SELECT attempt FROM active_runs
    WHERE in_slot = 0 AND schedule_id = schedule AND stage = 'going' AND slot > 0 AND scheduled_for = tick
$$;

CREATE OR REPLACE FUNCTION cicada_is_taken(schedule varchar, in_slot integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cicada_runs_against(schedule, 'going', in_slot));
END $$;

-- How many more runs the node may start. Null if it has no max_jobs.
CREATE OR REPLACE FUNCTION cicada_free_capacity(node integer) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max_jobs - (SELECT count(*) FROM active_runs WHERE server_id = node AND line IS NULL)
        FROM servers WHERE server_id = node AND max_jobs IS NOT NULL
    );
END $$;

-- Whether a run of the chain is going. A node that takes a sync run from its pool may not be able to
-- run the earlier ones, so for such a node an earlier one that waits for a live node counts too.
CREATE OR REPLACE FUNCTION cicada_is_chain_busy(
    of_chain uuid, run_order integer, schedule varchar, is_from_pool boolean
) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM active_runs WHERE chain = of_chain AND started_at >= '-infinity') THEN
        RETURN true;
    ELSIF is_from_pool IS NOT TRUE THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM active_runs r
        WHERE chain = of_chain AND started_at IS NULL AND not_before <= now()
            AND (start_order, schedule_id) < (run_order, schedule)
            AND EXISTS (SELECT FROM live_servers v WHERE v.server_id = r.server_id)
    );
END $$;

-- The waiting runs, with what their schedules say of starting them.
CREATE OR REPLACE VIEW waiting_runs AS
SELECT r.run_id, r.schedule_id, r.slot, r.server_id, r.pool, r.task_type, r.open_at, r.origin,
    r.scheduled_for, r.retries_used, r.reruns_used, r.chain, r.not_before, r.line, r.start_order,
    r.turn, r.limits, s.tags, s.on_lost, (s.overlap = 'allow') IS TRUE AS may_overlap,
    cicada_is_paused(s.paused_at, s.paused_until) AS is_paused, s.has_others,
    (SELECT cicada_is_held())
        AND (SELECT offline_on FROM schedule_cursors WHERE schedule_id = r.schedule_id AND slot = 0) IS NULL AS is_held,
    -- `exec_schedule` looks for a freeze itself, and its run never waits.
    NOT r.is_forced AND r.origin <> 'exec' AND (SELECT cicada_has_freeze_now())
        AND cicada_frozen_until(r.schedule_id) IS NOT NULL AS is_frozen,
    r.is_forced
FROM active_runs r
LEFT JOIN LATERAL (
    SELECT tags, on_lost, overlap, paused_at, paused_until,
        -- Most runs are their schedule's only one, which spares them the checks against the others.
        EXISTS (
            SELECT FROM active_runs o WHERE o.schedule_id = r.schedule_id AND o.run_id <> r.run_id
        ) AS has_others
    FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0
) s ON true
WHERE r.line IS NOT NULL;

-- Whether another waiting run of its slot goes first.
CREATE OR REPLACE FUNCTION cicada_follows_another(run waiting_runs) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A forced run does not wait behind those that a freeze holds.
    passes_unforced boolean := false;
BEGIN
    IF run.is_forced THEN
        passes_unforced := cicada_frozen_until(run.schedule_id) IS NOT NULL;
    END IF;
    IF run.origin = 'request' THEN
        RETURN EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = run.schedule_id AND stage = 'request' AND slot = run.slot
                AND scheduled_for IS NULL AND not_before < run.not_before AND (is_forced OR NOT passes_unforced)
        );
    END IF;
    -- Ticks keep their order. Unless they may overlap, a later one waits for an earlier one's retry.
    IF EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = run.schedule_id AND stage = run.origin AND slot = run.slot
            AND scheduled_for < run.scheduled_for AND (is_forced OR NOT passes_unforced)
            AND (NOT run.may_overlap OR run.origin = 'redo' AND not_before <= now())
    ) THEN
        RETURN true;
    ELSIF run.origin <> 'redo' THEN
        RETURN false;
    END IF;
    -- A past tick gives way to whatever else is due, so that a backfill can't starve its schedule.
    RETURN EXISTS (
        SELECT FROM unnest(ARRAY['tick', 'request', 'flag']) AS other CROSS JOIN LATERAL (
            SELECT not_before, chain FROM active_runs
            WHERE schedule_id = run.schedule_id AND stage = other AND slot = run.slot
                AND (is_forced OR NOT passes_unforced)
            ORDER BY scheduled_for, not_before LIMIT 1
        ) first
        WHERE not_before <= now() AND chain IS NULL AND NOT (other = 'tick' AND run.is_paused)
    );
END $$;

-- Whether an earlier run of its sync chain could start but for its limits.
CREATE OR REPLACE FUNCTION cicada_follows_limited_run(run waiting_runs) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (
            SELECT w AS earlier, server_id, pool FROM waiting_runs w
            WHERE chain = run.chain AND limits IS NOT NULL
                AND (start_order, schedule_id) < (run.start_order, run.schedule_id)
            ORDER BY start_order, schedule_id OFFSET 0
        ) limited
        WHERE cicada_has_taker(server_id, pool, NULL, false)
            AND cicada_waits_for_besides_limits(earlier) IS NULL
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_has_turn(id varchar, with_turn varchar[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN id = ANY (coalesce(with_turn, cicada_runs_with_turn()));
END $$;

-- The first reason why this node may not start the run now, or null if there is none. For a task,
-- `node` and what is said of it are null. `agent/journal/offline_starts.py` applies the same rules to a
-- node that has no database, and one table of cases tests both. A caller that asks about many runs
-- passes `cicada_runs_with_turn()` as `with_turn`, so that it is worked out only once.
CREATE OR REPLACE FUNCTION cicada_waits_for(
    run waiting_runs, node integer, node_is_enabled boolean, free_capacity integer,
    with_turn varchar[] DEFAULT NULL
) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        -- `exec_schedule` means now, so it starts on a node that is disabled or full too.
        WHEN NOT node_is_enabled AND run.origin <> 'exec' THEN 'server_disabled'
        WHEN run.is_paused AND run.origin = 'tick' THEN 'pause'
        WHEN run.is_frozen THEN 'freeze'
        WHEN run.is_held THEN 'rewind'
        WHEN run.not_before > now() THEN CASE WHEN run.retries_used > 0 THEN 'retry' ELSE 'delay' END
        WHEN run.has_others AND NOT run.may_overlap AND cicada_is_taken(run.schedule_id, run.slot)
            THEN 'overlap'
        WHEN run.has_others AND cicada_follows_another(run) THEN 'earlier_tick'
        WHEN run.chain IS NOT NULL AND cicada_is_chain_busy(
            run.chain, run.start_order, run.schedule_id, run.server_id IS DISTINCT FROM node
        ) THEN 'chain'
        WHEN run.chain IS NOT NULL AND cicada_follows_limited_run(run) THEN 'chain'
        WHEN free_capacity <= 0 AND run.origin <> 'exec' THEN 'max_jobs'
        WHEN run.limits IS NOT NULL AND NOT cicada_has_turn(run.run_id, with_turn) THEN 'limit'
    END
$$;

-- Whether what holds a run back also holds all that are behind it in its line, so that a search for
-- something to start can stop there.
CREATE OR REPLACE FUNCTION cicada_holds_line(line text, waits_for text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT waits_for IN ('server_disabled', 'chain', 'max_jobs')
        OR line LIKE 'chain %' AND waits_for = 'limit'
        OR line LIKE '%queue %' AND waits_for IN ('pause', 'freeze', 'delay', 'overlap', 'earlier_tick', 'no_worker')
$$;

-- Fills in the columns that a new run's line is worked out from. A run that has neither a node nor
-- a pool is for the workers of its type. A step's run that a person has asked for gets its inputs.
CREATE OR REPLACE FUNCTION cicada_line_up() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    is_step boolean;
BEGIN
    SELECT CASE WHEN NEW.server_id IS NULL AND NEW.pool IS NULL THEN cicada_type_of(task_type, team) END,
        schedule_order, limits, run_after IS NOT NULL
    INTO NEW.task_type, NEW.start_order, NEW.limits, is_step
    FROM schedules WHERE schedule_id = NEW.schedule_id;
    -- Each line costs every start a probe, so only a long queue gets one.
    NEW.is_queued := NEW.origin IN ('tick', 'redo', 'request') AND EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = NEW.schedule_id AND stage = NEW.origin AND slot = NEW.slot OFFSET 19
    );
    -- An agent enters the run of a flag, so only the history knows who raised it.
    IF NEW.origin = 'flag' AND NEW.attempt = 1 THEN
        SELECT changed_by INTO NEW.requested_by FROM changes
        WHERE schedule_id = ANY (ARRAY[NEW.schedule_id]) AND after ->> 'adhoc_execute' = '1'
        ORDER BY schedule_id DESC, change_id DESC LIMIT 1;
    END IF;
    IF is_step AND NEW.inputs IS NULL THEN
        NEW.inputs := coalesce(cicada_inputs_of(NEW.schedule_id, NEW.slot, NEW.scheduled_for), '{}');
        SELECT coalesce(NEW.dated_at, min(dated_at)), coalesce(NEW.date_zone, min(date_zone))
        INTO NEW.dated_at, NEW.date_zone FROM step_ticks
        WHERE (schedule_id, slot, tick) = (NEW.schedule_id, NEW.slot, NEW.scheduled_for);
    END IF;
    RETURN NEW;
END $$;

-- A claim of ticks fills these in itself, which is quicker in a burst.
CREATE TRIGGER line_up BEFORE INSERT ON active_runs
    FOR EACH ROW WHEN (NEW.start_order IS NULL) EXECUTE FUNCTION cicada_line_up();

-- The lines that have a run in them for one node, one pool or one type of task. Each takes one
-- probe of an index, however long it is.
CREATE OR REPLACE FUNCTION cicada_lines(node integer, of_pool text[], of_type text)
RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_line text := '';
BEGIN
    LOOP
        IF node IS NOT NULL THEN
            SELECT line INTO found_line FROM active_runs
            WHERE server_id = node AND line > found_line ORDER BY line LIMIT 1;
        ELSIF of_pool IS NOT NULL THEN
            SELECT line INTO found_line FROM active_runs
            WHERE pool = of_pool AND line > found_line AND open_at <= now() ORDER BY line LIMIT 1;
        ELSE
            SELECT line INTO found_line FROM active_runs
            WHERE task_type = of_type AND line > found_line ORDER BY line LIMIT 1;
        END IF;
        EXIT WHEN NOT FOUND;
        RETURN NEXT found_line;
    END LOOP;
END $$;
