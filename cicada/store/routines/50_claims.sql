-- From ticks and requests to waiting runs.

-- No tick starts twice, and every tick is accounted for: a cursor moves only from the revision
-- that the plan was made from, and in the transaction that records what became of its ticks.
CREATE OR REPLACE FUNCTION cicada_claim_ticks(node integer, plans json, new_chain uuid)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    plan record;
    applied integer := 0;
BEGIN
    FOR plan IN
        SELECT p.*
        FROM json_to_recordset(plans) AS p (
            schedule_id varchar, slot integer, revision bigint, skips json,
            tick timestamptz, tick_before timestamptz, is_async boolean,
            last_tick timestamptz, next_tick timestamptz, due_at timestamptz,
            stay_seconds smallint, keeps_grace boolean, problem text
        )
        CROSS JOIN LATERAL (
            SELECT FROM schedule_cursors
            WHERE (schedule_id, slot, revision) = (p.schedule_id, p.slot, p.revision)
            FOR NO KEY UPDATE SKIP LOCKED
        ) unchanged
    LOOP
        UPDATE schedule_cursors SET
            last_tick = greatest(last_tick, plan.last_tick),
            next_tick = plan.next_tick, due_at = plan.due_at, stay_seconds = plan.stay_seconds,
            grace_minute = CASE WHEN plan.keeps_grace THEN grace_minute END,
            superseded = '[]', problem = plan.problem, revision = DEFAULT
        WHERE schedule_id = plan.schedule_id AND slot = plan.slot;
        applied := applied + 1;

        IF plan.skips IS NOT NULL THEN
            PERFORM cicada_skip(
                plan.schedule_id, plan.slot, node, first, last, tick_count, reason, previous
            )
            FROM json_to_recordset(plan.skips) AS (
                first timestamptz, last timestamptz, tick_count bigint, reason text,
                previous timestamptz
            );
        END IF;
        CONTINUE WHEN plan.tick IS NULL;

        -- A request that only waits is no reason to lose a tick: they take turns.
        IF EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = plan.schedule_id AND slot = plan.slot
                AND (started_at IS NOT NULL OR origin = 'tick')
        ) THEN
            PERFORM cicada_skip(
                plan.schedule_id, plan.slot, node, plan.tick, plan.tick, 1, 'overlap',
                plan.tick_before
            );
        ELSE
            INSERT INTO active_runs (schedule_id, slot, server_id, origin, scheduled_for, chain)
            VALUES (
                plan.schedule_id, plan.slot, node, 'tick', plan.tick,
                CASE WHEN NOT plan.is_async THEN new_chain END
            );
        END IF;
    END LOOP;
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
            WHERE r.schedule_id = s.schedule_id
                AND (r.started_at IS NOT NULL OR r.origin IN ('tick', 'flag'))
        )
$$;

-- Returns how many cursors and requests it dealt with.
CREATE OR REPLACE FUNCTION cicada_claim(node integer, key text, plans json) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    new_chain uuid := gen_random_uuid();
    ticks integer;
    flags integer;
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    ticks := cicada_claim_ticks(node, plans, new_chain);
    INSERT INTO active_runs (schedule_id, server_id, origin, chain)
    SELECT schedule_id, node, 'flag', CASE WHEN is_async = 0 THEN new_chain END
    FROM cicada_unserved_flags(node);
    GET DIAGNOSTICS flags = ROW_COUNT;
    RETURN ticks + flags;
END $$;
