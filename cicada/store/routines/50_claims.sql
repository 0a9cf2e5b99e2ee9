-- From ticks and requests to waiting runs.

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
            superseded = '[]', problem = p.problem, revision = DEFAULT
        FROM json_to_recordset(plans) AS p (
            schedule_id varchar, slot integer, revision bigint, skips json,
            tick timestamptz, tick_before timestamptz, is_async boolean,
            last_tick timestamptz, next_tick timestamptz, due_at timestamptz,
            stay_seconds smallint, keeps_grace boolean, problem text
        )
        CROSS JOIN LATERAL (
            SELECT schedule_id, slot FROM schedule_cursors
            WHERE (schedule_id, slot, revision) = (p.schedule_id, p.slot, p.revision)
            FOR NO KEY UPDATE SKIP LOCKED
        ) unchanged
        WHERE (c.schedule_id, c.slot) = (unchanged.schedule_id, unchanged.slot)
        -- A request that only waits is no reason to lose a tick: they take turns.
        RETURNING p.*, p.tick IS NOT NULL AND EXISTS (
            SELECT FROM active_runs r
            WHERE (r.schedule_id, r.slot) = (p.schedule_id, p.slot)
                AND (r.started_at IS NOT NULL OR r.origin = 'tick')
            OFFSET 0
        ) AS is_overlap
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
            WHERE r.schedule_id = s.schedule_id
                AND (r.started_at IS NOT NULL OR r.origin IN ('tick', 'flag'))
        )
        AND NOT EXISTS (
            SELECT FROM schedule_cursors c WHERE c.schedule_id = s.schedule_id AND c.due_at <= now()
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
