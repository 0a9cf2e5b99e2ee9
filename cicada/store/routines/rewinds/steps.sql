-- Steps that may have followed a result in a lost span. Results are put back before they are followed, so
-- a step that is about to get a run asks here whether a silent node or a worker may have had that run.

-- Whether the step, at this target, may have acted on news of that instant, unknown to the database.
CREATE OR REPLACE FUNCTION cicada_may_have_followed(target schedule_cursors, news_at timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    latest rewinds := cicada_latest_rewind();
BEGIN
    IF (news_at <= latest.noticed_at) IS NOT TRUE THEN
        RETURN false;
    END IF;
    RETURN (
        news_at <= cicada_uncertain_until(latest, ARRAY(SELECT n FROM cicada_unknown_nodes(latest) n), target)
    ) IS TRUE;
END $$;

-- Whether an attempt at this tick has begun since that instant.
CREATE OR REPLACE FUNCTION cicada_has_started_since(step varchar, in_slot integer, tick timestamptz, since timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM schedule_log
        WHERE schedule_id = step AND scheduled_for = tick AND in_slot IN (0, server_id) AND start_time >= since
    );
END $$;

-- The id of the record that stands for a step's run, whose own id was lost.
CREATE OR REPLACE FUNCTION cicada_step_record_id(run active_runs) RETURNS varchar LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN cicada_record_id(run.schedule_id, concat_ws(
        ' ', run.slot, run.attempt, extract(epoch FROM coalesce(run.scheduled_for, run.dated_at))
    ));
END $$;

-- Logs as lost the run that `cicada_enter_step` would have entered.
CREATE OR REPLACE FUNCTION cicada_log_uncertain_step(target schedule_cursors, run active_runs, news_at timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    SELECT target.schedule_id, target.slot, target.server_id, target.pool, news_at,
        1 + cicada_attempts_made(target.schedule_id, target.slot, run.scheduled_for)
    INTO run.schedule_id, run.slot, run.server_id, run.pool, run.not_before, run.attempt;
    run.run_id := cicada_step_record_id(run);
    PERFORM cicada_log_uncertain(run);
END $$;
