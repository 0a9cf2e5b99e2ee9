-- From ticks and requests to waiting runs. A null `node` stands for a worker.

-- For overlap=replace: stops the runs that a new tick finds going, but for past ticks that a person
-- has asked to run again.
CREATE OR REPLACE FUNCTION cicada_stop_replaced(schedule varchar, in_slot integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET stop_cause = 'replaced' WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM active_runs
        WHERE schedule_id = schedule AND stage = 'going' AND slot = in_slot
            AND stop_cause IS NULL AND origin <> 'redo'
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Since when a tick of the slot has been due to start, or else now. A tick that takes its place keeps
-- its turn, or a schedule whose ticks come faster than its line moves would never reach the front.
CREATE OR REPLACE FUNCTION cicada_waiting_since(schedule varchar, in_slot integer) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN least(now(), (
        SELECT not_before FROM active_runs
        WHERE schedule_id = schedule AND stage = 'tick' AND slot = in_slot ORDER BY scheduled_for LIMIT 1
    ));
END $$;

-- A chain's id comes from its newest tick, so that a sync run that is entered late joins it.
CREATE OR REPLACE FUNCTION cicada_chain_of(node integer, tick timestamptz) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT md5(node || ' ' || extract(epoch FROM tick))::uuid
$$;

-- Decides about a tick that finds its schedule's last run still going or waiting. `policy` is the
-- schedule's overlap, or 'wait' for a tick that is being caught up. Returns true if the tick is to
-- wait its turn, and false if it is skipped.
CREATE OR REPLACE FUNCTION cicada_admits(schedule varchar, in_slot integer, policy text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF policy = 'replace' THEN
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs r
                WHERE schedule_id = schedule AND stage = 'tick' AND slot = in_slot AND NOT cicada_awaits_its_tick(r)
                FOR UPDATE SKIP LOCKED
            ),
            'overlap'
        );
        PERFORM cicada_stop_replaced(schedule, in_slot);
        RETURN true;
    END IF;
    -- Even with 'skip', one tick may wait behind a past tick that a person has asked to run again.
    RETURN policy IN ('wait', 'allow') OR NOT EXISTS (
        SELECT FROM cicada_runs_against(schedule, 'tick', in_slot) WHERE attempt = 1 OR policy = 'skip'
        UNION ALL
        SELECT FROM cicada_runs_against(schedule, 'going', in_slot)
        WHERE policy = 'skip' AND origin <> 'redo'
    );
END $$;

-- Whether the schedule's run began, or is yet to begin, after this tick came due.
CREATE OR REPLACE FUNCTION cicada_is_behind(schedule varchar, in_slot integer, tick timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r JOIN schedules s USING (schedule_id)
        WHERE r.schedule_id = schedule AND r.stage IN ('tick', 'going') AND r.slot = in_slot
            AND r.origin = 'tick' AND NOT cicada_awaits_its_tick(r)
            AND coalesce(r.started_at, 'infinity')
                >= tick + cicada_delay(schedule, in_slot, s.delay, s.jitter)
    );
END $$;

-- Whether the database has this run already. A run whose id is derived from its tick can be
-- reported by its node before it is claimed, if a failover or a restore has taken the database back
-- in time.
CREATE OR REPLACE FUNCTION cicada_is_known(id varchar) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM schedule_log WHERE schedule_log_id = id)
        OR EXISTS (SELECT FROM active_runs WHERE run_id = id);
END $$;

CREATE OR REPLACE FUNCTION cicada_starts_early(schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM schedules WHERE schedule_id = schedule AND first_run_at IS NOT NULL);
END $$;

-- No tick starts twice, and every tick is accounted for: a cursor moves only from the revision
-- that the plan was made from, and in the transaction that records what became of its ticks.
CREATE OR REPLACE FUNCTION cicada_claim_ticks(node integer, plans json, new_chain uuid)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    applied integer;
    skips json;
    steps json;
    begun_early varchar[];
    pooled varchar[];
    is_held boolean := cicada_is_held();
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
            superseded = CASE WHEN p.keeps_old_timings THEN c.superseded ELSE '[]' END,
            holds_back = p.holds_back, problem = p.problem,
            unpaired = coalesce(p.unpaired, c.unpaired), is_behind = p.is_behind IS TRUE, revision = DEFAULT
        FROM json_to_recordset(plans) AS p (
            schedule_id varchar, slot integer, revision bigint, skips json, run_id varchar,
            tick timestamptz, tick_before timestamptz, is_async boolean, start_order integer, limits text[],
            last_tick timestamptz, next_tick timestamptz, due_at timestamptz,
            policy text, stay_seconds smallint, holds_back boolean, uses_grace boolean,
            keeps_grace boolean, keeps_pauses boolean, problem text, unpaired text[], step_ticks json,
            is_behind boolean, keeps_old_timings boolean
        )
        CROSS JOIN LATERAL (
            SELECT schedule_id, slot FROM schedule_cursors
            WHERE (schedule_id, slot, revision) = (p.schedule_id, p.slot, p.revision)
            FOR NO KEY UPDATE SKIP LOCKED
        ) unchanged
        WHERE c.schedule_id = ANY (ARRAY[unchanged.schedule_id]) AND c.slot = ANY (ARRAY[unchanged.slot])
            -- After a rewind, only an offline schedule's node can be sure which ticks have run.
            AND (NOT is_held OR c.offline_on = node)
            -- A cursor never moves back, so a node gone wrong must not move it into the future.
            AND ((p.last_tick > greatest(c.last_tick, now() + interval '1 min')) IS NOT TRUE
                OR c.last_tick IS NULL AND cicada_starts_early(c.schedule_id))
        RETURNING p.*, c.server_id, c.pool, c.task_type, CASE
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
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, pool, task_type, start_order, limits, open_at,
            origin, scheduled_for, chain, not_before
        )
        SELECT coalesce(run_id, gen_random_uuid()::varchar), schedule_id, slot, node, pool,
            task_type, start_order, limits,
            -- The run opens to its whole pool well before the next tick, so that no tick is lost if
            -- it was dealt to a node that has died.
            now() + least(interval '10 s', (due_at - now()) / 3),
            'tick', tick, CASE WHEN NOT is_async THEN new_chain END,
            -- This statement still sees the tick that has just been withdrawn.
            CASE WHEN policy = 'replace' THEN cicada_waiting_since(schedule_id, slot) ELSE now() END
        FROM moved
        WHERE tick IS NOT NULL AND NOT is_overlap AND (run_id IS NULL OR NOT cicada_is_known(run_id))
        RETURNING run_id, pool, chain
    )
    SELECT count(*), json_agg(moved) FILTER (WHERE moved.skips IS NOT NULL OR is_overlap),
        json_agg(json_build_object('schedule_id', schedule_id, 'step_ticks', step_ticks))
            FILTER (WHERE unpaired IS NOT NULL),
        array_agg(schedule_id) FILTER (WHERE uses_grace),
        ARRAY(SELECT run_id FROM entered WHERE pool IS NOT NULL AND chain IS NULL)
    INTO applied, skips, steps, begun_early, pooled FROM moved;
    IF steps IS NOT NULL THEN
        PERFORM cicada_steps_claimed(steps);
    END IF;
    IF begun_early IS NOT NULL THEN
        -- These have taken the tick of the minute in which they were made, so their steps do too.
        PERFORM cicada_retime_pipeline(id) FROM unnest(begun_early) AS id
        WHERE EXISTS (SELECT FROM schedule_dependencies WHERE upstream_id = id OFFSET 0);
    END IF;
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
                SELECT FROM unnest(ARRAY['going', 'tick', 'flag']) AS stage,
                    cicada_runs_against(m.schedule_id, stage, m.slot) r
                WHERE is_lost OR EXISTS (
                    SELECT FROM active_runs
                    WHERE chain = r.chain AND started_at >= '-infinity' AND is_lost
                )
            ) THEN 'holder_silent' ELSE 'overlap'
        END, m.tick_before
        WHERE m.is_overlap
    ) s
    ORDER BY s.first;
    RETURN applied;
END $$;

-- The schedules whose adhoc_execute needs a run of its own. The flag stays up until a run starts,
-- and a tick that starts first serves for it. With `newest`, it looks only at that many of the
-- node's own flags and of the shared ones: those whose rows changed last.
CREATE OR REPLACE FUNCTION cicada_unserved_flags(node integer, newest integer DEFAULT NULL)
RETURNS TABLE (schedule_id varchar, is_async smallint) LANGUAGE sql STABLE AS $$
    SELECT s.schedule_id, s.is_async FROM unnest(ARRAY[node, 0]) AS owner (id) CROSS JOIN LATERAL (
        SELECT * FROM schedules WHERE coalesce(server_id, 0) = owner.id AND adhoc_execute = 1
        ORDER BY auto_update_time DESC LIMIT newest
    ) s
    WHERE CASE WHEN node IS NULL THEN s.task_type IS NOT NULL
            ELSE (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
        END
        AND NOT EXISTS (
            SELECT FROM active_runs r
            WHERE r.schedule_id = s.schedule_id AND r.stage IN ('going', 'tick', 'flag')
                AND r.slot = 0 AND CASE
                WHEN r.started_at IS NOT NULL THEN s.overlap <> 'allow'
                WHEN r.origin = 'tick'
                    THEN r.attempt = 1 AND r.not_before <= now()
                        AND NOT cicada_is_paused(s.paused_at, s.paused_until)
                ELSE r.attempt = 1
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

-- Every node of a pool sees its adhoc_execute flag. This is true for the one that is to enter the
-- run.
CREATE OR REPLACE FUNCTION cicada_holds_flag(schedule varchar) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM schedules WHERE schedule_id = schedule AND adhoc_execute = 1
    FOR NO KEY UPDATE SKIP LOCKED;
    RETURN FOUND AND NOT EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND stage = 'flag' AND attempt = 1
    );
END $$;

-- With run_on=all, no single start can serve adhoc_execute. So the flag is lowered at once, and
-- becomes a requested run on each node.
CREATE OR REPLACE FUNCTION cicada_spread_flags() RETURNS integer LANGUAGE plpgsql AS $$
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
-- or none, so that a short edit of one sync schedule does not let the others go first.
CREATE OR REPLACE FUNCTION cicada_claim(
    node integer, key text, plans json, whole_chain json, chain_tick timestamptz
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    new_chain uuid := coalesce(cicada_chain_of(node, chain_tick), gen_random_uuid());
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
    IF cicada_is_held() THEN
        RETURN ticks;
    END IF;
    WITH entered AS (
        INSERT INTO active_runs (schedule_id, server_id, pool, origin, chain)
        SELECT f.schedule_id, c.server_id, c.pool, 'flag', CASE WHEN is_async = 0 THEN new_chain END
        FROM cicada_unserved_flags(node) f CROSS JOIN LATERAL cicada_targets(f.schedule_id) c
        WHERE c.slot = 0 AND (c.pool IS NULL OR cicada_holds_flag(f.schedule_id))
        RETURNING run_id, pool, chain
    )
    SELECT count(*), array_agg(run_id) FILTER (WHERE pool IS NOT NULL AND chain IS NULL)
    INTO flags, pooled FROM entered;
    PERFORM cicada_deal_if_many(node, pooled);
    flags := flags + cicada_spread_flags();
    RETURN ticks + flags + cicada_follow_steps();
END $$;
