-- Triggers that leave a signal for each event that may be worth an alert. `states.sql` reads them.

CREATE OR REPLACE FUNCTION cicada_signal_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF cicada_is_one_off(NEW.schedule_id) THEN
        -- No later success could end its alert. Whoever asked gets the result, and its roll goes on.
        PERFORM cicada_tend_requests(NEW.schedule_id) WHERE TG_OP = 'UPDATE';
        RETURN NULL;
    ELSIF NEW.status = 'succeeded' THEN
        IF NOT EXISTS (
            SELECT FROM alert_states WHERE schedule_id = NEW.schedule_id AND recovered_at IS NULL
        ) AND NOT EXISTS (SELECT FROM alert_signals WHERE schedule_id = NEW.schedule_id)
            AND NOT EXISTS (SELECT FROM gaps WHERE schedule_id = NEW.schedule_id AND dismissed_at IS NULL)
        THEN
            RETURN NULL;
        END IF;
        PERFORM cicada_close_gap(NEW.schedule_id, NEW.server_id, NEW.scheduled_for);
    ELSIF cicada_is_known(cicada_next_attempt_id(NEW.schedule_log_id)) THEN
        RETURN NULL;  -- Only the last attempt counts. After a rewind, that may have been reported first.
    ELSIF cicada_is_wises(NEW) THEN
        RETURN NULL;  -- Wise's agent tells of its own failures.
    ELSIF cicada_is_failure(NEW.status) THEN
        PERFORM cicada_note_gap(NEW.schedule_log_id, NEW.schedule_id, NEW.server_id, NEW.scheduled_for, false);
    END IF;
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    VALUES (
        NEW.schedule_id, NEW.status, NEW.server_id, NEW.schedule_log_id, NEW.returncode,
        NEW.error_detail
    );
    RETURN NULL;
END $$;

CREATE TRIGGER signal_end AFTER UPDATE ON schedule_log FOR EACH ROW
    WHEN (
        -- `cicada_signal_withdrawn_retry` tells of a waiting attempt that becomes a failure.
        OLD.status NOT IN (NEW.status, 'waiting') AND NEW.end_time > now() - interval '7 days' AND (
            NEW.status IN ('succeeded', 'failed', 'timed_out', 'lost')
            -- An abort that a person asked for, and not one by overlap=replace.
            OR NEW.status = 'aborted' AND NEW.error_detail = 'Cicada abort_running'
        )
    )
    EXECUTE FUNCTION cicada_signal_run();
-- History that is loaded in bulk is not news.
CREATE TRIGGER signal_entry AFTER INSERT ON schedule_log FOR EACH ROW
    WHEN (
        NEW.status IN ('succeeded', 'failed', 'timed_out', 'lost')
        AND NEW.end_time > now() - interval '1 day'
    )
    EXECUTE FUNCTION cicada_signal_run();

-- A retry that is withdrawn makes the attempt before it the last.
CREATE OR REPLACE FUNCTION cicada_signal_withdrawn_retry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_note_gap(schedule_log_id, schedule_id, server_id, scheduled_for, cicada_is_backfill(OLD))
    FROM schedule_log
    WHERE schedule_id = OLD.schedule_id AND scheduled_for = OLD.scheduled_for
        AND cicada_next_attempt_id(schedule_log_id) = OLD.run_id AND cicada_is_failure(status);
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    SELECT schedule_id, status, server_id, schedule_log_id, returncode, error_detail
    FROM (
        -- If the schedule has run since, the newer result stands and there is no signal.
        SELECT * FROM schedule_log
        WHERE schedule_id = OLD.schedule_id AND OLD.slot IN (0, server_id)
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ) latest
    WHERE cicada_next_attempt_id(schedule_log_id) = OLD.run_id AND status IN ('failed', 'timed_out')
        AND EXISTS (SELECT FROM schedules WHERE schedule_id = OLD.schedule_id);
    RETURN NULL;
END $$;

CREATE TRIGGER signal_withdrawn_retry AFTER DELETE ON active_runs FOR EACH ROW
    WHEN (OLD.started_at IS NULL AND OLD.retries_used > 0)
    EXECUTE FUNCTION cicada_signal_withdrawn_retry();

CREATE OR REPLACE FUNCTION cicada_signal_skip() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, last_tick, detail)
    VALUES (NEW.schedule_id, 'missed', NEW.server_id, NEW.last_tick, cicada_missed_in_words(NEW));
    RETURN NULL;
END $$;

CREATE TRIGGER signal_skip AFTER INSERT OR UPDATE OF tick_count ON skipped_ticks FOR EACH ROW
    WHEN (cicada_is_missed(NEW.reason)) EXECUTE FUNCTION cicada_signal_skip();

CREATE OR REPLACE FUNCTION cicada_signal_problem() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, detail)
    SELECT NEW.schedule_id, CASE WHEN NEW.problem IS NULL THEN 'valid' ELSE 'invalid' END,
        NEW.server_id, NEW.problem
    FROM schedules WHERE schedule_id = NEW.schedule_id AND (is_enabled <> 0 OR NEW.problem IS NULL);
    RETURN NULL;
END $$;

CREATE TRIGGER signal_problem AFTER UPDATE OF problem ON schedule_cursors FOR EACH ROW
    WHEN (
        NEW.problem IS DISTINCT FROM OLD.problem
        OR NEW.problem IS NOT NULL AND OLD.due_at = cicada_edited_mark()
    )
    EXECUTE FUNCTION cicada_signal_problem();
