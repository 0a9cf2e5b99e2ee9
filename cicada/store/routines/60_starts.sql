-- From waiting runs to running ones.
--
-- Here and in the other routines, OFFSET 0 keeps a subquery as it is written: one probe of one
-- index for each row, whatever the statistics say. `= ANY (ARRAY[...])` does the same for the table
-- that an UPDATE joins: with a plain `=`, one that was empty when it was analysed is read whole.

-- The runs that wait for a node, or for a pool that it is in, and that nobody has put on hold.
CREATE OR REPLACE FUNCTION cicada_waiting(node integer, only_exec boolean)
RETURNS TABLE (run active_runs, place integer, may_overlap boolean) LANGUAGE sql STABLE AS $$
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

CREATE OR REPLACE FUNCTION cicada_is_taken(schedule varchar, in_slot integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND started_at IS NOT NULL AND cicada_slots_meet(slot, in_slot)
    );
END $$;

-- Whether an earlier step of its chain waits for a live node. A node that takes a step from its pool
-- may not be able to run the earlier ones, and so does not see them among its own.
CREATE OR REPLACE FUNCTION cicada_follows_a_step(of_chain uuid, place integer, schedule varchar)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r JOIN schedules s USING (schedule_id)
        WHERE r.chain = of_chain AND r.started_at IS NULL AND r.not_before <= now()
            AND (s.schedule_order, s.schedule_id) < (place, schedule)
            AND EXISTS (SELECT FROM live_servers v WHERE v.server_id = r.server_id)
    );
END $$;

-- Those that may start now, in order: the oldest of each free slot, and the next of each idle
-- chain, up to the node's max_jobs.
CREATE OR REPLACE FUNCTION cicada_startable(node integer, only_exec boolean, room integer)
RETURNS varchar[] LANGUAGE plpgsql STABLE AS $$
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

-- Gives each its slot and its row in the log. Returns how many runs it dealt with.
CREATE OR REPLACE FUNCTION cicada_begin(
    chosen varchar[], node integer, in_worker text, boot text, lease double precision
) RETURNS integer LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION cicada_start(
    node integer, key text, boot text, only_exec boolean, room integer, lease double precision
) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    RETURN cicada_begin(cicada_startable(node, only_exec, room), node, NULL, boot, lease);
END $$;
