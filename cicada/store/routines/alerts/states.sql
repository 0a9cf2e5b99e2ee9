-- From signals to troubles and recoveries, and what is to be said of each.

-- Takes the lock on alerts if it is free. Its holder may change states and add to the outbox, until
-- its transaction ends.
CREATE OR REPLACE FUNCTION cicada_holds_alerts() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_try_advisory_xact_lock(hashtext('cicada alerts'), 0)
$$;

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

-- Tells this database from every other, and from a restored copy, which has the same fleet_id. A
-- standby that is promoted keeps it.
CREATE OR REPLACE FUNCTION cicada_database_mark() RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    server bigint;
BEGIN
    IF has_function_privilege('pg_control_system()', 'EXECUTE') THEN
        server := (pg_control_system()).system_identifier;
    END IF;
    RETURN (
        SELECT left(encode(sha256(concat_ws(' ', fleet_id, server, tableoid)::bytea), 'hex'), 16)
        FROM cicada_schema
    );
END $$;

-- Adds an alert about this state to the outbox. A pager keeps one incident for each subject,
-- whichever fleet sent it, so the subject includes the database's mark.
CREATE OR REPLACE FUNCTION cicada_post_alert(state alert_states, in_phase text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    this_subject text := concat_ws(
        ' ',
        CASE WHEN state.has_bare_subject_in IS DISTINCT FROM 'alert_states'::regclass::oid
            THEN cicada_database_mark()
        END,
        state.topic, state.slot, state.schedule_id
    );
    concerned text[] := ARRAY[state.schedule_id];
BEGIN
    IF state.schedule_id = '' THEN
        -- The channels that heard of a node's silence also hear of its end, even if its schedules
        -- have moved since.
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

-- Posts the alert that a state is due for. If the state is muted, that is put off until the mute
-- ends.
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
        -- These three troubles go on by themselves, so they get reminders. The others get one only
        -- by happening again.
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
        -- This is for the channels whose filters matched none of the earlier causes.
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
        -- A schedule that keeps failing again must stay well for a while before its recovery is
        -- told, or it would alert without end.
        tell_at = now() + CASE WHEN relapses >= 2 THEN interval '10 min' ELSE '0' END,
        -- Nobody was told of a trouble that began and ended within a mute.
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

-- The enabled nodes that have stopped making passes. Wise's agent never checks in, so its nodes are
-- left out.
CREATE OR REPLACE FUNCTION cicada_silent_nodes() RETURNS TABLE (node integer, seen_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT server_id, last_seen FROM agents JOIN servers USING (server_id)
    WHERE is_enabled = 1 AND NOT is_wise AND last_seen < now() - cicada_silence()
$$;

-- Raises the alert for a node if it is silent, and returns whether it is. That one alert stands for
-- all the runs that are lost or missed there.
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

-- Turns signals into states, and posts the alerts that are due. It does a bounded amount of work,
-- since the agent that calls it has jobs to start.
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
