-- One-off commands, and requests that expire. A one-off command is a request in each node's slot, as with
-- run_on=all, under an id that no schedule has. Its runs carry their own command and options.

-- `core/runs.py` has the same pattern.
CREATE OR REPLACE FUNCTION cicada_is_one_off(id varchar) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT starts_with(id, 'command:') AND id ~ '^command:[0-9a-f]{16}$'
$$;

CREATE OR REPLACE FUNCTION cicada_refuse_one_off_id() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = format('Ids such as %L are kept for one-off commands', NEW.schedule_id);
END $$;

CREATE TRIGGER refuse_one_off_id BEFORE INSERT OR UPDATE OF schedule_id ON schedules
    FOR EACH ROW WHEN (cicada_is_one_off(NEW.schedule_id)) EXECUTE FUNCTION cicada_refuse_one_off_id();

-- A one-off command's options, as the node that starts it is given them.
CREATE OR REPLACE FUNCTION cicada_one_off_options(options json, node integer) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN options::jsonb || jsonb_build_object('node_teams', (
        SELECT teams FROM servers WHERE server_id = node AND options ->> 'team' IS NOT NULL
    ));
END $$;

-- Every node of a one-off command gets a row in the log, even if it never starts. One that may have
-- run is logged as lost, so that its node's report can still take the row over.
CREATE OR REPLACE FUNCTION cicada_log_unstarted(run active_runs, why text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ended_at timestamptz := least(run.expires_at, clock_timestamp());
BEGIN
    INSERT INTO schedule_log (
        schedule_log_id, server_id, schedule_id, team, full_command, requested_by, start_time, end_time,
        status, returncode, error_detail
    ) VALUES (
        run.run_id, run.server_id, run.schedule_id, run.options ->> 'team', run.command, run.requested_by,
        ended_at, ended_at,
        CASE why WHEN 'uncertain' THEN 'lost' ELSE 'aborted' END,
        CASE why WHEN 'uncertain' THEN 999 ELSE -15 END,
        CASE why WHEN 'uncertain' THEN 'The database went back, and this may have run' ELSE 'Not started: ' || CASE
            WHEN ended_at = run.expires_at THEN 'it expired before its node took it'
            WHEN why = 'failure' THEN 'the roll stopped at a failure'
            WHEN why = 'stalled' THEN 'the roll had stood still for over 10 minutes'
            WHEN why = 'restored' THEN 'the database went back, which stopped the roll'
            WHEN why = 'server_disabled' THEN 'its node was deleted'
            ELSE 'it was aborted'
        END END
    )
    ON CONFLICT DO NOTHING;
END $$;

-- The runs whose turn has yet to come, in order.
CREATE OR REPLACE FUNCTION cicada_runs_to_come(roll rolls) RETURNS SETOF active_runs LANGUAGE plpgsql STABLE AS $$
DECLARE
    run active_runs;
BEGIN
    SELECT roll.command_id, roll.command, roll.options, roll.requested_by
    INTO run.schedule_id, run.command, run.options, run.requested_by;
    FOR run.run_id, run.server_id IN SELECT * FROM unnest(roll.run_ids, roll.server_ids) LOOP
        RETURN NEXT run;
    END LOOP;
END $$;

-- Calls off the nodes that have not started. The caller has locked the roll.
CREATE OR REPLACE FUNCTION cicada_end_roll(roll rolls, why text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_log_unstarted(run, CASE
        WHEN why = 'restored' AND run.server_id IN (SELECT server_id FROM cicada_unknown_nodes(cicada_latest_rewind()))
        THEN 'uncertain' ELSE why
    END)
    FROM cicada_runs_to_come(roll) run;
    PERFORM cicada_withdraw(
        ARRAY(
            SELECT run_id FROM active_runs WHERE schedule_id = roll.command_id AND started_at IS NULL
            FOR UPDATE SKIP LOCKED
        ),
        why
    );
    DELETE FROM rolls WHERE command_id = roll.command_id;
END $$;

-- Withdraws what has expired of a schedule's or a one-off command's runs, and takes a roll as far as it
-- can go. Each of a roll's results calls this. So does the watch, for what was locked or has no result.
CREATE OR REPLACE FUNCTION cicada_tend_requests(id varchar) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    roll rolls;
    going integer;
    lost integer;
    room integer;
BEGIN
    -- Until the nodes have reported, what seems to wait may have run. But what is asked for during the hold
    -- has not, and gets its turn at once, so that its expiry counts from then.
    IF cicada_is_held() AND NOT EXISTS (
        SELECT FROM rolls WHERE command_id = id AND asked_at > (cicada_latest_rewind()).noticed_at
    ) THEN
        RETURN;
    END IF;
    PERFORM cicada_withdraw(
        ARRAY(
            SELECT run_id FROM active_runs
            WHERE schedule_id = id AND started_at IS NULL AND expires_at <= clock_timestamp()
            FOR UPDATE SKIP LOCKED
        ),
        'expired'
    );
    SELECT * INTO roll FROM rolls WHERE command_id = id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- This is read before the log, so that a failure which frees a place is seen below.
    SELECT count(*), count(*) FILTER (WHERE run_id IN (SELECT cicada_lost_runs())) INTO going, lost
    FROM active_runs WHERE schedule_id = id;
    room := greatest(roll.at_once - going + lost, 0);

    IF (cicada_latest_rewind()).noticed_at > roll.asked_at THEN
        PERFORM cicada_end_roll(roll, 'restored');  -- An abort may be among what was lost.
    ELSIF roll.stop_on_failure AND (lost > 0 OR EXISTS (
        SELECT FROM schedule_log WHERE schedule_id = id AND status NOT IN ('running', 'succeeded')
    )) THEN
        PERFORM cicada_end_roll(roll, 'failure');
    ELSIF room > 0 AND roll.run_ids <> '{}' AND now() - interval '10 min' > (
        SELECT greatest(max(end_time), roll.asked_at) FROM schedule_log WHERE schedule_id = id
    ) THEN
        PERFORM cicada_end_roll(roll, 'stalled');  -- After an outage, nobody expects it any more.
    ELSE
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, origin, start_order, command, options, requested_by, expires_at
        )
        SELECT run_id, id, server_id, server_id, 'request', 1, command, options, requested_by,
            clock_timestamp() + roll.expires_in
        FROM cicada_runs_to_come(roll) LIMIT room
        ON CONFLICT DO NOTHING;
        -- A node that has left the fleet since the roll began is not waited for.
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM unnest(roll.run_ids[:room], roll.server_ids[:room]) AS turn (run_id, node)
                WHERE NOT EXISTS (SELECT FROM servers WHERE server_id = node)
            ),
            'server_disabled'
        );
        PERFORM cicada_wake(node) FROM unnest(roll.server_ids[:room]) AS node;
        UPDATE rolls SET server_ids = server_ids[room + 1:], run_ids = run_ids[room + 1:]
        WHERE command_id = id AND room > 0;
        DELETE FROM rolls WHERE command_id = id AND run_ids = '{}' AND NOT (
            stop_on_failure AND EXISTS (SELECT FROM active_runs WHERE schedule_id = id AND started_at IS NULL)
        );
    END IF;
END $$;

-- Enters a one-off command for these nodes, or for those of them that admit its team.
CREATE OR REPLACE FUNCTION cicada_request_one_off(
    id varchar, line varchar, its_options json, nodes integer[], expiry interval, most integer, stops boolean
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO rolls (
        command_id, command, options, team, requested_by, expires_in, at_once, stop_on_failure, server_ids, run_ids
    )
    SELECT id, line, its_options, its_options ->> 'team', cicada_actor(), expiry, most, stops,
        array_agg(node ORDER BY place), array_agg(gen_random_uuid()::varchar)
    FROM unnest(nodes) WITH ORDINALITY AS given (node, place)
    WHERE cicada_admits_team(node, its_options ->> 'team');
    PERFORM cicada_tend_requests(id);
END $$;

-- Calls off the nodes that have not started, and unless `only_waiting` stops the others.
CREATE OR REPLACE FUNCTION cicada_abort_one_off(id varchar, only_waiting boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    roll rolls;
BEGIN
    SELECT * INTO roll FROM rolls WHERE command_id = id FOR UPDATE;
    PERFORM cicada_end_roll(roll, 'aborted') WHERE FOUND;
    PERFORM cicada_abort_run(run_id, only_waiting) FROM active_runs WHERE schedule_id = id;
END $$;
