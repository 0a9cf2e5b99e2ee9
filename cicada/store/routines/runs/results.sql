-- What nodes report about their runs. Each report is safe to repeat.

-- The flags on `schedules` only mirror `active_runs`, so a locked row can be put right later.
CREATE OR REPLACE FUNCTION cicada_reset_flags(schedule_ids varchar[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    held varchar[] := ARRAY(
        SELECT s.schedule_id FROM (SELECT DISTINCT unnest(schedule_ids)) AS given (id)
        CROSS JOIN LATERAL (
            -- A row that needs no change is not locked, as that would hold up other nodes' starts.
            SELECT schedule_id FROM schedules
            WHERE schedule_id = given.id AND CASE
                WHEN abort_running = 1 THEN true
                WHEN is_running = 1 THEN NOT EXISTS (
                    SELECT FROM active_runs WHERE schedule_id = given.id AND stage = 'going'
                )
            END
            FOR NO KEY UPDATE SKIP LOCKED
        ) s
    );
BEGIN
    -- One update a row: a second would check its foreign key, and wait for a locked server.
    WITH facts AS MATERIALIZED (
        SELECT id, has_run, s.is_running, s.abort_running = 1 AND NOT has_abort AS lowers_abort
        FROM unnest(held) AS given (id)
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = given.id OFFSET 0) s
        CROSS JOIN LATERAL (
            SELECT count(*) > 0 AS has_run,
                count(*) FILTER (WHERE stop_cause = 'aborted') > 0 AS has_abort
            FROM active_runs WHERE schedule_id = given.id AND stage = 'going'
        ) runs
    ), lowered AS (
        UPDATE schedules SET abort_running = 0, is_running = has_run::integer
        FROM facts WHERE schedule_id = ANY (ARRAY[id]) AND lowers_abort
    )
    UPDATE schedules SET is_running = 0 WHERE schedule_id = ANY (ARRAY(
        SELECT id FROM facts WHERE is_running = 1 AND NOT has_run AND NOT lowers_abort
    ));
    RETURN cardinality(held);
END $$;

-- Those of the node's schedules, and `with_shared` of the schedules that are no one node's.
CREATE OR REPLACE FUNCTION cicada_stale_flags(node integer, with_shared boolean DEFAULT true)
RETURNS varchar[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT schedule_id FROM schedules s
        WHERE coalesce(server_id, 0) = ANY (ARRAY[node, CASE WHEN with_shared THEN 0 END]) AND (
            is_running = 1 AND NOT EXISTS (
                SELECT FROM active_runs WHERE schedule_id = s.schedule_id AND stage = 'going' OFFSET 0
            )
            OR abort_running = 1 AND NOT EXISTS (
                SELECT FROM active_runs
                WHERE schedule_id = s.schedule_id AND stage = 'going' AND stop_cause = 'aborted'
                OFFSET 0
            )
        )
    );
END $$;

-- Notes that the keeper has these runs. Returns those that were locked, to be sent again.
CREATE OR REPLACE FUNCTION cicada_confirm(launches json) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    launch record;
    put_off varchar[] := '{}';
BEGIN
    FOR launch IN
        SELECT * FROM json_to_recordset(launches)
        AS (run_id varchar, start_time timestamptz, dead_by timestamptz, detail text)
    LOOP
        IF NOT cicada_lock_run(launch.run_id) THEN
            put_off := put_off || launch.run_id;
            CONTINUE;
        END IF;
        UPDATE active_runs SET is_launched = true, is_lost = false, dead_by = launch.dead_by
        WHERE run_id = launch.run_id;
        CONTINUE WHEN NOT FOUND;
        -- If it showed as lost, its node was only silent.
        UPDATE schedule_log SET
            start_time = greatest(start_time, least(launch.start_time, clock_timestamp())),
            status = 'running', end_time = NULL, returncode = NULL, error_detail = launch.detail
        WHERE schedule_log_id = launch.run_id;
    END LOOP;
    RETURN put_off;
END $$;

-- Adds to the output of runs that are going, and drops what has fallen between head and tail. It
-- touches only the rows that it changes, so the cost does not grow with what is stored. Locked rows
-- are passed over, since the run's result brings all of its output again.
CREATE OR REPLACE FUNCTION cicada_add_output(
    run_ids varchar[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    chunk record;
BEGIN
    FOR chunk IN
        SELECT *, start + length(data) AS stop
        FROM unnest(run_ids, offsets, chunks) AS c (id, start, data)
    LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM active_runs WHERE run_id = chunk.id);
        -- A new agent sends everything again, cut at other places.
        PERFORM cicada_drop_output(chunk.id, chunk.start, chunk.stop);
        CONTINUE WHEN EXISTS (
            SELECT FROM run_output WHERE run_id = chunk.id AND byte_offset = chunk.start
        );
        -- Short lines share a row, so that a run has a few thousand rows at most.
        UPDATE run_output SET data = data || chunk.data
        WHERE run_id = chunk.id AND byte_offset = (
            SELECT byte_offset FROM run_output
            WHERE run_id = chunk.id AND byte_offset + length(data) = chunk.start
                AND byte_offset BETWEEN chunk.stop - 512 AND chunk.start AND chunk.start <> head_bytes
            LIMIT 1 FOR UPDATE SKIP LOCKED
        );
        IF NOT FOUND THEN
            INSERT INTO run_output VALUES (chunk.id, chunk.start, chunk.data) ON CONFLICT DO NOTHING;
        END IF;
        PERFORM cicada_drop_output(chunk.id, head_bytes, chunk.stop - tail_bytes);
    END LOOP;
END $$;

-- Deletes the rows of a run's output that lie wholly between two positions, unless they are locked.
CREATE OR REPLACE FUNCTION cicada_drop_output(id varchar, start bigint, stop bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM run_output WHERE run_id = id AND byte_offset = ANY (ARRAY(
        SELECT byte_offset FROM run_output
        WHERE run_id = id AND byte_offset >= start AND byte_offset < stop
            AND byte_offset + length(data) <= stop
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Most results are silent successes from which nothing follows. Those are logged all at once.
CREATE OR REPLACE FUNCTION cicada_finish_plain(
    results schedule_log[], OUT others schedule_log[], OUT freed varchar[]
) LANGUAGE plpgsql AS $$
BEGIN
    WITH logged AS (
        UPDATE schedule_log l SET
            start_time = greatest(l.start_time, least(r.start_time, clock_timestamp())),
            end_time = greatest(l.start_time, least(r.end_time, clock_timestamp())),
            returncode = r.returncode, error_detail = r.error_detail, status = r.status,
            cpu_seconds = r.cpu_seconds, max_rss_bytes = r.max_rss_bytes, output_bytes = 0
        FROM unnest(results) r
        CROSS JOIN LATERAL (
            SELECT run_id FROM active_runs a
            WHERE run_id = r.schedule_log_id AND NOT EXISTS (
                SELECT FROM schedule_dependencies WHERE upstream_id = a.schedule_id OFFSET 0
            )
            FOR UPDATE SKIP LOCKED
        ) active
        CROSS JOIN LATERAL (
            SELECT schedule_log_id FROM schedule_log
            WHERE schedule_log_id = active.run_id AND status = 'running' FOR UPDATE SKIP LOCKED
        ) ours
        WHERE l.schedule_log_id = ANY (ARRAY[ours.schedule_log_id])
            AND r.status = 'succeeded' AND r.output_bytes = 0
        RETURNING l.schedule_log_id
    ), ended AS (
        DELETE FROM active_runs WHERE run_id = ANY (ARRAY(SELECT * FROM logged))
        RETURNING run_id, schedule_id
    )
    SELECT
        ARRAY(SELECT r FROM unnest(results) r WHERE schedule_log_id NOT IN (SELECT run_id FROM ended)),
        ARRAY(SELECT schedule_id FROM ended)
    INTO others, freed;
END $$;

-- Logs results, each with all the output that is kept, and frees their slots. Returns the runs
-- whose rows were locked: the node keeps those results and sends them again.
CREATE OR REPLACE FUNCTION cicada_finish(
    node integer, results json, run_ids varchar[], offsets bigint[], chunks bytea[]
) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    result schedule_log;
    others schedule_log[];
    freed varchar[];
    logged varchar[] := '{}';
    put_off varchar[] := '{}';
BEGIN
    SELECT * INTO others, freed
    FROM cicada_finish_plain(ARRAY(SELECT r FROM json_populate_recordset(NULL::schedule_log, results) r));
    FOREACH result IN ARRAY others LOOP
        IF NOT cicada_lock_run(result.schedule_log_id)
            OR result.output_bytes > 0 AND NOT cicada_lock_output(result.schedule_log_id)
        THEN
            put_off := put_off || result.schedule_log_id;
            CONTINUE;
        END IF;
        freed := freed || cicada_free_slot(result.schedule_log_id, result.status, true);

        result.start_time := least(result.start_time, clock_timestamp());
        result.end_time := least(
            coalesce(result.end_time, (
                SELECT end_time FROM schedule_log WHERE schedule_log_id = result.schedule_log_id
            )),
            clock_timestamp()
        );
        -- A result that the node saw reaches the log, even one restored from before the run.
        INSERT INTO schedule_log AS l (
            schedule_log_id, server_id, schedule_id, full_command, start_time, end_time,
            returncode, error_detail, scheduled_for, attempt, status, cpu_seconds, max_rss_bytes,
            output_bytes
        ) VALUES (
            result.schedule_log_id, node, result.schedule_id, result.full_command,
            result.start_time, result.end_time, result.returncode, result.error_detail,
            result.scheduled_for, result.attempt, result.status, result.cpu_seconds,
            result.max_rss_bytes, result.output_bytes
        )
        ON CONFLICT (schedule_log_id) DO UPDATE SET
            start_time = greatest(l.start_time, result.start_time),
            end_time = greatest(l.start_time, result.end_time),
            returncode = result.returncode, error_detail = result.error_detail,
            status = result.status, cpu_seconds = result.cpu_seconds,
            max_rss_bytes = result.max_rss_bytes, output_bytes = result.output_bytes
        WHERE l.status IN ('running', 'lost');
        IF FOUND AND result.output_bytes > 0 THEN
            logged := logged || result.schedule_log_id;
        END IF;
    END LOOP;

    DELETE FROM run_output WHERE run_id = ANY (logged) AND run_id = ANY (run_ids);
    INSERT INTO run_output
    SELECT * FROM unnest(run_ids, offsets, chunks) AS chunk (id, start, data)
    WHERE id = ANY (logged);
    PERFORM cicada_reset_flags(freed);
    RETURN put_off;
END $$;

-- False if somebody else has locked the run's row in either table.
CREATE OR REPLACE FUNCTION cicada_lock_run(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM active_runs WHERE run_id = id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM active_runs WHERE run_id = id) THEN
        RETURN false;
    END IF;
    PERFORM FROM schedule_log WHERE schedule_log_id = id FOR UPDATE SKIP LOCKED;
    RETURN FOUND OR NOT EXISTS (SELECT FROM schedule_log WHERE schedule_log_id = id);
END $$;

-- False if somebody else has locked any of the run's output.
CREATE OR REPLACE FUNCTION cicada_lock_output(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM run_output WHERE run_id = id) = (
        SELECT count(*) FROM (SELECT FROM run_output WHERE run_id = id FOR UPDATE SKIP LOCKED) ours
    );
END $$;

-- Frees the slots of runs that are known to be dead, though nobody saw them end.
CREATE OR REPLACE FUNCTION cicada_close_lost(
    run_ids varchar[], detail text, is_seen_dead boolean DEFAULT false
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    id varchar;
    schedule varchar;
    freed varchar[] := '{}';
BEGIN
    FOREACH id IN ARRAY run_ids LOOP
        CONTINUE WHEN NOT cicada_lock_run(id);
        schedule := cicada_free_slot(id, 'lost', is_seen_dead);
        CONTINUE WHEN schedule IS NULL;
        freed := freed || schedule;
        UPDATE schedule_log
        SET status = 'lost', returncode = 999, end_time = clock_timestamp(), error_detail = detail
        WHERE schedule_log_id = id AND status IN ('running', 'lost');
    END LOOP;
    PERFORM cicada_reset_flags(freed);
    RETURN cardinality(freed);
END $$;
