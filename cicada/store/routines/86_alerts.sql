-- Noticing trouble, and deciding what to say about it. Delivery is in the next file.

-- Whoever has this may change states and add to the outbox, until its transaction ends.
CREATE OR REPLACE FUNCTION cicada_holds_alerts() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_try_advisory_xact_lock(hashtext('cicada alerts'), 0)
$$;

CREATE OR REPLACE FUNCTION cicada_signal_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.status = 'succeeded' THEN
        IF NOT EXISTS (
            SELECT FROM alert_states WHERE schedule_id = NEW.schedule_id AND recovered_at IS NULL
        ) AND NOT EXISTS (SELECT FROM alert_signals WHERE schedule_id = NEW.schedule_id) THEN
            RETURN NULL;
        END IF;
    ELSIF EXISTS (
        SELECT FROM active_runs WHERE run_id = cicada_next_attempt_id(NEW.schedule_log_id)
    ) THEN
        RETURN NULL;  -- Only the last attempt counts.
    ELSIF cicada_is_wises(NEW) THEN
        RETURN NULL;  -- Wise's agent tells of its own failures.
    END IF;
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    VALUES (
        NEW.schedule_id, NEW.status, NEW.server_id, NEW.schedule_log_id, NEW.returncode,
        NEW.error_detail
    );
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS signal_end ON schedule_log;
CREATE TRIGGER signal_end AFTER UPDATE ON schedule_log FOR EACH ROW
    WHEN (
        NEW.status <> OLD.status AND NEW.end_time > now() - interval '7 days' AND (
            NEW.status IN ('succeeded', 'failed', 'timed_out', 'lost')
            -- By somebody's wish, and not by overlap=replace.
            OR NEW.status = 'aborted' AND NEW.error_detail = 'Cicada abort_running'
        )
    )
    EXECUTE FUNCTION cicada_signal_run();
-- History that is loaded in bulk is not news.
DROP TRIGGER IF EXISTS signal_entry ON schedule_log;
CREATE TRIGGER signal_entry AFTER INSERT ON schedule_log FOR EACH ROW
    WHEN (
        NEW.status IN ('succeeded', 'failed', 'timed_out', 'lost')
        AND NEW.end_time > now() - interval '1 day'
    )
    EXECUTE FUNCTION cicada_signal_run();

-- A retry that is withdrawn makes the attempt before it the last.
CREATE OR REPLACE FUNCTION cicada_signal_withdrawn_retry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    SELECT schedule_id, status, server_id, schedule_log_id, returncode, error_detail
    FROM (
        -- Not if it has run since: the newer result stands.
        SELECT * FROM schedule_log
        WHERE schedule_id = OLD.schedule_id AND OLD.slot IN (0, server_id)
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ) latest
    WHERE cicada_next_attempt_id(schedule_log_id) = OLD.run_id AND status IN ('failed', 'timed_out')
        AND EXISTS (SELECT FROM schedules WHERE schedule_id = OLD.schedule_id);
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS signal_withdrawn_retry ON active_runs;
CREATE TRIGGER signal_withdrawn_retry AFTER DELETE ON active_runs FOR EACH ROW
    WHEN (OLD.started_at IS NULL AND OLD.retries_used > 0)
    EXECUTE FUNCTION cicada_signal_withdrawn_retry();

CREATE OR REPLACE FUNCTION cicada_signal_skip() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, last_tick, detail)
    VALUES (NEW.schedule_id, 'missed', NEW.server_id, NEW.last_tick, format(
        '%s did not run, up to the one at %s UTC: %s',
        CASE NEW.tick_count WHEN 1 THEN '1 tick' ELSE NEW.tick_count || ' ticks' END,
        date_trunc('second', NEW.last_tick AT TIME ZONE 'UTC'),
        CASE NEW.reason WHEN 'late' THEN 'nothing claimed them in time'
            ELSE 'the pool has no live node'
        END
    ));
    RETURN NULL;
END $$;

-- The other reasons are somebody's wish, or have alerts of their own.
DROP TRIGGER IF EXISTS signal_skip ON skipped_ticks;
CREATE TRIGGER signal_skip AFTER INSERT OR UPDATE OF tick_count ON skipped_ticks FOR EACH ROW
    WHEN (NEW.reason IN ('late', 'no_live_node')) EXECUTE FUNCTION cicada_signal_skip();

CREATE OR REPLACE FUNCTION cicada_signal_problem() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, detail)
    SELECT NEW.schedule_id, CASE WHEN NEW.problem IS NULL THEN 'valid' ELSE 'invalid' END,
        NEW.server_id, NEW.problem
    FROM schedules WHERE schedule_id = NEW.schedule_id AND (is_enabled <> 0 OR NEW.problem IS NULL);
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS signal_problem ON schedule_cursors;
CREATE TRIGGER signal_problem AFTER UPDATE OF problem ON schedule_cursors FOR EACH ROW
    WHEN (
        NEW.problem IS DISTINCT FROM OLD.problem
        OR NEW.problem IS NOT NULL AND OLD.due_at = '-infinity'
    )
    EXECUTE FUNCTION cicada_signal_problem();

CREATE OR REPLACE FUNCTION cicada_muted_until(state alert_states) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max(muted_until) FROM alert_mutes m
        WHERE muted_until > now()
            AND (m.schedule_ids IS NULL OR state.schedule_id = ANY (m.schedule_ids))
            AND (m.server_id IS NULL OR m.server_id = state.server_id)
            AND (m.tags IS NULL
                OR m.tags <@ (SELECT tags FROM schedules WHERE schedule_id = state.schedule_id))
    );
END $$;

-- The schedules that can't run while this node is silent.
CREATE OR REPLACE FUNCTION cicada_stranded_by(node integer) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    node_tags text[] := (SELECT tags FROM servers WHERE server_id = node);
BEGIN
    RETURN ARRAY(
        SELECT schedule_id FROM schedule_cursors
        WHERE server_id = node AND is_in_use AND ticks_from IS NOT NULL
        UNION SELECT schedule_id FROM active_runs WHERE server_id = node AND started_at IS NOT NULL
        UNION SELECT unnest(ids) FROM (
            SELECT pool, array_agg(schedule_id) AS ids FROM schedule_cursors
            WHERE node_tags <> '{}' AND server_id IS NULL AND pool IS NOT NULL AND pool <@ node_tags
                AND is_in_use AND ticks_from IS NOT NULL
            GROUP BY pool OFFSET 0
        ) pools
        WHERE NOT EXISTS (SELECT FROM live_servers WHERE tags @> pool)
        ORDER BY 1
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_post_alert(state alert_states, in_phase text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    this_subject text := concat_ws(' ', state.topic, state.slot, state.schedule_id);
    concerned text[] := ARRAY[state.schedule_id];
BEGIN
    IF state.schedule_id = '' THEN
        -- Whoever heard of the silence hears of its end, though the schedules have moved since.
        concerned := coalesce(
            (
                SELECT schedule_ids FROM alerts
                WHERE in_phase = 'recovered' AND created_at = state.told_at
                    AND subject = this_subject LIMIT 1
            ),
            cicada_stranded_by(state.slot)
        );
    END IF;
    INSERT INTO alerts (
        phase, event, causes, subject, schedule_id, server_id, hostname, run_id, returncode, detail,
        since, times, schedule_ids, tags
    ) VALUES (
        in_phase, state.event, state.causes, this_subject, nullif(state.schedule_id, ''),
        state.server_id, (SELECT hostname FROM servers WHERE server_id = state.server_id),
        state.run_id, state.returncode, left(state.detail, 1000), state.since, state.times,
        concerned,
        ARRAY(
            SELECT DISTINCT tag FROM schedules s, unnest(s.tags) AS tag
            WHERE s.schedule_id = ANY (concerned::varchar[]) AND tag IS NOT NULL
        )
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_reminder_gap(tellings integer) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$
    SELECT interval '1 hour' * CASE tellings WHEN 1 THEN 1 WHEN 2 THEN 4 ELSE 12 END
$$;

-- Says what is due to be said of a state, or puts that off to the end of its mute.
CREATE OR REPLACE FUNCTION cicada_tell(state alert_states) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    mute_end timestamptz := cicada_muted_until(state);
BEGIN
    IF mute_end IS NOT NULL THEN
        UPDATE alert_states SET tell_at = mute_end
        WHERE (schedule_id, slot, topic) = (state.schedule_id, state.slot, state.topic);
        RETURN;
    END IF;
    PERFORM cicada_post_alert(state, CASE
        WHEN state.recovered_at IS NOT NULL THEN 'recovered'
        WHEN state.tellings = 0 THEN 'raised'
        ELSE 'reminder'
    END);
    UPDATE alert_states SET
        tellings = tellings + 1, told_at = now(), is_closed = recovered_at IS NOT NULL,
        -- These last by themselves. The others earn a reminder by happening again.
        tell_at = CASE WHEN recovered_at IS NULL AND topic IN ('node_silent', 'invalid', 'slow')
            THEN now() + cicada_reminder_gap(tellings + 1)
        END
    WHERE (schedule_id, slot, topic) = (state.schedule_id, state.slot, state.topic);
END $$;

CREATE OR REPLACE FUNCTION cicada_note_trouble(
    schedule varchar, in_slot integer, what text, node integer, why text,
    run varchar DEFAULT NULL, code integer DEFAULT NULL, also text[] DEFAULT '{}'
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    about text := CASE WHEN what IN ('failed', 'timed_out', 'lost') THEN 'run' ELSE what END;
    cause text := concat_ws(':', what, code);
    state alert_states;
    is_new_cause boolean;
BEGIN
    DELETE FROM alert_states
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about) AND is_closed
    RETURNING * INTO state;
    INSERT INTO alert_states (schedule_id, slot, topic, event, causes, relapses)
    VALUES (schedule, in_slot, about, what, also, coalesce(state.relapses + 1, 0))
    ON CONFLICT DO NOTHING;
    SELECT cause <> ALL (causes) AND cardinality(causes) < 300 INTO is_new_cause
    FROM alert_states WHERE (schedule_id, slot, topic) = (schedule, in_slot, about);
    UPDATE alert_states SET
        event = what, server_id = node, run_id = run, returncode = code, detail = why,
        causes = CASE WHEN is_new_cause THEN causes || cause ELSE causes END,
        times = times + 1, recovered_at = NULL,
        tell_at = coalesce(told_at + cicada_reminder_gap(tellings), now())
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about)
    RETURNING * INTO state;
    IF state.tell_at <= now() THEN
        PERFORM cicada_tell(state);
    ELSIF is_new_cause AND cicada_muted_until(state) IS NULL THEN
        -- For the channels that wanted none of its earlier causes.
        PERFORM cicada_post_alert(state, 'changed');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cicada_note_recovery(
    schedule varchar, in_slot integer, about text, why text DEFAULT NULL, run varchar DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    state alert_states;
BEGIN
    UPDATE alert_states SET
        recovered_at = now(), detail = why, run_id = coalesce(run, run_id), returncode = NULL,
        -- What keeps relapsing has to stay well for a while, or it would never be quiet.
        tell_at = now() + CASE WHEN relapses >= 2 THEN interval '10 min' ELSE '0' END,
        -- It came and went within a mute.
        is_closed = tellings = 0
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about) AND recovered_at IS NULL
    RETURNING * INTO state;
    IF state.is_closed THEN
        UPDATE alert_states SET tell_at = NULL, told_at = now()
        WHERE (schedule_id, slot, topic) = (schedule, in_slot, about);
    ELSIF state.tell_at <= now() THEN
        PERFORM cicada_tell(state);
    END IF;
END $$;

-- Wise's agent never checks in.
CREATE OR REPLACE FUNCTION cicada_silent_nodes() RETURNS TABLE (node integer, seen_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT server_id, last_seen FROM agents JOIN servers USING (server_id)
    WHERE is_enabled = 1 AND NOT is_wise AND last_seen < now() - interval '180 s'
$$;

-- True if the node is silent. Its one alert stands for all that is lost or missed there.
CREATE OR REPLACE FUNCTION cicada_note_silence(id integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    last_pass timestamptz := (SELECT seen_at FROM cicada_silent_nodes() WHERE node = id);
    going text[];
BEGIN
    IF last_pass IS NOT NULL AND NOT EXISTS (
        SELECT FROM alert_states WHERE schedule_id = '' AND slot = id AND recovered_at IS NULL
    ) THEN
        going := ARRAY(
            SELECT DISTINCT schedule_id FROM active_runs
            WHERE server_id = id AND started_at IS NOT NULL ORDER BY 1 LIMIT 10
        );
        PERFORM cicada_note_trouble(
            '', id, 'node_silent', id,
            format(
                'Its last pass was at %s UTC', date_trunc('second', last_pass AT TIME ZONE 'UTC')
            ) || coalesce(
                '. Its lost runs include ' || nullif(array_to_string(going, ', '), ''), ''
            ),
            also => CASE WHEN going = '{}' THEN '{missed}' ELSE '{missed,lost}' END::text[]
        );
    END IF;
    RETURN last_pass IS NOT NULL;
END $$;

-- Whether a silent node's alert has already said that these ticks would be missed.
CREATE OR REPLACE FUNCTION cicada_silence_explains(signal alert_signals) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM alert_states
        WHERE schedule_id = '' AND slot = signal.server_id
            AND (recovered_at < signal.last_tick) IS NOT TRUE
    ) OR signal.server_id IS NULL AND EXISTS (
        SELECT FROM alert_states a JOIN servers v ON v.server_id = a.slot
        WHERE a.schedule_id = '' AND (a.recovered_at < signal.last_tick) IS NOT TRUE
            AND v.tags @> (SELECT server_tags FROM schedules WHERE schedule_id = signal.schedule_id)
    );
END $$;

-- An abort is no trouble that lasts, so it has no stored state, no reminder and no recovery.
CREATE OR REPLACE FUNCTION cicada_note_abort(signal alert_signals) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    state alert_states;
BEGIN
    SELECT signal.schedule_id, signal.server_id, signal.run_id, signal.returncode, 'aborted',
        'aborted', ARRAY[concat_ws(':', 'aborted', signal.returncode)], now(), 1
    INTO state.schedule_id, state.server_id, state.run_id, state.returncode, state.topic,
        state.event, state.causes, state.since, state.times;
    PERFORM cicada_post_alert(state, 'raised') WHERE cicada_muted_until(state) IS NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_take_signal(signal alert_signals) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id varchar := signal.schedule_id;
    -- With run_on=all, one node's success does not mend another's failure.
    in_slot integer := coalesce((
        SELECT slot FROM schedule_cursors
        WHERE schedule_id = id AND slot = signal.server_id AND is_in_use
    ), 0);
BEGIN
    IF signal.event = 'aborted' THEN
        PERFORM cicada_note_abort(signal);
    ELSIF signal.event = 'succeeded' THEN
        PERFORM cicada_note_recovery(id, in_slot, about, NULL, signal.run_id)
        FROM unnest(ARRAY['run', 'missed']) AS about;
    ELSIF signal.event = 'valid' THEN
        PERFORM cicada_note_recovery(id, 0, 'invalid');
    ELSIF signal.event = 'invalid' THEN
        PERFORM cicada_note_trouble(id, 0, 'invalid', signal.server_id, signal.detail);
    ELSIF NOT (CASE signal.event
        WHEN 'lost' THEN cicada_note_silence(signal.server_id)
        WHEN 'missed' THEN cicada_silence_explains(signal)
        ELSE false
    END) THEN
        PERFORM cicada_note_trouble(
            id, in_slot, signal.event, signal.server_id, signal.detail, signal.run_id,
            signal.returncode
        );
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cicada_has_alert_news() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT min(signal_id) FROM alert_signals) IS NOT NULL
        OR EXISTS (SELECT FROM alert_states WHERE tell_at <= now());
END $$;

-- A bounded amount of work, since the agent that does it has jobs to start.
CREATE OR REPLACE FUNCTION cicada_take_alert_news() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    signal alert_signals;
    state alert_states;
BEGIN
    IF NOT cicada_has_alert_news() THEN
        RETURN;
    ELSIF NOT cicada_holds_alerts() THEN
        RETURN;
    END IF;
    FOR signal IN SELECT * FROM alert_signals ORDER BY signal_id LIMIT 300 LOOP
        DELETE FROM alert_signals WHERE signal_id = signal.signal_id;
        PERFORM cicada_take_signal(signal);
    END LOOP;
    FOR state IN SELECT * FROM alert_states WHERE tell_at <= now() ORDER BY tell_at LIMIT 300 LOOP
        PERFORM cicada_tell(state);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_look_for_silence() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_note_silence(node) FROM (
        SELECT node FROM cicada_silent_nodes() WHERE NOT EXISTS (
            SELECT FROM alert_states WHERE schedule_id = '' AND slot = node AND recovered_at IS NULL
            OFFSET 0
        ) LIMIT 50
    ) unreported;
    -- What has somebody to run it, or needs no node, and still nobody claims.
    PERFORM cicada_note_trouble(schedule_id, slot, 'missed', server_id, format(
        'It was due at %s UTC, and nothing has claimed it',
        date_trunc('second', due_at AT TIME ZONE 'UTC')
    ))
    FROM (
        SELECT c.* FROM (
            SELECT own.* FROM agents a JOIN servers v USING (server_id), LATERAL (
                SELECT * FROM schedule_cursors
                WHERE server_id = a.server_id AND due_at > '-infinity'
                    AND due_at < a.last_seen - interval '5 min'
                OFFSET 0
            ) own
            WHERE v.is_enabled = 1 AND NOT v.is_wise AND a.last_seen > now() - interval '180 s'
            UNION ALL
            SELECT * FROM schedule_cursors
            WHERE task_type IS NOT NULL AND due_at > '-infinity'
                AND due_at < now() - interval '5 min'
        ) c JOIN schedules s USING (schedule_id)
        WHERE NOT c.holds_back AND c.problem IS NULL AND s.is_enabled <> 0
            AND NOT cicada_is_paused(s.paused_at, s.paused_until)
            AND NOT EXISTS (
                SELECT FROM alert_states
                WHERE (schedule_id, slot, topic) = (c.schedule_id, c.slot, 'missed')
                    AND recovered_at IS NULL
                OFFSET 0
            )
        LIMIT 300
    ) overdue;
END $$;

CREATE OR REPLACE FUNCTION cicada_look_for_slow_runs() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_note_trouble(schedule_id, slot, 'slow', server_id, format(
        'It has run for %s, and usually takes %s',
        date_trunc('second', now() - started_at), date_trunc('second', usual)
    ), run_id)
    FROM (
        SELECT r.*, usual FROM (
            SELECT * FROM active_runs r
            WHERE started_at < now() - interval '5 min' AND NOT is_lost AND NOT EXISTS (
                SELECT FROM alert_states
                WHERE (schedule_id, slot, topic) = (r.schedule_id, r.slot, 'slow')
                    AND recovered_at IS NULL
                OFFSET 0
            )
            OFFSET 0
        ) r, LATERAL (
            SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY end_time - start_time) AS usual
            FROM (
                SELECT status, start_time, end_time FROM schedule_log
                WHERE schedule_id = ANY (ARRAY[r.schedule_id])
                ORDER BY schedule_id DESC, start_time DESC LIMIT 20
            ) latest
            WHERE status = 'succeeded' AND isfinite(start_time) AND isfinite(end_time)
            HAVING count(*) >= 3
        ) history
        WHERE now() - started_at > greatest(3 * usual, usual + interval '5 min')
        LIMIT 300
    ) slow;
END $$;

-- The recoveries that leave no signal.
CREATE OR REPLACE FUNCTION cicada_look_for_recoveries() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_note_recovery(schedule_id, slot, topic, why) FROM (
        SELECT a.schedule_id, a.slot, a.topic, CASE
            WHEN a.topic = 'node_silent' THEN CASE
                WHEN (SELECT is_enabled FROM servers WHERE server_id = a.slot) IS DISTINCT FROM 1
                    THEN 'It was disabled or deleted'
                WHEN NOT EXISTS (SELECT FROM cicada_silent_nodes() WHERE node = a.slot OFFSET 0)
                    THEN 'It has had a pass again'
            END
            WHEN s.schedule_id IS NULL THEN 'It was deleted'
            WHEN a.topic = 'invalid' AND s.is_enabled = 0 THEN 'It was disabled'
            WHEN a.topic = 'slow'
                AND NOT EXISTS (SELECT FROM active_runs WHERE run_id = a.run_id OFFSET 0)
                THEN 'The run has ended'
        END AS why
        FROM alert_states a LEFT JOIN LATERAL (
            SELECT schedule_id, is_enabled FROM schedules WHERE schedule_id = a.schedule_id OFFSET 0
        ) s ON true
        WHERE a.recovered_at IS NULL OFFSET 0
    ) open
    WHERE why IS NOT NULL;
END $$;

-- Also where nobody has a channel, so that nothing grows for ever.
CREATE OR REPLACE FUNCTION cicada_tidy_alerts() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sender record;
BEGIN
    DELETE FROM alert_states WHERE is_closed AND told_at < now() - interval '30 min';
    DELETE FROM alerts WHERE alert_id = ANY (ARRAY(
        SELECT alert_id FROM alerts WHERE created_at < now() - interval '7 days'
        LIMIT 10000 FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM alert_mutes WHERE muted_until < now();
    DELETE FROM alert_channels WHERE seen_at < now() - interval '7 days';
    DELETE FROM alert_senders WHERE seen_at < now() - interval '5 min';
    FOR sender IN
        SELECT server_id, place, row_number() OVER (ORDER BY place, server_id) - 1 AS new_place
        FROM alert_senders
    LOOP
        CONTINUE WHEN sender.place = sender.new_place;
        UPDATE alert_senders SET place = sender.new_place WHERE server_id = sender.server_id;
    END LOOP;
END $$;

-- Whoever has the fleet's watch does this too, with or without channels of its own.
CREATE OR REPLACE FUNCTION cicada_watch_for_alerts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_take_alert_news();
    IF NEW.chores_done_at > OLD.chores_done_at THEN
        IF cicada_holds_alerts() THEN
            -- After an outage, every node gets a whole pass of cron to report.
            IF now() > NEW.outage_ended_at + interval '75 s' THEN
                PERFORM cicada_look_for_silence();
                PERFORM cicada_look_for_slow_runs();
            END IF;
            PERFORM cicada_look_for_recoveries();
            PERFORM cicada_tidy_alerts();
        END IF;
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN NULL;  -- Somebody's lock on an alert must not stop the watch on leases.
END $$;

DROP TRIGGER IF EXISTS watch_for_alerts ON fleet_watch;
CREATE TRIGGER watch_for_alerts AFTER UPDATE ON fleet_watch
    FOR EACH ROW EXECUTE FUNCTION cicada_watch_for_alerts();
