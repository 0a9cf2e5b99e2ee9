-- Lowering is_running and abort_running once the runs that they stood for have ended.

-- Lowers the flags of these schedules if no run calls for them. The flags only mirror
-- `active_runs`, so a locked row is passed over, and put right in a later round.
CREATE OR REPLACE FUNCTION cicada_reset_flags(schedule_ids varchar[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    held varchar[] := ARRAY(
        SELECT s.schedule_id FROM (SELECT DISTINCT unnest(schedule_ids)) AS given (id)
        CROSS JOIN LATERAL (
            -- A row that needs no change is not locked, as that would hold up other nodes' starts.
            SELECT schedule_id FROM schedules
            WHERE schedule_id = given.id AND CASE
                WHEN abort_running = 1 THEN true
                WHEN is_running = 1 THEN NOT EXISTS (
                    SELECT FROM active_runs WHERE schedule_id = given.id AND stage = 'going'
                )
            END
            FOR NO KEY UPDATE SKIP LOCKED
        ) s
    );
BEGIN
    -- Each row is updated only once. A second update would check the row's foreign key, and so wait
    -- if somebody has locked its server.
    WITH facts AS MATERIALIZED (
        SELECT id, has_run, s.is_running, s.abort_running = 1 AND NOT has_abort AS lowers_abort
        FROM unnest(held) AS given (id)
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = given.id OFFSET 0) s
        CROSS JOIN LATERAL (
            SELECT count(*) > 0 AS has_run,
                count(*) FILTER (WHERE stop_cause = 'aborted') > 0 AS has_abort
            FROM active_runs WHERE schedule_id = given.id AND stage = 'going'
        ) runs
    ), lowered AS (
        UPDATE schedules SET abort_running = 0, is_running = has_run::integer
        FROM facts WHERE schedule_id = ANY (ARRAY[id]) AND lowers_abort
    )
    UPDATE schedules SET is_running = 0 WHERE schedule_id = ANY (ARRAY(
        SELECT id FROM facts WHERE is_running = 1 AND NOT has_run AND NOT lowers_abort
    ));
    RETURN cardinality(held);
END $$;

-- The node's schedules whose flags are up with no run behind them. `with_shared` adds the schedules
-- of pools and workers.
CREATE OR REPLACE FUNCTION cicada_stale_flags(node integer, with_shared boolean DEFAULT true)
RETURNS varchar[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT schedule_id FROM schedules s
        WHERE coalesce(server_id, 0) = ANY (ARRAY[node, CASE WHEN with_shared THEN 0 END]) AND (
            is_running = 1 AND NOT EXISTS (
                SELECT FROM active_runs WHERE schedule_id = s.schedule_id AND stage = 'going' OFFSET 0
            )
            OR abort_running = 1 AND NOT EXISTS (
                SELECT FROM active_runs
                WHERE schedule_id = s.schedule_id AND stage = 'going' AND stop_cause = 'aborted'
                OFFSET 0
            )
        )
    );
END $$;
