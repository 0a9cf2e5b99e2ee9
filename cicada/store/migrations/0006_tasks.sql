-- Tasks: schedules that a Python worker runs, in place of a node.

ALTER TABLE schedules ADD COLUMN task_type text, ADD COLUMN data jsonb,
    -- A trigger fills it in, since a task's default is not a command's.
    ALTER COLUMN on_lost DROP DEFAULT;

-- Who serves which types. A worker makes its own row, and needs no registration.
CREATE TABLE workers (
    worker text PRIMARY KEY,
    task_types text[] NOT NULL,
    -- If set, it takes only schedules that have one of these.
    tags text[],
    version text,
    started_at timestamptz NOT NULL DEFAULT now(),
    last_seen timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50);

-- A task's cursor and runs have a type where a command's have a server or a pool.
ALTER TABLE schedule_cursors ADD COLUMN task_type text;
CREATE INDEX schedule_cursors_of_tasks ON schedule_cursors (task_type, due_at)
    WHERE task_type IS NOT NULL;
-- So that no agent reads past the tasks that are due.
DROP INDEX schedule_cursors_due;
CREATE INDEX schedule_cursors_due ON schedule_cursors (server_id, due_at)
    WHERE server_id IS NOT NULL OR pool IS NOT NULL;

ALTER TABLE active_runs ADD COLUMN task_type text, ADD COLUMN task_order integer,
    ADD COLUMN worker text;
CREATE INDEX active_runs_of_tasks ON active_runs (task_type, task_order, not_before)
    WHERE task_type IS NOT NULL AND started_at IS NULL;
CREATE INDEX active_runs_by_worker ON active_runs (worker) WHERE worker IS NOT NULL;

ALTER TABLE schedule_log ADD COLUMN worker text, ALTER COLUMN server_id DROP NOT NULL;
ALTER TABLE schedule_log_historical ADD COLUMN worker text, ALTER COLUMN server_id DROP NOT NULL;
