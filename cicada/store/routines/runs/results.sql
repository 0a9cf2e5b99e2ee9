-- What nodes report about their runs. Each report is safe to repeat.

-- Records that the keeper has these runs. Returns the runs whose rows were locked, which the agent
-- sends again.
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

-- Most results are successes that are in no pipeline and have no output stored yet, and this logs those
-- all at once. It returns the other results, the schedules whose slots it freed, and the runs that it logged.
CREATE OR REPLACE FUNCTION cicada_finish_plain(
    results schedule_log[], OUT others schedule_log[], OUT freed varchar[], OUT logged_ids varchar[]
) LANGUAGE plpgsql AS $$
BEGIN
    WITH logged AS (
        UPDATE schedule_log l SET
            start_time = greatest(l.start_time, least(r.start_time, clock_timestamp())),
            end_time = greatest(l.start_time, least(r.end_time, clock_timestamp())),
            returncode = r.returncode, error_detail = r.error_detail, status = r.status,
            cpu_seconds = r.cpu_seconds, max_rss_bytes = r.max_rss_bytes,
            output_bytes = r.output_bytes, result = r.result
        FROM unnest(results) r
        CROSS JOIN LATERAL (
            SELECT run_id FROM active_runs a
            WHERE run_id = r.schedule_log_id AND inputs IS NULL AND NOT EXISTS (
                SELECT FROM schedule_dependencies WHERE upstream_id = a.schedule_id OFFSET 0
            )
            FOR UPDATE SKIP LOCKED
        ) active
        CROSS JOIN LATERAL (
            SELECT schedule_log_id FROM schedule_log
            WHERE schedule_log_id = active.run_id AND status = 'running' FOR UPDATE SKIP LOCKED
        ) ours
        WHERE l.schedule_log_id = ANY (ARRAY[ours.schedule_log_id])
            AND r.status = 'succeeded'
            AND (r.output_bytes = 0 OR NOT EXISTS (SELECT FROM run_output WHERE run_id = r.schedule_log_id OFFSET 0))
        RETURNING l.schedule_log_id
    ), ended AS (
        DELETE FROM active_runs WHERE run_id = ANY (ARRAY(SELECT * FROM logged))
        RETURNING run_id, schedule_id
    )
    SELECT
        ARRAY(SELECT r FROM unnest(results) r WHERE schedule_log_id NOT IN (SELECT run_id FROM ended)),
        ARRAY(SELECT schedule_id FROM ended), ARRAY(SELECT run_id FROM ended)
    INTO others, freed, logged_ids;
END $$;

-- Logs results, each with all the output that is kept, and frees their slots. Returns the runs
-- whose rows were locked: the node keeps those results and sends them again.
CREATE OR REPLACE FUNCTION cicada_finish(
    node integer, results json, run_ids varchar[], offsets bigint[], chunks bytea[]
) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    ended schedule_log;
    others schedule_log[];
    freed varchar[];
    logged varchar[];
    put_off varchar[] := '{}';
BEGIN
    SELECT * INTO others, freed, logged
    FROM cicada_finish_plain(ARRAY(SELECT r FROM json_populate_recordset(NULL::schedule_log, results) r));
    FOREACH ended IN ARRAY others LOOP
        IF NOT cicada_lock_run(ended.schedule_log_id)
            OR ended.output_bytes > 0 AND NOT cicada_lock_output(ended.schedule_log_id)
        THEN
            put_off := put_off || ended.schedule_log_id;
            CONTINUE;
        END IF;
        freed := freed || cicada_free_slot(
            ended.schedule_log_id, ended.status, true,
            -- A run that Cicada refused to start has not looked for anything.
            may_mean_not_yet => ended.status = 'failed'
                AND (ended.output_bytes = 0 AND ended.error_detail LIKE 'Not started: %') IS NOT TRUE
        );
        IF ended.status = 'failed' AND EXISTS (
            SELECT FROM active_runs
            WHERE run_id = cicada_next_attempt_id(ended.schedule_log_id) AND waiting_attempt IS NOT NULL
        ) THEN
            ended.status := 'waiting';
        END IF;

        ended.start_time := least(ended.start_time, clock_timestamp());
        ended.end_time := least(
            coalesce(ended.end_time, (
                SELECT end_time FROM schedule_log WHERE schedule_log_id = ended.schedule_log_id
            )),
            clock_timestamp()
        );
        IF node IS NULL AND NOT cicada_is_known(ended.schedule_log_id) THEN
            PERFORM cicada_recall_task(ended.schedule_id, ended.scheduled_for);
        END IF;
        -- A result that the node saw reaches the log, even one restored from before the run.
        INSERT INTO schedule_log AS l (
            schedule_log_id, server_id, schedule_id, full_command, start_time, end_time,
            returncode, error_detail, scheduled_for, attempt, status, cpu_seconds, max_rss_bytes,
            output_bytes, result, team
        ) VALUES (
            ended.schedule_log_id, node, ended.schedule_id, ended.full_command,
            ended.start_time, ended.end_time, ended.returncode, ended.error_detail,
            ended.scheduled_for, ended.attempt, ended.status, ended.cpu_seconds,
            ended.max_rss_bytes, ended.output_bytes, ended.result,
            cicada_reported_team(ended.schedule_id, ended.team)
        )
        ON CONFLICT (schedule_log_id) DO UPDATE SET
            start_time = greatest(l.start_time, ended.start_time),
            end_time = greatest(l.start_time, ended.end_time),
            returncode = ended.returncode, error_detail = ended.error_detail,
            status = ended.status, cpu_seconds = ended.cpu_seconds,
            max_rss_bytes = ended.max_rss_bytes, output_bytes = ended.output_bytes,
            result = ended.result
        WHERE l.status IN ('running', 'lost');
        IF FOUND AND ended.output_bytes > 0 THEN
            logged := logged || ended.schedule_log_id;
        END IF;
    END LOOP;

    DELETE FROM run_output WHERE run_id = ANY (ARRAY(SELECT unnest(logged) INTERSECT SELECT unnest(run_ids)));
    INSERT INTO run_output
    SELECT * FROM unnest(run_ids, offsets, chunks) AS chunk (id, start, data)
    WHERE (id IN (SELECT unnest(logged))) IS TRUE;  -- IS TRUE makes it a hash lookup, and not a join.
    PERFORM cicada_reset_flags(freed);
    PERFORM cicada_follow_steps() WHERE cardinality(others) > 0;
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
