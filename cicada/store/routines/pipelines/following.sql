-- From the end of an upstream's tick to a step's run.
--
-- A step's agent opens each of its ticks as it comes due, with its pairs. An upstream's end leaves a
-- signal. Whoever then holds the step's row in `schedules` reads the signals and judges the open
-- ticks that they concern. A signal only says where to look: a verdict rests on the log and the
-- cursors, so it is the same in whatever order runs end.

-- Tells the steps below an upstream to look again at those of their ticks that wait for these.
CREATE OR REPLACE FUNCTION cicada_signal_steps(upstream varchar, first timestamptz, last timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO step_signals (schedule_id, upstream_id, first_tick, last_tick)
    SELECT schedule_id, upstream, first, last FROM schedule_dependencies WHERE upstream_id = upstream;
END $$;

-- Tells them of a result: the last attempt at a tick or a request has ended.
CREATE OR REPLACE FUNCTION cicada_signal_result(run active_runs, outcome text, ended_at timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO step_signals (
        schedule_id, upstream_id, first_tick, last_tick, outcome, has_failure, run_id, is_redo,
        dated_at, date_zone, created_at
    )
    SELECT schedule_id, run.schedule_id, run.scheduled_for, run.scheduled_for,
        CASE WHEN NOT run.is_alone THEN outcome END,
        outcome = 'failed' OR run.follows_failure IS TRUE, run.run_id, run.origin = 'redo',
        coalesce(run.dated_at, run.scheduled_for, now()), run.date_zone, coalesce(ended_at, clock_timestamp())
    FROM schedule_dependencies WHERE upstream_id = run.schedule_id;
    IF run.inputs IS NOT NULL THEN
        -- It is a step's, whose tick may have been opened again while it ran.
        UPDATE step_ticks SET look_at = now() WHERE ctid = (
            SELECT ctid FROM step_ticks
            WHERE (schedule_id, slot, tick) = (run.schedule_id, run.slot, run.scheduled_for)
            FOR NO KEY UPDATE SKIP LOCKED
        ) AND look_at > now();
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cicada_signal_withdrawal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.retries_used > 0 AND OLD.reruns_used = 0 THEN
        -- The attempt before it, which failed, is now the last.
        PERFORM cicada_signal_result(OLD, 'failed');
    ELSIF OLD.scheduled_for IS NOT NULL THEN
        PERFORM cicada_signal_steps(OLD.schedule_id, OLD.scheduled_for, OLD.scheduled_for);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER signal_steps AFTER DELETE ON active_runs
    FOR EACH ROW WHEN (OLD.started_at IS NULL) EXECUTE FUNCTION cicada_signal_withdrawal();

-- False if the step has been given other upstreams since this tick was paired.
CREATE OR REPLACE FUNCTION cicada_has_present_upstreams(step varchar, in_slot integer, at_tick timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT upstream_id FROM step_pairs WHERE (schedule_id, slot, tick) = (step, in_slot, at_tick)
        ORDER BY upstream_id
    ) = ARRAY(SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = step ORDER BY upstream_id);
END $$;

-- A tick that is done again reads the upstreams that its step has now. With those that the step had
-- before too, it keeps its pairs. `ticks` is as for `cicada_open_step_ticks`.
CREATE OR REPLACE FUNCTION cicada_pair_anew(ticks json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT t.* FROM json_to_recordset(ticks) AS t (schedule_id varchar, slot integer, tick timestamptz, pairs json)
        CROSS JOIN LATERAL (
            SELECT FROM step_ticks
            WHERE (schedule_id, slot, tick) = (t.schedule_id, t.slot, t.tick) AND look_at IS NULL
                AND NOT cicada_has_present_upstreams(schedule_id, slot, tick)
            FOR NO KEY UPDATE SKIP LOCKED
        ) outdated
    LOOP
        DELETE FROM step_pairs WHERE (schedule_id, slot, tick) = (given.schedule_id, given.slot, given.tick)
            AND upstream_id NOT IN (SELECT pair ->> 'upstream_id' FROM json_array_elements(given.pairs) AS pair);
        INSERT INTO step_pairs
        SELECT given.schedule_id, given.slot, given.tick, pair.* FROM json_to_recordset(given.pairs) AS pair (
            upstream_id varchar, upstream_tick timestamptz, mend_until timestamptz, is_tickless boolean
        )
        ON CONFLICT DO NOTHING;
    END LOOP;
END $$;

-- Enters the ticks that Python has paired, unless they are here already. `ticks` is a list of
-- StepTick, each with its step's id and slot.
CREATE OR REPLACE FUNCTION cicada_open_step_ticks(ticks json, are_asked_for boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_pair_anew(ticks) WHERE are_asked_for;
    WITH given AS (
        SELECT * FROM json_to_recordset(ticks) AS (
            schedule_id varchar, slot integer, tick timestamptz, tick_before timestamptz,
            dated_at timestamptz, date_zone text, is_behind boolean, pairs json
        )
    ), opened AS (
        INSERT INTO step_ticks
            (schedule_id, slot, tick, tick_before, dated_at, date_zone, is_reopened, look_at)
        SELECT schedule_id, slot, tick, tick_before, dated_at, date_zone, are_asked_for,
            -- More ticks are overdue, and only the newest that is ready may run. The cursor's is_behind
            -- ensures that, however long the next batch takes to come. This wait only saves work:
            -- without it each ready tick would be judged now, put off, and judged again.
            now() + CASE WHEN is_behind THEN interval '10 s' ELSE '0' END
        FROM given ON CONFLICT DO NOTHING RETURNING schedule_id, slot, tick
    )
    INSERT INTO step_pairs
    SELECT schedule_id, slot, tick, pair.* FROM given, json_to_recordset(pairs) AS pair (
        upstream_id varchar, upstream_tick timestamptz, mend_until timestamptz, is_tickless boolean
    )
    WHERE (schedule_id, slot, tick) IN (SELECT * FROM opened);
END $$;

-- An agent has moved the cursors of these steps. Each has a list of the ticks that came due.
CREATE OR REPLACE FUNCTION cicada_steps_claimed(steps json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_open_step_ticks(json_agg(tick), false)
    FROM json_to_recordset(steps) AS step (step_ticks json), json_array_elements(step_ticks) AS tick;
    -- These were waiting for an agent to look.
    UPDATE step_signals SET look_at = created_at WHERE signal_id = ANY (ARRAY(
        SELECT signal_id FROM json_to_recordset(steps) AS step (schedule_id varchar) CROSS JOIN LATERAL (
            SELECT signal_id FROM step_signals
            WHERE schedule_id = step.schedule_id AND look_at > now() FOR UPDATE SKIP LOCKED
        ) put_off
    ));
END $$;

-- These ticks of a schedule are being done again, so all that read them, however far down, wait for
-- the new results. A diamond's last step thus runs once, after both of its sides. A report after a rewind
-- gives the past instant `since`, and opens only the ticks that ran before it and not again.
CREATE OR REPLACE FUNCTION cicada_reopen_below(upstream varchar, ticks timestamptz[], since timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH RECURSIVE below (schedule_id, slot, tick) AS (
        SELECT upstream, 0, unnest(ticks)
        UNION
        SELECT p.schedule_id, p.slot, p.tick FROM below b
        CROSS JOIN LATERAL (
            SELECT schedule_id FROM schedule_dependencies d WHERE upstream_id = b.schedule_id
                AND (SELECT is_enabled <> 0 FROM schedules WHERE schedule_id = d.schedule_id)
            OFFSET 0
        ) step
        CROSS JOIN LATERAL (
            SELECT * FROM step_pairs
            WHERE (upstream_id, schedule_id, upstream_tick) = (b.schedule_id, step.schedule_id, b.tick)
                AND NOT is_tickless AND cicada_has_present_upstreams(schedule_id, slot, tick)
            OFFSET 0
        ) p
    )
    UPDATE step_ticks SET look_at = now() + interval '10 s', opened_at = coalesce(since, now()), is_reopened = true
    WHERE ctid = ANY (ARRAY(
        SELECT ours.ctid FROM below b CROSS JOIN LATERAL (
            SELECT ctid FROM step_ticks
            WHERE (schedule_id, slot, tick) = (b.schedule_id, b.slot, b.tick) AND look_at IS NULL
                AND (since IS NULL OR verdict = 'run' AND NOT cicada_has_started_since(schedule_id, slot, tick, since))
            FOR NO KEY UPDATE SKIP LOCKED
        ) ours
        WHERE b.schedule_id <> upstream
    ));
END $$;

-- Locks the record that says that this tick was skipped for its upstreams. Null if there is none, or
-- somebody else has it.
CREATE OR REPLACE FUNCTION cicada_mendable_skip(step varchar, in_slot integer, tick timestamptz)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT skip_id FROM skipped_ticks
        WHERE schedule_id = step AND slot = in_slot AND first_tick = tick AND cicada_is_mendable(reason)
        LIMIT 1 FOR UPDATE SKIP LOCKED
    );
END $$;

-- Closes an open tick with a verdict, or with null leaves it as it was before it was opened again.
CREATE OR REPLACE FUNCTION cicada_settle_step_tick(open step_ticks, new_verdict text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(new_verdict, open.verdict) IS NULL THEN
        DELETE FROM step_ticks WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
    ELSE
        UPDATE step_ticks SET
            look_at = NULL, is_reopened = false, verdict = coalesce(new_verdict, verdict),
            has_failure = open.has_failure, news_at = open.news_at
        WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
    END IF;
    IF new_verdict = 'run' THEN
        RETURN;
    END IF;
    -- Every tick is accounted for once. One that ran or was skipped before has its record.
    IF new_verdict IS NULL THEN
        NULL;
    ELSIF cicada_is_mendable(open.verdict) THEN
        UPDATE skipped_ticks SET reason = new_verdict
        WHERE skip_id = cicada_mendable_skip(open.schedule_id, open.slot, open.tick)
            AND reason <> new_verdict;
    ELSIF open.verdict IS NULL AND NOT (
        open.is_reopened AND cicada_is_accounted_for(open.schedule_id, open.slot, open.tick)
    ) THEN
        -- A tick that can be taken up has a record of its own, which can then be removed.
        PERFORM cicada_skip(
            open.schedule_id, open.slot,
            (SELECT server_id FROM schedule_cursors WHERE (schedule_id, slot) = (open.schedule_id, open.slot)),
            open.tick, open.tick, 1, new_verdict,
            CASE WHEN NOT cicada_is_mendable(new_verdict) THEN open.tick_before END
        );
        RETURN;  -- That has signalled.
    END IF;
    PERFORM cicada_signal_steps(open.schedule_id, open.tick, open.tick);
END $$;

CREATE OR REPLACE FUNCTION cicada_is_accounted_for(schedule varchar, in_slot integer, tick timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN cicada_attempts_made(schedule, in_slot, tick) > 0 OR (
        SELECT last_tick >= tick FROM skipped_ticks
        WHERE schedule_id = ANY (ARRAY[schedule]) AND slot = in_slot AND first_tick <= tick
        ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
    ) IS TRUE;
END $$;

-- Why a step can't be given a run now, or null.
CREATE OR REPLACE FUNCTION cicada_step_hindrance(step schedules, target schedule_cursors) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN target.is_in_use IS NOT TRUE OR step.is_enabled = 0 THEN 'changed'
        WHEN cicada_is_paused(step.paused_at, step.paused_until) THEN 'paused'
        WHEN target.pauses <> '[]' AND cicada_frozen_until(step.schedule_id) IS NOT NULL THEN 'frozen'
        WHEN target.problem IS NOT NULL
            OR (SELECT is_wise FROM servers WHERE server_id = target.server_id) THEN 'invalid'
        WHEN step.catch_up = 'skip'
            AND (SELECT is_enabled <> 1 FROM servers WHERE server_id = target.server_id)
            THEN 'server_disabled'
    END;
END $$;

-- Enters a step's run, of which the caller has filled in the tick, the origin, the inputs and the
-- date. The newest is never the one to be skipped: it takes the place of an older one that waits.
CREATE OR REPLACE FUNCTION cicada_enter_step(step schedules, target schedule_cursors, run active_runs)
RETURNS varchar LANGUAGE plpgsql AS $$
DECLARE
    is_usual boolean := run.origin = 'tick';
    due_at timestamptz := now();
    entered varchar;
BEGIN
    IF is_usual AND step.catch_up <> 'all' AND step.overlap <> 'allow'
        AND EXISTS (SELECT FROM active_runs WHERE schedule_id = step.schedule_id)
    THEN
        due_at := cicada_waiting_since(step.schedule_id, target.slot);
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = step.schedule_id AND stage = 'tick' AND slot = target.slot
                    AND attempt = 1 AND not_before <= now()
                    AND (scheduled_for IS NULL) = (run.scheduled_for IS NULL)
                FOR UPDATE SKIP LOCKED
            ),
            CASE
                WHEN cicada_is_taken(step.schedule_id, target.slot) THEN 'overlap'
                WHEN target.pool IS NOT NULL
                    AND NOT EXISTS (SELECT FROM live_servers WHERE tags @> target.pool)
                    OR target.task_type IS NOT NULL AND NOT cicada_is_served(target.task_type, step.tags)
                    THEN 'no_live_node'
                ELSE 'late'
            END
        );
        PERFORM cicada_stop_replaced(step.schedule_id, target.slot) WHERE step.overlap = 'replace';
    END IF;
    INSERT INTO active_runs (
        schedule_id, slot, server_id, pool, origin, scheduled_for, attempt, chain, not_before, inputs,
        dated_at, date_zone, follows_failure
    ) VALUES (
        step.schedule_id, target.slot, target.server_id, target.pool, run.origin, run.scheduled_for,
        CASE WHEN is_usual THEN 1
            ELSE 1 + cicada_attempts_made(step.schedule_id, target.slot, run.scheduled_for)
        END,
        CASE WHEN is_usual AND step.is_async = 0 THEN cicada_chain_of(
            coalesce(target.server_id, 0), coalesce(run.scheduled_for, run.dated_at)
        ) END,
        -- With a mask, the delay has passed before its tick was opened.
        CASE WHEN is_usual AND (step.delay > '0' OR step.jitter > '0') AND NOT cicada_has_mask(step)
            THEN now() + cicada_delay(step.schedule_id, target.slot, step.delay, step.jitter) ELSE due_at
        END,
        coalesce(run.inputs, '{}'), run.dated_at, run.date_zone, run.follows_failure IS TRUE
    )
    RETURNING CASE WHEN pool IS NOT NULL AND chain IS NULL THEN run_id END INTO entered;
    PERFORM cicada_wake_slot(step.schedule_id, target.slot);
    RETURN entered;  -- Only if it is for a pool to deal out.
END $$;

-- Whether a step further up has yet to read a success that this transaction has signalled.
CREATE OR REPLACE FUNCTION cicada_has_unread_success_above(step varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE above (id) AS (
            SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = step
            UNION
            SELECT upstream_id FROM above, LATERAL (
                SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = id OFFSET 0
            ) further
        )
        SELECT FROM above JOIN step_signals ON schedule_id = id
        WHERE look_at = now() AND outcome = 'succeeded'
    );
END $$;

-- Of the ticks that are ready, only the newest runs. Returns 'run', 'late', or null while a newer
-- tick has yet to be opened or judged, as when a step catches up in several batches.
CREATE OR REPLACE FUNCTION cicada_verdict_by_age(open step_ticks, target schedule_cursors)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    newer step_ticks;
BEGIN
    SELECT * INTO newer FROM step_ticks
    WHERE (schedule_id, slot) = (open.schedule_id, open.slot) AND tick > open.tick
        AND (verdict = 'run' OR verdict IS NULL AND NOT is_seen_waiting AND NOT is_reopened)
    ORDER BY tick DESC LIMIT 1;
    RETURN CASE
        WHEN newer.verdict = 'run' THEN 'late'
        WHEN newer.tick IS NULL AND NOT target.is_behind THEN 'run'
    END;
END $$;

-- Gives an open tick its run or its skip, if its pairs have all ended.
CREATE OR REPLACE FUNCTION cicada_judge(step schedules, open step_ticks) RETURNS varchar
LANGUAGE plpgsql AS $$
DECLARE
    pairs record;
    target schedule_cursors;
    is_usual boolean := open.verdict IS NULL AND NOT open.is_reopened;
    verdict text;
    hindrance text;
    is_in_doubt boolean := false;
    run active_runs;
BEGIN
    SELECT array_agg(o.outcome) AS outcomes, bool_or(o.outcome IS NULL) AS is_pending,
        bool_or(o.has_failure) AS has_failure, max(o.news_at) AS news_at,
        jsonb_object_agg(p.upstream_id, cicada_result_of(o.run_id))
            FILTER (WHERE o.run_id IS NOT NULL) AS inputs
    INTO pairs FROM step_pairs p, cicada_outcome_of(p, step.run_when = 'succeeded') o
    WHERE (p.schedule_id, p.slot, p.tick) = (open.schedule_id, open.slot, open.tick);
    IF pairs.is_pending
        OR NOT is_usual AND EXISTS (SELECT FROM cicada_attempts_at(open.schedule_id, open.slot, open.tick))
    THEN
        UPDATE step_ticks SET look_at = cicada_next_look_at_step(opened_at), is_seen_waiting = true
        WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
        RETURN NULL;
    END IF;

    verdict := cicada_verdict(step.run_when, pairs.outcomes, pairs.has_failure);
    IF verdict = 'run' AND cicada_is_mendable(open.verdict) THEN
        -- The success that mends this tick may mend one of its pairs too. It stays due until that is
        -- known, or it would run now and again after that pair.
        IF cicada_has_unread_success_above(open.schedule_id) THEN
            RETURN NULL;
        END IF;
    END IF;
    SELECT * INTO target FROM schedule_cursors WHERE (schedule_id, slot) = (open.schedule_id, open.slot);
    hindrance := cicada_step_hindrance(step, target);
    IF is_usual THEN
        verdict := CASE
            WHEN verdict <> 'run' THEN verdict
            WHEN hindrance IS NOT NULL THEN hindrance
            WHEN step.catch_up = 'all' THEN 'run'
            ELSE cicada_verdict_by_age(open, target)
        END;
        IF verdict IS NULL THEN
            UPDATE step_ticks
            SET look_at = CASE WHEN target.is_behind THEN cicada_next_look_at_step(opened_at) ELSE now() END
                + interval '1 s'
            WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
            RETURN NULL;
        END IF;
    ELSIF verdict = 'run' AND hindrance IN ('paused', 'frozen') AND cicada_is_mendable(open.verdict) THEN
        -- It is taken up when the pause or the freeze ends.
        UPDATE step_ticks SET look_at = least(cicada_next_look_at_step(opened_at), CASE hindrance
            WHEN 'paused' THEN step.paused_until ELSE cicada_frozen_until(step.schedule_id)
        END)
        WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
        RETURN NULL;
    ELSIF verdict = 'run' AND hindrance IS NOT NULL THEN
        verdict := CASE WHEN open.verdict IS NULL THEN hindrance END;
    ELSIF cicada_is_mendable(open.verdict) IS NOT TRUE AND (pairs.news_at >= open.opened_at) IS NOT TRUE THEN
        verdict := NULL;  -- What was to be done again further up has been called off.
    END IF;
    IF verdict = 'run' AND NOT is_usual THEN
        is_in_doubt := cicada_may_have_followed(target, pairs.news_at);
        -- A tick that was skipped stays so, for another reason. One that has run before is logged as lost.
        IF is_in_doubt AND cicada_mendable_skip(open.schedule_id, open.slot, open.tick) IS NOT NULL THEN
            verdict := 'uncertain';
        END IF;
    END IF;
    IF verdict IS NOT NULL THEN
        open.has_failure := pairs.has_failure IS TRUE;
        open.news_at := pairs.news_at;
    END IF;
    PERFORM cicada_settle_step_tick(open, verdict);
    IF verdict IS DISTINCT FROM 'run' THEN
        IF verdict <> open.verdict AND NOT open.is_reopened THEN
            -- It was mended in part, and is skipped for another reason now. So are those below it.
            PERFORM cicada_reopen_below(open.schedule_id, ARRAY[open.tick]);
        END IF;
        RETURN NULL;
    END IF;

    PERFORM cicada_reopen_below(open.schedule_id, ARRAY[open.tick]) WHERE NOT is_usual;
    run.origin := CASE WHEN is_usual THEN 'tick' ELSE 'redo' END;
    run.scheduled_for := open.tick;
    run.inputs := cicada_with_results(pairs.inputs);
    run.dated_at := open.dated_at;
    run.date_zone := open.date_zone;
    IF is_in_doubt THEN
        PERFORM cicada_log_uncertain_step(target, run, pairs.news_at);
        PERFORM cicada_signal_steps(open.schedule_id, open.tick, open.tick);
        RETURN NULL;
    END IF;
    RETURN cicada_enter_step(step, target, run);
END $$;

-- Signals bring nearly all news at once. For the rest, what waits is looked at ever less often.
CREATE OR REPLACE FUNCTION cicada_next_look_at_step(since timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT now() + least(greatest(now() - since, interval '10 s'), interval '5 min')
$$;

-- Acts on a result that no tick of the step is paired with. Once each upstream has had one since the
-- step last started, the step runs, or passes on to those below why it does not.
CREATE OR REPLACE FUNCTION cicada_follow_unpaired(step schedules, signal step_signals)
RETURNS SETOF varchar LANGUAGE plpgsql AS $$
DECLARE
    last_start timestamptz := least(cicada_last_start(step.schedule_id), signal.created_at);
    is_before_rewind boolean := signal.created_at < (cicada_latest_rewind()).noticed_at;
    followed integer[] := '{}';
    is_done boolean;
    results record;
    verdict text;
    target schedule_cursors;
    hindrance text;
    run active_runs;
BEGIN
    IF is_before_rewind THEN
        -- The step may have followed this result in a span that the database lost, on some nodes or on all.
        SELECT coalesce(array_agg(slot) FILTER (WHERE has_followed), '{}'), every(has_followed)
        INTO followed, is_done
        FROM schedule_cursors, LATERAL (SELECT signal.created_at < cicada_last_start(schedule_id, slot)) s (has_followed)
        WHERE schedule_id = step.schedule_id AND is_in_use;
        IF is_done THEN
            RETURN;
        END IF;
        last_start := cicada_last_start(step.schedule_id, 0, signal.created_at);
    END IF;
    -- A failure thus takes the place of an earlier success, whose work it may have undone.
    INSERT INTO unpaired_results VALUES (
        step.schedule_id, signal.upstream_id, signal.first_tick, signal.outcome, signal.has_failure,
        signal.run_id, signal.created_at
    )
    ON CONFLICT (schedule_id, upstream_id) DO UPDATE SET
        tick = excluded.tick, outcome = excluded.outcome, has_failure = excluded.has_failure,
        run_id = excluded.run_id, created_at = excluded.created_at;
    SELECT array_agg(upstream_id::text) AS upstreams, array_agg(outcome) AS outcomes,
        bool_or(has_failure) AS has_failure, max(tick) AS tick,
        cicada_with_results(jsonb_object_agg(upstream_id, cicada_result_of(run_id))) AS inputs
    INTO results FROM unpaired_results WHERE schedule_id = step.schedule_id AND created_at >= last_start;
    IF NOT results.upstreams @> step.run_after THEN
        RETURN;
    END IF;

    verdict := cicada_verdict(step.run_when, results.outcomes, results.has_failure);
    -- After a failure the successes stay, so that mending what failed is enough.
    DELETE FROM unpaired_results WHERE schedule_id = step.schedule_id AND verdict <> 'upstream_failed';
    run.schedule_id := step.schedule_id;
    run.origin := CASE WHEN signal.is_redo AND results.tick IS NOT NULL THEN 'redo' ELSE 'tick' END;
    run.scheduled_for := results.tick;
    run.inputs := results.inputs;
    run.dated_at := signal.dated_at;
    run.date_zone := signal.date_zone;
    run.is_alone := false;
    run.follows_failure := results.has_failure;
    IF verdict <> 'run' THEN
        -- The news keeps its age, since a clean-up below may have followed it in a lost span too.
        PERFORM cicada_signal_result(
            run, CASE verdict WHEN 'upstream_failed' THEN 'failed' ELSE verdict END,
            CASE WHEN is_before_rewind THEN signal.created_at END
        );
        RETURN;
    ELSIF coalesce(results.tick, now()) NOT BETWEEN step.first_run_date AND step.last_run_date THEN
        RETURN;
    END IF;
    FOR target IN
        SELECT * FROM schedule_cursors WHERE schedule_id = step.schedule_id AND is_in_use AND slot <> ALL (followed)
    LOOP
        hindrance := cicada_step_hindrance(step, target);
        IF hindrance IS NOT NULL THEN
            PERFORM cicada_skip(step.schedule_id, target.slot, target.server_id, tick, tick, 1, hindrance, NULL)
            FROM coalesce(results.tick, now()) AS tick;
        ELSIF is_before_rewind AND cicada_may_have_followed(target, signal.created_at) THEN
            PERFORM cicada_log_uncertain_step(target, run, signal.created_at);
        ELSE
            RETURN NEXT cicada_enter_step(step, target, run);
        END IF;
    END LOOP;
END $$;

-- Opens, or marks to be judged now, the ticks whose pairs a signal concerns. True if the signal is of
-- a result that one of the step's ticks is paired with, or that mends one.
CREATE OR REPLACE FUNCTION cicada_mark_step_ticks(step schedules, signal step_signals) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- A run with no tick stands at its start.
    instant timestamptz := coalesce(
        signal.first_tick, (SELECT start_time FROM schedule_log WHERE schedule_log_id = signal.run_id)
    );
    first timestamptz := instant;
BEGIN
    IF signal.outcome IS NOT NULL THEN
        -- A result may also stand in for the latest paired tick before it.
        SELECT upstream_tick INTO first FROM step_pairs
        WHERE upstream_id = signal.upstream_id AND schedule_id = step.schedule_id
            AND upstream_tick <= instant
        ORDER BY upstream_tick DESC LIMIT 1;
    ELSIF NOT isfinite(instant) THEN
        UPDATE step_ticks SET look_at = now() WHERE schedule_id = step.schedule_id AND look_at > now();
        RETURN false;
    END IF;
    UPDATE step_ticks SET look_at = now() WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM step_pairs p CROSS JOIN LATERAL (
            SELECT ctid, * FROM step_ticks
            WHERE (schedule_id, slot, tick) = (p.schedule_id, p.slot, p.tick) FOR NO KEY UPDATE SKIP LOCKED
        ) t
        WHERE p.upstream_id = signal.upstream_id AND p.schedule_id = step.schedule_id
            AND p.upstream_tick BETWEEN first AND coalesce(signal.last_tick, first)
            AND (
                t.look_at IS NOT NULL OR signal.outcome IS NOT NULL AND cicada_is_mendable(t.verdict)
                    AND cicada_has_present_upstreams(t.schedule_id, t.slot, t.tick)
            )
            AND (
                p.upstream_tick >= signal.first_tick OR signal.run_id = (
                    SELECT run_id FROM cicada_outcome_of(p, step.run_when = 'succeeded')
                )
            )
    ));
    RETURN FOUND;
END $$;

-- Reads a batch of one step's signals, and judges a batch of its ticks. Returns how many of both it
-- dealt with, and the runs that it entered for a pool.
CREATE OR REPLACE FUNCTION cicada_follow_step(id varchar, most integer, OUT handled integer, OUT pooled varchar[])
LANGUAGE plpgsql AS $$
DECLARE
    step schedules;
    cursors record;
    signal step_signals;
    is_paired boolean;
    open step_ticks;
BEGIN
    handled := 0;
    SELECT * INTO step FROM schedules WHERE schedule_id = id FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM schedules WHERE schedule_id = id) THEN
        RETURN;
    END IF;
    FOR signal IN
        SELECT * FROM step_signals WHERE schedule_id = id AND look_at <= now()
        ORDER BY look_at, signal_id LIMIT most FOR UPDATE SKIP LOCKED
    LOOP
        handled := handled + 1;
        IF step.is_enabled <> 0 AND signal.upstream_id = ANY (step.run_after) THEN
            is_paired := cicada_mark_step_ticks(step, signal);
            IF NOT is_paired AND signal.outcome IS NOT NULL AND NOT cicada_has_mask(step) THEN
                SELECT bool_or(unpaired <> '{}') AS has_no_ticks, bool_and(due_at <= now()) AS is_due
                INTO cursors FROM schedule_cursors WHERE schedule_id = id AND is_in_use;
                -- Until its agent has looked, nobody knows whether it has a tick for this result.
                IF cursors.has_no_ticks IS NULL
                    OR signal.first_tick IS NULL AND cursors.is_due AND NOT cursors.has_no_ticks
                THEN
                    UPDATE step_signals SET look_at = cicada_next_look_at_step(created_at)
                    WHERE signal_id = signal.signal_id;
                    CONTINUE;
                ELSIF cursors.has_no_ticks OR signal.first_tick IS NULL THEN
                    pooled := pooled || ARRAY(SELECT cicada_follow_unpaired(step, signal));
                END IF;
            END IF;
        END IF;
        DELETE FROM step_signals WHERE signal_id = signal.signal_id;
    END LOOP;

    FOR open IN
        SELECT * FROM (
            SELECT * FROM step_ticks WHERE schedule_id = id AND look_at <= now()
            ORDER BY look_at, tick LIMIT most FOR NO KEY UPDATE SKIP LOCKED
        ) due
        -- Unless each is to run, the newest goes first, so that the older ones are known to be late.
        ORDER BY CASE WHEN step.catch_up <> 'all' AND verdict IS NULL AND NOT is_reopened THEN tick END DESC,
            tick
    LOOP
        handled := handled + 1;
        pooled := pooled || cicada_judge(step, open);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_has_steps_to_follow() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ((SELECT look_at <= now() FROM step_signals ORDER BY look_at LIMIT 1) IS TRUE OR (
        SELECT look_at <= now() FROM step_ticks WHERE look_at IS NOT NULL ORDER BY look_at LIMIT 1
    ) IS TRUE) AND NOT cicada_is_held();
END $$;

-- Does a bounded share of what there is to do for steps, wherever they run. It follows each report
-- and claim, and the fleet's watch takes up what those leave. Returns how many signals and ticks it
-- dealt with.
CREATE OR REPLACE FUNCTION cicada_follow_steps() RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 200;
    id varchar;
    done record;
    handled integer := 0;
    before integer := -1;
    pooled varchar[];
BEGIN
    WHILE handled > before AND handled < 2 * most AND cicada_has_steps_to_follow() LOOP
        before := handled;
        FOREACH id IN ARRAY cicada_steps_to_follow(most) LOOP
            done := cicada_follow_step(id, most);
            handled := handled + done.handled;
            pooled := pooled || array_remove(done.pooled, NULL);
            EXIT WHEN handled >= 2 * most;
        END LOOP;
    END LOOP;
    PERFORM cicada_deal_if_many(0, pooled) WHERE pooled <> '{}';
    RETURN handled;
END $$;

-- Some of the steps that have a signal or a tick to look at. One that is locked, as by somebody's
-- open transaction, may have any number of the oldest, so the newest are taken too.
CREATE OR REPLACE FUNCTION cicada_steps_to_follow(most integer) RETURNS varchar[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        (SELECT schedule_id FROM step_signals WHERE look_at <= now() ORDER BY look_at LIMIT most)
        UNION (SELECT schedule_id FROM step_signals WHERE look_at <= now() ORDER BY look_at DESC LIMIT most)
        UNION (SELECT schedule_id FROM step_ticks WHERE look_at <= now() ORDER BY look_at LIMIT most)
        UNION (SELECT schedule_id FROM step_ticks WHERE look_at <= now() ORDER BY look_at DESC LIMIT most)
    );
END $$;
