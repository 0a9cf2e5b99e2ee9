-- The columns and tables that Wise's Cicada lacks.

DO $$
BEGIN
    IF getdatabaseencoding() NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE EXCEPTION 'Encoding % cannot hold what jobs print. Create the database as UTF8.',
            getdatabaseencoding();
    END IF;
END $$;

CREATE TABLE cicada_schema (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    version integer NOT NULL,
    -- The oldest schema version whose programs still work with this one.
    oldest_program integer NOT NULL,
    -- Tells a node which of the runs in its state folder belong to this database.
    fleet_id text NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO cicada_schema (version, oldest_program) VALUES (1, 1);

ALTER TABLE servers
    -- As the node last reported it.
    ADD COLUMN timezone text,
    ADD COLUMN tags text[] NOT NULL DEFAULT '{}',
    ADD COLUMN max_jobs integer CHECK (max_jobs > 0);

-- Apart from `servers`, so that a person's lock or edit never meets a heartbeat.
CREATE TABLE agents (
    server_id integer PRIMARY KEY REFERENCES servers ON DELETE CASCADE,
    machine_key text NOT NULL,
    registered_at timestamptz NOT NULL DEFAULT now(),
    -- Its last pass, and the last word from any agent, even that of `exec_schedule`.
    last_seen timestamptz,
    heard_at timestamptz,
    version text,
    boot_id text,
    booted_at timestamptz,
    -- It concerns only an agent that was at work by then.
    stop_requested_at timestamptz
) WITH (fillfactor = 50);

-- No CHECK constraints: a value that SQL got wrong is reported on its own schedule.
ALTER TABLE schedules
    ADD COLUMN timezone text,
    ADD COLUMN delay interval NOT NULL DEFAULT '0',
    ADD COLUMN first_run_at timestamptz,
    ADD COLUMN catch_up text NOT NULL DEFAULT 'skip',
    ADD COLUMN overlap text NOT NULL DEFAULT 'skip',
    ADD COLUMN timeout interval,
    ADD COLUMN retries integer NOT NULL DEFAULT 0,
    ADD COLUMN retry_wait interval NOT NULL DEFAULT '5 minutes',
    ADD COLUMN run_after text[],
    ADD COLUMN shell text,
    ADD COLUMN env jsonb,
    ADD COLUMN env_file text,
    ADD COLUMN working_dir text,
    ADD COLUMN run_as text,
    ADD COLUMN stdin text,
    ADD COLUMN tags text[],
    ADD COLUMN paused_at timestamptz,
    ADD COLUMN paused_until timestamptz,
    ADD COLUMN paused_by text,
    ADD COLUMN pause_reason text,
    ADD COLUMN server_tags text[],
    ADD COLUMN run_on text NOT NULL DEFAULT 'any',
    ADD COLUMN on_lost text NOT NULL DEFAULT 'report',
    ADD COLUMN run_offline smallint NOT NULL DEFAULT 0;
CREATE INDEX schedules_flagged ON schedules ((coalesce(server_id, 0)))
    WHERE adhoc_execute = 1 OR abort_running = 1 OR is_running = 1;

ALTER TABLE schedule_log
    ADD COLUMN scheduled_for timestamptz,
    ADD COLUMN attempt integer NOT NULL DEFAULT 1,
    ADD COLUMN status text NOT NULL DEFAULT 'succeeded',
    ADD COLUMN cpu_seconds double precision,
    ADD COLUMN max_rss_bytes bigint,
    -- All that the job wrote, kept or not.
    ADD COLUMN output_bytes bigint,
    -- What it was given in place of the schedule's parameters, for `retry_run`.
    ADD COLUMN adhoc_parameters varchar;
CREATE INDEX schedule_log_by_start ON schedule_log (start_time);
CREATE INDEX schedule_log_by_tick ON schedule_log (schedule_id, scheduled_for)
    WHERE scheduled_for IS NOT NULL;

ALTER TABLE schedule_log_historical
    ADD COLUMN scheduled_for timestamptz,
    ADD COLUMN attempt integer NOT NULL DEFAULT 1,
    ADD COLUMN status text NOT NULL DEFAULT 'succeeded',
    ADD COLUMN cpu_seconds double precision,
    ADD COLUMN max_rss_bytes bigint,
    ADD COLUMN output_bytes bigint,
    ADD COLUMN adhoc_parameters varchar;
CREATE INDEX schedule_log_historical_by_schedule
    ON schedule_log_historical (schedule_id, start_time);
CREATE INDEX schedule_log_historical_by_tick ON schedule_log_historical (schedule_id, scheduled_for)
    WHERE scheduled_for IS NOT NULL;

-- The first default is for the rows of an adopted log, most of which thus need no rewriting.
ALTER TABLE schedule_log ALTER status SET DEFAULT 'running';
ALTER TABLE schedule_log_historical ALTER status SET DEFAULT 'running';

CREATE TABLE run_output (
    run_id varchar(64) NOT NULL,
    byte_offset bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (run_id, byte_offset)
);

CREATE TABLE skipped_ticks (
    skip_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL DEFAULT 0,
    server_id integer,
    first_tick timestamptz NOT NULL,
    last_tick timestamptz NOT NULL,
    tick_count bigint NOT NULL,
    reason text NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX skipped_ticks_by_schedule ON skipped_ticks (schedule_id, slot, first_tick);

-- How far each schedule's ticks are accounted for. Triggers make the rows, and agents move them.
CREATE TABLE schedule_cursors (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    -- Runs in one slot do not overlap. Every schedule has slot 0. With run_on=all it is out of use,
    -- and each node has the slot of its own id.
    slot integer NOT NULL DEFAULT 0,
    is_in_use boolean NOT NULL DEFAULT true,
    -- Whose it is: one node's, or that of any node with these tags.
    server_id integer,
    pool text[],
    -- The node that may be running it from a copy on disk. It stays there until that node lets go.
    offline_on integer,
    -- From this and a tick, a node works out a run's id with or without the database.
    seed uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Changes with every write, so that a plan made from an older reading is refused.
    revision bigint GENERATED ALWAYS AS IDENTITY,
    -- When the present timing came into force. Null while the schedule is disabled.
    ticks_from timestamptz,
    -- The minute of creation or enabling, whose cron tick a pass in that minute may still run.
    grace_minute timestamptz,
    -- Earlier timings that may have ticks nobody has accounted for yet.
    superseded jsonb NOT NULL DEFAULT '[]',
    -- Pauses that have ended, as [from, until], until the cursor has passed them.
    pauses jsonb NOT NULL DEFAULT '[]',
    last_tick timestamptz,
    next_tick timestamptz,
    -- When its agent next has to look at it.
    due_at timestamptz DEFAULT '-infinity',
    -- How long before that an agent started by cron stays for it.
    stay_seconds smallint NOT NULL DEFAULT 0,
    -- A backlog waits here, not in `active_runs`: it is not due while one of its ticks waits there.
    holds_back boolean NOT NULL DEFAULT false,
    problem text,
    PRIMARY KEY (schedule_id, slot)
);
CREATE INDEX schedule_cursors_due ON schedule_cursors (server_id, due_at);
CREATE INDEX schedule_cursors_offline ON schedule_cursors (offline_on) WHERE offline_on IS NOT NULL;
CREATE INDEX schedule_cursors_in_grace ON schedule_cursors (server_id, grace_minute)
    WHERE grace_minute IS NOT NULL;

-- What is waiting or running. It has no foreign keys, since a run outlives its schedule.
CREATE TABLE active_runs (
    -- Nodes name files after it.
    run_id varchar(64) PRIMARY KEY DEFAULT gen_random_uuid() CHECK (strpos(run_id, '/') = 0),
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL DEFAULT 0,
    -- Where it runs, or is meant to. From open_at, any node of the pool may take it while it waits.
    server_id integer,
    pool text[],
    open_at timestamptz NOT NULL DEFAULT now(),
    -- Why it runs: 'tick', 'flag' (adhoc_execute), 'request' (run_schedule),
    -- 'exec' (exec_schedule), 'redo' (a past tick again). A retry keeps its first attempt's.
    origin text NOT NULL,
    scheduled_for timestamptz,
    attempt integer NOT NULL DEFAULT 1,
    retries_used integer NOT NULL DEFAULT 0,
    reruns_used integer NOT NULL DEFAULT 0,
    -- If set, in place of the schedule's parameters.
    adhoc_parameters varchar,
    -- What to run and how, fixed as it starts, so that what runs is what the log says.
    command varchar,
    parameters varchar,
    options json,
    is_exclusive boolean NOT NULL DEFAULT true,
    -- The sync runs that one pass entered share this, and run one at a time.
    chain uuid,
    not_before timestamptz NOT NULL DEFAULT now(),
    -- Null while it waits.
    started_at timestamptz,
    boot_id text,
    -- The keeper is known to have a record of it.
    is_launched boolean NOT NULL DEFAULT false,
    -- Why its job is to be stopped: 'aborted' or 'replaced'.
    stop_cause text,
    -- With on_lost=rerun: its node kills it before this, unless the lease is renewed.
    lease_until timestamptz,
    -- With a timeout: its node has surely ended it by this.
    dead_by timestamptz,
    -- Its node is silent. It keeps its slot, since silence is not death.
    is_lost boolean NOT NULL DEFAULT false
);
-- No overlap.
CREATE UNIQUE INDEX active_runs_one_a_slot ON active_runs (schedule_id, slot)
    WHERE started_at IS NOT NULL AND is_exclusive;
CREATE INDEX active_runs_by_schedule ON active_runs (schedule_id, started_at);
CREATE INDEX active_runs_by_server ON active_runs (server_id, started_at);
CREATE INDEX active_runs_in_pools ON active_runs (open_at)
    WHERE pool IS NOT NULL AND started_at IS NULL;
CREATE INDEX active_runs_by_lease ON active_runs (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX active_runs_by_chain ON active_runs (chain, started_at) WHERE chain IS NOT NULL;

-- `schedules.run_after` as rows, kept by a trigger.
CREATE TABLE schedule_dependencies (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    upstream_id varchar(255) NOT NULL,
    PRIMARY KEY (schedule_id, upstream_id),
    -- Deferred, so that one transaction can make or delete a whole graph in any order.
    CONSTRAINT run_after_must_name_a_schedule FOREIGN KEY (upstream_id) REFERENCES schedules
        DEFERRABLE INITIALLY DEFERRED
);
CREATE INDEX schedule_dependencies_by_upstream ON schedule_dependencies (upstream_id);

-- Successes that a dependant has yet to follow. Its own node reads and removes them.
CREATE TABLE upstream_successes (
    success_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    server_id integer,
    upstream_id varchar(255) NOT NULL,
    tick timestamptz,
    is_redo boolean NOT NULL
);
CREATE INDEX upstream_successes_by_schedule ON upstream_successes (schedule_id, upstream_id);
CREATE INDEX upstream_successes_by_server ON upstream_successes ((coalesce(server_id, 0)));

-- Whichever agent moves this row on looks after the whole fleet for a moment. There is no leader.
CREATE TABLE fleet_watch (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    watched_at timestamptz NOT NULL DEFAULT '-infinity',
    -- When watching went on after a gap, and after one in which the database was known to be away.
    resumed_at timestamptz NOT NULL DEFAULT '-infinity',
    outage_ended_at timestamptz NOT NULL DEFAULT '-infinity',
    -- Some run looks lost, and its node's time to report is nearly up.
    has_suspects boolean NOT NULL DEFAULT false,
    chores_done_at timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 10);
INSERT INTO fleet_watch DEFAULT VALUES;
