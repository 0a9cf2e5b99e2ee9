-- The fleet's watch for what leaves no signal: silent nodes, slow runs and some recoveries.

CREATE OR REPLACE FUNCTION cicada_look_for_silence() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_note_silence(node) FROM (
        SELECT node FROM cicada_silent_nodes() WHERE NOT EXISTS (
            SELECT FROM alert_states WHERE schedule_id = '' AND slot = node AND recovered_at IS NULL
            OFFSET 0
        ) LIMIT 50
    ) unreported;
    -- Ticks that are long overdue, although their node is alive or they are tasks and need no node.
    PERFORM cicada_note_trouble(schedule_id, slot, 'missed', server_id, format(
        'It was due at %s UTC, and nothing has claimed it',
        date_trunc('second', due_at AT TIME ZONE 'UTC')
    ))
    FROM (
        SELECT c.* FROM (
            SELECT own.* FROM agents a JOIN servers v USING (server_id), LATERAL (
                SELECT * FROM schedule_cursors
                WHERE server_id = a.server_id AND due_at > cicada_edited_mark()
                    AND due_at < a.last_seen - interval '5 min'
                OFFSET 0
            ) own
            WHERE v.is_enabled = 1 AND NOT v.is_wise AND a.last_seen > now() - cicada_silence()
            UNION ALL
            SELECT * FROM schedule_cursors
            WHERE task_type IS NOT NULL AND due_at > cicada_edited_mark()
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

-- Deletes old alerts and their bookkeeping. It runs in fleets with no channel too, so that nothing
-- grows for ever.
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

CREATE TRIGGER watch_for_alerts AFTER UPDATE ON fleet_watch
    FOR EACH ROW EXECUTE FUNCTION cicada_watch_for_alerts();
