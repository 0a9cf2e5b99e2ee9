-- The end of a hold. Whatever a node that has not reported may have run is set aside as uncertain.

-- The nodes whose part in the lost span is unknown. One that had long been silent counts only if
-- there may be a loss at all, which there is not if nodes have reported from whole memories and
-- none has shown one.
CREATE OR REPLACE FUNCTION cicada_unknown_nodes(rewind rewinds) RETURNS SETOF rewind_nodes
LANGUAGE sql STABLE AS $$
    SELECT * FROM rewind_nodes
    WHERE unknown_until IS NOT NULL AND (
        was_live OR rewind.lost_until IS NOT NULL
            OR NOT EXISTS (SELECT FROM rewind_nodes WHERE has_reported AND unknown_until IS NULL)
    )
$$;

-- Up to when a schedule with this target may have run unknown to the database. Null if it can't have.
CREATE OR REPLACE FUNCTION cicada_uncertain_at(
    rewind rewinds, unknown rewind_nodes[], node integer, pool text[], task_type text, offline_on integer
) RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    -- Workers keep no state, so they have nothing to report. Nor has a job that runs elsewhere, with no target.
    SELECT CASE WHEN task_type IS NOT NULL OR num_nonnulls(node, pool) = 0 THEN rewind.noticed_at ELSE (
        SELECT max(CASE
            WHEN CASE WHEN pool IS NULL THEN n.server_id = node ELSE n.tags @> pool END THEN n.unknown_until
            -- A move to that node may be among the edits that were lost.
            WHEN n.was_live AND offline_on IS NULL AND rewind.lost_until IS NOT NULL
                THEN least(n.unknown_until, rewind.lost_until)
        END)
        FROM unnest(unknown) n
    ) END
$$;

-- The same for a cursor, by where it was in the lost span. A move before the rewind was noticed may
-- have come before that span or after it, so both places count.
CREATE OR REPLACE FUNCTION cicada_uncertain_until(rewind rewinds, unknown rewind_nodes[], c schedule_cursors)
RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(
        CASE WHEN (c.moved_at > rewind.noticed_at) IS NOT TRUE
            THEN cicada_uncertain_at(rewind, unknown, c.server_id, c.pool, c.task_type, c.offline_on)
        END,
        CASE WHEN c.moved_at > rewind.went_back_to
            THEN cicada_uncertain_at(rewind, unknown, c.earlier_server_id, c.earlier_pool, c.earlier_task_type, NULL)
        END
    )
$$;

-- What has no tick of its own to be skipped is logged as lost. A later report takes over the row.
CREATE OR REPLACE FUNCTION cicada_log_uncertain(run active_runs) RETURNS void LANGUAGE sql AS $$
    INSERT INTO schedule_log (
        schedule_log_id, server_id, schedule_id, team, full_command, start_time, end_time, returncode,
        error_detail, status, scheduled_for, attempt, adhoc_parameters, inputs, dated_at, date_zone, is_alone
    )
    SELECT run.run_id, CASE WHEN run.pool IS NULL THEN run.server_id END, schedule_id, team,
        coalesce('task ' || task_type, concat_ws(' ', exec_command, nullif(coalesce(run.adhoc_parameters, parameters), ''))),
        least(run.not_before, now()), now(), 999, 'The database went back, and this may have run', 'lost',
        run.scheduled_for, run.attempt, run.adhoc_parameters, nullif(run.inputs, '{}'), run.dated_at,
        run.date_zone, run.is_alone IS TRUE
    FROM schedules WHERE schedule_id = run.schedule_id
    ON CONFLICT DO NOTHING;
    -- As after a start, the row now accounts for a step's tick that was skipped for its upstreams.
    DELETE FROM skipped_ticks
    WHERE run.origin = 'redo' AND run.inputs IS NOT NULL
        AND skip_id = (SELECT cicada_mendable_skip(run.schedule_id, run.slot, run.scheduled_for))
$$;

-- The next three each set aside up to `room` things, and return how many that was.

-- Gives each cursor that is behind a span of uncertain ticks, which its next plan skips.
CREATE OR REPLACE FUNCTION cicada_set_aside_ticks(rewind rewinds, unknown rewind_nodes[], room integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    done integer := 0;
    target record;
BEGIN
    FOR target IN
        SELECT c.schedule_id, c.slot, span FROM schedule_cursors c,
            cicada_uncertain_until(rewind, unknown, c) AS until,
            -- A tick can't have run before its delay was over.
            LATERAL (
                SELECT until - cicada_delay(schedule_id, c.slot, delay, jitter) FROM schedules
                WHERE schedule_id = c.schedule_id AND until IS NOT NULL OFFSET 0
            ) newest (tick),
            cicada_lost_span(NULL, coalesce(newest.tick, until), 'uncertain') AS span
        WHERE (unknown <> '{}' OR num_nonnulls(c.server_id, c.pool) = 0 OR coalesce(c.task_type, c.earlier_task_type) IS NOT NULL)
            AND least(c.next_tick, c.due_at) <= until
            AND (c.last_tick >= newest.tick) IS NOT TRUE
            -- An earlier call may have given it the span, which is [since, until, reason].
            AND NOT EXISTS (
                SELECT FROM jsonb_array_elements(c.pauses) AS had
                WHERE had ->> 2 = 'uncertain' AND (had ->> 1)::timestamptz >= (span -> 0 ->> 1)::timestamptz
            )
        LIMIT room
    LOOP
        done := done + 1;
        UPDATE schedule_cursors SET
            pauses = target.span || cicada_without_spans(pauses, 'uncertain'),
            due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE (schedule_id, slot) = (target.schedule_id, target.slot);
    END LOOP;
    RETURN done;
END $$;

-- Withdraws the waiting runs that may have started.
CREATE OR REPLACE FUNCTION cicada_set_aside_runs(rewind rewinds, unknown rewind_nodes[], room integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    done integer := 0;
    run active_runs;
    has_other_record boolean;
BEGIN
    FOR run IN
        SELECT r.* FROM active_runs r LEFT JOIN schedule_cursors c USING (schedule_id, slot), LATERAL (
            SELECT CASE WHEN c.moved_at > rewind.went_back_to AND r.origin <> 'exec'
                THEN cicada_uncertain_until(rewind, unknown, c)
                ELSE cicada_uncertain_at(rewind, unknown, r.server_id, r.pool, r.task_type, c.offline_on)
            END
        ) doubt (until)
        -- The watch may have entered a rerun long before this one was.
        WHERE started_at IS NULL AND (not_before <= until OR reruns_used > 0 AND first_started_at <= until)
        LIMIT room FOR UPDATE OF r
    LOOP
        done := done + 1;
        -- A tick is skipped as it is withdrawn, and `cicada_set_aside_flags` logs a flag.
        has_other_record := run.attempt = 1
            AND (run.origin = 'flag' OR run.origin = 'tick' AND run.scheduled_for IS NOT NULL);
        IF NOT has_other_record THEN
            PERFORM cicada_log_uncertain(run);
        END IF;
        PERFORM cicada_withdraw(ARRAY[run.run_id], 'uncertain');
    END LOOP;
    RETURN done;
END $$;

-- Closes the open ticks of steps that may have had their first run. `steps.sql` sees to those that are
-- mended or done again.
CREATE OR REPLACE FUNCTION cicada_set_aside_step_ticks(rewind rewinds, unknown rewind_nodes[], room integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    done integer := 0;
    open step_ticks;
BEGIN
    FOR open IN
        SELECT t.* FROM step_ticks t JOIN schedule_cursors c USING (schedule_id, slot)
        WHERE t.look_at IS NOT NULL AND t.verdict IS NULL AND NOT t.is_reopened
            AND t.opened_at <= cicada_uncertain_until(rewind, unknown, c)
        ORDER BY t.tick LIMIT room FOR NO KEY UPDATE OF t
    LOOP
        done := done + 1;
        PERFORM cicada_settle_step_tick(open, 'uncertain');
    END LOOP;
    RETURN done;
END $$;

-- Lowers the flags that may have been served, and logs each as lost.
CREATE OR REPLACE FUNCTION cicada_set_aside_flags(rewind rewinds, unknown rewind_nodes[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    in_doubt varchar[] := cicada_flags_in_doubt(rewind);
    flagged schedules;
    run active_runs;
BEGIN
    FOR flagged IN
        SELECT * FROM schedules s
        WHERE s.schedule_id = ANY (in_doubt) AND EXISTS (
            SELECT FROM schedule_cursors c WHERE c.schedule_id = s.schedule_id AND cicada_uncertain_until(rewind, unknown, c) IS NOT NULL
        )
    LOOP
        IF flagged.adhoc_execute = 1 THEN
            run.run_id := cicada_record_id(flagged.schedule_id, 'flag ' || rewind.rewind_id);
            run.schedule_id := flagged.schedule_id;
            run.server_id := flagged.server_id;
            run.adhoc_parameters := flagged.adhoc_parameters;
            run.attempt := 1;
            run.not_before := coalesce(cicada_flag_raised_at(flagged.schedule_id), rewind.went_back_to);
            PERFORM cicada_log_uncertain(run);
        END IF;
        UPDATE schedules SET adhoc_execute = 0, adhoc_parameters = NULL WHERE schedule_id = flagged.schedule_id;
    END LOOP;
END $$;

-- Sets aside a bounded share of what is uncertain, and returns true if that was the last of it.
CREATE OR REPLACE FUNCTION cicada_set_aside_uncertain(rewind rewinds) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    room integer := 1000;
    unknown rewind_nodes[] := ARRAY(SELECT n FROM cicada_unknown_nodes(rewind) n);
BEGIN
    room := room - cicada_set_aside_ticks(rewind, unknown, room);
    room := room - cicada_set_aside_runs(rewind, unknown, room);
    room := room - cicada_set_aside_step_ticks(rewind, unknown, room);
    IF room = 0 THEN
        RETURN false;
    END IF;
    PERFORM cicada_set_aside_flags(rewind, unknown);
    RETURN true;
END $$;

-- A report that is under way is always waited for. Otherwise the hold lasts its full length, unless every
-- live node has reported and none has shown a loss.
CREATE OR REPLACE FUNCTION cicada_is_hold_over(rewind rewinds) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT NOT EXISTS (SELECT FROM rewind_nodes WHERE reporting_until > now()) AND (
        rewind.ended_at IS NOT NULL OR now() >= rewind.held_until
        OR rewind.lost_until IS NULL AND NOT EXISTS (
            -- A node that has left will never report. What it may have run is still uncertain.
            SELECT FROM rewind_nodes WHERE was_live AND NOT has_reported AND NOT cicada_has_left(server_id)
        )
    )
$$;

-- Ends the hold if it is over. It gives way to a person's edit before that can be a deadlock.
CREATE OR REPLACE FUNCTION cicada_end_hold_if_due() RETURNS void
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    latest rewinds;
BEGIN
    IF NOT cicada_is_hold_over(cicada_latest_rewind()) THEN
        RETURN;
    END IF;
    PERFORM FROM database_state WHERE is_only_row AND is_held FOR UPDATE SKIP LOCKED;
    latest := cicada_latest_rewind();
    IF NOT (FOUND AND cicada_is_hold_over(latest)) THEN
        RETURN;
    END IF;
    -- This fails while `cicada_retarget` has kept back an offline copy in a transaction that is still open.
    PERFORM FROM rewinds WHERE rewind_id = latest.rewind_id FOR UPDATE NOWAIT;
    IF NOT cicada_set_aside_uncertain(latest) THEN
        RETURN;
    END IF;
    UPDATE rewinds SET ended_at = coalesce(ended_at, now()), flagged = '{}' WHERE rewind_id = latest.rewind_id;
    UPDATE database_state SET is_held = false WHERE is_only_row;
    -- These could get no offline copy during the hold.
    PERFORM cicada_retarget(schedule, schedule) FROM (
        SELECT s AS schedule FROM schedules s
        WHERE run_offline = 1 AND server_id IS NOT NULL
            AND (SELECT offline_on FROM schedule_cursors WHERE schedule_id = s.schedule_id AND slot = 0) IS NULL
        FOR NO KEY UPDATE
    ) uncopied;
    -- The next watch records the uncertain ticks of silent nodes.
    UPDATE fleet_watch SET chores_done_at = '-infinity' WHERE is_only_row;
    PERFORM cicada_wake(server_id) FROM rewind_nodes WHERE has_reported;
    NOTIFY cicada_tasks;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN;  -- The hold goes on until that lock is gone, and results can still be logged.
END $$;

-- Cursors with uncertain ticks that their own nodes are not there to record. Not after a mere change of
-- timeline: a node that comes back from that has probably lost nothing, and can catch its ticks up.
CREATE OR REPLACE FUNCTION cicada_uncertain_cursors() RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    latest rewinds := cicada_latest_rewind();
BEGIN
    IF latest.rewind_id IS NULL OR cicada_is_held() OR latest.cause = 'timeline' AND latest.lost_until IS NULL THEN
        RETURN '[]';
    END IF;
    RETURN (
        SELECT coalesce(json_agg(overdue), '[]') FROM (
            SELECT c.reading, v.timezone AS zone FROM rewind_nodes n JOIN servers v USING (server_id)
            CROSS JOIN LATERAL (
                SELECT reading FROM cursor_readings r
                WHERE server_id = n.server_id AND due_at = cicada_edited_mark() AND (
                    SELECT pauses @> '[["uncertain"]]' FROM schedule_cursors
                    WHERE (schedule_id, slot) = (r.schedule_id, r.slot)
                )
                OFFSET 0
            ) c
            WHERE NOT n.has_reported LIMIT 2000
        ) overdue
    );
END $$;
