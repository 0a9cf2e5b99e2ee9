-- Whose turn it is to take a limit.

CREATE OR REPLACE VIEW limit_holders AS
SELECT unnest(limits) AS name, run_id FROM active_runs
WHERE limits IS NOT NULL AND started_at IS NOT NULL;

-- Whether any node or worker is in a state to start runs that are meant for this node, pool or type
-- of task.
CREATE OR REPLACE FUNCTION cicada_has_taker(node integer, of_pool text[], of_type text, is_exec boolean)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF of_type IS NOT NULL THEN
        RETURN EXISTS (SELECT FROM live_workers WHERE of_type = ANY (task_types));
    ELSIF is_exec THEN
        -- `exec_schedule` brings an agent of its own, whatever the state of the node.
        RETURN true;
    ELSIF of_pool IS NULL THEN
        RETURN EXISTS (
            SELECT FROM live_servers JOIN servers USING (server_id)
            WHERE server_id = node AND NOT is_wise AND (cicada_free_capacity(node) <= 0) IS NOT TRUE
        );
    END IF;
    RETURN EXISTS (
        SELECT FROM live_servers v JOIN servers USING (server_id)
        WHERE v.tags @> of_pool AND NOT is_wise
            AND (v.folder_trouble IS NULL OR NOT cicada_has_fit_member(of_pool))
            AND (v.max_jobs IS NULL OR cicada_free_capacity(v.server_id) > 0)
    );
END $$;

-- What a run would wait for if it had its limits, and a node or a worker with room.
CREATE OR REPLACE FUNCTION cicada_waits_for_besides_limits(run waiting_runs) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF run.task_type IS NOT NULL AND NOT cicada_is_served(run.task_type, run.tags) THEN
        RETURN 'no_worker';
    END IF;
    RETURN cicada_waits_for(run, run.server_id, true, NULL, ARRAY[run.run_id]);
END $$;

-- The first run of each line in which runs wait for exactly these limits. A line is one node's, one
-- pool's or one type's, and takes one probe of an index, however long it is.
CREATE OR REPLACE FUNCTION cicada_limit_lines(names text[]) RETURNS SETOF waiting_runs
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    front waiting_runs;
BEGIN
    front.server_id := -2147483648;
    front.line := '';
    LOOP
        SELECT * INTO front FROM waiting_runs
        WHERE limits IS NOT NULL
            AND (limits, coalesce(server_id, 0), coalesce(pool, '{}'), coalesce(task_type, ''), line) > (
                names, coalesce(front.server_id, 0), coalesce(front.pool, '{}'),
                coalesce(front.task_type, ''), front.line
            )
        ORDER BY limits, coalesce(server_id, 0), coalesce(pool, '{}'), coalesce(task_type, ''), line,
            turn, start_order, schedule_id
        LIMIT 1;
        EXIT WHEN front.limits IS DISTINCT FROM names;
        RETURN NEXT front;
    END LOOP;
END $$;

-- The first `most` runs of the line of `front` that could start but for their limits.
CREATE OR REPLACE FUNCTION cicada_ready_in_line(front waiting_runs, most integer)
RETURNS SETOF waiting_runs LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    runs CURSOR FOR
        SELECT * FROM waiting_runs
        WHERE limits = front.limits AND coalesce(server_id, 0) = coalesce(front.server_id, 0)
            AND coalesce(pool, '{}') = coalesce(front.pool, '{}')
            AND coalesce(task_type, '') = coalesce(front.task_type, '') AND line = front.line
            AND turn <= CASE WHEN front.line = 'limited common' THEN now() ELSE 'infinity' END
        ORDER BY turn, start_order, schedule_id;
    run waiting_runs;
    waits_for text;
BEGIN
    IF NOT cicada_has_taker(front.server_id, front.pool, front.task_type, front.line = 'exec') THEN
        RETURN;
    ELSIF front.line <> 'limited common' AND front.line <> 'exec' THEN
        most := 1;
    ELSIF front.pool IS NULL AND front.line <> 'exec' THEN
        most := least(most, cicada_free_capacity(front.server_id));
    END IF;
    -- A cursor's name would otherwise be its variable's, before PostgreSQL 16.
    runs := NULL;
    OPEN runs;
    WHILE most > 0 LOOP
        FETCH runs INTO run;
        EXIT WHEN NOT FOUND;
        waits_for := cicada_waits_for_besides_limits(run);
        EXIT WHEN cicada_holds_line(front.line, waits_for);
        CONTINUE WHEN waits_for IS NOT NULL;
        RETURN NEXT run;
        most := most - 1;
    END LOOP;
    CLOSE runs;
END $$;

-- The oldest `most` runs that need exactly these limits, and could start but for them.
CREATE OR REPLACE FUNCTION cicada_ready_for(names text[], most integer) RETURNS waiting_runs[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    front waiting_runs;
    oldest waiting_runs[] := '{}';
    youngest waiting_runs;
BEGIN
    -- Only a common line is in order of age, so chains and queues are all read, and come first.
    FOR front IN
        SELECT * FROM cicada_limit_lines(names)
        ORDER BY line = 'limited common', not_before, start_order, schedule_id, server_id
    LOOP
        youngest := oldest[most];
        EXIT WHEN front.line = 'limited common' AND (front.not_before, front.start_order, front.schedule_id)
            >= (youngest.not_before, youngest.start_order, youngest.schedule_id);
        oldest := ARRAY(
            SELECT run FROM unnest(oldest || ARRAY(SELECT r FROM cicada_ready_in_line(front, most) r)) run
            ORDER BY not_before, start_order, schedule_id, server_id, run_id LIMIT most
        );
    END LOOP;
    RETURN oldest;
END $$;

-- The waiting runs that may take their limits now. Even if they all start, no limit is passed.
--
-- The free places of a limit go to the oldest runs that could start but for their limits. A run
-- that has a place in one limit keeps it while it waits for another, or it might never have both.
CREATE OR REPLACE FUNCTION cicada_runs_with_turn() RETURNS varchar[]
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    held jsonb := (
        SELECT jsonb_object_agg(name, holders)
        FROM (SELECT name, count(*) AS holders FROM limit_holders GROUP BY name) counted
    );
    names text[] := '{}';
    most integer;
    ready waiting_runs[] := '{}';
BEGIN
    LOOP
        SELECT limits INTO names FROM active_runs
        WHERE limits > names AND line IS NOT NULL ORDER BY limits LIMIT 1;
        EXIT WHEN NOT FOUND;
        -- Runs that need the same limits keep no more places than they could use at once. If a limit
        -- is gone, its runs get a turn, at which `cicada_take_limits` corrects what they need.
        SELECT coalesce(least(min(max_runs), max(max_runs - coalesce((held -> name)::integer, 0))), 1)
        INTO most FROM limits WHERE name = ANY (names);
        IF most > 0 THEN
            ready := ready || cicada_ready_for(names, most);
        END IF;
    END LOOP;
    IF cardinality(ready) = 0 THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT run_id FROM (
            SELECT run_id, needed, row_number() OVER (
                PARTITION BY needed ORDER BY not_before, start_order, schedule_id, server_id, run_id
            ) AS place
            FROM unnest(ready) run, unnest(run.limits) AS needed
        ) placed
        GROUP BY run_id
        HAVING bool_and(
            place + coalesce((held -> needed)::integer, 0) <= (SELECT max_runs FROM limits WHERE name = needed)
        ) IS NOT FALSE
        ORDER BY min(place)
    );
END $$;

-- Those of these runs that may start, as far as limits go. The caller has locked the runs and their
-- schedules, and starts them in this transaction.
--
-- No more runs hold a limit than it allows: whoever starts a holder has the limit's row locked from
-- before it counts the holders until it commits.
CREATE OR REPLACE FUNCTION cicada_take_limits(run_ids varchar[]) RETURNS varchar[]
LANGUAGE plpgsql AS $$
DECLARE
    locked text[];
    with_turn varchar[];
BEGIN
    -- A run that was entered while its schedule was being edited may have missed the edit.
    UPDATE active_runs r SET limits = (SELECT limits FROM schedules WHERE schedule_id = r.schedule_id)
    WHERE run_id = ANY (run_ids)
        AND limits IS DISTINCT FROM (SELECT limits FROM schedules WHERE schedule_id = r.schedule_id);
    locked := ARRAY(
        SELECT name FROM limits
        WHERE name = ANY (ARRAY(SELECT unnest(r.limits) FROM active_runs r WHERE run_id = ANY (run_ids)))
        ORDER BY name FOR NO KEY UPDATE SKIP LOCKED
    );
    -- Where the server's default is REPEATABLE READ, this makes the next start fail and try again,
    -- if it would count from a snapshot that lacks these holders.
    UPDATE limits SET name = name
    WHERE name = ANY (locked) AND current_setting('transaction_isolation') <> 'read committed';
    -- This must be a statement of its own, so that it sees all that was committed before the locks.
    with_turn := cicada_runs_with_turn();
    RETURN ARRAY(
        SELECT run_id FROM active_runs
        WHERE run_id = ANY (run_ids) AND (limits IS NULL OR limits <@ locked AND run_id = ANY (with_turn))
    );
END $$;
