-- A schedule's targets, which are where it runs: its server, any node of a pool, each node of a
-- pool, or a worker.

CREATE OR REPLACE FUNCTION cicada_is_on_all(schedule schedules) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT schedule.server_id IS NULL AND schedule.server_tags IS NOT NULL
        AND schedule.run_on = 'all'
$$;

-- The schedule's task type, or null for a command. It is null too if plain SQL has given a task a
-- node, so that the node reads the schedule and reports it as invalid.
CREATE OR REPLACE FUNCTION cicada_task_type(schedule schedules) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN schedule.server_id IS NULL AND schedule.server_tags IS NULL
        THEN cicada_type_of(schedule.task_type, schedule.team)
    END
$$;

-- Where a new run of the schedule goes: one row, or with run_on=all one for each enabled node.
CREATE OR REPLACE FUNCTION cicada_targets(schedule varchar)
RETURNS TABLE (slot integer, server_id integer, pool text[]) LANGUAGE sql STABLE AS $$
    SELECT c.slot, c.server_id, c.pool FROM schedule_cursors c
    WHERE c.schedule_id = schedule AND c.is_in_use
        AND (c.slot = 0 OR (SELECT is_enabled = 1 FROM servers v WHERE v.server_id = c.server_id))
$$;

-- Gives the schedule a cursor for each of its targets, and moves its waiting runs there. A run that
-- is going stays where it is, and keeps its slot.
CREATE OR REPLACE FUNCTION cicada_retarget(was schedules, becomes schedules) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id varchar := becomes.schedule_id;
    its_pool text[] := cicada_pool_of(becomes.server_tags, becomes.team);
    home schedule_cursors;
    is_on_all boolean;
    changed record;
BEGIN
    UPDATE schedule_cursors SET
        moved_at = clock_timestamp(), earlier_server_id = server_id, earlier_pool = pool,
        earlier_task_type = task_type
    WHERE schedule_id = id AND slot = 0 AND offline_on IS NULL
        AND (server_id, pool, task_type) IS DISTINCT FROM (becomes.server_id, its_pool, cicada_task_type(becomes))
        AND num_nonnulls(server_id, pool, task_type) > 0
        AND (cicada_is_held() AND moved_at > (cicada_latest_rewind()).went_back_to) IS NOT TRUE;
    -- The end of a hold hands out the offline copies that it has kept back. It can't see this change before
    -- the commit, so this lock makes it wait for that.
    IF becomes.run_offline = 1 AND cicada_is_held() THEN
        PERFORM FROM rewinds WHERE rewind_id = (cicada_latest_rewind()).rewind_id FOR KEY SHARE;
    END IF;
    -- No tick starts twice: a node that may be running the schedule from its offline copy keeps the
    -- cursor until it has dropped that copy. No node gets a copy during a hold, since it would go on
    -- with ticks that another may have run.
    UPDATE schedule_cursors SET
        offline_on = coalesce(
            offline_on, CASE WHEN becomes.run_offline = 1 AND NOT cicada_is_held() THEN becomes.server_id END
        ),
        server_id = coalesce(offline_on, becomes.server_id),
        pool = CASE WHEN coalesce(offline_on, becomes.server_id) IS NULL
            THEN its_pool END,
        task_type = CASE WHEN offline_on IS NULL THEN cicada_task_type(becomes) END,
        due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = id AND slot = 0
    RETURNING * INTO home;
    is_on_all := cicada_is_on_all(becomes) AND home.offline_on IS NULL;

    IF is_on_all THEN
        PERFORM cicada_refuse_upstream(id) FROM schedule_dependencies WHERE upstream_id = id;
        INSERT INTO schedule_cursors (schedule_id, slot, server_id, is_in_use, calendar, pauses)
        SELECT id, server_id, server_id, false, home.calendar,
            jsonb_path_query_array(home.pauses, 'strict $[*] ? (@[last] == "frozen")')
        FROM servers WHERE cicada_pool_tags(tags, teams) @> its_pool
        ON CONFLICT DO NOTHING;
    END IF;
    FOR changed IN
        UPDATE schedule_cursors c SET
            is_in_use = NOT is_in_use,
            -- A slot that comes into use begins where the other slots are, so it has no backlog.
            -- But if it still has ticks to account for from an earlier time in use, it stays where
            -- it is.
            last_tick = CASE WHEN is_in_use OR superseded <> '[]' THEN last_tick
                ELSE (SELECT max(last_tick) FROM schedule_cursors WHERE schedule_id = id)
            END,
            ran_early = home.ran_early, upstreams = home.upstreams, unpaired = NULL
        WHERE schedule_id = id AND is_in_use <> CASE WHEN slot = 0 THEN NOT is_on_all
            ELSE is_on_all AND EXISTS (
                SELECT FROM servers WHERE server_id = c.slot AND cicada_pool_tags(tags, teams) @> its_pool
            )
        END
        RETURNING slot
    LOOP
        PERFORM cicada_retime(was, cicada_zone(was), becomes, changed.slot);
        PERFORM cicada_close_step_ticks(id, changed.slot);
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
        task_type = home.task_type
    WHERE schedule_id = id AND slot = 0 AND started_at IS NULL AND origin <> 'exec'
        AND (server_id, pool, task_type)
            IS DISTINCT FROM (home.server_id, home.pool, home.task_type);
    PERFORM cicada_wake_for(id);
END $$;
