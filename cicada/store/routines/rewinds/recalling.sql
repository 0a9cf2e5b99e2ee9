-- A node's report of what the database has lost. It replays the node's memory in batches, each of which
-- moves the node's mark on, so a report that is cut short or lost goes on from where the database is.

-- An entry for a cursor's `pauses`. The ticks from `first` to `last` that are not known to have run are
-- skipped for this reason, and never caught up. With no `first`, it reaches back to the cursor.
CREATE OR REPLACE FUNCTION cicada_lost_span(first timestamptz, last timestamptz, why text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_array(jsonb_build_array(coalesce(first, 'epoch'), last + interval '1 microsecond', why))
$$;

CREATE OR REPLACE FUNCTION cicada_without_spans(pauses jsonb, why text) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_agg(span), '[]') FROM jsonb_array_elements(pauses) AS span
    WHERE span ->> 2 IS DISTINCT FROM why
$$;

-- When somebody last set the schedule's adhoc_execute or adhoc_parameters, if the history has that.
CREATE OR REPLACE FUNCTION cicada_flag_raised_at(schedule varchar) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT max(changed_at) FROM changes
    WHERE schedule_id = schedule AND (after ->> 'adhoc_execute' = '1' OR after ->> 'adhoc_parameters' IS NOT NULL)
$$;

-- The schedules whose flags may have been served in the lost span. A flag that is younger than a lost
-- commit was raised after the restore, so it has yet to be served.
CREATE OR REPLACE FUNCTION cicada_flags_in_doubt(rewind rewinds) RETURNS varchar[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT id FROM unnest(rewind.flagged) AS id WHERE (cicada_flag_raised_at(id) > rewind.lost_until) IS NOT TRUE
    )
$$;

-- The node has nothing more to report. Its memory is whole from the mark `since`.
CREATE OR REPLACE FUNCTION cicada_note_report(node integer, since bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    is_whole boolean;
    forgotten_until timestamptz;
BEGIN
    UPDATE rewind_nodes SET
        has_reported = true, reporting_until = NULL,
        unknown_until = CASE
            WHEN since <= mark THEN NULL  -- Its memory reaches back to where the database stands.
            WHEN since IS NULL AND mark = 0 THEN NULL  -- It has no memory, as this is its first pass.
            ELSE least(unknown_until, cicada_time_of(since))
        END
    WHERE server_id = node AND NOT has_reported
    RETURNING unknown_until IS NULL, unknown_until INTO is_whole, forgotten_until;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- A node that has forgotten a run must neither start it nor have it rerun.
    UPDATE active_runs SET is_uncertain = NOT is_whole, is_launched = is_launched OR NOT is_whole
    WHERE server_id = node AND line IS NULL AND is_uncertain;
    IF NOT is_whole THEN
        -- Its offline schedules go on at once, so they can't wait for the end of the hold.
        UPDATE schedule_cursors SET
            pauses = cicada_lost_span(NULL, forgotten_until, 'uncertain') || pauses,
            due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE offline_on = node;
    ELSIF NOT EXISTS (SELECT FROM rewind_nodes WHERE was_live AND unknown_until IS NOT NULL) THEN
        -- It comes late, but its ticks that have no record yet can be caught up as usual.
        UPDATE schedule_cursors SET pauses = cicada_without_spans(pauses, 'uncertain'), revision = DEFAULT
        WHERE server_id = node AND pauses @> '[["uncertain"]]';
    END IF;
END $$;

-- The runs of a report as rows. A schedule whose new name was lost is found by its cursor's seed.
CREATE OR REPLACE FUNCTION cicada_recalled_runs(node integer, started json) RETURNS SETOF active_runs
LANGUAGE plpgsql STABLE AS $$
DECLARE
    given json;
    run active_runs;
    names jsonb := '{}';
BEGIN
    FOR given IN SELECT json_array_elements(started) LOOP
        run := json_populate_record(NULL::active_runs, given);
        IF NOT names ? run.schedule_id THEN
            names := names || jsonb_build_object(run.schedule_id, coalesce(
                (SELECT schedule_id FROM schedules WHERE schedule_id = run.schedule_id),
                (SELECT schedule_id FROM schedule_cursors WHERE seed = (given ->> 'seed')::uuid LIMIT 1),
                run.schedule_id
            ));
        END IF;
        run.schedule_id := names ->> run.schedule_id;
        -- The node may have another id by now.
        run.slot := CASE WHEN run.slot > 0 THEN node ELSE 0 END;
        -- A retry would run with these parameters, so only the owner's word for them is taken. A run whose
        -- parameters the database has lost is not tried again with others.
        IF run.adhoc_parameters IS NOT NULL AND NOT pg_has_role(session_user, current_user, 'MEMBER') THEN
            IF NOT EXISTS (
                SELECT FROM active_runs
                WHERE (run_id, schedule_id, adhoc_parameters) = (run.run_id, run.schedule_id, run.adhoc_parameters)
                UNION ALL
                SELECT FROM schedules WHERE (schedule_id, adhoc_parameters) = (run.schedule_id, run.adhoc_parameters)
            ) THEN
                SELECT NULL, 1000000000, 2, 0, 'epoch'::timestamptz
                INTO run.adhoc_parameters, run.retries_used, run.reruns_used, run.waits_used, run.first_started_at;
            END IF;
        END IF;
        RETURN NEXT run;
    END LOOP;
END $$;

-- The masks that a skipped range may have been counted by: those that the schedule has and has had, and
-- those of the schedules above it, whose ticks a step takes.
CREATE OR REPLACE FUNCTION cicada_possible_masks(schedule varchar) RETURNS text[] LANGUAGE sql STABLE AS $$
    WITH RECURSIVE family (id) AS (
        SELECT schedule::text
        UNION
        SELECT unnest(run_after)::text FROM schedules JOIN family ON schedule_id = id
    )
    SELECT array_remove(array_agg(DISTINCT mask), NULL) FROM family, LATERAL (
        SELECT coalesce(smart_interval_mask, interval_mask) FROM schedules WHERE schedule_id = id
        UNION ALL
        SELECT coalesce(before ->> 'smart_interval_mask', before ->> 'interval_mask') FROM changes
        WHERE schedule_id = id
    ) had (mask)
$$;

-- The records that call a tick skipped which one of these runs has had. Only Python can cut a tick out of
-- a range, so each comes with those ticks and with what it takes to read the schedule's mask.
CREATE OR REPLACE FUNCTION cicada_skips_against(node integer, started json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(contested ORDER BY skip_id), '[]') FROM (
            SELECT skip.skip_id, skip.first_tick, skip.last_tick, skip.tick_count,
                array_agg(run.scheduled_for ORDER BY run.scheduled_for) AS ticks,
                (SELECT cicada_zone(s) FROM schedules s WHERE schedule_id = run.schedule_id) AS zone,
                (SELECT json_build_object(
                    'mask', coalesce(smart_interval_mask, interval_mask), 'first_run_date', cicada_date(first_run_date),
                    'calendar', (
                        SELECT calendar::text FROM schedule_cursors WHERE schedule_id = run.schedule_id AND slot = 0
                    )
                ) FROM schedules WHERE schedule_id = run.schedule_id) AS timing,
                cicada_possible_masks(run.schedule_id) AS possible_masks
            FROM cicada_recalled_runs(node, started) run CROSS JOIN LATERAL (
                SELECT * FROM skipped_ticks
                WHERE schedule_id = ANY (ARRAY[run.schedule_id]) AND slot = run.slot
                    AND first_tick <= run.scheduled_for
                ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
            ) skip
            WHERE skip.last_tick >= run.scheduled_for
                AND (run.origin = 'tick' OR skip.reason IN ('uncertain', 'restored') OR cicada_is_mendable(skip.reason))
            GROUP BY run.schedule_id, skip.skip_id, skip.first_tick, skip.last_tick, skip.tick_count
        ) contested
    );
END $$;

-- Replaces each of those records with what remains of it.
CREATE OR REPLACE FUNCTION cicada_cut_skips(cuts json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cut record;
    skip skipped_ticks;
BEGIN
    FOR cut IN SELECT * FROM json_to_recordset(cuts) AS (skip_id bigint, tick_count bigint, rest json) LOOP
        DELETE FROM skipped_ticks WHERE skip_id = cut.skip_id AND tick_count = cut.tick_count RETURNING * INTO skip;
        CONTINUE WHEN NOT FOUND;
        INSERT INTO skipped_ticks (schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason, team)
        SELECT skip.schedule_id, skip.slot, skip.server_id, first, last, tick_count, skip.reason, skip.team
        FROM json_to_recordset(cut.rest) AS (first timestamptz, last timestamptz, tick_count bigint);
    END LOOP;
END $$;

-- Whether a tick that ran in this slot counts for the cursor. A change of run_on may have been lost.
CREATE OR REPLACE FUNCTION cicada_stands_for(c schedule_cursors, in_slot integer) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT c.slot = in_slot OR c.is_in_use AND 0 IN (c.slot, in_slot)
$$;

-- A node has passed over the ticks from `first` to `last`, but for those that ran. `previous` is the tick
-- before them. The cursor stays behind, since another member of a pool may yet report having run one.
CREATE OR REPLACE FUNCTION cicada_recall_passed(
    schedule varchar, in_slot integer, first timestamptz, last timestamptz, previous timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    last := least(last, now());
    -- The new span swallows the 'restored' spans that it touches, so that a long report leaves only a few.
    UPDATE schedule_cursors c SET
        pauses = (
            SELECT coalesce(jsonb_agg(span) FILTER (WHERE NOT joins), '[]') || cicada_lost_span(
                least(coalesce(first, 'epoch'), min(since) FILTER (WHERE joins)),
                greatest(last, max(until) FILTER (WHERE joins) - interval '1 microsecond'), 'restored'
            )
            FROM jsonb_array_elements(c.pauses) AS span,
                LATERAL (SELECT (span ->> 0)::timestamptz, (span ->> 1)::timestamptz) AS bounds (since, until),
                LATERAL (
                    SELECT span ->> 2 IS NOT DISTINCT FROM 'restored' AND since <= last
                        AND until > coalesce(previous, first, 'epoch')
                ) AS touching (joins)
        ),
        next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = schedule AND cicada_stands_for(c, in_slot) AND (last_tick >= last) IS NOT TRUE;
    -- If it was made in the lost span, somebody will probably make it again.
    PERFORM cicada_retire(schedule, last, NULL, NULL)
    WHERE NOT EXISTS (SELECT FROM schedules WHERE schedule_id = schedule);
END $$;

-- Keeps plans from running these ticks again.
CREATE OR REPLACE FUNCTION cicada_recall_ticks(schedule varchar, in_slot integer, ran timestamptz[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE schedule_cursors c SET
        ran_early = cicada_after(ran_early || ran, last_tick),
        next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = schedule AND cicada_stands_for(c, in_slot) AND cicada_after(ran, last_tick) IS NOT NULL;
    PERFORM cicada_retire(schedule, NULL, ran, NULL) WHERE NOT EXISTS (SELECT FROM schedules WHERE schedule_id = schedule);
    -- Ticks start in order, so the earlier ones were dealt with. But a step's ticks, and those that may
    -- overlap and are all to run, may have been waiting.
    PERFORM cicada_recall_passed(schedule, in_slot, NULL, max(tick), NULL) FROM unnest(ran) AS tick
    HAVING NOT EXISTS (
        SELECT FROM schedules
        WHERE schedule_id = schedule AND (run_after IS NOT NULL OR catch_up = 'all' AND overlap = 'allow')
    );
END $$;

-- A worker reports a task whose start was lost. If its tick was skipped as uncertain, the record is split
-- around it. SQL can't list a mask's ticks, so the parts reach to within a second of this one, and between them
-- cover every other. Only their shares of the count are estimates.
CREATE OR REPLACE FUNCTION cicada_recall_task(schedule varchar, tick timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    skip skipped_ticks;
    count_before bigint;
BEGIN
    IF (tick <= (cicada_latest_rewind()).noticed_at) IS NOT TRUE THEN
        RETURN;
    END IF;
    UPDATE schedule_cursors SET ran_early = cicada_after(ran_early || tick, last_tick), revision = DEFAULT
    WHERE schedule_id = schedule AND slot = 0 AND (last_tick >= tick) IS NOT TRUE;
    DELETE FROM skipped_ticks
    WHERE (schedule_id, slot, reason) = (schedule, 0, 'uncertain') AND tick BETWEEN first_tick AND last_tick
    RETURNING * INTO skip;
    IF NOT FOUND OR skip.first_tick = skip.last_tick THEN
        RETURN;
    END IF;
    count_before := (skip.tick_count - 1) * extract(epoch FROM tick - skip.first_tick)
        / extract(epoch FROM skip.last_tick - skip.first_tick);
    INSERT INTO skipped_ticks (schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason, team)
    SELECT schedule, 0, skip.server_id, first, last, greatest(share, 1), skip.reason, skip.team
    FROM (VALUES
        (skip.first_tick, tick - interval '1 s', count_before),
        (tick + interval '1 s', skip.last_tick, skip.tick_count - 1 - count_before)
    ) AS part (first, last, share)
    WHERE first <= last;
END $$;

-- The id of the record that says that a flag or a step may have had a run. It is marked as a UUID of
-- version 3, since `cicada_is_wises` would take one of version 1 for a run of Wise's agent.
CREATE OR REPLACE FUNCTION cicada_record_id(schedule varchar, subject text) RETURNS varchar
LANGUAGE sql IMMUTABLE AS $$
    SELECT overlay(md5(subject || ' ' || schedule) PLACING '3' FROM 13)::uuid::varchar
$$;

-- Does again what the starts of these runs did.
CREATE OR REPLACE FUNCTION cicada_recall_starts(node integer, runs active_runs[], lease double precision)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    latest rewinds := cicada_latest_rewind();
    served varchar[];
BEGIN
    -- Leave out the runs whose outcome is known, and those that another node has now.
    runs := ARRAY(
        SELECT run FROM unnest(runs) run WHERE NOT EXISTS (
            SELECT FROM schedule_log WHERE schedule_log_id = run.run_id
                AND (status NOT IN ('running', 'lost') OR status = 'running' AND server_id <> node)
            UNION ALL
            SELECT FROM schedule_log_historical WHERE schedule_log_id = run.run_id
            OFFSET 0
        )
    );
    -- The schedules of the starts that lowered a flag, if one was up.
    served := ARRAY(
        SELECT run.schedule_id FROM unnest(runs) run
        WHERE run.attempt = 1 AND NOT EXISTS (
            SELECT FROM active_runs WHERE run_id = run.run_id AND started_at IS NOT NULL OFFSET 0
        ) AND (run.origin IN ('tick', 'flag') OR run.origin = 'request' AND run.slot <> 0)
    );
    UPDATE schedules SET adhoc_execute = 0, adhoc_parameters = NULL
    WHERE schedule_id = ANY (ARRAY(SELECT unnest(served) INTERSECT SELECT unnest(cicada_flags_in_doubt(latest))));
    UPDATE rewinds SET flagged = ARRAY(SELECT unnest(flagged) EXCEPT SELECT unnest(served))
    WHERE rewind_id = latest.rewind_id AND flagged && served;
    DELETE FROM schedule_log WHERE schedule_log_id = ANY (ARRAY(
        SELECT cicada_record_id(run.schedule_id, 'flag ' || r.rewind_id) FROM unnest(runs) run, rewinds r
        WHERE run.schedule_id = ANY (served)
            AND (r.rewind_id = latest.rewind_id OR run.started_at BETWEEN r.went_back_to AND r.noticed_at)
    )) AND start_time <= latest.lost_until;  -- The record starts when its flag was raised.
    DELETE FROM schedule_log WHERE schedule_log_id = ANY (ARRAY(
        SELECT cicada_step_record_id(run) FROM unnest(runs) run WHERE run.inputs IS NOT NULL
    ));
    -- The tick may have been claimed anew under another id, or asked for by somebody who thought that it had
    -- not run.
    DELETE FROM active_runs WHERE run_id = ANY (ARRAY(
        SELECT twin.run_id FROM unnest(runs) run CROSS JOIN LATERAL (
            SELECT run_id, attempt FROM active_runs
            WHERE (schedule_id, slot, scheduled_for) = (run.schedule_id, run.slot, run.scheduled_for)
                AND stage = ANY (ARRAY[run.origin, 'redo'])
            OFFSET 0
        ) twin
        WHERE run.origin IN ('tick', 'redo') AND twin.attempt = 1 AND twin.run_id <> run.run_id
    ));

    INSERT INTO schedule_log (
        team, schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for, attempt,
        adhoc_parameters, inputs, dated_at, date_zone, is_alone, requested_by, waited_seconds
    )
    SELECT cicada_reported_team(schedule_id, options ->> 'team'),
        run_id, node, schedule_id, concat_ws(' ', command, parameters), least(started_at, clock_timestamp()),
        scheduled_for, attempt, adhoc_parameters, nullif(inputs, '{}'), dated_at,
        CASE WHEN dated_at IS NOT NULL THEN date_zone END, is_alone IS TRUE,
        requested_by, cicada_waited(not_before, started_at)
    FROM unnest(runs)
    ON CONFLICT (schedule_log_id) DO UPDATE SET
        server_id = node, full_command = excluded.full_command, start_time = excluded.start_time,
        status = 'running', end_time = NULL, returncode = NULL, error_detail = NULL;
    -- The jobs have started already, so they are entered even if a slot is taken or a limit is full.
    INSERT INTO active_runs (
        run_id, schedule_id, slot, server_id, origin, scheduled_for, attempt, retries_used, reruns_used,
        waits_used, first_started_at, adhoc_parameters, chain, inputs, dated_at, date_zone, is_alone,
        follows_failure, started_at, boot_id, lease_until, is_launched, is_exclusive
    )
    SELECT run_id, schedule_id, slot, node, origin, scheduled_for, attempt, coalesce(retries_used, 0),
        coalesce(reruns_used, 0), coalesce(waits_used, 0), first_started_at, adhoc_parameters, chain, inputs,
        dated_at, date_zone, is_alone IS TRUE, follows_failure IS TRUE, started_at, boot_id,
        CASE WHEN lease_until IS NOT NULL THEN clock_timestamp() + make_interval(secs => lease) END, true, false
    FROM unnest(runs)
    ON CONFLICT (run_id) DO UPDATE SET
        server_id = node, started_at = excluded.started_at, boot_id = excluded.boot_id,
        lease_until = excluded.lease_until, adhoc_parameters = excluded.adhoc_parameters,
        dated_at = excluded.dated_at, date_zone = excluded.date_zone,
        is_launched = true, is_exclusive = false, is_lost = false;

    -- A step's tick that has run is not judged again.
    INSERT INTO step_ticks (schedule_id, slot, tick, dated_at, date_zone, look_at, verdict)
    SELECT DISTINCT ON (schedule_id, slot, scheduled_for)
        schedule_id, slot, scheduled_for, coalesce(dated_at, scheduled_for), date_zone, NULL, 'run'
    FROM unnest(runs) run
    WHERE scheduled_for IS NOT NULL AND (
        SELECT run_after IS NOT NULL FROM schedules WHERE schedule_id = run.schedule_id
    )
    ON CONFLICT (schedule_id, slot, tick) DO UPDATE SET look_at = NULL, is_reopened = false, verdict = 'run';
    -- The request to do a tick again may be lost, and with it the word that the steps below are to follow.
    PERFORM cicada_reopen_below(schedule_id, ARRAY[scheduled_for], max(started_at)) FROM unnest(runs) run
    WHERE origin = 'redo' AND is_alone IS NOT TRUE
        AND EXISTS (SELECT FROM schedule_dependencies WHERE upstream_id = run.schedule_id OFFSET 0)
    GROUP BY schedule_id, scheduled_for;

    PERFORM cicada_recall_ticks(schedule_id, slot, array_agg(tick)) FROM (
        SELECT schedule_id, slot, scheduled_for FROM unnest(runs) WHERE scheduled_for IS NOT NULL
        UNION ALL
        -- The instant of a boot is an estimate, which the database has had to make again.
        SELECT run.schedule_id, slot, date_trunc('second', a.booted_at) + interval '1 s'
        FROM unnest(runs) run JOIN agents a ON a.server_id = node AND a.boot_id = run.boot_id
        WHERE origin = 'tick'
            AND (SELECT interval_mask ILIKE '%@reboot%' FROM schedules WHERE schedule_id = run.schedule_id)
    ) ran (schedule_id, slot, tick)
    GROUP BY schedule_id, slot;
END $$;

-- Logs these outcomes again, and dates what follows from them by when they happened.
CREATE OR REPLACE FUNCTION cicada_recall_results(node integer, ended json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last_step_signal bigint := coalesce((SELECT max(signal_id) FROM step_signals), 0);
    last_alert_signal bigint := coalesce((SELECT max(signal_id) FROM alert_signals), 0);
    ids varchar[];
BEGIN
    -- Keep the outcomes that the log lacks: it has no row, or one of this node's with no known end.
    SELECT json_agg(result), array_agg(result ->> 'schedule_log_id') INTO ended, ids
    FROM json_array_elements(ended) AS result
    WHERE coalesce(
        (SELECT status IN ('running', 'lost') AND server_id = node FROM schedule_log
            WHERE schedule_log_id = result ->> 'schedule_log_id'),
        NOT EXISTS (
            SELECT FROM schedule_log_historical WHERE schedule_log_id = result ->> 'schedule_log_id' OFFSET 0
        )
    );
    IF ids IS NULL THEN
        RETURN;
    END IF;
    -- The node says how these ended, so one that was lost is owed its rerun.
    UPDATE active_runs SET is_uncertain = false WHERE run_id = ANY (ids) AND server_id = node AND is_uncertain;
    IF cicada_finish(node, ended, '{}', '{}', '{}') <> '{}' THEN
        RAISE lock_not_available USING MESSAGE = 'somebody has locked a run that this node must report';
    END IF;
    UPDATE rewinds SET recovered_runs = recovered_runs + cardinality(ids)
    WHERE rewind_id = (cicada_latest_rewind()).rewind_id;
    -- The wait before a retry counts from the real end of the failed attempt. A rerun has no wait.
    UPDATE active_runs a SET not_before = least(
        a.not_before, greatest(done.again_at, cicada_earliest_retry(a.schedule_id, a.scheduled_for))
    ) FROM (
        SELECT cicada_next_attempt_id(schedule_log_id) AS id, end_time + CASE WHEN status = 'lost' THEN '0'
            ELSE make_interval(secs => (SELECT cicada_seconds(retry_wait) FROM schedules WHERE schedule_id = l.schedule_id))
        END AS again_at
        FROM schedule_log l WHERE schedule_log_id = ANY (ids) AND status <> 'succeeded'
    ) done
    WHERE a.run_id = ANY (ARRAY[done.id]) AND a.started_at IS NULL;
    UPDATE step_signals s
    SET created_at = coalesce((SELECT end_time FROM schedule_log WHERE schedule_log_id = s.run_id), created_at)
    WHERE signal_id > last_step_signal AND run_id = ANY (ids);
    -- People have heard of these runs before. Only how each schedule stands now is worth telling again.
    DELETE FROM alert_signals s WHERE signal_id > last_alert_signal AND run_id = ANY (ids) AND run_id <> (
        SELECT schedule_log_id FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[s.schedule_id]) AND server_id = node AND end_time IS NOT NULL
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    );
END $$;

-- One batch of a report, which takes the node's mark from `from_mark` to `to_mark`, on its way to
-- `known`. `passed` has ranges of ticks that the node has skipped for good. `cuts` has what
-- remains of each record that `cicada_skips_against` gave. Returns false if the batch is to be made again.
-- People are repeating their edits just now, so it gives way to any lock before that can be a deadlock.
CREATE OR REPLACE FUNCTION cicada_recall(
    node integer, key text, known bigint, since bigint, from_mark bigint, to_mark bigint,
    started json, ended json, passed json, cuts json, lease double precision
) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    runs active_runs[] := ARRAY(SELECT r FROM cicada_recalled_runs(node, started) r);
BEGIN
    -- Reports take turns, since the attempts at one tick may be spread over several nodes.
    PERFORM FROM database_state WHERE is_only_row FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM FROM agents WHERE server_id = node AND machine_key = key AND mark >= from_mark AND mark < known
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE SQLSTATE 'CI001' USING MESSAGE = 'it is not as this node remembers it';
    END IF;
    PERFORM cicada_note_loss(node, from_mark, known);
    -- A report that comes after the hold begins a short one, so that nobody acts on a part of it.
    UPDATE database_state SET is_held = true WHERE is_only_row AND NOT is_held;
    UPDATE rewind_nodes SET reporting_until = now() + interval '10 s' WHERE server_id = node;

    -- In the order in which an edit locks them.
    PERFORM FROM schedules WHERE schedule_id = ANY (ARRAY(SELECT schedule_id FROM unnest(runs)))
    FOR NO KEY UPDATE;
    PERFORM FROM schedule_cursors WHERE schedule_id = ANY (ARRAY(SELECT schedule_id FROM unnest(runs)))
    FOR NO KEY UPDATE;
    -- If a record has appeared or grown since the node worked out its cuts, it must do that again.
    IF EXISTS (
        SELECT * FROM json_to_recordset(cicada_skips_against(node, started)) AS (skip_id bigint, tick_count bigint)
        EXCEPT SELECT * FROM json_to_recordset(cuts) AS (skip_id bigint, tick_count bigint)
    ) THEN
        RETURN false;
    END IF;
    PERFORM cicada_cut_skips(cuts);

    PERFORM cicada_recall_passed(schedule_id, CASE WHEN slot > 0 THEN node ELSE 0 END, first, last, previous)
    FROM json_to_recordset(passed)
    AS (schedule_id varchar, slot integer, first timestamptz, last timestamptz, previous timestamptz);
    PERFORM cicada_recall_starts(node, runs, lease);
    PERFORM cicada_recall_results(node, ended);
    UPDATE schedules s SET is_running = 1
    WHERE schedule_id = ANY (ARRAY(SELECT schedule_id FROM unnest(runs))) AND is_running = 0
        AND EXISTS (SELECT FROM active_runs WHERE schedule_id = s.schedule_id AND stage = 'going' OFFSET 0);

    UPDATE agents SET mark = greatest(mark, to_mark), heard_at = now() WHERE server_id = node;
    IF to_mark >= known THEN
        PERFORM cicada_note_report(node, since);
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;
