-- Further attempts at a tick: those that its schedule asks for, and those that a person does.

-- Derived, so that whoever follows a run can find its retry.
CREATE OR REPLACE FUNCTION cicada_next_attempt_id(run_id varchar) RETURNS varchar
LANGUAGE sql IMMUTABLE AS $$
    SELECT md5(run_id)::uuid::varchar
$$;

-- Ends an active run, and enters what follows from its status. The caller has locked its row.
-- Returns its schedule, or null if the run was no longer active: a stale holder changes nothing.
CREATE OR REPLACE FUNCTION cicada_free_slot(id varchar, status text) RETURNS varchar
LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
BEGIN
    DELETE FROM active_runs WHERE run_id = id RETURNING * INTO run;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF status IN ('failed', 'timed_out') AND run.stop_cause IS NULL AND run.origin <> 'exec' THEN
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, origin, scheduled_for, attempt, retries_used,
            adhoc_parameters, chain, not_before
        )
        SELECT cicada_next_attempt_id(id), run.schedule_id, run.slot, s.server_id, run.origin,
            run.scheduled_for, run.attempt + 1, run.retries_used + 1, run.adhoc_parameters,
            run.chain, clock_timestamp() + make_interval(secs => cicada_seconds(s.retry_wait))
        FROM schedules s
        WHERE s.schedule_id = run.schedule_id AND s.retries > run.retries_used
            AND (s.is_enabled <> 0 OR run.origin <> 'tick')
        ON CONFLICT DO NOTHING;
    END IF;
    PERFORM cicada_tell_dependants(run, status = 'succeeded');
    RETURN run.schedule_id;
END $$;

-- Enters past ticks again, each as its next attempt, but for those that are waiting or running.
-- A null tick stands for an adhoc run. The caller has locked the schedule.
CREATE OR REPLACE FUNCTION cicada_redo(schedule varchar, ticks timestamptz[], own_parameters varchar)
RETURNS SETOF varchar LANGUAGE plpgsql AS $$
DECLARE
    node integer := (SELECT server_id FROM schedules WHERE schedule_id = schedule);
    -- A run starts before its tick only by first_run_at.
    earliest timestamptz := least(
        (SELECT min(tick) FROM unnest(ticks) AS tick),
        (SELECT first_run_at FROM schedules WHERE schedule_id = schedule)
    );
BEGIN
    RETURN QUERY
        INSERT INTO active_runs
            (schedule_id, server_id, origin, scheduled_for, attempt, adhoc_parameters)
        SELECT schedule, node, 'redo', tick, max(attempt) + 1, own_parameters
        FROM (
            SELECT tick, 0 AS attempt, true AS is_asked, false AS is_active FROM unnest(ticks) AS tick
            UNION ALL
            SELECT scheduled_for, attempt, false, false FROM schedule_log
            WHERE schedule_id = schedule AND start_time >= earliest AND scheduled_for IS NOT NULL
            UNION ALL
            SELECT scheduled_for, attempt, false, true FROM active_runs
            WHERE schedule_id = schedule AND scheduled_for IS NOT NULL
        ) known
        GROUP BY tick HAVING bool_or(is_asked) AND NOT bool_or(is_active) ORDER BY tick
        RETURNING run_id;
    PERFORM cicada_wake(node);
END $$;
