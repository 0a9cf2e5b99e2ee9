-- The tables. `servers`, `schedules` and the two logs begin with the columns of Wise's Cicada,
-- in its order.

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

CREATE TABLE servers (
    server_id serial PRIMARY KEY,
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    hostname varchar(255) NOT NULL UNIQUE,
    fqdn varchar(255) NOT NULL,
    ip4_address varchar(255) NOT NULL,
    is_enabled smallint NOT NULL DEFAULT 0,
    -- As the node last reported it.
    timezone text,
    tags text[] NOT NULL DEFAULT '{}',
    max_jobs integer CHECK (max_jobs > 0)
);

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
CREATE TABLE schedules (
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    schedule_id varchar(255) PRIMARY KEY DEFAULT gen_random_uuid(),
    schedule_description varchar(1024),
    server_id integer REFERENCES servers,
    schedule_order integer NOT NULL DEFAULT 1,
    is_async smallint NOT NULL DEFAULT 1,
    is_enabled smallint NOT NULL DEFAULT 0,
    adhoc_execute smallint NOT NULL DEFAULT 0,
    is_running smallint NOT NULL DEFAULT 0,
    abort_running smallint NOT NULL DEFAULT 0,
    interval_mask varchar(255),
    smart_interval_mask varchar(255),
    first_run_date timestamptz NOT NULL DEFAULT '1000-01-01 00:00:00+00',
    last_run_date timestamptz NOT NULL DEFAULT '9999-12-31 23:59:59.999+00',
    exec_command varchar NOT NULL,
    parameters varchar,
    adhoc_parameters varchar,
    schedule_group_id integer,
    timezone text,
    delay interval NOT NULL DEFAULT '0',
    first_run_at timestamptz,
    catch_up text NOT NULL DEFAULT 'skip',
    overlap text NOT NULL DEFAULT 'skip',
    timeout interval,
    retries integer NOT NULL DEFAULT 0,
    retry_wait interval NOT NULL DEFAULT '5 minutes',
    run_after text[],
    shell text,
    env jsonb,
    env_file text,
    working_dir text,
    run_as text,
    stdin text,
    tags text[],
    paused_at timestamptz,
    paused_until timestamptz,
    paused_by text,
    pause_reason text,
    server_tags text[],
    run_on text NOT NULL DEFAULT 'any',
    on_lost text NOT NULL DEFAULT 'report',
    run_offline smallint NOT NULL DEFAULT 0
);
CREATE INDEX schedules_by_server ON schedules (server_id);
CREATE INDEX schedules_flagged ON schedules ((coalesce(server_id, 0)))
    WHERE adhoc_execute = 1 OR abort_running = 1 OR is_running = 1;

CREATE TABLE schedule_log (
    schedule_log_id varchar(64) PRIMARY KEY DEFAULT gen_random_uuid(),
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    server_id integer NOT NULL,
    schedule_id varchar(255) NOT NULL,
    full_command varchar NOT NULL,
    start_time timestamptz NOT NULL,
    end_time timestamptz,
    returncode integer,
    error_detail varchar(255),
    scheduled_for timestamptz,
    attempt integer NOT NULL DEFAULT 1,
    status text NOT NULL DEFAULT 'running',
    cpu_seconds double precision,
    max_rss_bytes bigint,
    -- All that the job wrote, kept or not.
    output_bytes bigint,
    -- What it was given in place of the schedule's parameters, for `retry_run`.
    adhoc_parameters varchar
);
CREATE INDEX schedule_log_by_schedule ON schedule_log (schedule_id, start_time);
CREATE INDEX schedule_log_by_start ON schedule_log (start_time);
CREATE INDEX schedule_log_by_tick ON schedule_log (schedule_id, scheduled_for)
    WHERE scheduled_for IS NOT NULL;

CREATE TABLE schedule_log_historical (
    LIKE schedule_log INCLUDING DEFAULTS,
    PRIMARY KEY (schedule_log_id)
);
CREATE INDEX schedule_log_historical_by_schedule ON schedule_log_historical (schedule_id, start_time);
CREATE INDEX schedule_log_historical_by_tick ON schedule_log_historical (schedule_id, scheduled_for)
    WHERE scheduled_for IS NOT NULL;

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
    run_id varchar(64) PRIMARY KEY DEFAULT gen_random_uuid(),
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
    -- When watching went on after a gap, and after a gap in which the database was known to be away.
    resumed_at timestamptz NOT NULL DEFAULT '-infinity',
    outage_ended_at timestamptz NOT NULL DEFAULT '-infinity',
    -- Some run looks lost, and its node's time to report is nearly up.
    has_suspects boolean NOT NULL DEFAULT false,
    chores_done_at timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 10);
INSERT INTO fleet_watch DEFAULT VALUES;
