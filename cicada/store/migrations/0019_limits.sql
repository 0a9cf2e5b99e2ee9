-- Limits that the whole fleet shares. Their holders are counted from `active_runs`.

CREATE TABLE limits (
    name text PRIMARY KEY CHECK (name ~ '^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,63}$'),
    max_runs integer NOT NULL CHECK (max_runs >= 1)
);
CREATE INDEX schedules_with_limits ON schedules USING gin (limits) WHERE limits IS NOT NULL;

-- While it waits, the limits that its schedule names. Once it has started, those that it holds.
ALTER TABLE active_runs ADD limits text[];

-- A run that needs limits gets its turn from the whole fleet, so it leaves the lines that nodes and
-- workers read. A generated column can only be changed by making it anew, with its indexes.
DROP VIEW IF EXISTS waiting_runs CASCADE;
ALTER TABLE active_runs DROP line;
ALTER TABLE active_runs ADD line text COLLATE "C" GENERATED ALWAYS AS (CASE
    WHEN started_at IS NOT NULL THEN NULL
    WHEN origin = 'exec' THEN 'exec'
    WHEN chain IS NOT NULL THEN 'chain ' || chain::text
    ELSE CASE WHEN limits IS NULL THEN '' ELSE 'limited ' END || CASE
        WHEN is_queued THEN 'queue ' || md5(origin || ' ' || slot::text || ' ' || schedule_id)
        ELSE 'common'
    END
END) STORED;
CREATE INDEX active_runs_by_server ON active_runs (server_id, line, start_order, turn, schedule_id)
    WHERE server_id IS NOT NULL;
CREATE INDEX active_runs_by_pool ON active_runs (pool, line, start_order, turn, schedule_id, open_at)
    WHERE pool IS NOT NULL AND line IS NOT NULL;
CREATE INDEX active_runs_of_tasks ON active_runs (task_type, line, start_order, turn)
    WHERE task_type IS NOT NULL AND line IS NOT NULL;

CREATE INDEX active_runs_holding_limits ON active_runs (started_at)
    WHERE limits IS NOT NULL AND started_at IS NOT NULL;
-- For each list of limits, each line of each node, pool and type of task, oldest first.
CREATE INDEX active_runs_needing_limits ON active_runs (
    limits, coalesce(server_id, 0), coalesce(pool, '{}'), coalesce(task_type, ''), line,
    turn, start_order, schedule_id
) WHERE limits IS NOT NULL AND line IS NOT NULL;
CREATE INDEX active_runs_limited_in_chains ON active_runs (chain, start_order, schedule_id)
    WHERE chain IS NOT NULL AND limits IS NOT NULL AND line IS NOT NULL;
