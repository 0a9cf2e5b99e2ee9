-- From waiting runs to running ones.

-- The runs that wait on a node and that nobody has put on hold.
CREATE OR REPLACE FUNCTION cicada_waiting(node integer, only_exec boolean)
RETURNS SETOF active_runs LANGUAGE sql STABLE AS $$
    SELECT * FROM active_runs r
    WHERE r.server_id = node AND r.started_at IS NULL AND (
        r.origin = 'exec'
        OR NOT only_exec AND (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
    )
$$;

-- Those that may start now, in order: the oldest of each free slot, and the next of each idle chain.
CREATE OR REPLACE FUNCTION cicada_startable(node integer, only_exec boolean, room integer)
RETURNS varchar[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH first_in_slot AS (
            SELECT DISTINCT ON (w.schedule_id, w.slot) w.*,
                (SELECT schedule_order FROM schedules WHERE schedule_id = w.schedule_id) AS place
            FROM cicada_waiting(node, only_exec) w
            WHERE w.not_before <= now()
                AND NOT EXISTS (
                    SELECT FROM active_runs r
                    WHERE (r.schedule_id, r.slot) = (w.schedule_id, w.slot)
                        AND r.started_at IS NOT NULL
                    OFFSET 0  -- One index probe a row, whatever the statistics say.
                )
                AND (w.chain IS NULL OR NOT EXISTS (
                    SELECT FROM active_runs r WHERE r.chain = w.chain AND r.started_at IS NOT NULL
                    OFFSET 0
                ))
            ORDER BY w.schedule_id, w.slot, w.not_before, w.scheduled_for
        ), next_in_chain AS (
            SELECT DISTINCT ON (coalesce(chain::text, run_id)) * FROM first_in_slot
            ORDER BY coalesce(chain::text, run_id), place, schedule_id
        )
        SELECT run_id FROM next_in_chain ORDER BY place, not_before, schedule_id LIMIT room
    );
END $$;

-- Gives each its slot and its row in the log. Returns how many runs it dealt with.
CREATE OR REPLACE FUNCTION cicada_start(
    node integer, key text, boot text, only_exec boolean, room integer
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    run record;
    handled integer := 0;
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    FOR run IN
        SELECT r.*, s.*, r.origin IN ('tick', 'flag') AS serves_flag
        FROM unnest(cicada_startable(node, only_exec, room)) AS chosen (id)
        CROSS JOIN LATERAL (
            SELECT * FROM active_runs
            WHERE run_id = chosen.id AND started_at IS NULL AND server_id = node
            FOR UPDATE SKIP LOCKED
        ) r
        -- A schedule that somebody is editing waits for the edit, and holds up no other.
        LEFT JOIN LATERAL (
            SELECT exec_command, parameters AS usual_parameters, adhoc_parameters, adhoc_execute
            FROM schedules WHERE schedule_id = r.schedule_id
            FOR NO KEY UPDATE SKIP LOCKED
        ) s ON true
    LOOP
        IF run.exec_command IS NULL THEN
            CONTINUE WHEN EXISTS (SELECT FROM schedules WHERE schedule_id = run.schedule_id);
        END IF;
        handled := handled + 1;
        IF run.exec_command IS NULL OR run.origin = 'flag' AND run.adhoc_execute <> 1 THEN
            PERFORM cicada_withdraw(ARRAY[run.run_id], 'changed');
            CONTINUE;
        END IF;

        -- Another node may have taken the slot since the choice was made.
        UPDATE active_runs SET
            started_at = clock_timestamp(), boot_id = boot, command = run.exec_command,
            parameters = coalesce(run.parameters, run.adhoc_parameters, run.usual_parameters)
        WHERE run_id = run.run_id AND NOT EXISTS (
            SELECT FROM active_runs
            WHERE (schedule_id, slot) = (run.schedule_id, run.slot) AND started_at IS NOT NULL
        );
        CONTINUE WHEN NOT FOUND;

        INSERT INTO schedule_log (
            schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for,
            attempt
        ) VALUES (
            run.run_id, node, run.schedule_id,
            concat_ws(
                ' ', run.exec_command,
                nullif(coalesce(run.parameters, run.adhoc_parameters, run.usual_parameters), '')
            ),
            clock_timestamp(), run.scheduled_for, run.attempt
        );
        UPDATE schedules SET
            is_running = 1,
            adhoc_execute = CASE WHEN run.serves_flag THEN 0 ELSE adhoc_execute END,
            adhoc_parameters = CASE WHEN run.parameters IS NOT NULL THEN adhoc_parameters END
        WHERE schedule_id = run.schedule_id;
    END LOOP;
    RETURN handled;
END $$;
