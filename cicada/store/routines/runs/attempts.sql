-- Further attempts at a tick: those that its schedule asks for, and those that a person does.

-- The id of a run's next attempt is derived from its own, so that whoever follows a run can find
-- its retry.
CREATE OR REPLACE FUNCTION cicada_next_attempt_id(run_id varchar) RETURNS varchar
LANGUAGE sql IMMUTABLE AS $$
    SELECT md5(run_id)::uuid::varchar
$$;

-- Tells the steps below a run that was given up for lost that it has succeeded after all, unless
-- another attempt has begun meanwhile.
CREATE OR REPLACE FUNCTION cicada_tell_of_late_success(id varchar) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
BEGIN
    SELECT id, schedule_id, scheduled_for, 'tick', dated_at, date_zone, is_alone
    INTO run.run_id, run.schedule_id, run.scheduled_for, run.origin, run.dated_at, run.date_zone,
        run.is_alone
    FROM schedule_log
    WHERE schedule_log_id = id AND status = 'lost' AND NOT cicada_is_known(cicada_next_attempt_id(id));
    PERFORM cicada_signal_result(run, 'succeeded') WHERE FOUND;
END $$;

-- When `retry_for` tries again, or null if its time is up. The last try is at the very end of that
-- time, so that nothing which arrives within it is missed. Tries are at least a second apart, or
-- retry_wait=0 would flood the log.
CREATE OR REPLACE FUNCTION cicada_next_look(schedule varchar, first_started_at timestamptz)
RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT least(ends_at, clock_timestamp() + make_interval(secs => greatest(cicada_seconds(retry_wait), 1)))
        FROM schedules,
            LATERAL (SELECT first_started_at + make_interval(secs => cicada_seconds(retry_for))) AS allowed (ends_at)
        WHERE schedule_id = schedule AND retry_for IS NOT NULL AND clock_timestamp() < ends_at
    );
END $$;

-- An offline node with a fast clock may have begun a tick early, but the database knows the time, so
-- the retry waits for the tick and its delay. Returns null where a tick may rightly start early: `first_run_at`
-- asks for that, and the tick of a boot is only as right as the node's clock was.
CREATE OR REPLACE FUNCTION cicada_earliest_retry(schedule varchar, tick timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT tick + cicada_delay(schedule, 0, delay, jitter) FROM schedules
        WHERE schedule_id = schedule AND run_offline = 1 AND first_run_at IS NULL
            AND interval_mask NOT ILIKE '%@reboot%'
    );
END $$;

-- A waiting attempt whose retry is withdrawn was the last, and so has failed.
CREATE OR REPLACE FUNCTION cicada_end_wait() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE schedule_log SET status = 'failed' WHERE schedule_log_id = OLD.waiting_attempt;
    IF NOT FOUND THEN
        UPDATE schedule_log_historical SET status = 'failed' WHERE schedule_log_id = OLD.waiting_attempt;
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so those that signal the withdrawal see the failure.
CREATE TRIGGER end_wait AFTER DELETE ON active_runs FOR EACH ROW
    WHEN (OLD.started_at IS NULL AND OLD.waiting_attempt IS NOT NULL)
    EXECUTE FUNCTION cicada_end_wait();

-- Ends an active run, and enters what follows from its status. The caller has locked its row.
-- Returns its schedule, or null if the run was no longer active: a stale holder changes nothing.
-- With `again_after`, a task has handed its tick back, which uses up no retry. With
-- `may_mean_not_yet`, it has failed in a way that `retry_for` covers.
CREATE OR REPLACE FUNCTION cicada_free_slot(
    id varchar, status text, is_seen_dead boolean, again_after interval DEFAULT NULL,
    may_mean_not_yet boolean DEFAULT false
) RETURNS varchar LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
    is_rerun boolean;
    is_retry boolean := status IN ('failed', 'timed_out');
    earliest timestamptz;
    look_again_at timestamptz;
BEGIN
    DELETE FROM active_runs WHERE run_id = id RETURNING * INTO run;
    IF NOT FOUND AND status = 'succeeded' THEN
        -- It was given up for lost, but its rerun has not begun and is not needed.
        DELETE FROM active_runs WHERE run_id = (
            SELECT run_id FROM active_runs WHERE run_id = cicada_next_attempt_id(id)
            FOR UPDATE SKIP LOCKED
        ) AND started_at IS NULL
        RETURNING * INTO run;
        PERFORM cicada_tell_of_late_success(id);
        RETURN run.schedule_id;
    ELSIF NOT FOUND THEN
        RETURN NULL;
    END IF;
    -- An uncertain run may have succeeded in a span that the database has lost.
    is_rerun := status = 'lost' AND run.lease_until IS NOT NULL AND NOT run.is_uncertain;
    IF (is_rerun OR is_retry OR again_after IS NOT NULL)
        AND run.stop_cause IS NULL AND run.origin <> 'exec'
    THEN
        run.first_started_at := coalesce(run.first_started_at, run.started_at);
        earliest := CASE WHEN run.origin = 'tick' THEN cicada_earliest_retry(run.schedule_id, run.scheduled_for) END;
        IF may_mean_not_yet THEN
            look_again_at := cicada_next_look(run.schedule_id, greatest(run.first_started_at, earliest));
        END IF;
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, pool, origin, scheduled_for, attempt,
            retries_used, reruns_used, adhoc_parameters, chain, inputs, dated_at, date_zone,
            is_alone, requested_by, follows_failure, first_started_at, waits_used, waiting_attempt,
            is_forced, not_before
        )
        SELECT cicada_next_attempt_id(id), run.schedule_id, run.slot, c.server_id, c.pool,
            run.origin, run.scheduled_for, run.attempt + 1,
            run.retries_used + is_retry::integer, run.reruns_used + is_rerun::integer,
            run.adhoc_parameters, run.chain, run.inputs, run.dated_at, run.date_zone,
            run.is_alone, run.requested_by, run.follows_failure, run.first_started_at,
            run.waits_used + (look_again_at IS NOT NULL)::integer,
            CASE WHEN look_again_at IS NOT NULL THEN id END, run.is_forced, greatest(CASE
                WHEN look_again_at IS NOT NULL THEN look_again_at
                WHEN again_after IS NOT NULL THEN clock_timestamp() + again_after
                WHEN is_retry
                    THEN clock_timestamp() + make_interval(secs => cicada_seconds(s.retry_wait))
                -- No overlap: unless its own node saw it die, the run is surely dead only when its
                -- lease is over.
                WHEN NOT is_seen_dead THEN run.lease_until
                ELSE now()
            END, earliest)
        FROM schedules s, cicada_targets(run.schedule_id) c
        WHERE s.schedule_id = run.schedule_id AND c.slot = run.slot
            AND (s.is_enabled <> 0 OR run.origin <> 'tick')
            AND NOT cicada_is_known(cicada_next_attempt_id(id))
            -- Bounded, so that a job that kills its node does not go on to kill the fleet.
            AND (NOT is_rerun OR s.on_lost = 'rerun' AND run.reruns_used < 2)
            AND (NOT is_retry OR look_again_at IS NOT NULL OR run.retries_used - run.waits_used < s.retries)
        ON CONFLICT DO NOTHING;
        IF FOUND THEN
            PERFORM cicada_wake_slot(run.schedule_id, run.slot);
            RETURN run.schedule_id;
        ELSIF cicada_is_known(cicada_next_attempt_id(id)) THEN
            RETURN run.schedule_id;  -- After a rewind, the next attempt may be reported first.
        END IF;
    END IF;
    IF run.origin = 'redo' AND cicada_is_failure(status) THEN
        PERFORM cicada_note_gap(id, run.schedule_id, run.server_id, run.scheduled_for, cicada_is_backfill(run));
    END IF;
    PERFORM cicada_signal_result(
        run, CASE status WHEN 'succeeded' THEN status ELSE 'failed' END,
        -- An uncertain run may have ended in a lost span, and its steps may have followed.
        CASE WHEN status = 'lost' AND run.is_uncertain THEN run.started_at END
    );
    RETURN run.schedule_id;
END $$;

CREATE OR REPLACE FUNCTION cicada_attempts_made(schedule varchar, in_slot integer, tick timestamptz)
RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT max(attempt) FROM schedule_log
        WHERE schedule_id = schedule AND scheduled_for = tick AND in_slot IN (0, server_id)
    ), 0);
END $$;

-- Enters past ticks again, each as its next attempt, unless the tick is waiting or running already.
-- A null tick stands for an adhoc run. With run_on=all, `only_node` limits this to one node. The
-- caller has locked the schedule.
--
-- The steps below follow, unless it is to run `alone`. `own_ticks` and `ticks_below` are what
-- `cicada_open_step_ticks` needs for the ticks that the schedule and those steps may not have yet.
-- A run with no paired tick gets the inputs and the date of the run `like_run`.
CREATE OR REPLACE FUNCTION cicada_redo(
    schedule varchar, ticks timestamptz[], own_parameters varchar, only_node integer DEFAULT NULL,
    alone boolean DEFAULT false, own_ticks json DEFAULT NULL, ticks_below json DEFAULT NULL,
    like_run varchar DEFAULT NULL
) RETURNS SETOF varchar LANGUAGE plpgsql AS $$
DECLARE
    earlier record;
    slots integer[];
    free_ticks timestamptz[];
BEGIN
    SELECT array_agg(target.slot), array_agg(asked.tick) INTO slots, free_ticks
    FROM cicada_targets(schedule) target, (SELECT DISTINCT unnest(ticks)) AS asked (tick)
    WHERE target.slot IN (0, coalesce(only_node, target.slot))
        AND NOT EXISTS (SELECT FROM cicada_attempts_at(schedule, target.slot, asked.tick) OFFSET 0)
        -- A step's tick that waits for its upstreams will run when they have ended.
        AND (
            SELECT look_at FROM step_ticks t
            WHERE (t.schedule_id, t.slot, t.tick) = (schedule, target.slot, asked.tick)
        ) IS NULL;
    IF slots IS NULL THEN
        RETURN;
    END IF;

    SELECT inputs, dated_at, date_zone INTO earlier FROM schedule_log WHERE schedule_log_id = like_run
    UNION ALL
    SELECT inputs, dated_at, date_zone FROM schedule_log_historical WHERE schedule_log_id = like_run;
    PERFORM cicada_open_step_ticks(own_ticks, true);
    UPDATE step_ticks t SET look_at = NULL, is_reopened = false, verdict = 'run'
    FROM unnest(slots, free_ticks) AS free (slot, tick)
    WHERE (t.schedule_id, t.slot, t.tick) = (schedule, free.slot, free.tick);
    RETURN QUERY
        INSERT INTO active_runs (
            schedule_id, slot, server_id, pool, origin, scheduled_for, attempt, adhoc_parameters,
            is_alone, inputs, dated_at, date_zone, requested_by
        )
        SELECT schedule, free.slot, c.server_id, c.pool, 'redo', free.tick,
            1 + cicada_attempts_made(schedule, free.slot, free.tick), own_parameters, alone,
            CASE WHEN NOT EXISTS (
                SELECT FROM step_ticks t WHERE (t.schedule_id, t.slot, t.tick) = (schedule, free.slot, free.tick)
            ) THEN earlier.inputs END,
            earlier.dated_at, earlier.date_zone, cicada_actor()
        FROM unnest(slots, free_ticks) AS free (slot, tick)
        JOIN schedule_cursors c ON (c.schedule_id, c.slot) = (schedule, free.slot)
        ORDER BY free.slot, free.tick
        RETURNING run_id;
    IF NOT alone THEN
        PERFORM cicada_open_step_ticks(ticks_below, true);
        PERFORM cicada_reopen_below(schedule, free_ticks);
    END IF;
    PERFORM cicada_wake_for(schedule);
END $$;

-- Enters an adhoc run for each of the schedule's targets, and returns their ids.
CREATE OR REPLACE FUNCTION cicada_request(
    schedule varchar, own_parameters varchar, alone boolean DEFAULT false
) RETURNS SETOF varchar LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
        INSERT INTO active_runs (
            schedule_id, slot, server_id, pool, origin, adhoc_parameters, is_alone, requested_by
        )
        SELECT schedule, slot, server_id, pool, 'request', own_parameters, alone, cicada_actor()
        FROM cicada_targets(schedule)
        RETURNING run_id;
    PERFORM cicada_wake_for(schedule);
END $$;

-- Enters a run of `exec_schedule`, which starts on this node now or not at all. Returns null, or
-- why it can't start: 'unknown', 'frozen', 'not_admitted', 'running' or 'offline'.
CREATE OR REPLACE FUNCTION cicada_request_exec(
    id varchar, schedule varchar, node integer, force boolean DEFAULT false
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    may_overlap boolean;
    in_slot integer := coalesce((SELECT slot FROM cicada_targets(schedule) WHERE slot = node), 0);
BEGIN
    SELECT overlap = 'allow' INTO may_overlap FROM schedules WHERE schedule_id = schedule
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'unknown';
    ELSIF NOT force AND cicada_frozen_until(schedule) IS NOT NULL THEN
        RETURN 'frozen';
    ELSIF NOT cicada_admits_team(node, (SELECT team FROM schedules WHERE schedule_id = schedule)) THEN
        RETURN 'not_admitted';
    ELSIF EXISTS (SELECT FROM schedule_cursors WHERE schedule_id = schedule AND offline_on <> node) THEN
        RETURN 'offline';  -- Its node could not know of this run, and would overlap it.
    ELSIF NOT may_overlap AND EXISTS (
        SELECT FROM unnest(ARRAY['going', 'exec']) AS stage, cicada_runs_against(schedule, stage, in_slot)
    ) THEN
        RETURN 'running';
    END IF;
    INSERT INTO active_runs (run_id, schedule_id, slot, server_id, origin, requested_by)
    VALUES (id, schedule, in_slot, node, 'exec', cicada_actor());
    PERFORM cicada_wake(node);
    RETURN NULL;
END $$;

-- Withdraws one run if it still waits, and unless `only_waiting` stops it if it has started.
CREATE OR REPLACE FUNCTION cicada_abort_run(id varchar, only_waiting boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_withdraw(ARRAY[id], 'aborted');
    UPDATE active_runs SET stop_cause = 'aborted' WHERE run_id = id AND NOT only_waiting;
    PERFORM cicada_wake(server_id) FROM active_runs WHERE run_id = id;
END $$;
