-- From waiting runs to running ones.
--
-- Here and in the other routines, OFFSET 0 keeps a subquery as it is written: one probe of one
-- index for each row, whatever the statistics say.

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
                    OFFSET 0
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
    chosen varchar[];
    held varchar[];
    void varchar[];
    handled integer;
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    chosen := cicada_startable(node, only_exec, room);
    -- A schedule that somebody is editing waits for the edit, and holds up no other.
    SELECT
        array_agg(r.run_id) FILTER (
            WHERE s.adhoc_execute = 1 OR r.origin <> 'flag' AND s.adhoc_execute IS NOT NULL
        ),
        array_agg(r.run_id) FILTER (WHERE CASE
            WHEN s.adhoc_execute IS NOT NULL THEN r.origin = 'flag' AND s.adhoc_execute <> 1
            ELSE NOT EXISTS (SELECT FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0)
        END)
    INTO held, void
    FROM unnest(chosen) AS given (id)
    CROSS JOIN LATERAL (
        SELECT * FROM active_runs WHERE run_id = given.id OFFSET 0 FOR UPDATE SKIP LOCKED
    ) r
    LEFT JOIN LATERAL (
        SELECT adhoc_execute FROM schedules WHERE schedule_id = r.schedule_id
        FOR NO KEY UPDATE SKIP LOCKED
    ) s ON true
    WHERE r.started_at IS NULL AND r.server_id = node;

    WITH started AS (
        UPDATE active_runs a SET
            started_at = clock_timestamp(), boot_id = boot, command = s.exec_command,
            parameters = coalesce(r.parameters, s.adhoc_parameters, s.parameters)
        FROM unnest(held) AS given (id)
        CROSS JOIN LATERAL (SELECT * FROM active_runs WHERE run_id = given.id OFFSET 0) r
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0) s
        -- Another node may have taken the slot since the choice was made.
        WHERE a.run_id = r.run_id AND NOT EXISTS (
            SELECT FROM active_runs
            WHERE (schedule_id, slot) = (r.schedule_id, r.slot) AND started_at IS NOT NULL OFFSET 0
        )
        RETURNING a.*, r.parameters AS own_parameters,
            concat_ws(' ', a.command, nullif(a.parameters, '')) AS line
    ), logged AS (
        INSERT INTO schedule_log (
            schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for,
            attempt
        )
        SELECT run_id, node, schedule_id, line, started_at, scheduled_for, attempt FROM started
    )
    UPDATE schedules s SET
        is_running = 1,
        adhoc_execute = CASE WHEN r.origin IN ('tick', 'flag') THEN 0 ELSE adhoc_execute END,
        adhoc_parameters = CASE WHEN r.own_parameters IS NOT NULL THEN adhoc_parameters END
    FROM started r WHERE s.schedule_id = r.schedule_id;
    GET DIAGNOSTICS handled = ROW_COUNT;
    RETURN handled + cicada_withdraw(void, 'changed');
END $$;
