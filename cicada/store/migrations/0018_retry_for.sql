-- `retry_for`: an attempt that fails before the time is up is logged as 'waiting', and tried again.

ALTER TABLE active_runs
    -- When its first attempt started, from which `retry_for` counts. Null for that attempt itself.
    ADD first_started_at timestamptz,
    -- How many of its `retries_used` were for `retry_for`, and so use up none of `retries`.
    ADD waits_used integer NOT NULL DEFAULT 0,
    -- The attempt before it, if that is logged as 'waiting'.
    ADD waiting_attempt varchar(64);
