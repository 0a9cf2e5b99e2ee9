-- `run_offline`: what a node keeps a copy of, and what it did with that copy.

-- A value that changes whenever the node's offline copy is out of date.
CREATE OR REPLACE FUNCTION cicada_offline_stamp(node integer) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT sum(revision) || '/' || count(*) FILTER (WHERE cicada_is_taken_elsewhere(schedule_id, node))
        FROM schedule_cursors WHERE offline_on = node
    );
END $$;

-- Whether the schedule has a run going on another node, as it has if it was moved during that run.
CREATE OR REPLACE FUNCTION cicada_is_taken_elsewhere(schedule varchar, node integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND stage = 'going' AND server_id <> node
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_offline_copy(node integer) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'stamp', cicada_offline_stamp(node), 'zone', timezone, 'is_enabled', is_enabled = 1,
            'max_jobs', max_jobs, 'teams', teams, 'is_held', cicada_is_held(),
            'readings', ARRAY(SELECT reading FROM cursor_readings WHERE offline_on = node),
            'taken_elsewhere', ARRAY(
                SELECT schedule_id FROM schedule_cursors
                WHERE offline_on = node AND cicada_is_taken_elsewhere(schedule_id, node)
            )
        )
        FROM servers WHERE server_id = node
    );
END $$;

-- Lets these schedules leave the node, which has dropped its offline copy of them, or which a
-- person says is gone. Moves that were waiting for that take effect.
CREATE OR REPLACE FUNCTION cicada_release_offline(node integer, schedule_ids varchar[])
RETURNS boolean LANGUAGE plpgsql AS $$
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
        PERFORM cicada_retarget(schedule, schedule);
        has_released := true;
    END LOOP;
    RETURN has_released;
END $$;

-- Accounts for what the node did with one schedule's ticks while it was offline. `cuts` has what
-- is left of each skipped range that holds one of `runs`. `read_revision` is the
-- revision of the cursor that all this was worked out from. Returns false if the cursor has changed
-- since, or is locked.
CREATE OR REPLACE FUNCTION cicada_upload(
    node integer, key text, schedule varchar, read_revision bigint, reached timestamptz,
    skips json, runs json, cuts json DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    passed timestamptz;
    -- With no `reached` the cursor stays, and the skips wait among its pauses for a plan to get there.
    spans jsonb := (
        SELECT jsonb_agg(cicada_lost_span(first, last, reason) -> 0)
        FROM json_to_recordset(skips) AS (first timestamptz, last timestamptz, reason text)
        WHERE reached IS NULL AND num_nonnulls(first, last, reason) = 3
    );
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
        -- While offline, the node could only estimate the instant of this boot's tick.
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
            pauses = coalesce(spans, '[]') || pauses,
            next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE schedule_id = schedule AND slot = 0;
        PERFORM cicada_put_off_edits(schedule, unseen_edit)
        FROM json_to_recordset(runs) AS (unseen_edit timestamptz) WHERE unseen_edit IS NOT NULL;
        PERFORM cicada_cut_skips(cuts);
        PERFORM cicada_skip(schedule, 0, node, first, last, tick_count, reason, previous)
        FROM json_to_recordset(skips) AS (
            first timestamptz, last timestamptz, tick_count bigint, reason text, previous timestamptz
        )
        -- An earlier schedule of this id may have records that its cursor knows nothing of.
        WHERE spans IS NULL AND (passed IS NOT NULL OR NOT cicada_is_accounted_for(schedule, 0, first));
    ELSIF read_revision IS NULL THEN
        PERFORM cicada_cut_skips(cuts);
        -- The schedule was deleted or moved meanwhile. If its id comes back, these ticks must not
        -- run again.
        PERFORM cicada_retire(schedule, max(tick), array_agg(tick), NULL) FROM unnest(ran) AS tick;
        -- Or else a rewind has taken back the edit that gave this node the schedule.
        PERFORM cicada_recall_ticks(schedule, 0, ran) FROM unnest(ran) AS tick
        HAVING max(tick) <= (cicada_latest_rewind()).held_until;
    END IF;
    PERFORM cicada_readopt(node, runs);
    RETURN true;
END $$;
