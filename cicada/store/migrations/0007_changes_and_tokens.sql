-- The history of changes, and who may use the web server.

-- It holds the values of `env`, so other roles read it through the view `change_history`.
CREATE TABLE changes (
    change_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- A client says this of itself. It can't choose what is recorded as its role.
    changed_by text NOT NULL,
    database_role text NOT NULL,
    -- One of these two is set.
    schedule_id varchar(255),
    server_id integer,
    -- 'created', 'changed', 'deleted', or 'requested' (an adhoc run or an abort).
    action text NOT NULL,
    -- The columns that changed, or the whole row that came or went.
    before jsonb,
    after jsonb
);
CREATE INDEX changes_by_schedule ON changes (schedule_id, change_id);
CREATE INDEX changes_by_server ON changes (server_id, change_id) WHERE server_id IS NOT NULL;

CREATE TABLE tokens (
    token_id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    role text NOT NULL CHECK (role IN ('viewer', 'operator', 'admin')),
    token_hash text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    created_by text NOT NULL,
    expires_at timestamptz,
    last_used_at timestamptz,
    revoked_at timestamptz
);
CREATE UNIQUE INDEX tokens_by_name ON tokens (lower(name)) WHERE revoked_at IS NULL;

CREATE TABLE web_sessions (
    session_hash text PRIMARY KEY,
    token_id integer NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

-- Finds a rare result in a long log. A run that starts or succeeds never enters it.
CREATE INDEX schedule_log_unsuccessful ON schedule_log (status, start_time)
    WHERE status NOT IN ('running', 'succeeded');
