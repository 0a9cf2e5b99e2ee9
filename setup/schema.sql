-- Cicada's schema, for an empty database. As the database's owner, run:
--   psql --dbname=db_cicada --username=cicada --file=setup/schema.sql
-- `cicada init_db` does the same, and also upgrades. `make schema` writes this file
-- from cicada/store/migrations/ and cicada/store/routines/: edit those.

BEGIN;
SET LOCAL search_path = public;

-- The tables and columns of Wise's Cicada, in its order. In a database of its making,
-- adoption/reshape.sql runs in place of this file.

CREATE TABLE servers (
    server_id serial PRIMARY KEY,
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    hostname varchar(255) NOT NULL UNIQUE,
    fqdn varchar(255) NOT NULL,
    ip4_address varchar(255) NOT NULL,
    is_enabled smallint NOT NULL DEFAULT 0
);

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
    -- Still the year 9999 in every zone, as drivers can't read a later one.
    last_run_date timestamptz NOT NULL DEFAULT '9999-12-31 00:00:00+00',
    exec_command varchar NOT NULL,
    parameters varchar,
    adhoc_parameters varchar,
    schedule_group_id integer
);
CREATE INDEX schedules_by_server ON schedules (server_id);

CREATE TABLE schedule_log (
    schedule_log_id varchar(64) PRIMARY KEY DEFAULT gen_random_uuid(),
    auto_update_time timestamptz NOT NULL DEFAULT now(),
    server_id integer NOT NULL,
    schedule_id varchar(255) NOT NULL,
    full_command varchar NOT NULL,
    start_time timestamptz NOT NULL,
    end_time timestamptz,
    returncode integer,
    error_detail varchar(255)
);
CREATE INDEX schedule_log_by_schedule ON schedule_log (schedule_id, start_time);

CREATE TABLE schedule_log_historical (
    LIKE schedule_log INCLUDING DEFAULTS,
    PRIMARY KEY (schedule_log_id)
);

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

-- What `smart_schedule` keeps. A database adopted from Wise's Cicada may have these already.

CREATE TABLE IF NOT EXISTS snapshots (
    snapshot_id serial PRIMARY KEY,
    snapshot_timestamp timestamptz NOT NULL DEFAULT now(),
    server_id integer,
    computed_usage double precision,
    reason varchar(255)
);

CREATE TABLE IF NOT EXISTS schedule_backups (
    schedule_id varchar(255) NOT NULL,
    snapshot_id integer NOT NULL REFERENCES snapshots ON DELETE CASCADE,
    server_id integer,
    interval_mask varchar(255),
    smart_interval_mask varchar(255),
    PRIMARY KEY (schedule_id, snapshot_id)
);

CREATE TABLE IF NOT EXISTS schedule_blocklist (
    schedule_id varchar(255) PRIMARY KEY,
    "timestamp" timestamptz NOT NULL DEFAULT now(),
    reason varchar(255)
);

-- A `run_offline` schedule that was deleted, and the node that may still be running its copy.
CREATE TABLE offline_tombstones (
    schedule_id varchar(255) PRIMARY KEY,
    server_id integer NOT NULL,
    deleted_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- What `apply_schedules` remembers of a schedule.

CREATE TABLE schedule_sources (
    schedule_id varchar(255) PRIMARY KEY REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    -- The source that made it, and so may prune it.
    source text,
    -- For each date given in words, such as "tomorrow": those words, and the instant they meant.
    worded_dates jsonb NOT NULL DEFAULT '{}'
);
CREATE INDEX schedule_sources_by_source ON schedule_sources (source);

-- A node is Wise's from adoption until our first pass there, and again once its agent logs a run.
ALTER TABLE servers ADD COLUMN is_wise boolean NOT NULL DEFAULT false;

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

-- Alerts. Triggers leave signals, signals change states, and a change of state enters the outbox.

-- Only ever added to by whoever reports a run, so that no report waits for a lock of the alerts'.
CREATE TABLE alert_signals (
    signal_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    -- An alert's event, or else 'succeeded' or 'valid'.
    event text NOT NULL,
    server_id integer,
    run_id varchar(64),
    returncode integer,
    detail text,
    last_tick timestamptz
);
CREATE INDEX alert_signals_by_schedule ON alert_signals (schedule_id);

-- What is wrong, or lately was. A healthy subject has no row.
CREATE TABLE alert_states (
    -- A schedule and its slot, or '' and a node's id.
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL,
    -- The event, but 'run' for all of failed, timed_out and lost.
    topic text NOT NULL,
    event text NOT NULL,
    server_id integer,
    run_id varchar(64),
    returncode integer,
    detail text,
    -- Each way in which it has gone wrong, as EVENT or EVENT:RETURNCODE. Routes choose by these.
    causes text[] NOT NULL DEFAULT '{}',
    since timestamptz NOT NULL DEFAULT now(),
    times bigint NOT NULL DEFAULT 0,
    tellings integer NOT NULL DEFAULT 0,
    told_at timestamptz,
    -- When there is next something to say.
    tell_at timestamptz,
    recovered_at timestamptz,
    -- Its recovery has been told. The row stays for a while, to count relapses.
    is_closed boolean NOT NULL DEFAULT false,
    relapses integer NOT NULL DEFAULT 0,
    PRIMARY KEY (schedule_id, slot, topic)
);
CREATE INDEX alert_states_to_tell ON alert_states (tell_at) WHERE tell_at IS NOT NULL;
CREATE INDEX alert_states_closed ON alert_states (told_at) WHERE is_closed;

-- The outbox. One transaction at a time adds to it, so ids become visible in order.
CREATE TABLE alerts (
    alert_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- 'raised', 'changed' (it has a new cause, the last), 'reminder' or 'recovered'.
    phase text NOT NULL,
    event text NOT NULL,
    causes text[] NOT NULL,
    subject text NOT NULL,
    schedule_id varchar(255),
    server_id integer,
    hostname text,
    run_id varchar(64),
    returncode integer,
    detail text,
    since timestamptz NOT NULL,
    times bigint NOT NULL,
    -- Whom it concerns. For a node, all the schedules that depend on it.
    schedule_ids text[] NOT NULL,
    tags text[] NOT NULL,
    -- When the first channel took it.
    delivered_at timestamptz
);
CREATE INDEX alerts_by_age ON alerts (created_at);

-- How far each channel has got through the outbox. No URL or token is here.
CREATE TABLE alert_channels (
    channel_key text PRIMARY KEY,
    label text NOT NULL,
    known_since timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now(),
    sent_through bigint NOT NULL DEFAULT 0,
    -- Whoever holds the lease sends. `free_at` is its end, or the time of the next try.
    lease uuid,
    free_at timestamptz NOT NULL DEFAULT '-infinity',
    failures integer NOT NULL DEFAULT 0,
    problem text
) WITH (fillfactor = 50);

-- The nodes that have channels, in the order in which they are to tell of a database outage.
CREATE TABLE alert_senders (
    server_id integer PRIMARY KEY,
    seen_at timestamptz NOT NULL DEFAULT now(),
    place integer NOT NULL
) WITH (fillfactor = 50);

-- A mute covers what matches all that it names, so one that names nothing covers everything.
CREATE TABLE alert_mutes (
    mute_id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_ids text[],
    tags text[],
    server_id integer,
    muted_until timestamptz NOT NULL,
    muted_by text NOT NULL,
    reason text
);

-- Every run rewrites rows of these tables, so they keep their size only if vacuum keeps up.
--
-- By default it waits until a fifth of a table is dead, shares its speed with the vacuum of the
-- log, may leave the indexes for later, and locks the table to give back space that the next
-- minute needs again.

DO $$
DECLARE
    hot regclass;
BEGIN
    FOREACH hot IN ARRAY
        '{active_runs, schedule_cursors, schedules, upstream_successes}'::regclass[]
    LOOP
        EXECUTE format(
            'ALTER TABLE %s SET (
                autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500,
                autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off
            )',
            hot
        );
    END LOOP;
END $$;

-- `retention`: how far each sweep through history has come.

CREATE TABLE retention_sweeps (
    subject text PRIMARY KEY,
    -- What is older than this has been deleted, or had to be kept when the sweep passed it.
    reached timestamptz NOT NULL DEFAULT '-infinity',
    began_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 10);
INSERT INTO retention_sweeps (subject) VALUES ('output'), ('runs'), ('archive'), ('skips');

ALTER TABLE run_output ADD COLUMN stored_at timestamptz NOT NULL DEFAULT now();
CREATE INDEX run_output_by_age ON run_output (stored_at);
CREATE INDEX skipped_ticks_by_age ON skipped_ticks (first_tick);

-- Indexes that serve only the statements they are meant for.
--
-- `active_runs` is often all but empty when it is analysed, and then every index looks as cheap as
-- any other. One with started_at as its second column would be read whole for that column's sake.

DROP INDEX active_runs_by_schedule, active_runs_by_server;
CREATE INDEX active_runs_by_schedule ON active_runs (schedule_id);
CREATE INDEX active_runs_by_server ON active_runs (server_id);

-- Apart, so that looking for requests does not mean reading all that is running.
DROP INDEX schedules_flagged;
CREATE INDEX schedules_flagged ON schedules ((coalesce(server_id, 0)))
    WHERE abort_running = 1 OR is_running = 1;
CREATE INDEX schedules_requested ON schedules ((coalesce(server_id, 0))) WHERE adhoc_execute = 1;

-- Each pass looks for these, and waiting tasks have no server either.
CREATE INDEX active_runs_of_wise ON active_runs (started_at)
    WHERE server_id IS NULL AND started_at IS NOT NULL AND task_type IS NULL;

-- `retention` goes through the archive by age.
CREATE INDEX schedule_log_historical_by_start ON schedule_log_historical (start_time);

-- Ticks past last_tick that have run already: offline, on a node whose clock was ahead. In order.
ALTER TABLE schedule_cursors ADD ran_early timestamptz[];

DROP FUNCTION IF EXISTS cicada_unskip;

-- Why the node's state folder can't take a run's record, as its agent last found. Null if it can.
ALTER TABLE agents ADD folder_trouble text;

-- Cursors that outlive their schedules, and indexes with which a start reads only the front of
-- what waits.

-- What a cursor had accounted for when its schedule was deleted or renamed. It is never pruned,
-- because the id may come back at any time.
CREATE TABLE retired_cursors (
    schedule_id varchar(255) PRIMARY KEY,
    last_tick timestamptz,
    ran_early timestamptz[],
    -- The node that may still be running the schedule from its copy on disk.
    offline_on integer,
    retired_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

INSERT INTO retired_cursors (schedule_id, offline_on, retired_at)
SELECT schedule_id, server_id, deleted_at FROM offline_tombstones;
DROP TABLE offline_tombstones;

-- For the ids that are gone already, history is the only record of their ticks.
INSERT INTO retired_cursors (schedule_id, last_tick, ran_early)
SELECT id, max(tick) FILTER (WHERE tick <= now()), array_agg(tick) FILTER (WHERE tick > now())
FROM (
    SELECT DISTINCT before ->> 'schedule_id' FROM changes WHERE before ? 'schedule_id'
) AS gone (id)
CROSS JOIN LATERAL (
    SELECT max(scheduled_for) FROM schedule_log WHERE schedule_id = id
    UNION SELECT max(scheduled_for) FROM schedule_log_historical WHERE schedule_id = id
    UNION SELECT max(last_tick) FROM skipped_ticks WHERE schedule_id = id
) AS accounted (tick)
WHERE tick IS NOT NULL AND NOT EXISTS (SELECT FROM schedules WHERE schedule_id = id)
GROUP BY id
ON CONFLICT (schedule_id) DO UPDATE
SET last_tick = excluded.last_tick, ran_early = excluded.ran_early;

-- Its schedule's `schedule_order`, copied so that an index can hold the waiting runs in order.
ALTER TABLE active_runs RENAME task_order TO start_order;
UPDATE active_runs r SET start_order = s.schedule_order FROM schedules s
WHERE s.schedule_id = r.schedule_id;

-- It was entered while many runs of its schedule, of the same origin, were waiting.
ALTER TABLE active_runs ADD is_queued boolean NOT NULL DEFAULT false;
UPDATE active_runs SET is_queued = true WHERE run_id IN (
    SELECT run_id FROM (
        SELECT run_id, row_number() OVER (
            PARTITION BY schedule_id, slot, origin ORDER BY scheduled_for, not_before
        ) AS position
        FROM active_runs WHERE started_at IS NULL AND origin IN ('redo', 'request')
    ) asked WHERE position > 20
);

-- While it waits, the limits that its schedule names. Once it has started, those that it holds.
ALTER TABLE active_runs ADD limits text[];

ALTER TABLE active_runs
    -- 'going' once it has started, and until then its origin.
    ADD stage text GENERATED ALWAYS AS (
        CASE WHEN started_at IS NULL THEN origin ELSE 'going' END
    ) STORED,
    -- The line in which it waits, and null once it has started. A chain or a queue can be long,
    -- but only its front can start, so each is a line of its own. Lines only say where to look:
    -- `cicada_waits_for` decides what may start.
    ADD line text COLLATE "C" GENERATED ALWAYS AS (CASE
        WHEN started_at IS NOT NULL THEN NULL
        WHEN origin = 'exec' THEN 'exec'
        WHEN chain IS NOT NULL THEN 'chain ' || chain::text
        -- A run that needs limits gets its turn from the whole fleet, so it has lines of its own.
        ELSE CASE WHEN limits IS NULL THEN '' ELSE 'limited ' END || CASE
            WHEN is_queued THEN 'queue ' || md5(origin || ' ' || slot::text || ' ' || schedule_id)
            ELSE 'common'
        END
    END) STORED,
    -- Its position among the runs of its line that have the same start_order.
    ADD turn timestamptz GENERATED ALWAYS AS (CASE
        WHEN chain IS NOT NULL THEN '-infinity'
        WHEN is_queued THEN coalesce(scheduled_for, not_before)
        ELSE not_before
    END) STORED;

-- `active_runs` is often all but empty when it is analysed, and then every index looks as cheap as
-- any other. The predicates keep each of these from serving a statement that is meant for another.
DROP INDEX active_runs_by_schedule, active_runs_by_server, active_runs_of_tasks, active_runs_by_chain;
CREATE INDEX active_runs_by_schedule ON active_runs (schedule_id, stage, slot, scheduled_for, not_before);
CREATE INDEX active_runs_by_server ON active_runs (server_id, line, start_order, turn, schedule_id)
    WHERE server_id IS NOT NULL;
CREATE INDEX active_runs_by_pool ON active_runs (pool, line, start_order, turn, schedule_id, open_at)
    WHERE pool IS NOT NULL AND line IS NOT NULL;
CREATE INDEX active_runs_of_tasks ON active_runs (task_type, line, start_order, turn)
    WHERE task_type IS NOT NULL AND line IS NOT NULL;
CREATE INDEX active_runs_by_chain ON active_runs (chain, started_at, start_order, schedule_id)
    WHERE chain IS NOT NULL;

DROP INDEX schedule_cursors_due;
CREATE INDEX schedule_cursors_due ON schedule_cursors (server_id, due_at) WHERE server_id IS NOT NULL;
CREATE INDEX schedule_cursors_in_pools ON schedule_cursors (pool, due_at) WHERE pool IS NOT NULL;

-- When much is due in a pool, one member reads it and deals it out, while the others stand back
-- until `reads_until`. This only saves work: a claim is checked by its cursor's revision.
CREATE TABLE pool_readers (
    pool text[] PRIMARY KEY,
    server_id integer NOT NULL,
    reads_until timestamptz NOT NULL
) WITH (fillfactor = 50);

-- For `retention.changes`.
INSERT INTO retention_sweeps (subject) VALUES ('changes');
CREATE INDEX changes_by_age ON changes (changed_at);

-- The agents of 0.1.0 call routines that have since changed.
UPDATE cicada_schema SET oldest_program = 14;

-- A poll looks at the flags that were raised last.
DROP INDEX schedules_requested;
CREATE INDEX schedules_requested ON schedules ((coalesce(server_id, 0)), auto_update_time)
    WHERE adhoc_execute = 1;

-- Whether a source was named with --source. Any other is spelled HOST:/PATH.
ALTER TABLE schedule_sources ADD COLUMN is_named boolean NOT NULL DEFAULT false;
UPDATE schedule_sources SET is_named = true WHERE source !~ '^[^:/@ ]*:/[^/]';

-- The masks that adoption rewrote. There is no foreign key, since scripts delete a schedule and
-- then make it again with the same text.
CREATE TABLE adopted_masks (
    schedule_id varchar(255) PRIMARY KEY,
    -- As Wise's Cicada had it. Null if the adoption kept no record of that.
    wise_mask text,
    -- What adoption left in its place.
    mask text NOT NULL
);

-- Release 0.1.0 kept no record, so the history has to tell: an adopted schedule's does not begin
-- with its creation or its renaming. Adoption leaves Wise's trigger function in the database.
INSERT INTO adopted_masks (schedule_id, mask)
SELECT schedule_id, coalesce(first_mask, interval_mask)
FROM schedules FULL JOIN (
    SELECT schedule_id,
        (array_agg(
            action = 'created' OR action = 'changed' AND before ? 'schedule_id' ORDER BY change_id
        ))[1] AS began_here,
        (array_agg(before ->> 'interval_mask' ORDER BY change_id)
            FILTER (WHERE before ? 'interval_mask'))[1] AS first_mask
    FROM changes WHERE schedule_id IS NOT NULL GROUP BY schedule_id
) history USING (schedule_id)
WHERE began_here IS NOT TRUE AND coalesce(first_mask, interval_mask) IS NOT NULL
    AND to_regproc('set_auto_update_time') IS NOT NULL
    AND (SELECT version FROM cicada_schema) >= 13;

-- What `init_db` remembers of the routines and the roles, and what channels did with alerts.

ALTER TABLE cicada_schema
    -- The release that installed the routines.
    ADD release text,
    -- A digest of each text of the routines that has been installed. The last is the present one.
    ADD routine_digests text[] NOT NULL DEFAULT '{}',
    -- A checksum of the catalog just after that, which shows a routine that was edited or dropped.
    ADD catalog_checksum text,
    -- The roles that `setup/roles.sql` let in. A dump without rights still has this.
    ADD roles text[] NOT NULL DEFAULT '{}';

-- The functions and views that are Cicada's. Any others are the user's, whatever their names.
CREATE TABLE cicada_routines (
    kind text NOT NULL CHECK (kind IN ('function', 'view')),
    name text NOT NULL,
    -- The release no longer has it. It is dropped as soon as nothing of the user's needs it.
    is_retired boolean NOT NULL DEFAULT false,
    PRIMARY KEY (kind, name)
);

-- The labels of the channels that would not take it, and got a short notice in its place.
ALTER TABLE alerts ADD refused_by text[] NOT NULL DEFAULT '{}';

-- An alert's subject now names its database, but an incident that is open at a pager has to be
-- resolved under the subject that opened it. This is the oid of `alert_states` at the upgrade. A
-- restored copy has another, and so leaves those incidents to the original.
ALTER TABLE alert_states ADD has_bare_subject_in oid;
UPDATE alert_states SET has_bare_subject_in = 'alert_states'::regclass
WHERE tellings > 0 AND NOT is_closed;

-- Pipelines: masks decide which ticks of a step and of its upstreams belong together.

ALTER TABLE schedules ADD run_when text NOT NULL DEFAULT 'succeeded', ADD retry_for interval,
    ADD limits text[];

ALTER TABLE schedule_cursors
    -- For a step: each upstream's id, and where that upstream's ticks come from. Triggers keep it.
    ADD upstreams jsonb,
    -- Those of them whose ticks can't be paired. Null until an agent has read their masks.
    ADD unpaired text[],
    -- The step has more overdue ticks than its last plan could open.
    ADD is_behind boolean NOT NULL DEFAULT false;

ALTER TABLE active_runs
    -- For a step: the result of each upstream's paired run, by upstream.
    ADD inputs jsonb,
    -- The instant and the zone that give $CICADA_DATE. By default, its tick and its schedule's zone.
    ADD dated_at timestamptz,
    ADD date_zone text,
    -- No step is to follow it.
    ADD is_alone boolean NOT NULL DEFAULT false,
    -- It has no tick, and runs after a failure further up.
    ADD follows_failure boolean NOT NULL DEFAULT false;

ALTER TABLE schedule_log ADD result jsonb, ADD inputs jsonb, ADD dated_at timestamptz,
    ADD date_zone text, ADD is_alone boolean NOT NULL DEFAULT false;
ALTER TABLE schedule_log_historical ADD result jsonb, ADD inputs jsonb, ADD dated_at timestamptz,
    ADD date_zone text, ADD is_alone boolean NOT NULL DEFAULT false;

-- The runs that follow one request all carry its instant, by which `show_pipeline` finds them.
CREATE INDEX schedule_log_by_request ON schedule_log (schedule_id, coalesce(dated_at, start_time))
    WHERE scheduled_for IS NULL;

-- The ticks of steps, from when they come due. A tick is *open* until its pairs have ended. It stays
-- here afterwards, so that it can be taken up or done again.
CREATE TABLE step_ticks (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    slot integer NOT NULL,
    tick timestamptz NOT NULL,
    tick_before timestamptz,
    dated_at timestamptz NOT NULL,
    date_zone text,
    -- While it is open: when to look at it next, should no signal come first.
    look_at timestamptz DEFAULT now(),
    opened_at timestamptz NOT NULL DEFAULT now(),
    -- It has been found to wait for an upstream, so an older tick need not wait to see if it is ready.
    is_seen_waiting boolean NOT NULL DEFAULT false,
    -- 'run' if it was given a run, or else why it was skipped. Null until it is first judged.
    verdict text,
    -- It is open because a tick further up is being done again, and runs only if that has a result.
    is_reopened boolean NOT NULL DEFAULT false,
    -- A paired run failed, here or further up.
    has_failure boolean NOT NULL DEFAULT false,
    -- When the latest of the runs that it was judged by ended, here or further up.
    news_at timestamptz,
    PRIMARY KEY (schedule_id, slot, tick)
);
CREATE INDEX step_ticks_to_look_at ON step_ticks (look_at) WHERE look_at IS NOT NULL;
CREATE INDEX step_ticks_open ON step_ticks (schedule_id, look_at, tick) WHERE look_at IS NOT NULL;
CREATE INDEX step_ticks_by_age ON step_ticks (opened_at);

CREATE TABLE step_pairs (
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL,
    tick timestamptz NOT NULL,
    upstream_id varchar(255) NOT NULL,
    upstream_tick timestamptz NOT NULL,
    -- That upstream's next paired tick. Any success before it can mend this one.
    mend_until timestamptz,
    -- The upstream has no ticks, so any run since the step last started counts.
    is_tickless boolean NOT NULL DEFAULT false,
    PRIMARY KEY (schedule_id, slot, tick, upstream_id),
    FOREIGN KEY (schedule_id, slot, tick) REFERENCES step_ticks ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX step_pairs_by_upstream ON step_pairs (upstream_id, schedule_id, upstream_tick);

-- News of an upstream that a step has yet to act on. Whoever reports a run only adds to this, so
-- that no result waits for another schedule's lock.
CREATE TABLE step_signals (
    signal_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    upstream_id varchar(255) NOT NULL,
    -- The upstream's ticks that it concerns. Null for a run with no tick.
    first_tick timestamptz,
    last_tick timestamptz,
    -- 'succeeded', 'failed' or 'not_needed'. Null if it only says to look at those ticks again.
    outcome text,
    has_failure boolean NOT NULL DEFAULT false,
    run_id varchar(64),
    is_redo boolean NOT NULL DEFAULT false,
    dated_at timestamptz,
    date_zone text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    look_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX step_signals_to_look_at ON step_signals (look_at);
CREATE INDEX step_signals_by_schedule ON step_signals (schedule_id, look_at, signal_id);

-- Each upstream's latest result that has no tick of the step to be paired with. The step runs once
-- it has one of these from every upstream.
CREATE TABLE unpaired_results (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    upstream_id varchar(255) NOT NULL,
    tick timestamptz,
    outcome text NOT NULL,
    has_failure boolean NOT NULL,
    run_id varchar(64),
    created_at timestamptz NOT NULL,
    PRIMARY KEY (schedule_id, upstream_id)
);

DO $$
DECLARE
    hot regclass;
BEGIN
    FOREACH hot IN ARRAY '{step_signals, step_ticks}'::regclass[] LOOP
        EXECUTE format(
            'ALTER TABLE %s SET (
                autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 500,
                autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off
            )',
            hot
        );
    END LOOP;
END $$;

INSERT INTO retention_sweeps (subject) VALUES ('steps');

-- What was waiting to be followed carries over. A step's cursor goes on after the last tick that it
-- has followed or passed over, and begins no later than the oldest success that waits.
UPDATE schedule_cursors c SET
    last_tick = greatest(
        c.last_tick,
        (SELECT max(scheduled_for) FROM schedule_log
            WHERE schedule_id = c.schedule_id AND c.slot IN (0, server_id)),
        (SELECT max(scheduled_for) FROM active_runs WHERE (schedule_id, slot) = (c.schedule_id, c.slot)),
        (SELECT max(last_tick) FROM skipped_ticks WHERE (schedule_id, slot) = (c.schedule_id, c.slot))
    ),
    ticks_from = CASE WHEN c.ticks_from IS NOT NULL THEN least(
        now(), (SELECT min(tick) FROM upstream_successes WHERE schedule_id = c.schedule_id AND NOT is_redo)
    ) END,
    superseded = '[]', grace_minute = NULL, next_tick = NULL, due_at = '-infinity', revision = DEFAULT
FROM schedules s WHERE s.schedule_id = c.schedule_id AND s.run_after IS NOT NULL;

INSERT INTO step_signals (schedule_id, upstream_id, first_tick, last_tick, outcome, dated_at)
SELECT schedule_id, upstream_id, tick, tick, 'succeeded', coalesce(tick, now())
FROM upstream_successes WHERE NOT is_redo ORDER BY success_id;

-- A tick that was done again was followed at that very tick, all the way down.
WITH RECURSIVE owed (schedule_id, tick, is_ready) AS (
    SELECT schedule_id, tick, true FROM upstream_successes WHERE is_redo
    UNION
    SELECT d.schedule_id, r.scheduled_for, false FROM active_runs r
    JOIN schedule_dependencies d ON d.upstream_id = r.schedule_id
    WHERE r.origin = 'redo' AND r.scheduled_for IS NOT NULL
    UNION
    SELECT d.schedule_id, tick, false FROM owed
    JOIN schedules s USING (schedule_id)
    JOIN schedule_dependencies d ON d.upstream_id = owed.schedule_id
    WHERE s.is_enabled <> 0
)
INSERT INTO step_ticks (schedule_id, slot, tick, dated_at, date_zone, is_reopened, opened_at)
SELECT schedule_id, slot, tick, tick, coalesce(s.timezone, v.timezone), true,
    -- A success that waits is news already, however long ago it was.
    CASE WHEN bool_or(is_ready) THEN tick ELSE now() END
FROM owed JOIN schedules s USING (schedule_id) LEFT JOIN servers v USING (server_id)
JOIN schedule_cursors c USING (schedule_id)
WHERE s.is_enabled <> 0 AND c.is_in_use
GROUP BY schedule_id, slot, tick, s.timezone, v.timezone;

INSERT INTO step_pairs (schedule_id, slot, tick, upstream_id, upstream_tick, mend_until)
SELECT schedule_id, slot, tick, upstream_id, tick, tick
FROM step_ticks JOIN schedule_dependencies USING (schedule_id);

DROP TABLE upstream_successes;

-- `retry_for`: an attempt that fails before the time is up is logged as 'waiting', and tried again.

ALTER TABLE active_runs
    -- When its first attempt started, from which `retry_for` counts. Null for that attempt itself.
    ADD first_started_at timestamptz,
    -- How many of its `retries_used` were for `retry_for`, and so use up none of `retries`.
    ADD waits_used integer NOT NULL DEFAULT 0,
    -- The attempt before it, if that is logged as 'waiting'.
    ADD waiting_attempt varchar(64);

-- Limits that the whole fleet shares. Their holders are counted from `active_runs`.

CREATE TABLE limits (
    name text PRIMARY KEY CHECK (name ~ '^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,63}$'),
    max_runs integer NOT NULL CHECK (max_runs >= 1)
);
CREATE INDEX schedules_with_limits ON schedules USING gin (limits) WHERE limits IS NOT NULL;

CREATE INDEX active_runs_holding_limits ON active_runs (started_at)
    WHERE limits IS NOT NULL AND started_at IS NOT NULL;
-- For each list of limits, each line of each node, pool and type of task, oldest first.
CREATE INDEX active_runs_needing_limits ON active_runs (
    limits, coalesce(server_id, 0), coalesce(pool, '{}'), coalesce(task_type, ''), line,
    turn, start_order, schedule_id
) WHERE limits IS NOT NULL AND line IS NOT NULL;
CREATE INDEX active_runs_limited_in_chains ON active_runs (chain, start_order, schedule_id)
    WHERE chain IS NOT NULL AND limits IS NOT NULL AND line IS NOT NULL;

-- For the deletion of a schedule: its row in `schedule_sources`, which a revert brings back.
ALTER TABLE changes ADD origin jsonb;

-- The forms that each session has sent, so that one which is sent again does not act again.
CREATE TABLE web_submissions (
    session_hash text NOT NULL REFERENCES web_sessions ON DELETE CASCADE,
    -- A hash of the form's address and fields.
    form_hash text NOT NULL,
    sent_at timestamptz NOT NULL DEFAULT now(),
    repeats integer NOT NULL DEFAULT 0,
    -- Where the answer led, and the cookies that it set. Null until the form has been answered.
    address text,
    cookies text[],
    PRIMARY KEY (session_hash, form_hash)
);

-- Rewinds: a restore or a failover can take the database back in time, and nodes then report what
-- it has lost.

-- Microseconds since the epoch. It advances with each check-in, start and result of the node, which
-- remembers it. A database that has a lower mark than its node has lost commits.
ALTER TABLE agents ADD mark bigint NOT NULL DEFAULT 0;
UPDATE agents SET mark = extract(epoch FROM heard_at) * 1000000 WHERE isfinite(heard_at);

-- It was going when the database went back, and its node or worker has not spoken for it since.
ALTER TABLE active_runs ADD is_uncertain boolean NOT NULL DEFAULT false;

-- What the database knows of itself. Every statement of an agent or a worker reads it.
CREATE TABLE database_state (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    -- A restore gives this table another oid, or puts it in another cluster. A promotion and a
    -- recovery to a point in time begin another timeline.
    table_oid oid,
    cluster text,
    timeline text,
    -- The cluster and the timeline can't change while one server process lives.
    server_started_at timestamptz,
    -- The keys and triggers that a restore has yet to make, even when all the rows are in.
    parts text[] NOT NULL DEFAULT '{}',
    -- Claims, starts and takeovers wait for the nodes' reports.
    is_held boolean NOT NULL DEFAULT false
);
INSERT INTO database_state DEFAULT VALUES;

-- Each time that the database went back, or may have.
CREATE TABLE rewinds (
    rewind_id integer PRIMARY KEY,
    noticed_at timestamptz NOT NULL,
    -- What showed it: 'restore', 'timeline' or 'node'.
    cause text NOT NULL,
    -- The last moment that the database knows of, and the last that a node knows of. The second is
    -- null unless a node has shown a loss.
    went_back_to timestamptz NOT NULL,
    lost_until timestamptz,
    held_until timestamptz NOT NULL,
    ended_at timestamptz,
    -- The schedules whose adhoc_execute or adhoc_parameters was set, and may have been served since.
    flagged varchar[] NOT NULL DEFAULT '{}',
    -- The records of the ticks that it left uncertain come after this one.
    last_skip_id bigint NOT NULL DEFAULT 0,
    -- How many outcomes the nodes have put back in the log.
    recovered_runs bigint NOT NULL DEFAULT 0
);

-- Where each node stands with the latest rewind.
CREATE TABLE rewind_nodes (
    server_id integer PRIMARY KEY,
    -- These three as the rewind left them.
    mark bigint NOT NULL,
    tags text[] NOT NULL,
    was_live boolean NOT NULL,
    has_reported boolean NOT NULL DEFAULT false,
    -- Its report is under way, and the next batch is expected by then.
    reporting_until timestamptz,
    -- Nobody knows what it ran up to then. Null once it has reported from a whole memory.
    unknown_until timestamptz
);

CREATE INDEX skipped_ticks_uncertain ON skipped_ticks (skip_id) WHERE reason = 'uncertain';

-- Where the cursor was before its latest move. During a hold, a second move leaves this as it is. It
-- says who may have run its ticks in a lost span, if it has been moved since.
ALTER TABLE schedule_cursors ADD moved_at timestamptz, ADD earlier_server_id integer,
    ADD earlier_pool text[], ADD earlier_task_type text;

-- Gaps, and alerts for troubles that are no one schedule's or node's.

-- Ticks whose last attempt failed, and whose work no later tick does. A success deletes the row. It
-- starts empty, so failures from before the upgrade are not gaps. It has no foreign key, so that no
-- report waits for a lock on a schedule.
CREATE TABLE gaps (
    run_id varchar(64) PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL,
    server_id integer,
    tick timestamptz NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT now(),
    dismissed_at timestamptz,
    dismissed_by text,
    reason text
);
CREATE INDEX gaps_open ON gaps (schedule_id, tick) WHERE dismissed_at IS NULL;

-- A person has said that the ticks of the range up to this one need not run.
ALTER TABLE skipped_ticks ADD dismissed_through timestamptz;

CREATE INDEX schedules_disabled ON schedules (schedule_id) WHERE is_enabled = 0;

-- Troubles that the watch has seen, and that have yet to last long enough for an alert.
CREATE TABLE pending_alerts (
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL,
    topic text NOT NULL,
    raise_at timestamptz NOT NULL,
    PRIMARY KEY (schedule_id, slot, topic)
);

ALTER TABLE alert_states
    -- What it is about, if that is no schedule or node: 'pool etl'.
    ADD name text,
    -- The schedules that it affected when it was raised, if those are more than its own.
    ADD schedule_ids text[];
ALTER TABLE alerts ADD name text;

UPDATE alert_states s SET schedule_ids = coalesce((
    SELECT schedule_ids FROM alerts
    WHERE event = 'node_silent' AND server_id = s.slot ORDER BY alert_id DESC LIMIT 1
), '{}')
WHERE schedule_id = '';

-- Who asked for a run, and how long it waited to start. Both are null for earlier runs.

ALTER TABLE active_runs ADD requested_by text;
ALTER TABLE schedule_log ADD requested_by text, ADD waited_seconds double precision;
ALTER TABLE schedule_log_historical ADD requested_by text, ADD waited_seconds double precision;

-- A node's runs are found without reading those of all the others.
CREATE INDEX schedule_log_by_server ON schedule_log (server_id, start_time) WHERE server_id IS NOT NULL;

-- Those who have signed in with OpenID Connect. Their roles are not kept: the config gives those
-- anew from `groups` at each request.
CREATE TABLE people (
    person_id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    issuer text NOT NULL,
    subject text NOT NULL,
    name text NOT NULL,
    -- Those of the config's groups that the person was in at their latest sign-in.
    groups text[] NOT NULL,
    signed_in_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (issuer, subject)
);
CREATE UNIQUE INDEX people_by_name ON people (lower(name));

ALTER TABLE tokens
    -- Null for the whole fleet.
    ADD team text,
    -- A person's token never has more rights than the person.
    ADD person_id integer REFERENCES people ON DELETE CASCADE,
    -- A token that was made with another ends with it.
    ADD parent_id integer REFERENCES tokens ON DELETE CASCADE;

ALTER TABLE web_sessions
    ALTER token_id DROP NOT NULL,
    ADD person_id integer REFERENCES people ON DELETE CASCADE,
    -- The team in which the person has chosen to act, or null for the whole fleet.
    ADD team text,
    ADD CHECK ((token_id IS NULL) <> (person_id IS NULL));

-- Nodes that have a login of their own, and the tokens by which they get one.

-- A token is a login that can only join. Its verifier is kept, as a node's is, because a dump holds
-- no logins, and a restore on a new server has to make them again.
CREATE TABLE join_tokens (
    join_token_id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    login name NOT NULL UNIQUE,
    verifier text NOT NULL,
    -- What its nodes get. Null leaves a node that it takes over as it is.
    tags text[],
    task_types text[],
    -- The one existing node that it may take over.
    server_id integer,
    uses_left integer NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    created_by text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- It has no foreign key, since the row of a deleted node says which login to close.
CREATE TABLE joined_logins (
    login name PRIMARY KEY,
    -- Null if a restore has lost it, and the server still had the login.
    verifier text,
    server_id integer NOT NULL,
    -- The login ends when another machine takes the node.
    machine_key text NOT NULL,
    -- The types of task that its workers may serve, in which * stands for any text.
    task_types text[] NOT NULL,
    joined_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
CREATE INDEX joined_logins_by_server ON joined_logins (server_id);

-- Schedules that were taken from a joined node while it had an offline copy of them. It may report
-- their runs until it is back in touch.
CREATE TABLE taken_copies (
    server_id integer REFERENCES servers ON DELETE CASCADE,
    schedule_id varchar(255),
    taken_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (server_id, schedule_id)
);

-- A joined node has reported runs that the database can't tell are its own.
ALTER TABLE rewind_nodes ADD COLUMN is_doubted boolean NOT NULL DEFAULT false;

-- Whoever first checked in under the worker's name.
ALTER TABLE workers ADD COLUMN login name NOT NULL DEFAULT session_user;

-- When `serve_web` last did the chores that joined nodes leave to others.
CREATE TABLE web_chores (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    done_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO web_chores DEFAULT VALUES;

-- Teams that share the fleet. Whatever has no team is the whole fleet's.

CREATE TABLE teams (
    name text PRIMARY KEY CHECK (name ~ '^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$'),
    description text
);

ALTER TABLE schedules ADD team text REFERENCES teams;
CREATE INDEX schedules_by_team ON schedules (team, schedule_id) WHERE team IS NOT NULL;

-- The teams that the node admits, each with the Unix user of its jobs, or with null.
ALTER TABLE servers ADD teams jsonb NOT NULL DEFAULT '{}' CHECK (jsonb_typeof(teams) = 'object');
ALTER TABLE join_tokens ADD teams jsonb;

-- History has the team that its schedule had at the time, since the id may pass to another.
ALTER TABLE schedule_log ADD team text;
ALTER TABLE schedule_log_historical ADD team text;
ALTER TABLE skipped_ticks ADD team text;
ALTER TABLE changes ADD team text;
CREATE INDEX schedule_log_by_team ON schedule_log (team, start_time) WHERE team IS NOT NULL;
CREATE INDEX changes_by_team ON changes (team, change_id) WHERE team IS NOT NULL;

-- The teams that it concerns, each with those of `schedule_ids` that are its own.
ALTER TABLE alerts ADD teams jsonb NOT NULL DEFAULT '{}';
-- A team's mute covers only what concerns that team alone.
ALTER TABLE alert_mutes ADD team text REFERENCES teams ON DELETE CASCADE;

-- A worker serves one team's tasks or the fleet's, and the types that it names say which.
ALTER TABLE workers
    ADD team text GENERATED ALWAYS AS (nullif(split_part(task_types[1], ' of team ', 2), '')) STORED;

-- As people write it, such as 2G.
ALTER TABLE schedules ADD max_memory text;

-- Where a run's output is mailed, and for which runs.

ALTER TABLE schedules ADD mail_to text[], ADD mail_when text NOT NULL DEFAULT 'printed';

-- Calendars of business days, jitter, and freezes.

CREATE TABLE calendars (
    name text PRIMARY KEY CHECK (name ~ '^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,63}$'),
    -- What the days were worked out from, as `core/calendars/definitions.py` reads it.
    definition jsonb NOT NULL DEFAULT '{}',
    -- Sunday is 0.
    weekend smallint[] NOT NULL DEFAULT '{0,6}'
        CHECK (weekend <@ '{0,1,2,3,4,5,6}' AND NOT weekend @> '{0,1,2,3,4,5,6}'),
    first_day date NOT NULL DEFAULT '0001-01-01' CHECK (first_day >= '0001-01-01'),
    last_day date NOT NULL DEFAULT '9999-12-31' CHECK (last_day BETWEEN first_day AND '9999-12-31'),
    -- All of the above and the days, as cursors carry them. Null from a change until its commit.
    packed text,
    -- What the history last said of it, by setting and by day, so that it can say what an edit changes.
    recorded jsonb,
    changed_at timestamptz,
    changed_by text
);

-- The days that are not what the weekend alone would make them.
CREATE TABLE calendar_days (
    calendar text NOT NULL REFERENCES calendars ON DELETE CASCADE,
    day date NOT NULL CHECK (day BETWEEN '0001-01-01' AND '9999-12-31'),
    is_business_day boolean NOT NULL DEFAULT false,
    name text,
    PRIMARY KEY (calendar, day)
);

-- A freeze covers the schedules that match all that it names, so one that names nothing covers all.
CREATE TABLE freezes (
    freeze_id integer GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    since timestamptz NOT NULL DEFAULT now() CHECK (since >= '1001-01-01+00'),
    until timestamptz NOT NULL CHECK (until > since AND until < '9999-01-01+00'),
    reason text NOT NULL,
    schedule_ids text[],
    tags text[],
    schedule_group_id integer,
    server_id integer,
    created_by text,
    -- A team's freeze covers only its own schedules.
    team text REFERENCES teams ON DELETE CASCADE
);
CREATE INDEX freezes_by_end ON freezes (until);

ALTER TABLE schedules
    ADD calendar text REFERENCES calendars,
    ADD on_holiday text NOT NULL DEFAULT 'skip',
    ADD jitter interval;
CREATE INDEX schedules_on_calendars ON schedules (calendar) WHERE calendar IS NOT NULL;

-- Null unless the schedule has a calendar, or moves its ticks off weekends.
ALTER TABLE schedule_cursors ADD calendar jsonb;

-- Somebody asked for it with --force, so no freeze holds it.
ALTER TABLE active_runs ADD is_forced boolean NOT NULL DEFAULT false;

-- For a change of neither a schedule nor a server: 'calendar uk', 'freeze 3'.
ALTER TABLE changes ADD subject text;

-- A run that has not started by then never does.
ALTER TABLE active_runs ADD expires_at timestamptz;

-- A one-off command that has nodes left to ask, or to call off. Its row then goes, and only the log remains.
CREATE TABLE rolls (
    command_id varchar(255) PRIMARY KEY,
    command varchar NOT NULL,
    -- As in `active_runs`.
    options json NOT NULL,
    team text,
    requested_by text NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_in interval NOT NULL,
    at_once integer NOT NULL,
    stop_on_failure boolean NOT NULL,
    -- The nodes whose turn has yet to come, in order, and the ids that their runs will have.
    server_ids integer[] NOT NULL,
    run_ids varchar[] NOT NULL
);

-- Jobs that run elsewhere, and report by pings.

ALTER TABLE schedules
    ADD is_external smallint NOT NULL DEFAULT 0,
    ADD grace interval NOT NULL DEFAULT '1 hour',
    -- Always null: a trigger moves what is written here to `ping_keys`.
    ADD ping_key text;

CREATE TABLE ping_keys (
    schedule_id varchar(255) PRIMARY KEY
        REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED,
    key uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
    -- Each ping puts this a second later, and one that finds it too far ahead is refused.
    used_until timestamptz NOT NULL DEFAULT '-infinity',
    -- What /log has sent while no run was going. The next run's output begins with it.
    early_output bytea NOT NULL DEFAULT ''
) WITH (fillfactor = 70);

-- The runs that a ping may still be about.
CREATE TABLE pinged_runs (
    run_id varchar(64) PRIMARY KEY,
    schedule_id varchar(255) REFERENCES schedules ON DELETE SET NULL ON UPDATE CASCADE,
    -- The job's own id for the run.
    rid uuid,
    -- 'going', 'overlong' (it has timed out, and its end may yet come) or 'ended'.
    state text NOT NULL DEFAULT 'going',
    -- When one that is going times out, and any other is forgotten.
    expires_at timestamptz NOT NULL
);
CREATE INDEX pinged_runs_by_schedule ON pinged_runs (schedule_id, rid);
CREATE INDEX pinged_runs_by_state ON pinged_runs (state, expires_at);

-- The key that a change took from its schedule, for a revert to give back. No view of the history has it.
ALTER TABLE changes ADD retired_key uuid;
CREATE INDEX changes_by_retired_key ON changes (retired_key) WHERE retired_key IS NOT NULL;

-- Nodes that leave the fleet by themselves, and the names of those that have gone.

ALTER TABLE servers ADD COLUMN is_ephemeral boolean NOT NULL DEFAULT false;

ALTER TABLE joined_logins
    ADD COLUMN is_ephemeral boolean NOT NULL DEFAULT false,
    -- The PostgreSQL cluster in which an ephemeral node's login was made. If that cluster lacks the
    -- login, the node has left, whatever a restored backup says.
    ADD COLUMN cluster text;

CREATE TABLE former_servers (
    server_id integer PRIMARY KEY,
    hostname varchar(255) NOT NULL,
    -- Its tags and teams, as `cicada_pool_tags` joins them.
    pool_tags text[] NOT NULL,
    teams jsonb NOT NULL,
    is_ephemeral boolean NOT NULL,
    machine_key text,
    left_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX former_servers_by_name ON former_servers (hostname);
CREATE INDEX former_servers_by_pool ON former_servers USING gin (pool_tags) WHERE is_ephemeral;

INSERT INTO cicada_routines (kind, name) VALUES
    ('function', 'cicada_abort_one_off'),
    ('function', 'cicada_abort_requested'),
    ('function', 'cicada_abort_run'),
    ('function', 'cicada_actor'),
    ('function', 'cicada_add_output'),
    ('function', 'cicada_adhoc_requested'),
    ('function', 'cicada_admissions_changed'),
    ('function', 'cicada_admit_joined'),
    ('function', 'cicada_admits'),
    ('function', 'cicada_admits_team'),
    ('function', 'cicada_after'),
    ('function', 'cicada_agent_routines'),
    ('function', 'cicada_alert_turn'),
    ('function', 'cicada_attempts_at'),
    ('function', 'cicada_attempts_made'),
    ('function', 'cicada_awaits_its_tick'),
    ('function', 'cicada_backlog_from'),
    ('function', 'cicada_become_reader'),
    ('function', 'cicada_began_late'),
    ('function', 'cicada_begin'),
    ('function', 'cicada_begin_pinged'),
    ('function', 'cicada_believable_mark'),
    ('function', 'cicada_blocks_two_ticks'),
    ('function', 'cicada_bookkeeping'),
    ('function', 'cicada_bounded'),
    ('function', 'cicada_calendar_changed'),
    ('function', 'cicada_calendar_committed'),
    ('function', 'cicada_calendar_copy'),
    ('function', 'cicada_calendar_named'),
    ('function', 'cicada_callers_team'),
    ('function', 'cicada_can_make_logins'),
    ('function', 'cicada_chain_of'),
    ('function', 'cicada_changed_since'),
    ('function', 'cicada_changed_variables'),
    ('function', 'cicada_check_admissions'),
    ('function', 'cicada_check_in'),
    ('function', 'cicada_check_limits'),
    ('function', 'cicada_checked_hostname'),
    ('function', 'cicada_checked_node'),
    ('function', 'cicada_checked_types'),
    ('function', 'cicada_checked_worker'),
    ('function', 'cicada_claim'),
    ('function', 'cicada_claim_ticks'),
    ('function', 'cicada_close_disowned_runs'),
    ('function', 'cicada_close_gap'),
    ('function', 'cicada_close_lost'),
    ('function', 'cicada_close_public'),
    ('function', 'cicada_close_routines'),
    ('function', 'cicada_close_step_ticks'),
    ('function', 'cicada_close_temporary'),
    ('function', 'cicada_close_withdrawn_alerts'),
    ('function', 'cicada_compare_marks'),
    ('function', 'cicada_concerns_only'),
    ('function', 'cicada_confirm'),
    ('function', 'cicada_continues_wise_chain'),
    ('function', 'cicada_copy_calendar'),
    ('function', 'cicada_copy_freezes'),
    ('function', 'cicada_copy_taken'),
    ('function', 'cicada_covered_by'),
    ('function', 'cicada_covers'),
    ('function', 'cicada_cron_values'),
    ('function', 'cicada_cursor_retired'),
    ('function', 'cicada_cursors_of'),
    ('function', 'cicada_cut_skips'),
    ('function', 'cicada_data'),
    ('function', 'cicada_database_mark'),
    ('function', 'cicada_date'),
    ('function', 'cicada_deal'),
    ('function', 'cicada_deal_if_many'),
    ('function', 'cicada_delay'),
    ('function', 'cicada_delete_server'),
    ('function', 'cicada_derive_status'),
    ('function', 'cicada_drained_since'),
    ('function', 'cicada_drop_output'),
    ('function', 'cicada_drop_ping_key'),
    ('function', 'cicada_earliest_retry'),
    ('function', 'cicada_edited_mark'),
    ('function', 'cicada_end_hold_if_due'),
    ('function', 'cicada_end_pinged'),
    ('function', 'cicada_end_roll'),
    ('function', 'cicada_end_wait'),
    ('function', 'cicada_enrol'),
    ('function', 'cicada_enrol_again'),
    ('function', 'cicada_enrolment_of'),
    ('function', 'cicada_enter_step'),
    ('function', 'cicada_env'),
    ('function', 'cicada_examine_database'),
    ('function', 'cicada_existing_ids'),
    ('function', 'cicada_expire_pinged'),
    ('function', 'cicada_expire_tasks'),
    ('function', 'cicada_external_changed'),
    ('function', 'cicada_fence_teams'),
    ('function', 'cicada_find_broken_channels'),
    ('function', 'cicada_find_deserted_pools'),
    ('function', 'cicada_find_disabled_upstreams'),
    ('function', 'cicada_find_ending_calendars'),
    ('function', 'cicada_find_failures'),
    ('function', 'cicada_find_held_up'),
    ('function', 'cicada_find_idle_upstreams'),
    ('function', 'cicada_find_lost_runs'),
    ('function', 'cicada_find_missed_ticks'),
    ('function', 'cicada_find_moves'),
    ('function', 'cicada_find_no_sender'),
    ('function', 'cicada_find_no_web_server'),
    ('function', 'cicada_find_overdue'),
    ('function', 'cicada_find_replaced_runs'),
    ('function', 'cicada_find_rewind'),
    ('function', 'cicada_find_slow_runs'),
    ('function', 'cicada_find_stuck_runs'),
    ('function', 'cicada_find_unfit_nodes'),
    ('function', 'cicada_find_unserved_tasks'),
    ('function', 'cicada_findings'),
    ('function', 'cicada_finish'),
    ('function', 'cicada_finish_plain'),
    ('function', 'cicada_finish_tasks'),
    ('function', 'cicada_flag_raised_at'),
    ('function', 'cicada_flags_in_doubt'),
    ('function', 'cicada_follow_freezes'),
    ('function', 'cicada_follow_step'),
    ('function', 'cicada_follow_steps'),
    ('function', 'cicada_follow_unpaired'),
    ('function', 'cicada_follows_another'),
    ('function', 'cicada_follows_limited_run'),
    ('function', 'cicada_free_capacity'),
    ('function', 'cicada_free_slot'),
    ('function', 'cicada_freeze_changed'),
    ('function', 'cicada_frozen_until'),
    ('function', 'cicada_grace_minute'),
    ('function', 'cicada_grant'),
    ('function', 'cicada_guard_for'),
    ('function', 'cicada_has_alert_news'),
    ('function', 'cicada_has_fit_member'),
    ('function', 'cicada_has_freeze_now'),
    ('function', 'cicada_has_leases'),
    ('function', 'cicada_has_left'),
    ('function', 'cicada_has_mask'),
    ('function', 'cicada_has_present_upstreams'),
    ('function', 'cicada_has_started_since'),
    ('function', 'cicada_has_steps_to_follow'),
    ('function', 'cicada_has_taker'),
    ('function', 'cicada_has_tick_waiting'),
    ('function', 'cicada_has_turn'),
    ('function', 'cicada_has_unread_success_above'),
    ('function', 'cicada_hidden'),
    ('function', 'cicada_hold_freezes'),
    ('function', 'cicada_hold_length'),
    ('function', 'cicada_holds_alerts'),
    ('function', 'cicada_holds_cursors'),
    ('function', 'cicada_holds_flag'),
    ('function', 'cicada_holds_line'),
    ('function', 'cicada_holds_node'),
    ('function', 'cicada_identity'),
    ('function', 'cicada_in_utc'),
    ('function', 'cicada_inherit_cursor'),
    ('function', 'cicada_inputs_of'),
    ('function', 'cicada_is_accounted_for'),
    ('function', 'cicada_is_awaited'),
    ('function', 'cicada_is_backfill'),
    ('function', 'cicada_is_behind'),
    ('function', 'cicada_is_behind_failure'),
    ('function', 'cicada_is_chain_busy'),
    ('function', 'cicada_is_explained'),
    ('function', 'cicada_is_failure'),
    ('function', 'cicada_is_held'),
    ('function', 'cicada_is_hold_over'),
    ('function', 'cicada_is_in_service'),
    ('function', 'cicada_is_kept'),
    ('function', 'cicada_is_known'),
    ('function', 'cicada_is_mendable'),
    ('function', 'cicada_is_missed'),
    ('function', 'cicada_is_on_all'),
    ('function', 'cicada_is_one_off'),
    ('function', 'cicada_is_open'),
    ('function', 'cicada_is_own_run'),
    ('function', 'cicada_is_own_schedule'),
    ('function', 'cicada_is_own_worker'),
    ('function', 'cicada_is_paused'),
    ('function', 'cicada_is_restored'),
    ('function', 'cicada_is_result'),
    ('function', 'cicada_is_retimed'),
    ('function', 'cicada_is_served'),
    ('function', 'cicada_is_shared_mask'),
    ('function', 'cicada_is_sound'),
    ('function', 'cicada_is_stranded'),
    ('function', 'cicada_is_taken'),
    ('function', 'cicada_is_taken_elsewhere'),
    ('function', 'cicada_is_type_among'),
    ('function', 'cicada_is_unlogged'),
    ('function', 'cicada_is_unmended'),
    ('function', 'cicada_is_wises'),
    ('function', 'cicada_join'),
    ('function', 'cicada_joined_routines'),
    ('function', 'cicada_joined_rules'),
    ('function', 'cicada_joined_views'),
    ('function', 'cicada_judge'),
    ('function', 'cicada_keep_adopted_mask'),
    ('function', 'cicada_keep_limits_in_use'),
    ('function', 'cicada_keep_logins'),
    ('function', 'cicada_keep_retired_key'),
    ('function', 'cicada_last_start'),
    ('function', 'cicada_last_team'),
    ('function', 'cicada_latest_rewind'),
    ('function', 'cicada_leave'),
    ('function', 'cicada_limit_lines'),
    ('function', 'cicada_limits_edited'),
    ('function', 'cicada_line_up'),
    ('function', 'cicada_lines'),
    ('function', 'cicada_lines_for'),
    ('function', 'cicada_listen'),
    ('function', 'cicada_lock_output'),
    ('function', 'cicada_lock_run'),
    ('function', 'cicada_log_uncertain'),
    ('function', 'cicada_log_uncertain_step'),
    ('function', 'cicada_log_unstarted'),
    ('function', 'cicada_look_ahead'),
    ('function', 'cicada_look_for_troubles'),
    ('function', 'cicada_lost_runs'),
    ('function', 'cicada_lost_span'),
    ('function', 'cicada_mark_after'),
    ('function', 'cicada_mark_step_ticks'),
    ('function', 'cicada_mask_edited'),
    ('function', 'cicada_may_have_been_away'),
    ('function', 'cicada_may_have_followed'),
    ('function', 'cicada_may_have_run'),
    ('function', 'cicada_may_leave'),
    ('function', 'cicada_may_recall'),
    ('function', 'cicada_may_report'),
    ('function', 'cicada_mendable_skip'),
    ('function', 'cicada_missed_in_words'),
    ('function', 'cicada_muted_until'),
    ('function', 'cicada_next_attempt_id'),
    ('function', 'cicada_next_look'),
    ('function', 'cicada_next_look_at_step'),
    ('function', 'cicada_node_name'),
    ('function', 'cicada_note_abort'),
    ('function', 'cicada_note_boot'),
    ('function', 'cicada_note_channel_tests'),
    ('function', 'cicada_note_end_of_failures'),
    ('function', 'cicada_note_folder_trouble'),
    ('function', 'cicada_note_gap'),
    ('function', 'cicada_note_loss'),
    ('function', 'cicada_note_recovery'),
    ('function', 'cicada_note_report'),
    ('function', 'cicada_note_trouble'),
    ('function', 'cicada_numbered'),
    ('function', 'cicada_offer_channels'),
    ('function', 'cicada_offline_copy'),
    ('function', 'cicada_offline_stamp'),
    ('function', 'cicada_oldest_open_tick'),
    ('function', 'cicada_one_off_options'),
    ('function', 'cicada_open_rewind'),
    ('function', 'cicada_open_step_ticks'),
    ('function', 'cicada_outcome_of'),
    ('function', 'cicada_output_end'),
    ('function', 'cicada_overdue_before'),
    ('function', 'cicada_own_active_runs'),
    ('function', 'cicada_own_copy'),
    ('function', 'cicada_own_cuts'),
    ('function', 'cicada_own_going_runs'),
    ('function', 'cicada_own_launches'),
    ('function', 'cicada_own_node'),
    ('function', 'cicada_own_plans'),
    ('function', 'cicada_own_pools'),
    ('function', 'cicada_own_readings'),
    ('function', 'cicada_own_results'),
    ('function', 'cicada_own_runs'),
    ('function', 'cicada_own_schedules'),
    ('function', 'cicada_own_since'),
    ('function', 'cicada_own_skips'),
    ('function', 'cicada_own_starts'),
    ('function', 'cicada_own_types'),
    ('function', 'cicada_own_waits'),
    ('function', 'cicada_pack_calendar'),
    ('function', 'cicada_pair_anew'),
    ('function', 'cicada_parts'),
    ('function', 'cicada_pass_made'),
    ('function', 'cicada_pinged_bytes'),
    ('function', 'cicada_pipeline_edited'),
    ('function', 'cicada_place_name'),
    ('function', 'cicada_poll'),
    ('function', 'cicada_pool_of'),
    ('function', 'cicada_pool_tags'),
    ('function', 'cicada_pools'),
    ('function', 'cicada_pools_within'),
    ('function', 'cicada_possible_masks'),
    ('function', 'cicada_post_alert'),
    ('function', 'cicada_prune'),
    ('function', 'cicada_put_back'),
    ('function', 'cicada_put_off_edits'),
    ('function', 'cicada_raise_alerts'),
    ('function', 'cicada_readopt'),
    ('function', 'cicada_ready_for'),
    ('function', 'cicada_ready_in_line'),
    ('function', 'cicada_recall'),
    ('function', 'cicada_recall_passed'),
    ('function', 'cicada_recall_results'),
    ('function', 'cicada_recall_starts'),
    ('function', 'cicada_recall_task'),
    ('function', 'cicada_recall_ticks'),
    ('function', 'cicada_recalled_runs'),
    ('function', 'cicada_record_calendar'),
    ('function', 'cicada_record_change'),
    ('function', 'cicada_record_deleted_calendar'),
    ('function', 'cicada_record_edit'),
    ('function', 'cicada_record_freeze'),
    ('function', 'cicada_record_id'),
    ('function', 'cicada_record_origin'),
    ('function', 'cicada_record_parts'),
    ('function', 'cicada_record_ping'),
    ('function', 'cicada_record_rows'),
    ('function', 'cicada_redo'),
    ('function', 'cicada_refuse'),
    ('function', 'cicada_refuse_for_limits'),
    ('function', 'cicada_refuse_for_team'),
    ('function', 'cicada_refuse_for_wise'),
    ('function', 'cicada_refuse_frozen_flag'),
    ('function', 'cicada_refuse_one_off_id'),
    ('function', 'cicada_refuse_upstream'),
    ('function', 'cicada_rejoin'),
    ('function', 'cicada_release_offline'),
    ('function', 'cicada_remember_server'),
    ('function', 'cicada_reminder_gap'),
    ('function', 'cicada_remove_ephemeral'),
    ('function', 'cicada_remove_vanished'),
    ('function', 'cicada_renew'),
    ('function', 'cicada_reopen_below'),
    ('function', 'cicada_report_silence'),
    ('function', 'cicada_reported_team'),
    ('function', 'cicada_reporting_from'),
    ('function', 'cicada_request'),
    ('function', 'cicada_request_exec'),
    ('function', 'cicada_request_one_off'),
    ('function', 'cicada_require_continuity'),
    ('function', 'cicada_require_utf8'),
    ('function', 'cicada_reset_flags'),
    ('function', 'cicada_restore'),
    ('function', 'cicada_result_of'),
    ('function', 'cicada_retarget'),
    ('function', 'cicada_retime'),
    ('function', 'cicada_retime_pipeline'),
    ('function', 'cicada_retime_step'),
    ('function', 'cicada_retire'),
    ('function', 'cicada_rewind_in_words'),
    ('function', 'cicada_rewind_opened'),
    ('function', 'cicada_role'),
    ('function', 'cicada_rules_for'),
    ('function', 'cicada_rules_out_failure'),
    ('function', 'cicada_run_after_edited'),
    ('function', 'cicada_run_of_ping'),
    ('function', 'cicada_runs_against'),
    ('function', 'cicada_runs_in_line'),
    ('function', 'cicada_runs_to_come'),
    ('function', 'cicada_runs_with_turn'),
    ('function', 'cicada_schedule_created'),
    ('function', 'cicada_schedule_deleted'),
    ('function', 'cicada_schedule_edited'),
    ('function', 'cicada_seconds'),
    ('function', 'cicada_selects'),
    ('function', 'cicada_server_edited'),
    ('function', 'cicada_set_aside_flags'),
    ('function', 'cicada_set_aside_runs'),
    ('function', 'cicada_set_aside_step_ticks'),
    ('function', 'cicada_set_aside_ticks'),
    ('function', 'cicada_set_aside_uncertain'),
    ('function', 'cicada_settle_alerts'),
    ('function', 'cicada_settle_step_tick'),
    ('function', 'cicada_show_lost'),
    ('function', 'cicada_signal_lasting_losses'),
    ('function', 'cicada_signal_problem'),
    ('function', 'cicada_signal_result'),
    ('function', 'cicada_signal_run'),
    ('function', 'cicada_signal_skip'),
    ('function', 'cicada_signal_steps'),
    ('function', 'cicada_signal_withdrawal'),
    ('function', 'cicada_signal_withdrawn_retry'),
    ('function', 'cicada_silence'),
    ('function', 'cicada_skip'),
    ('function', 'cicada_skips_against'),
    ('function', 'cicada_slot_on'),
    ('function', 'cicada_sort_pools'),
    ('function', 'cicada_source_of'),
    ('function', 'cicada_spread_flags'),
    ('function', 'cicada_sql_to_close_temporary'),
    ('function', 'cicada_stale_flags'),
    ('function', 'cicada_stamp'),
    ('function', 'cicada_stands_for'),
    ('function', 'cicada_start'),
    ('function', 'cicada_start_tasks'),
    ('function', 'cicada_startable'),
    ('function', 'cicada_starts_early'),
    ('function', 'cicada_step_deleted'),
    ('function', 'cicada_step_hindrance'),
    ('function', 'cicada_step_record_id'),
    ('function', 'cicada_steps_claimed'),
    ('function', 'cicada_steps_held_back'),
    ('function', 'cicada_steps_to_follow'),
    ('function', 'cicada_stop_replaced'),
    ('function', 'cicada_sweep'),
    ('function', 'cicada_tags_changed'),
    ('function', 'cicada_tags_of'),
    ('function', 'cicada_take_alert_news'),
    ('function', 'cicada_take_from_wise'),
    ('function', 'cicada_take_limits'),
    ('function', 'cicada_take_ping_key'),
    ('function', 'cicada_take_signal'),
    ('function', 'cicada_take_up_tick'),
    ('function', 'cicada_targets'),
    ('function', 'cicada_task_type'),
    ('function', 'cicada_task_types'),
    ('function', 'cicada_team_added'),
    ('function', 'cicada_team_copies'),
    ('function', 'cicada_team_deleted'),
    ('function', 'cicada_team_placed'),
    ('function', 'cicada_team_routines'),
    ('function', 'cicada_team_schedule_deleted'),
    ('function', 'cicada_team_sql'),
    ('function', 'cicada_team_tables'),
    ('function', 'cicada_team_tags'),
    ('function', 'cicada_team_views'),
    ('function', 'cicada_teams_concerned'),
    ('function', 'cicada_tell'),
    ('function', 'cicada_tell_of_late_success'),
    ('function', 'cicada_tend_requests'),
    ('function', 'cicada_tickless_outcome'),
    ('function', 'cicada_tidy_alerts'),
    ('function', 'cicada_tidy_ephemeral'),
    ('function', 'cicada_tidy_schedule'),
    ('function', 'cicada_time_of'),
    ('function', 'cicada_time_to_vanish'),
    ('function', 'cicada_troubles_to_tell'),
    ('function', 'cicada_type_of'),
    ('function', 'cicada_uncertain_at'),
    ('function', 'cicada_uncertain_cursors'),
    ('function', 'cicada_uncertain_until'),
    ('function', 'cicada_unheard_runs'),
    ('function', 'cicada_unknown_nodes'),
    ('function', 'cicada_unlaunched_runs'),
    ('function', 'cicada_unserved_flags'),
    ('function', 'cicada_unsupported_by_wise'),
    ('function', 'cicada_upload'),
    ('function', 'cicada_verdict'),
    ('function', 'cicada_verdict_by_age'),
    ('function', 'cicada_vital_fields'),
    ('function', 'cicada_waited'),
    ('function', 'cicada_waiting_since'),
    ('function', 'cicada_waits_at_limit'),
    ('function', 'cicada_waits_for'),
    ('function', 'cicada_waits_for_besides_limits'),
    ('function', 'cicada_wake'),
    ('function', 'cicada_wake_for'),
    ('function', 'cicada_wake_next_in_line'),
    ('function', 'cicada_wake_slot'),
    ('function', 'cicada_was_lost'),
    ('function', 'cicada_watch'),
    ('function', 'cicada_watch_for_alerts'),
    ('function', 'cicada_watched_findings'),
    ('function', 'cicada_wise_run_begins'),
    ('function', 'cicada_wise_run_ends'),
    ('function', 'cicada_wise_run_requested'),
    ('function', 'cicada_wise_runs'),
    ('function', 'cicada_wise_schedule_saved'),
    ('function', 'cicada_with_edit'),
    ('function', 'cicada_with_env'),
    ('function', 'cicada_with_freezes'),
    ('function', 'cicada_with_results'),
    ('function', 'cicada_withdraw'),
    ('function', 'cicada_without_spans'),
    ('function', 'cicada_worker_check_in'),
    ('function', 'cicada_worker_listen'),
    ('function', 'cicada_worker_poll'),
    ('function', 'cicada_zone'),
    ('view', 'change_history'),
    ('view', 'cursor_readings'),
    ('view', 'failing_runs'),
    ('view', 'finding'),
    ('view', 'joined_servers'),
    ('view', 'limit_holders'),
    ('view', 'live_servers'),
    ('view', 'live_workers'),
    ('view', 'missed_ticks'),
    ('view', 'open_gaps'),
    ('view', 'own_cursors'),
    ('view', 'own_login'),
    ('view', 'pair_outcomes'),
    ('view', 'schedule_definitions'),
    ('view', 'schedules_as_json'),
    ('view', 'skip_reasons'),
    ('view', 'trouble_kinds'),
    ('view', 'unattended_cursors'),
    ('view', 'unfit_servers'),
    ('view', 'valid_logins'),
    ('view', 'waiting_runs')
ON CONFLICT (kind, name) DO UPDATE SET is_retired = false;

-- How programs read a schedule.

-- The instant, or null for a date so early or late that it means "not set". Python can't hold all
-- of those.
CREATE OR REPLACE FUNCTION cicada_date(instant timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN instant >= '1001-01-01+00' AND instant < '9999-01-01+00' THEN instant END
$$;

-- A duration in seconds, bounded so that adding it to a time never overflows. A value at either
-- bound makes its schedule show as invalid.
CREATE OR REPLACE FUNCTION cicada_seconds(duration interval) RETURNS double precision
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN duration < '0' THEN -1
        WHEN duration > '200 years' THEN 200 * 365.25 * 86400
        ELSE extract(epoch FROM duration)
    END::double precision
$$;

-- The delay, with this slot's share of the jitter. `Schedule.delay_in` gives the same.
CREATE OR REPLACE FUNCTION cicada_delay(id varchar, slot integer, delay interval, jitter interval)
RETURNS interval LANGUAGE sql STABLE AS $$
    SELECT make_interval(secs => cicada_seconds(delay) + CASE WHEN jitter >= '1 s'
        THEN ('x' || left(encode(sha256(convert_to(id || ' ' || slot, 'UTF8')), 'hex'), 12))::bit(48)::bigint
            % floor(cicada_seconds(jitter))::bigint
        ELSE 0
    END)
$$;

CREATE OR REPLACE FUNCTION cicada_is_paused(since timestamptz, until timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (since <= now() AND (until > now() OR until IS NULL)) IS TRUE
$$;

-- Python can't parse very deep JSON or a very long number, and one such value would fail its node's
-- whole poll. This function and the next replace it with a value that makes only its own schedule
-- invalid.
CREATE OR REPLACE FUNCTION cicada_env(env jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN env @? 'strict $.**{2}' OR env @? 'strict $.** ? (@ > 1e100 || @ < -1e100)'
        THEN '{"": []}' ELSE env
    END
$$;

CREATE OR REPLACE FUNCTION cicada_data(data jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN data @? 'strict $.**{65}' OR data @? 'strict $.** ? (@ > 1e308 || @ < -1e308)'
        THEN '{"": "unreadable"}' ELSE data
    END
$$;

-- The names of the variables, with *** for each value.
CREATE OR REPLACE FUNCTION cicada_hidden(env jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(split_part(name, '=', 1), '***'::text)
        FROM jsonb_object_keys(CASE WHEN jsonb_typeof(env) = 'object' THEN env END) AS name
    );
END $$;

-- The schedules, with each value in a form that Python can load.
CREATE OR REPLACE VIEW schedule_definitions AS
SELECT
    auto_update_time,
    schedule_id,
    schedule_description,
    server_id,
    schedule_order,
    is_async,
    is_enabled,
    adhoc_execute,
    is_running,
    abort_running,
    interval_mask,
    smart_interval_mask,
    cicada_date(least(s.first_run_date, '9998-12-31+00')) AS first_run_date,
    cicada_date(greatest(s.last_run_date, '1001-01-01+00')) AS last_run_date,
    exec_command,
    parameters,
    adhoc_parameters,
    schedule_group_id,
    timezone,
    cicada_seconds(s.delay) AS delay,
    cicada_date(s.first_run_at) AS first_run_at,
    catch_up,
    overlap,
    cicada_seconds(s.timeout) AS timeout,
    retries,
    cicada_seconds(s.retry_wait) AS retry_wait,
    run_after,
    shell,
    CASE WHEN env IS NULL OR has_column_privilege('public.schedules'::regclass, 'env', 'SELECT')
        THEN cicada_env(s.env) ELSE cicada_hidden(env)
    END AS env,
    env_file,
    working_dir,
    run_as,
    stdin,
    tags,
    cicada_date(s.paused_at) AS paused_at,
    cicada_date(s.paused_until) AS paused_until,
    paused_by,
    pause_reason,
    server_tags,
    run_on,
    on_lost,
    run_offline,
    task_type,
    cicada_data(s.data) AS data,
    run_when,
    cicada_seconds(s.retry_for) AS retry_for,
    limits,
    team,
    max_memory,
    mail_to,
    mail_when,
    calendar,
    on_holiday,
    cicada_seconds(s.jitter) AS jitter,
    is_external,
    cicada_seconds(s.grace) AS grace,
    ping_key
FROM schedules s;

-- The same as JSON. Most fields have their defaults, and leaving those out halves the cost of reading.
CREATE OR REPLACE VIEW schedules_as_json AS
SELECT schedule_id, ('{' || concat_ws(
    ',',
    '"auto_update_time":' || to_json(s.auto_update_time)::text,
    '"schedule_id":' || to_json(nullif(s.schedule_id, ''))::text,
    '"schedule_description":' || to_json(s.schedule_description)::text,
    '"server_id":' || to_json(s.server_id)::text,
    '"schedule_order":' || to_json(nullif(s.schedule_order, '1'))::text,
    '"is_async":' || to_json(nullif(s.is_async, '1'))::text,
    '"is_enabled":' || to_json(nullif(s.is_enabled, '0'))::text,
    '"adhoc_execute":' || to_json(nullif(s.adhoc_execute, '0'))::text,
    '"is_running":' || to_json(nullif(s.is_running, '0'))::text,
    '"abort_running":' || to_json(nullif(s.abort_running, '0'))::text,
    '"interval_mask":' || to_json(s.interval_mask)::text,
    '"smart_interval_mask":' || to_json(s.smart_interval_mask)::text,
    '"first_run_date":' || to_json(s.first_run_date)::text,
    '"last_run_date":' || to_json(s.last_run_date)::text,
    '"exec_command":' || to_json(nullif(s.exec_command, ''))::text,
    '"parameters":' || to_json(s.parameters)::text,
    '"adhoc_parameters":' || to_json(s.adhoc_parameters)::text,
    '"schedule_group_id":' || to_json(s.schedule_group_id)::text,
    '"timezone":' || to_json(s.timezone)::text,
    '"delay":' || to_json(nullif(s.delay, '0.0'))::text,
    '"first_run_at":' || to_json(s.first_run_at)::text,
    '"catch_up":' || to_json(nullif(s.catch_up, 'skip'))::text,
    '"overlap":' || to_json(nullif(s.overlap, 'skip'))::text,
    '"timeout":' || to_json(s.timeout)::text,
    '"retries":' || to_json(nullif(s.retries, '0'))::text,
    '"retry_wait":' || to_json(nullif(s.retry_wait, '300.0'))::text,
    '"run_after":' || to_json(s.run_after)::text,
    '"shell":' || to_json(s.shell)::text,
    '"env":' || to_json(s.env)::text,
    '"env_file":' || to_json(s.env_file)::text,
    '"working_dir":' || to_json(s.working_dir)::text,
    '"run_as":' || to_json(s.run_as)::text,
    '"stdin":' || to_json(s.stdin)::text,
    '"tags":' || to_json(s.tags)::text,
    '"paused_at":' || to_json(s.paused_at)::text,
    '"paused_until":' || to_json(s.paused_until)::text,
    '"paused_by":' || to_json(s.paused_by)::text,
    '"pause_reason":' || to_json(s.pause_reason)::text,
    '"server_tags":' || to_json(s.server_tags)::text,
    '"run_on":' || to_json(nullif(s.run_on, 'any'))::text,
    '"on_lost":' || to_json(nullif(s.on_lost, 'report'))::text,
    '"run_offline":' || to_json(nullif(s.run_offline, '0'))::text,
    '"task_type":' || to_json(s.task_type)::text,
    '"data":' || to_json(s.data)::text,
    '"run_when":' || to_json(nullif(s.run_when, 'succeeded'))::text,
    '"retry_for":' || to_json(s.retry_for)::text,
    '"limits":' || to_json(s.limits)::text,
    '"team":' || to_json(s.team)::text,
    '"max_memory":' || to_json(s.max_memory)::text,
    '"mail_to":' || to_json(s.mail_to)::text,
    '"mail_when":' || to_json(nullif(s.mail_when, 'printed'))::text,
    '"calendar":' || to_json(s.calendar)::text,
    '"on_holiday":' || to_json(nullif(s.on_holiday, 'skip'))::text,
    '"jitter":' || to_json(s.jitter)::text,
    '"is_external":' || to_json(nullif(s.is_external, '0'))::text,
    '"grace":' || to_json(nullif(s.grace, '3600.0'))::text,
    '"ping_key":' || to_json(s.ping_key)::text
) || '}')::json AS definition
FROM schedule_definitions s;

-- A team's pools and types of task are places of their own. So polls, claims and starts keep the teams
-- apart by the comparisons that they make anyway, and cost nothing more.

-- A team's pool has one more tag, which a node has by admitting the team. No person's tag has a comma.
CREATE OR REPLACE FUNCTION cicada_pool_of(server_tags text[], team text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN team IS NULL OR server_tags IS NULL THEN server_tags ELSE server_tags || ('team,' || team) END
$$;

CREATE OR REPLACE FUNCTION cicada_team_tags(teams jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT 'team,' || team FROM jsonb_object_keys(teams) AS team);
END $$;

-- What a pool is compared with, to see whether the node is in it.
CREATE OR REPLACE FUNCTION cicada_pool_tags(tags text[], teams jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN teams = '{}' THEN tags ELSE tags || cicada_team_tags(teams) END
$$;

-- A pool's tags as its schedules give them.
CREATE OR REPLACE FUNCTION cicada_tags_of(pool text[]) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN pool[cardinality(pool)] LIKE 'team,%' THEN pool[:cardinality(pool) - 1] ELSE pool END
$$;

-- The type that cursors, runs and workers have. `core/teams.py` spells it in the same way.
CREATE OR REPLACE FUNCTION cicada_type_of(task_type text, team text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT task_type || coalesce(' of team ' || team, '')
$$;

CREATE OR REPLACE FUNCTION cicada_admits_team(node integer, team text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN team IS NULL OR EXISTS (SELECT FROM servers WHERE server_id = node AND teams ? team);
END $$;

-- Noticing that the database has gone back. It can tell so by its own identity, and a node can by
-- its mark. Either begins a hold, which `holding.sql` ends.

-- Long enough for every node to have a pass of cron.
CREATE OR REPLACE FUNCTION cicada_hold_length() RETURNS interval LANGUAGE sql IMMUTABLE AS $$
    SELECT interval '75 s'
$$;

CREATE OR REPLACE FUNCTION cicada_is_held() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT is_held FROM database_state WHERE is_only_row);
END $$;

CREATE OR REPLACE FUNCTION cicada_time_of(mark bigint) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT timestamptz 'epoch' + mark * interval '1 microsecond'
$$;

CREATE OR REPLACE FUNCTION cicada_mark_after(mark bigint) RETURNS bigint LANGUAGE sql AS $$
    SELECT greatest(mark + 1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)
$$;

CREATE OR REPLACE FUNCTION cicada_latest_rewind() RETURNS rewinds LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT r FROM rewinds r ORDER BY rewind_id DESC LIMIT 1);
END $$;

-- The keys and triggers of the tables that runs depend on. `pg_restore` makes each of them after it
-- has loaded the table's rows.
CREATE OR REPLACE FUNCTION cicada_parts() RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT relname || '.' || part.name FROM pg_class c CROSS JOIN LATERAL (
            SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid) FROM pg_index
            WHERE indrelid = c.oid AND indisunique
            UNION ALL
            SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f'
            UNION ALL
            SELECT tgname FROM pg_trigger
            WHERE tgrelid = c.oid AND (SELECT proname FROM pg_proc WHERE oid = tgfoid) LIKE 'cicada\_%'
        ) part (name)
        WHERE relnamespace = 'public'::regnamespace AND relname = ANY (ARRAY[
            'servers', 'agents', 'workers', 'schedules', 'schedule_cursors', 'retired_cursors',
            'active_runs', 'schedule_log', 'schedule_log_historical', 'skipped_ticks', 'run_output',
            'limits', 'schedule_dependencies', 'step_ticks', 'step_pairs', 'step_signals',
            'unpaired_results', 'fleet_watch', 'rewinds', 'rewind_nodes'
        ]::name[])
        ORDER BY 1
    )
$$;

CREATE OR REPLACE FUNCTION cicada_identity(OUT table_oid oid, OUT cluster text, OUT timeline text)
LANGUAGE plpgsql AS $$
BEGIN
    table_oid := 'database_state'::regclass;
    -- Any role may call these two, unless the server's administrator has seen to it.
    IF has_function_privilege('pg_control_system()', 'EXECUTE') THEN
        cluster := (pg_control_system()).system_identifier;
    END IF;
    IF has_function_privilege('pg_current_wal_lsn()', 'EXECUTE') THEN
        timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    END IF;
END $$;

-- Each `init_db` does this. It keeps a known identity, so that it hides no restore.
CREATE OR REPLACE FUNCTION cicada_record_parts() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE database_state SET parts = cicada_parts() WHERE is_only_row AND parts <> cicada_parts();
    UPDATE database_state SET (table_oid, cluster, timeline) = (SELECT * FROM cicada_identity())
    WHERE is_only_row AND table_oid IS NULL;
END $$;

-- Begins a hold, or begins it again if one is on. The caller has locked `database_state`.
CREATE OR REPLACE FUNCTION cicada_open_rewind(why text, back_to timestamptz, noticed timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    latest rewinds := cicada_latest_rewind();
    -- A rewind during a hold goes into that hold's row.
    id integer := CASE
        WHEN latest.rewind_id IS NULL THEN 1
        WHEN latest.ended_at IS NULL THEN latest.rewind_id
        ELSE latest.rewind_id + 1
    END;
BEGIN
    INSERT INTO rewinds AS r (rewind_id, noticed_at, cause, went_back_to, held_until, last_skip_id, flagged)
    VALUES (
        id, noticed, why, back_to,
        now() + cicada_hold_length(), coalesce((SELECT max(skip_id) FROM skipped_ticks), 0),
        ARRAY(SELECT schedule_id FROM schedules WHERE adhoc_execute = 1 OR adhoc_parameters IS NOT NULL)
    )
    ON CONFLICT (rewind_id) DO UPDATE SET
        noticed_at = noticed, went_back_to = least(r.went_back_to, back_to),
        held_until = excluded.held_until, flagged = excluded.flagged;
    -- A node that has yet to report for a hold that is on counts as live, however old its rows are.
    DELETE FROM rewind_nodes WHERE has_reported OR NOT was_live OR latest.ended_at IS NOT NULL;
    INSERT INTO rewind_nodes (server_id, mark, tags, was_live, unknown_until)
    SELECT server_id, mark, cicada_pool_tags(tags, teams),
        coalesce(heard_at, registered_at) > back_to - cicada_silence(), noticed
    FROM agents JOIN servers USING (server_id)
    ON CONFLICT (server_id) DO UPDATE SET unknown_until = noticed;
    -- An ephemeral node may have come and gone within the lost span, and left nobody to report its runs. The
    -- last to leave each pool stands for those. It is not waited for, and counts only if there may be a loss.
    INSERT INTO rewind_nodes (server_id, mark, tags, was_live, unknown_until)
    SELECT max(server_id), 0, pool_tags, false, noticed FROM former_servers
    WHERE is_ephemeral AND left_at > back_to - interval '7 days' GROUP BY pool_tags
    ON CONFLICT DO NOTHING;
    UPDATE active_runs SET is_uncertain = true WHERE started_at IS NOT NULL;
    UPDATE fleet_watch SET outage_ended_at = now() WHERE is_only_row;
    UPDATE database_state SET is_held = true WHERE is_only_row;
    -- An alert that is still open for an earlier rewind must not stand for this one.
    DELETE FROM alert_states WHERE event = 'database_went_back';
    -- Revisions that were given out in the lost span are not given out again, so a plan or an offline
    -- copy from then never passes for a current one.
    PERFORM setval(name, greatest(nextval(name), cicada_mark_after(0)))
    FROM pg_get_serial_sequence('schedule_cursors', 'revision') AS name;
    PERFORM cicada_wake(server_id) FROM rewind_nodes WHERE was_live;
END $$;

-- The first statement to reach a new server process or a restored table comes here.
CREATE OR REPLACE FUNCTION cicada_examine_database() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    known database_state;
    present record;
    missing text;
BEGIN
    -- On a standby this fails as any write does, and the client tries its next host.
    SELECT * INTO known FROM database_state WHERE is_only_row FOR UPDATE;
    IF NOT FOUND THEN
        RAISE cannot_connect_now USING MESSAGE = 'it is half restored, and lacks its rows';
    END IF;
    present := cicada_identity();
    IF known.table_oid <> present.table_oid OR known.cluster <> present.cluster
        OR known.timeline <> present.timeline
    THEN
        SELECT min(part) INTO missing FROM (SELECT unnest(known.parts) EXCEPT SELECT unnest(cicada_parts())) m (part);
        IF missing IS NOT NULL THEN
            RAISE cannot_connect_now USING MESSAGE = format(
                'it is half restored, and lacks %s. If that was dropped on purpose, run: cicada init_db', missing
            );
        END IF;
        PERFORM cicada_open_rewind(
            CASE WHEN known.table_oid <> present.table_oid OR known.cluster <> present.cluster
                THEN 'restore' ELSE 'timeline'
            END,
            -- People may have written to it since the restore, but no agent or worker has.
            least(now(), coalesce(
                greatest(
                    (SELECT cicada_time_of(max(mark)) FROM agents WHERE mark > 0),
                    (SELECT max(last_seen) FROM workers),
                    (SELECT watched_at FROM fleet_watch WHERE isfinite(watched_at))
                ),
                (SELECT min(changed_at) FROM changes)
            )),
            now()
        );
    END IF;
    UPDATE database_state SET
        table_oid = present.table_oid, cluster = present.cluster, timeline = present.timeline,
        server_started_at = pg_postmaster_start_time()
    WHERE is_only_row;
END $$;

-- A node remembers the mark `known`, and the database has only `stored`.
CREATE OR REPLACE FUNCTION cicada_note_loss(node integer, stored bigint, known bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last_known timestamptz := cicada_time_of(known);
    latest rewinds;
BEGIN
    PERFORM FROM database_state WHERE is_only_row FOR UPDATE;
    IF (last_known <= (cicada_latest_rewind()).noticed_at) IS NOT TRUE THEN
        PERFORM cicada_open_rewind(
            'node',
            (SELECT CASE WHEN stored > 0 THEN cicada_time_of(stored) ELSE registered_at END
                FROM agents WHERE server_id = node),
            greatest(now(), last_known)  -- The new server's clock may be behind the old one's.
        );
    END IF;
    latest := cicada_latest_rewind();
    UPDATE rewinds SET
        lost_until = greatest(lost_until, last_known),
        -- Nodes that the database has never heard of may have run ticks too.
        held_until = CASE WHEN lost_until IS NULL AND ended_at IS NULL
            THEN now() + cicada_hold_length() ELSE held_until
        END,
        -- People are told for an hour from the end, and a loss that first shows after the hold is news.
        ended_at = CASE WHEN lost_until IS NULL AND ended_at IS NOT NULL THEN now() ELSE ended_at END
    WHERE rewind_id = latest.rewind_id AND (lost_until >= last_known) IS NOT TRUE;
    INSERT INTO rewind_nodes AS n (server_id, mark, tags, was_live, unknown_until)
    SELECT node, stored, cicada_pool_tags(tags, teams), true, latest.noticed_at FROM servers WHERE server_id = node
    ON CONFLICT (server_id) DO UPDATE
    SET was_live = true, has_reported = false, unknown_until = latest.noticed_at;
END $$;

-- Part of each check-in. `known` is the node's mark, and its memory is whole from the mark `since`.
-- Gives the database's mark as it was and as it is now, which is below `known` if the node has
-- something to report. Both are null if the node is another machine's.
CREATE OR REPLACE FUNCTION cicada_compare_marks(
    node integer, key text, known bigint, since bigint, OUT mark_before bigint, OUT mark_now bigint
) LANGUAGE plpgsql AS $$
DECLARE
    is_owed boolean;
    registered timestamptz;
BEGIN
    SELECT mark, registered_at, EXISTS (SELECT FROM rewind_nodes WHERE server_id = node AND NOT has_reported)
    INTO mark_before, registered, is_owed FROM agents WHERE server_id = node AND machine_key = key;
    IF NOT FOUND THEN
        RETURN;
    ELSIF mark_before < known THEN
        -- A node that was deleted and has registered again is ahead of its new row too.
        IF registered <= cicada_time_of(known) OR cicada_was_lost(known) THEN
            PERFORM cicada_note_loss(node, mark_before, known);
            mark_now := mark_before;
            RETURN;
        END IF;
    END IF;
    IF is_owed THEN
        PERFORM cicada_note_report(node, since);
    END IF;
    -- The check-in has updated this row already, and a second update checks its foreign key. So if somebody
    -- has locked the server, the mark stays as it is for now.
    UPDATE agents SET mark = cicada_mark_after(greatest(mark, known))
    WHERE server_id = node
        AND (mark < known OR EXISTS (SELECT FROM servers WHERE server_id = node FOR KEY SHARE SKIP LOCKED))
    RETURNING mark INTO mark_now;
    mark_now := coalesce(mark_now, mark_before);
END $$;

-- Whether this mark was given out in a span that the database has lost.
CREATE OR REPLACE FUNCTION cicada_was_lost(mark bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM rewinds WHERE cicada_time_of(mark) > went_back_to AND cicada_time_of(mark) <= noticed_at
    );
END $$;

-- Gives a node whose registration was lost a row again, so that it can report. False for a node that
-- was deleted, or whose name another machine has taken.
CREATE OR REPLACE FUNCTION cicada_rejoin(name text, key text, known bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT cicada_was_lost(known) THEN
        RETURN false;
    END IF;
    WITH added AS (
        INSERT INTO servers (hostname, fqdn, ip4_address, is_enabled)
        VALUES (name, name, coalesce(host(inet_client_addr()), '127.0.0.1'), 1)
        ON CONFLICT DO NOTHING RETURNING server_id
    )
    INSERT INTO agents (server_id, machine_key) SELECT server_id, key FROM added;
    RETURN FOUND;
END $$;

-- Goes in front of every statement of an agent or a worker, in the same transaction, since behind a
-- pooler the database can go back between any two. It fails unless the database has all that the node
-- remembers. The statement can read the node's mark from the setting `cicada.mark`.
CREATE OR REPLACE FUNCTION cicada_require_continuity(
    node integer, key text, known bigint, since bigint, advances boolean
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_held boolean;
    present bigint;
BEGIN
    SELECT s.is_held INTO is_held FROM database_state s
    WHERE is_only_row AND table_oid = tableoid AND server_started_at = pg_postmaster_start_time();
    IF NOT FOUND THEN
        PERFORM cicada_examine_database();
        is_held := cicada_is_held();
    END IF;
    IF node IS NOT NULL THEN
        IF advances THEN
            UPDATE agents SET mark = cicada_mark_after(mark)
            WHERE server_id = node AND machine_key = key AND mark >= known RETURNING mark INTO present;
        ELSE
            SELECT mark INTO present FROM agents WHERE server_id = node AND machine_key = key AND mark >= known;
        END IF;
        IF NOT FOUND THEN
            RAISE SQLSTATE 'CI001' USING MESSAGE = 'it is not as this node remembers it';
        END IF;
        present := set_config('cicada.mark', present::text, true);
    END IF;
    IF is_held THEN
        PERFORM cicada_note_report(node, since) FROM rewind_nodes WHERE server_id = node AND NOT has_reported;
        PERFORM cicada_end_hold_if_due();
    END IF;
END $$;

-- Which nodes and workers count as alive.

-- How long a node or a worker may go unheard before it counts as silent.
CREATE OR REPLACE FUNCTION cicada_silence() RETURNS interval LANGUAGE sql IMMUTABLE AS $$
    SELECT interval '180 s'
$$;

-- The nodes that take work, and have had a pass or registered within the last three minutes.
CREATE OR REPLACE VIEW live_servers AS
SELECT server_id, cicada_pool_tags(tags, teams) AS tags, max_jobs, folder_trouble
FROM servers JOIN agents USING (server_id)
WHERE is_enabled = 1 AND coalesce(last_seen, registered_at) > now() - cicada_silence();

CREATE OR REPLACE VIEW live_workers AS
SELECT worker, task_types, tags FROM workers WHERE last_seen > now() - cicada_silence();

-- Whether a live worker takes tasks of this type that have these tags. Null for a role that may
-- not see the workers.
CREATE OR REPLACE FUNCTION cicada_is_served(of_type text, its_tags text[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT has_any_column_privilege('live_workers', 'SELECT') THEN
        RETURN NULL;
    END IF;
    RETURN EXISTS (
        SELECT FROM live_workers
        WHERE of_type = ANY (task_types) AND (tags IS NULL OR tags && its_tags)
    );
END $$;

-- How a node leaves the fleet: a person deletes it, or it is ephemeral and has stopped or vanished.

-- How long an ephemeral node may go unheard before it is removed, and its jobs are taken for dead.
CREATE OR REPLACE FUNCTION cicada_time_to_vanish() RETURNS interval LANGUAGE sql IMMUTABLE AS $$
    SELECT interval '10 min'
$$;

-- The nodes whose absence is no trouble. One that a person has put a schedule on is needed like any other.
CREATE OR REPLACE FUNCTION cicada_may_leave(node servers) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT node.is_ephemeral THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (SELECT FROM schedules WHERE server_id = node.server_id)
        AND NOT EXISTS (SELECT FROM schedule_cursors WHERE offline_on = node.server_id);
END $$;

CREATE OR REPLACE FUNCTION cicada_node_name(node integer) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT hostname FROM servers WHERE server_id = node),
        (SELECT hostname FROM former_servers WHERE server_id = node)
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_remember_server() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM former_servers WHERE server_id = OLD.server_id;
    INSERT INTO former_servers (server_id, hostname, pool_tags, teams, is_ephemeral, machine_key) VALUES (
        OLD.server_id, OLD.hostname, cicada_pool_tags(OLD.tags, OLD.teams), OLD.teams, OLD.is_ephemeral,
        (SELECT machine_key FROM agents WHERE server_id = OLD.server_id)
    );
    -- The machine may get this id again, and must not get its old login back with it.
    UPDATE joined_logins SET revoked_at = now() WHERE server_id = OLD.server_id AND revoked_at IS NULL;
    RETURN OLD;
END $$;

CREATE TRIGGER remember_server BEFORE DELETE ON servers FOR EACH ROW EXECUTE FUNCTION cicada_remember_server();

-- Its log stays. The runs that waited for it go back to their pools, or are withdrawn.
CREATE OR REPLACE FUNCTION cicada_delete_server(node integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET server_id = NULL, open_at = now()
    WHERE server_id = node AND started_at IS NULL AND pool IS NOT NULL;
    PERFORM cicada_withdraw(ARRAY(SELECT run_id FROM active_runs WHERE server_id = node), 'server_disabled');
    DELETE FROM servers WHERE server_id = node;
END $$;

-- Deletes an ephemeral node, ends its runs as lost, and ends its login. The caller has locked the node.
CREATE OR REPLACE FUNCTION cicada_remove_ephemeral(node integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- With run_on=all a lost run's rerun waits for the same node. It is withdrawn, so the loss stands.
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    SELECT l.schedule_id, status, node, schedule_log_id, returncode, error_detail
    FROM active_runs r JOIN schedule_log l ON l.schedule_id = r.schedule_id AND l.start_time >= r.first_started_at - interval '1 min'
    WHERE r.server_id = node AND r.pool IS NULL AND r.started_at IS NULL AND r.reruns_used > 0
        AND status = 'lost' AND cicada_next_attempt_id(schedule_log_id) = r.run_id;
    PERFORM cicada_delete_server(node);
    PERFORM cicada_close_lost(
        ARRAY(SELECT run_id FROM active_runs WHERE server_id = node AND started_at IS NOT NULL),
        'Its ephemeral node vanished'
    );
    PERFORM cicada_keep_logins(ARRAY(SELECT login FROM joined_logins WHERE server_id = node));
END $$;

-- An ephemeral node's last call. False if it has to stay.
CREATE OR REPLACE FUNCTION cicada_leave(node integer, key text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM servers WHERE server_id = node AND is_ephemeral FOR UPDATE;
    IF NOT (FOUND AND cicada_holds_node(node, key) AND (SELECT cicada_may_leave(v) FROM servers v WHERE server_id = node)) THEN
        RETURN false;
    END IF;
    PERFORM cicada_remove_ephemeral(node);
    RETURN true;
END $$;

-- Whether this is an ephemeral node that left after the backup from which the database was restored.
CREATE OR REPLACE FUNCTION cicada_has_left(node integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    made_in text := (
        SELECT max(cluster) FROM joined_logins WHERE server_id = node AND revoked_at IS NULL
            AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = login AND rolcanlogin)
    );
BEGIN
    RETURN CASE WHEN made_in IS NOT NULL THEN made_in = (cicada_identity()).cluster END IS TRUE;
END $$;

-- Removes the ephemeral nodes that have been unheard since then, or the one of this name. A revoked node
-- stays, since it could otherwise join again by itself.
CREATE OR REPLACE FUNCTION cicada_remove_vanished(unheard_since timestamptz, only_name text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    node integer;
BEGIN
    FOR node IN
        SELECT server_id FROM servers v JOIN agents a USING (server_id)
        WHERE is_ephemeral AND hostname = coalesce(only_name, hostname) AND NOT cicada_is_held() AND (
            -- Time in which the database was away does not count.
            greatest(heard_at, registered_at, (SELECT outage_ended_at FROM fleet_watch WHERE is_only_row)) < unheard_since
            OR cicada_has_left(server_id)
        ) AND cicada_may_leave(v)
            AND NOT EXISTS (SELECT FROM joined_servers j WHERE j.server_id = v.server_id AND is_revoked)
        LIMIT 20 FOR UPDATE OF v, a SKIP LOCKED
    LOOP
        PERFORM cicada_remove_ephemeral(node);
    END LOOP;
END $$;

-- One of the watch's chores. A fleet with no ephemeral node pays for one question.
CREATE OR REPLACE FUNCTION cicada_tidy_ephemeral() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM joined_logins WHERE is_ephemeral) THEN
        RETURN;
    END IF;
    PERFORM cicada_remove_vanished(now() - cicada_time_to_vanish());
    -- No session can drop its own login, so that of a node which has left by itself is only closed so far.
    PERFORM cicada_keep_logins(ARRAY(SELECT login FROM joined_logins WHERE is_ephemeral AND revoked_at IS NOT NULL));
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN;  -- The next turn tries again.
END $$;

-- Notifications, which make agents and workers poll at once. A lost one only costs a short wait.

CREATE OR REPLACE FUNCTION cicada_listen(node integer) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('LISTEN %I', 'cicada_' || node);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION cicada_worker_listen() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    LISTEN cicada_tasks;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION cicada_wake(node integer) RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    PERFORM pg_notify('cicada_' || node, '');
END $$;

-- Wakes every node or worker that may run this schedule.
CREATE OR REPLACE FUNCTION cicada_wake_for(schedule varchar) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_wake(server_id),
        CASE WHEN task_type IS NOT NULL THEN pg_notify('cicada_tasks', '') END
    FROM schedule_cursors WHERE schedule_id = schedule;
    PERFORM cicada_wake(v.server_id) FROM schedule_cursors c, servers v
    WHERE c.schedule_id = schedule AND c.pool IS NOT NULL AND cicada_pool_tags(v.tags, v.teams) @> c.pool;
END $$;

-- Those that may start a run in this slot. With run_on=all, that is the one node whose slot it is.
CREATE OR REPLACE FUNCTION cicada_wake_slot(schedule varchar, slot integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF slot = 0 THEN
        PERFORM cicada_wake_for(schedule);
    ELSE
        PERFORM cicada_wake(slot);
    END IF;
END $$;

-- Keeps auto_update_time current in the three tables that have it.

CREATE OR REPLACE FUNCTION cicada_stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.auto_update_time := now();
    RETURN NEW;
END $$;

CREATE TRIGGER stamp BEFORE UPDATE ON servers FOR EACH ROW EXECUTE FUNCTION cicada_stamp();
-- A start sets it itself, which is quicker in a burst.
CREATE TRIGGER stamp BEFORE UPDATE ON schedules FOR EACH ROW
    WHEN (NEW.auto_update_time IS DISTINCT FROM now()) EXECUTE FUNCTION cicada_stamp();
CREATE TRIGGER stamp BEFORE UPDATE ON schedule_log FOR EACH ROW EXECUTE FUNCTION cicada_stamp();

-- Recording ticks that did not run.

-- Records a range of skipped ticks. `previous` is the tick just before the range. If that was
-- skipped for the same reason, its row is extended.
CREATE OR REPLACE FUNCTION cicada_skip(
    schedule text, in_slot integer, node integer,
    first timestamptz, last timestamptz, how_many bigint, why text, previous timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE skipped_ticks SET last_tick = last, tick_count = tick_count + how_many
    WHERE skip_id = (
        SELECT skip_id FROM skipped_ticks WHERE skip_id = (
            SELECT skip_id FROM skipped_ticks
            WHERE schedule_id = ANY (ARRAY[schedule]) AND slot = in_slot AND first_tick <= previous
            ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
        )
        FOR NO KEY UPDATE SKIP LOCKED  -- A second row is better than a wait.
    ) AND last_tick = previous AND reason = why AND server_id IS NOT DISTINCT FROM node;
    IF NOT FOUND THEN
        INSERT INTO skipped_ticks
            (schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason, team)
        VALUES (
            schedule, in_slot, node, first, last, how_many, why,
            (SELECT team FROM schedules WHERE schedule_id = schedule)
        );
    END IF;
    PERFORM cicada_signal_steps(schedule, first, last);
END $$;

-- Withdraws runs that still wait. A tick that thus never starts is accounted for as skipped.
CREATE OR REPLACE FUNCTION cicada_withdraw(run_ids varchar[], why text) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
    withdrawn integer := 0;
BEGIN
    IF coalesce(cardinality(run_ids), 0) = 0 THEN
        RETURN 0;  -- With no ids, the planner would take any index for the statement below.
    END IF;
    FOR run IN
        DELETE FROM active_runs WHERE run_id = ANY (run_ids) AND started_at IS NULL RETURNING *
    LOOP
        withdrawn := withdrawn + 1;
        IF run.origin = 'tick' AND run.attempt = 1 AND run.scheduled_for IS NOT NULL THEN
            PERFORM cicada_skip(
                run.schedule_id, run.slot, CASE WHEN run.pool IS NULL THEN run.server_id END,
                run.scheduled_for, run.scheduled_for, 1, why, NULL
            );
        ELSIF cicada_is_one_off(run.schedule_id) THEN
            PERFORM cicada_log_unstarted(run, why);
        END IF;
    END LOOP;
    RETURN withdrawn;
END $$;

-- Where a schedule's cursor begins, and how an edit of its timing reaches the cursor.

-- The due_at of a cursor whose schedule has been edited since an agent last planned it. It is before
-- every real time, so the cursor is due at once, and what the last plan left on it is out of date.
CREATE OR REPLACE FUNCTION cicada_edited_mark() RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    SELECT timestamptz '-infinity'
$$;

-- Those of the ticks that come after `passed`, in order. Null if there are none.
CREATE OR REPLACE FUNCTION cicada_after(ticks timestamptz[], passed timestamptz)
RETURNS timestamptz[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT array_agg(DISTINCT tick ORDER BY tick) FROM unnest(ticks) AS tick
        WHERE tick > coalesce(passed, '-infinity')
    );
END $$;

-- The present minute, whose tick a schedule still gets if it is made or enabled during it. Null if
-- an earlier schedule of this id has accounted for that tick already. Null too for imports and
-- other bulk writes, which ask for that with: SET LOCAL cicada.grace = off
CREATE OR REPLACE FUNCTION cicada_grace_minute(schedule text) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    this_minute timestamptz := date_trunc('minute', clock_timestamp());
BEGIN
    IF current_setting('cicada.grace', true) = 'off' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT this_minute WHERE NOT EXISTS (
        SELECT FROM retired_cursors WHERE schedule_id = schedule AND last_tick >= this_minute
    ));
END $$;

-- With catch_up=all, a schedule that has had no tick yet begins at its first_run_date, or just
-- after the last tick that an earlier schedule of its id accounted for.
CREATE OR REPLACE FUNCTION cicada_backlog_from(schedule schedules) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (schedule.catch_up = 'all' AND cicada_date(schedule.first_run_date) < now()) IS NOT TRUE
        OR schedule.interval_mask ILIKE '%@reboot%'
    THEN
        RETURN NULL;
    END IF;
    RETURN greatest(schedule.first_run_date, (
        SELECT last_tick + interval '1 microsecond' FROM retired_cursors
        WHERE schedule_id = schedule.schedule_id
    ));
END $$;

CREATE OR REPLACE FUNCTION cicada_zone(schedule schedules) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        schedule.timezone, (SELECT timezone FROM servers WHERE server_id = schedule.server_id),
        'UTC'
    );
END $$;

-- False for a schedule that runs only on request, and for a step that takes its upstreams' ticks.
CREATE OR REPLACE FUNCTION cicada_has_mask(schedule schedules) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (lower(btrim(schedule.interval_mask)) <> '@manual') IS TRUE
$$;

-- Whether this edit changes which ticks the schedule has.
CREATE OR REPLACE FUNCTION cicada_is_retimed(was schedules, becomes schedules) RETURNS boolean
LANGUAGE sql AS $$
    SELECT (
        was.is_enabled <> 0, cicada_zone(was), was.interval_mask, was.smart_interval_mask,
        was.first_run_date
    ) IS DISTINCT FROM (
        becomes.is_enabled <> 0, cicada_zone(becomes), becomes.interval_mask,
        becomes.smart_interval_mask, becomes.first_run_date
    )
    -- From one calendar to another, the copy on the cursor carries the ticks over.
    OR (was.calendar IS NULL AND was.on_holiday = 'skip')
        <> (becomes.calendar IS NULL AND becomes.on_holiday = 'skip')
    -- Extending dates that have run out does not bring back the ticks in between.
    OR was.last_run_date < clock_timestamp() AND becomes.last_run_date > was.last_run_date
    -- A @reboot schedule that moves must not take its new node's last boot for a tick.
    OR was.interval_mask ILIKE '%@reboot%' AND becomes.server_id IS DISTINCT FROM was.server_id
    OR cicada_backlog_from(was) IS DISTINCT FROM cicada_backlog_from(becomes) AND EXISTS (
        SELECT FROM schedule_cursors WHERE schedule_id = was.schedule_id AND last_tick IS NULL
    )
$$;

-- Ends the timing that `was` describes. Every tick is accounted for: SQL can't read a mask, so
-- the old timing is kept until an agent has recorded whatever ticks it left overdue.
CREATE OR REPLACE FUNCTION cicada_retime(
    was schedules, zone text, becomes schedules, only_slot integer DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- It goes on taking its upstreams' ticks.
    stays_step boolean := was.run_after IS NOT NULL AND becomes.is_enabled <> 0
        AND NOT cicada_has_mask(was) AND NOT cicada_has_mask(becomes);
    -- If neither it nor they have had a tick since it began, the edit only redefines a backlog.
    is_unbegun boolean := stays_step AND NOT EXISTS (
        SELECT FROM schedule_cursors own, schedule_cursors above
        WHERE own.schedule_id = was.schedule_id AND above.schedule_id = ANY (was.run_after)
            AND (above.last_tick >= own.ticks_from OR above.superseded @> '[{"is_followed": true}]')
    );
BEGIN
    -- Locked first, so that "now" is later than any tick that an agent has claimed.
    PERFORM FROM schedule_cursors
    WHERE schedule_id = was.schedule_id AND slot = coalesce(only_slot, slot) FOR NO KEY UPDATE;
    IF was.first_run_at IS NOT NULL THEN
        -- A first tick that was started early has taken the cursor into the future, where it would
        -- hide the new timing's ticks. The log tells that from a clock that was set back.
        UPDATE schedule_cursors c SET ran_early = cicada_after(ran_early || last_tick, NULL), last_tick = now()
        WHERE schedule_id = was.schedule_id AND slot = coalesce(only_slot, slot) AND last_tick > now()
            AND EXISTS (
                SELECT FROM schedule_log
                WHERE schedule_id = c.schedule_id AND scheduled_for = c.last_tick AND start_time < scheduled_for
                UNION ALL
                SELECT FROM active_runs
                WHERE schedule_id = c.schedule_id AND scheduled_for = c.last_tick AND not_before < scheduled_for
            );
    END IF;
    UPDATE schedule_cursors SET
        superseded = CASE
            WHEN is_unbegun AND last_tick IS NULL AND next_tick IS NULL THEN '[]'
            -- No tick of the backlog has been claimed yet, so the edit just redefines it.
            WHEN last_tick IS NULL
                AND coalesce(cicada_backlog_from(was), cicada_backlog_from(becomes)) IS NOT NULL
                THEN '[]'
            WHEN ticks_from IS NULL OR next_tick > clock_timestamp() THEN superseded
            ELSE superseded || jsonb_build_object(
                'mask', coalesce(was.smart_interval_mask, was.interval_mask, '@manual'),
                'zone', zone,
                'first_run_date', cicada_date(least(was.first_run_date, '9998-12-31+00')),
                'last_run_date', cicada_date(greatest(was.last_run_date, '1001-01-01+00')),
                'upstreams', CASE WHEN NOT cicada_has_mask(was) THEN upstreams END,
                'is_followed', stays_step,
                'calendar', calendar::text,
                'since', ticks_from,
                'until', clock_timestamp()
            )
        END,
        ticks_from = CASE WHEN becomes.is_enabled <> 0 AND is_in_use THEN coalesce(
            CASE WHEN last_tick IS NULL THEN cicada_backlog_from(becomes) END,
            CASE WHEN is_unbegun AND last_tick IS NULL AND next_tick IS NULL THEN ticks_from END,
            clock_timestamp()
        ) END,
        next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = was.schedule_id AND slot = coalesce(only_slot, slot);
END $$;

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

-- Freezes. Each is kept among the pauses of the cursors that it covers, with the reason 'frozen', so
-- that plans know of it wherever they are made, and a schedule that none covers pays nothing.

CREATE OR REPLACE FUNCTION cicada_selects(
    f freezes, id varchar, its_tags text[], its_group integer, node integer, its_team text
) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (
        (f.schedule_ids IS NULL OR id = ANY (f.schedule_ids))
        AND (f.tags IS NULL OR its_tags @> f.tags)
        AND (f.schedule_group_id IS NULL OR its_group = f.schedule_group_id)
        AND (f.server_id IS NULL OR node = f.server_id)
        AND (f.team IS NULL OR its_team = f.team)
    ) IS TRUE
$$;

CREATE OR REPLACE FUNCTION cicada_covers(f freezes, s schedules) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT cicada_selects(f, s.schedule_id, s.tags, s.schedule_group_id, s.server_id, s.team)
$$;

-- For statements that `cicada_reader` sends. It can't pass a schedule's whole row, which has `env`.
CREATE OR REPLACE FUNCTION cicada_covered_by(f freezes) RETURNS TABLE (schedule_id varchar)
LANGUAGE sql STABLE AS $$
    SELECT s.schedule_id FROM schedules s
    WHERE cicada_selects(f, s.schedule_id, s.tags, s.schedule_group_id, s.server_id, s.team)
$$;

CREATE OR REPLACE FUNCTION cicada_has_freeze_now() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM freezes WHERE until > now() AND since <= now());
END $$;

-- The latest end of the freezes that hold the schedule now. Null if it is not frozen.
CREATE OR REPLACE FUNCTION cicada_frozen_until(schedule varchar) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max(f.until) FROM freezes f, schedules s
        WHERE s.schedule_id = schedule AND f.until > now() AND f.since <= now() AND cicada_covers(f, s)
    );
END $$;

-- The cursor's pauses with the freezes as they now stand. What has passed of a freeze stays, even if
-- the freeze is gone, so that its ticks are never caught up.
CREATE OR REPLACE FUNCTION cicada_with_freezes(c schedule_cursors, s schedules) RETURNS jsonb
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    present timestamptz := clock_timestamp();
    wanted jsonb := (
        SELECT coalesce(jsonb_agg(jsonb_build_array(since, until, 'frozen') ORDER BY freeze_id), '[]')
        FROM freezes f WHERE until > present AND cicada_covers(f, s)
    );
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(
            CASE WHEN is_freeze AND until > present THEN jsonb_set(span, '{1}', to_jsonb(present)) ELSE span END
            ORDER BY place
        ), '[]')
        FROM jsonb_array_elements(c.pauses) WITH ORDINALITY AS p (span, place), LATERAL (
            SELECT (span ->> 0)::timestamptz, (span ->> 1)::timestamptz, span ->> 2 = 'frozen'
        ) AS parts (since, until, is_freeze)
        WHERE is_freeze IS NOT TRUE OR since < present AND until > c.ticks_from
            AND span NOT IN (SELECT jsonb_array_elements(wanted))
    ) || wanted;
END $$;

CREATE OR REPLACE FUNCTION cicada_copy_freezes(s schedules) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Locked first, so that the next statement sees a slot that has just been added.
    PERFORM FROM schedule_cursors WHERE schedule_id = s.schedule_id FOR NO KEY UPDATE;
    UPDATE schedule_cursors c SET
        pauses = cicada_with_freezes(c, s), due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = s.schedule_id;
    UPDATE step_ticks SET look_at = now() WHERE schedule_id = s.schedule_id AND look_at > now();
    PERFORM cicada_wake_for(s.schedule_id);
END $$;

CREATE OR REPLACE FUNCTION cicada_freeze_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_copy_freezes(s) FROM (
        SELECT s FROM schedules s
        WHERE TG_OP = 'TRUNCATE'
            OR OLD.until > now() AND cicada_covers(OLD, s) OR NEW.until > now() AND cicada_covers(NEW, s)
        ORDER BY schedule_id
    ) covered;
    RETURN NULL;
END $$;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON freezes
    FOR EACH ROW EXECUTE FUNCTION cicada_freeze_changed();
CREATE TRIGGER emptied AFTER TRUNCATE ON freezes EXECUTE FUNCTION cicada_freeze_changed();

-- A freeze and a schedule that are made at one time would not see each other, so they take turns.
CREATE OR REPLACE FUNCTION cicada_hold_freezes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    LOCK TABLE freezes IN SHARE MODE;
    RETURN NULL;
END $$;

CREATE TRIGGER hold_freezes BEFORE INSERT OR UPDATE OF schedule_id, tags, schedule_group_id, server_id, team
    ON schedules EXECUTE FUNCTION cicada_hold_freezes();

CREATE OR REPLACE FUNCTION cicada_follow_freezes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.schedule_id <> OLD.schedule_id THEN
        UPDATE freezes SET schedule_ids = array_replace(schedule_ids, OLD.schedule_id::text, NEW.schedule_id::text)
        WHERE until > now() AND OLD.schedule_id = ANY (schedule_ids) AND (team IS NULL OR team = NEW.team);
    END IF;
    IF EXISTS (
        SELECT FROM freezes f
        WHERE until > now() AND cicada_covers(f, NEW) <> (TG_OP = 'UPDATE' AND cicada_covers(f, OLD))
    ) THEN
        PERFORM cicada_copy_freezes(NEW);
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so this follows `created` and `edited`.
CREATE TRIGGER follow_freezes AFTER INSERT OR UPDATE OF schedule_id, tags, schedule_group_id, server_id, team
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_follow_freezes();

-- The flag is a request that has no way to say "even so".
CREATE OR REPLACE FUNCTION cicada_refuse_frozen_flag() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF cicada_frozen_until(NEW.schedule_id) IS NOT NULL
        AND NOT EXISTS (SELECT FROM servers WHERE server_id = NEW.server_id AND is_wise)
    THEN
        RAISE check_violation USING CONSTRAINT = 'frozen', MESSAGE = format(
            'adhoc_execute: %L is frozen. To run it even so, ask for a run, and force that', NEW.schedule_id
        );
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER refuse_frozen_flag_when_created AFTER INSERT ON schedules
    FOR EACH ROW WHEN (NEW.adhoc_execute = 1) EXECUTE FUNCTION cicada_refuse_frozen_flag();
CREATE TRIGGER refuse_frozen_flag AFTER UPDATE OF adhoc_execute ON schedules
    FOR EACH ROW WHEN (NEW.adhoc_execute > OLD.adhoc_execute) EXECUTE FUNCTION cicada_refuse_frozen_flag();

-- Keeping a copy of each schedule's calendar on its cursors, whether a command or plain SQL acts.
-- `core/calendars/copies.py` reads it.

-- What a cursor holds of a calendar that has had no edit. Null for a schedule that needs none.
CREATE OR REPLACE FUNCTION cicada_calendar_copy(schedule schedules) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    days text;
BEGIN
    IF schedule.calendar IS NOT NULL THEN
        -- The lock makes an edit of the calendar wait, so that it then finds this schedule.
        SELECT packed INTO days FROM calendars WHERE name = schedule.calendar FOR SHARE;
    ELSIF schedule.on_holiday = 'skip' THEN
        RETURN NULL;
    END IF;
    RETURN jsonb_build_object('days', days, 'on_holiday', schedule.on_holiday);
END $$;

-- No tick starts twice, and every tick is accounted for: the calendar that an edit ends stays on the
-- cursor, so that a plan can tell which ticks the edit has moved across it. A tick is never moved by
-- more than a year, so older edits are dropped once the cursor has passed them.
CREATE OR REPLACE FUNCTION cicada_with_edit(c schedule_cursors, copy jsonb) RETURNS jsonb
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    edits jsonb := coalesce(c.calendar -> 'edits', '[]');
BEGIN
    IF c.calendar IS NULL OR copy IS NULL OR num_nonnulls(c.ticks_from, c.last_tick) = 0 THEN
        RETURN copy;
    ELSIF c.calendar - 'edits' = copy THEN
        RETURN c.calendar;
    END IF;
    RETURN copy || jsonb_build_object('edits', (
        SELECT coalesce(jsonb_agg(edit ORDER BY place), '[]')
        FROM jsonb_array_elements(edits) WITH ORDINALITY AS e (edit, place),
            CAST(edit ->> 'at' AS timestamptz) AS made_at
        WHERE (made_at < c.last_tick) IS NOT TRUE
            OR made_at > now() - interval '400 days' AND place > jsonb_array_length(edits) - 20
    ) || (c.calendar - 'edits' || jsonb_build_object(
        'at', greatest(clock_timestamp(), (edits -> -1 ->> 'at')::timestamptz),
        'ticks_from', c.ticks_from, 'last_tick', c.last_tick
    )));
END $$;

CREATE OR REPLACE FUNCTION cicada_copy_calendar(schedule schedules, forgets_edits boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    copy jsonb := cicada_calendar_copy(schedule);
BEGIN
    -- Locked first, so that the edit's time is later than any tick that an agent has claimed.
    PERFORM FROM schedule_cursors WHERE schedule_id = schedule.schedule_id FOR NO KEY UPDATE;
    UPDATE schedule_cursors c SET
        calendar = CASE WHEN forgets_edits THEN copy ELSE cicada_with_edit(c, copy) END,
        next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = schedule.schedule_id;
END $$;

-- A node that was cut off went by the calendar as it stood before `unseen`. So for its schedule, the
-- edits since then take effect only after the last tick that it dealt with.
CREATE OR REPLACE FUNCTION cicada_put_off_edits(schedule varchar, unseen timestamptz) RETURNS void
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
BEGIN
    UPDATE schedule_cursors c SET calendar = jsonb_set(calendar, '{edits}', (
        SELECT jsonb_agg(edit || CASE WHEN made_at < unseen THEN '{}' ELSE jsonb_build_object(
            'at', greatest(made_at, c.last_tick + interval '1 microsecond'), 'last_tick', c.last_tick
        ) END ORDER BY place)
        FROM jsonb_array_elements(calendar -> 'edits') WITH ORDINALITY AS e (edit, place),
            CAST(edit ->> 'at' AS timestamptz) AS made_at
    ))
    WHERE schedule_id = schedule AND slot = 0 AND calendar ? 'edits';
    PERFORM cicada_retime_pipeline(schedule);
END $$;

CREATE OR REPLACE FUNCTION cicada_calendar_named() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Another mask has other ticks, of which earlier edits say nothing.
    PERFORM cicada_copy_calendar(NEW, NEW.interval_mask IS DISTINCT FROM OLD.interval_mask);
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so these come after `created` and `edited`, and before
-- `steps_follow_edit`.
CREATE TRIGGER follow_calendar_when_created AFTER INSERT ON schedules
    FOR EACH ROW WHEN (NEW.calendar IS NOT NULL OR NEW.on_holiday <> 'skip')
    EXECUTE FUNCTION cicada_calendar_named();

CREATE TRIGGER follow_calendar_when_edited AFTER UPDATE OF calendar, on_holiday, interval_mask ON schedules
    FOR EACH ROW WHEN (
        coalesce(OLD.calendar, NEW.calendar) IS NOT NULL OR OLD.on_holiday <> 'skip' OR NEW.on_holiday <> 'skip'
    )
    EXECUTE FUNCTION cicada_calendar_named();

-- Packs a calendar that has changed, and brings the schedules on it and the steps below up to date.
CREATE OR REPLACE FUNCTION cicada_pack_calendar(its_name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    day_0 CONSTANT date := date '0001-01-01' - 1;
    days text;
    schedule schedules;
BEGIN
    UPDATE calendars SET changed_at = now(), changed_by = cicada_actor(), packed = (
        SELECT concat(
            array_to_string(ARRAY(SELECT DISTINCT unnest(weekend) ORDER BY 1), ' '),
            '|', first_day - day_0, '|', last_day - day_0,
            '|', string_agg(step::text, ' ' ORDER BY day) FILTER (WHERE NOT is_business_day),
            '|', string_agg(step::text, ' ' ORDER BY day) FILTER (WHERE is_business_day)
        )
        FROM (
            SELECT day, is_business_day,
                day - lag(day, 1, day_0) OVER (PARTITION BY is_business_day ORDER BY day) AS step
            FROM calendar_days WHERE calendar = its_name
        ) steps
    )
    WHERE name = its_name AND packed IS NULL
    RETURNING packed INTO days;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM cicada_record_calendar(its_name);
    FOR schedule IN
        SELECT s.* FROM schedules s JOIN schedule_cursors c USING (schedule_id)
        WHERE s.calendar = its_name AND c.slot = 0 AND c.calendar ->> 'days' IS DISTINCT FROM days
        ORDER BY schedule_id FOR NO KEY UPDATE OF s
    LOOP
        PERFORM cicada_copy_calendar(schedule, false);
        PERFORM cicada_retime_pipeline(schedule.schedule_id);
        -- A tick that a step waits for may now never come.
        PERFORM cicada_signal_steps(schedule.schedule_id, '-infinity', 'infinity');
        PERFORM cicada_wake_for(schedule.schedule_id);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_calendar_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'calendars' THEN
        UPDATE calendars SET packed = NULL WHERE name = NEW.name AND packed IS NOT NULL;
    ELSE
        UPDATE calendars SET packed = NULL
        WHERE (TG_OP = 'TRUNCATE' OR name IN (OLD.calendar, NEW.calendar)) AND packed IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER changed AFTER UPDATE OF weekend, first_day, last_day ON calendars
    FOR EACH ROW EXECUTE FUNCTION cicada_calendar_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON calendar_days
    FOR EACH ROW EXECUTE FUNCTION cicada_calendar_changed();
CREATE TRIGGER emptied AFTER TRUNCATE ON calendar_days EXECUTE FUNCTION cicada_calendar_changed();

CREATE OR REPLACE FUNCTION cicada_calendar_committed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_pack_calendar(NEW.name);
    RETURN NULL;
END $$;

-- It is deferred, so that all that one transaction does to a calendar is one edit.
CREATE CONSTRAINT TRIGGER pack AFTER INSERT OR UPDATE OF packed ON calendars
    INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.packed IS NULL) EXECUTE FUNCTION cicada_calendar_committed();

-- What follows from a change to a schedule, whether a command or plain SQL made it.

-- Gives each value one spelling, so that SQL and Python read it alike.
CREATE OR REPLACE FUNCTION cicada_tidy_schedule() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.interval_mask := nullif(NEW.interval_mask, '');
    NEW.smart_interval_mask := nullif(NEW.smart_interval_mask, '');
    NEW.timezone := nullif(btrim(NEW.timezone), '');
    NEW.catch_up := lower(btrim(NEW.catch_up));
    NEW.overlap := lower(btrim(NEW.overlap));
    NEW.run_after := nullif(NEW.run_after, '{}');
    NEW.env := nullif(nullif(NEW.env, '{}'), 'null');
    NEW.tags := nullif(NEW.tags, '{}');
    NEW.server_tags := nullif(NEW.server_tags, '{}');
    NEW.run_on := lower(btrim(NEW.run_on));
    NEW.on_lost := lower(btrim(NEW.on_lost));
    NEW.task_type := nullif(btrim(NEW.task_type), '');
    NEW.data := nullif(NEW.data, 'null');
    NEW.run_when := lower(btrim(NEW.run_when));
    NEW.limits := nullif(NEW.limits, '{}');
    NEW.mail_to := nullif(NEW.mail_to, '{}');
    NEW.mail_when := lower(btrim(NEW.mail_when));
    NEW.calendar := nullif(btrim(NEW.calendar), '');
    NEW.on_holiday := lower(btrim(NEW.on_holiday));
    IF NEW.paused_at < '1001-01-01+00' THEN
        NEW.paused_at := '1001-01-01+00';
    END IF;
    IF NEW.paused_until < '1001-01-01+00' THEN
        NEW.paused_until := '1001-01-01+00';
    END IF;
    IF TG_OP = 'UPDATE' AND (NEW.task_type IS NULL) <> (OLD.task_type IS NULL) THEN
        -- A command becomes a task, or a task a command. The fields that belonged to the old kind
        -- are cleared, unless this same edit sets them.
        NEW.on_lost := nullif(NEW.on_lost, OLD.on_lost);
        IF NEW.task_type IS NOT NULL THEN
            NEW.exec_command := nullif(NEW.exec_command, OLD.exec_command);
            NEW.parameters := nullif(NEW.parameters, OLD.parameters);
            NEW.server_id := nullif(NEW.server_id, OLD.server_id);
            NEW.server_tags := nullif(NEW.server_tags, OLD.server_tags);
        ELSE
            NEW.data := nullif(NEW.data, OLD.data);
        END IF;
    END IF;
    IF NEW.task_type IS NOT NULL OR NEW.is_external = 1 THEN
        NEW.exec_command := coalesce(NEW.exec_command, '');
    END IF;
    NEW.on_lost := coalesce(
        NEW.on_lost, CASE WHEN NEW.task_type IS NULL THEN 'report' ELSE 'rerun' END
    );
    -- A schedule has a server or a pool, so setting one of them clears the other.
    IF TG_OP = 'UPDATE' AND NEW.server_id IS NOT NULL AND NEW.server_tags IS NOT NULL THEN
        IF OLD.server_tags IS NULL AND NEW.server_id = OLD.server_id THEN
            NEW.server_id := NULL;
        ELSIF OLD.server_id IS NULL AND NEW.server_tags = OLD.server_tags THEN
            NEW.server_tags := NULL;
        END IF;
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_created() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    of_type text := cicada_task_type(NEW);
    grace timestamptz := CASE
        WHEN NEW.is_enabled <> 0 AND of_type IS NULL THEN cicada_grace_minute(NEW.schedule_id)
    END;
BEGIN
    INSERT INTO schedule_cursors
        (schedule_id, server_id, offline_on, ticks_from, grace_minute, task_type)
    VALUES (
        NEW.schedule_id,
        NEW.server_id,
        CASE WHEN NEW.run_offline = 1 THEN NEW.server_id END,
        CASE WHEN NEW.is_enabled <> 0
            THEN coalesce(cicada_backlog_from(NEW), clock_timestamp()) END,
        grace,
        of_type
    );
    IF of_type IS NOT NULL THEN
        NOTIFY cicada_tasks;
    ELSIF NEW.server_id IS NULL THEN
        PERFORM cicada_retarget(NEW, NEW);
        UPDATE schedule_cursors SET grace_minute = grace, superseded = '[]'
        WHERE schedule_id = NEW.schedule_id;
    END IF;
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_edited() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    was_enabled boolean := OLD.is_enabled <> 0;
    now_enabled boolean := NEW.is_enabled <> 0;
    is_moved boolean := (NEW.server_id, NEW.server_tags, NEW.run_on, NEW.task_type, NEW.team)
        IS DISTINCT FROM (OLD.server_id, OLD.server_tags, OLD.run_on, OLD.task_type, OLD.team);
    pause_changed boolean :=
        (OLD.paused_at, OLD.paused_until) IS DISTINCT FROM (NEW.paused_at, NEW.paused_until);
BEGIN
    IF NEW.schedule_id <> OLD.schedule_id THEN
        UPDATE active_runs SET schedule_id = NEW.schedule_id WHERE schedule_id = OLD.schedule_id;
        UPDATE step_signals SET schedule_id = NEW.schedule_id
        WHERE schedule_id = OLD.schedule_id;
        OLD.schedule_id := NEW.schedule_id;
    END IF;
    IF cicada_is_retimed(OLD, NEW) THEN
        PERFORM cicada_retime(OLD, cicada_zone(OLD), NEW);
    END IF;
    IF NEW.schedule_order <> OLD.schedule_order THEN
        UPDATE active_runs SET start_order = NEW.schedule_order WHERE schedule_id = NEW.schedule_id;
    END IF;
    IF is_moved OR NEW.run_offline <> OLD.run_offline THEN
        PERFORM cicada_retarget(OLD, NEW);
    END IF;

    UPDATE schedule_cursors SET
        grace_minute = CASE
            WHEN task_type IS NOT NULL THEN NULL
            WHEN now_enabled AND NOT was_enabled THEN cicada_grace_minute(NEW.schedule_id)
            WHEN now_enabled AND NOT is_moved AND NOT pause_changed THEN grace_minute
        END,
        -- Time spent paused is never caught up.
        pauses = CASE WHEN pause_changed AND cicada_date(OLD.paused_at) < clock_timestamp()
            THEN pauses || jsonb_build_array(jsonb_build_array(
                OLD.paused_at, greatest(OLD.paused_at, least(OLD.paused_until, clock_timestamp()))
            ))
            ELSE pauses
        END,
        due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = NEW.schedule_id;

    IF pause_changed THEN
        UPDATE step_ticks SET look_at = now() WHERE schedule_id = NEW.schedule_id AND look_at > now();
    END IF;
    IF was_enabled AND NOT now_enabled THEN
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = NEW.schedule_id AND origin = 'tick'
            ),
            'changed'
        );
    ELSIF pause_changed AND NEW.paused_at <= clock_timestamp() AND NEW.catch_up = 'skip' THEN
        -- Retries, and ticks that are to be caught up, wait for the pause to end.
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = NEW.schedule_id AND origin = 'tick' AND attempt = 1
            ),
            'paused'
        );
    END IF;
    PERFORM cicada_wake_for(NEW.schedule_id);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_schedule_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_withdraw(
        ARRAY(SELECT run_id FROM active_runs WHERE schedule_id = OLD.schedule_id), 'changed'
    );
    DELETE FROM step_signals WHERE schedule_id = OLD.schedule_id;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_adhoc_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_wake_for(NEW.schedule_id);
    RETURN NULL;
END $$;

-- The abort is tied at once to the runs that are going now, so it never stops a later run.
CREATE OR REPLACE FUNCTION cicada_abort_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET stop_cause = 'aborted'
    WHERE schedule_id = NEW.schedule_id AND started_at IS NOT NULL;
    -- This comes second, so that it also finds the retry of a run that ended a moment ago.
    DELETE FROM active_runs
    WHERE schedule_id = NEW.schedule_id AND started_at IS NULL AND (attempt > 1 OR origin = 'redo');
    PERFORM cicada_wake(server_id) FROM active_runs WHERE schedule_id = NEW.schedule_id;
    PERFORM cicada_wake_for(NEW.schedule_id);
    RETURN NULL;
END $$;

CREATE TRIGGER tidy BEFORE INSERT OR UPDATE OF
    paused_at, paused_until, server_id,
    interval_mask,
    smart_interval_mask,
    timezone,
    catch_up,
    overlap,
    run_after,
    env,
    tags,
    server_tags,
    run_on,
    on_lost,
    task_type,
    data,
    run_when,
    limits,
    mail_to,
    mail_when,
    calendar,
    on_holiday
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_tidy_schedule();

CREATE TRIGGER created AFTER INSERT ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_schedule_created();

-- Every column that can change a schedule's ticks or make it invalid. Agents write none of them.
CREATE TRIGGER edited AFTER UPDATE OF
    schedule_id,
    server_id,
    schedule_order,
    is_async,
    is_enabled,
    interval_mask,
    smart_interval_mask,
    first_run_date,
    last_run_date,
    exec_command,
    parameters,
    timezone,
    delay,
    first_run_at,
    catch_up,
    overlap,
    timeout,
    retries,
    retry_wait,
    run_after,
    shell,
    env,
    env_file,
    working_dir,
    run_as,
    stdin,
    tags,
    paused_at,
    paused_until,
    server_tags,
    run_on,
    on_lost,
    run_offline,
    task_type,
    data,
    run_when,
    retry_for,
    limits,
    team,
    max_memory,
    mail_to,
    mail_when,
    calendar,
    on_holiday,
    jitter,
    is_external,
    grace
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_schedule_edited();

CREATE TRIGGER deleted AFTER DELETE ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_schedule_deleted();

CREATE TRIGGER adhoc_requested AFTER UPDATE OF adhoc_execute ON schedules
    FOR EACH ROW WHEN (NEW.adhoc_execute = 1) EXECUTE FUNCTION cicada_adhoc_requested();

CREATE TRIGGER abort_requested AFTER UPDATE OF abort_running ON schedules
    FOR EACH ROW WHEN (NEW.abort_running = 1) EXECUTE FUNCTION cicada_abort_requested();

-- SQL_ASCII stores any bytes. A row that is not UTF-8 would fail the whole of its node's poll.
CREATE OR REPLACE FUNCTION cicada_require_utf8() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM convert_from(convert_to(NEW::text, 'SQL_ASCII'), 'UTF8');
    RETURN NEW;
END $$;

DO $$
BEGIN
    IF getdatabaseencoding() = 'SQL_ASCII' THEN
        CREATE TRIGGER require_utf8 BEFORE INSERT OR UPDATE ON schedules
            FOR EACH ROW EXECUTE FUNCTION cicada_require_utf8();
    END IF;
END $$;

-- What follows from a change to a server.

CREATE OR REPLACE FUNCTION cicada_server_edited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- An old zone of null needs nothing here: no agent has read the server's masks yet.
    IF NEW.timezone <> OLD.timezone THEN
        PERFORM cicada_retime(s, OLD.timezone, s)
        FROM schedules s WHERE server_id = NEW.server_id AND timezone IS NULL;
    END IF;
    UPDATE schedule_cursors SET due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE server_id = NEW.server_id;
    IF NEW.is_enabled <> 1 THEN
        UPDATE active_runs SET server_id = NULL, open_at = now()
        WHERE server_id = NEW.server_id AND started_at IS NULL AND pool IS NOT NULL;
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs r JOIN schedules s USING (schedule_id)
                WHERE r.server_id = NEW.server_id AND origin = 'tick' AND attempt = 1
                    AND catch_up = 'skip'
            ),
            'server_disabled'
        );
    END IF;
    PERFORM cicada_wake(NEW.server_id);
    RETURN NULL;
END $$;

CREATE TRIGGER edited AFTER UPDATE ON servers
    FOR EACH ROW
    WHEN (
        (OLD.is_enabled, OLD.timezone, OLD.max_jobs, OLD.teams)
        IS DISTINCT FROM (NEW.is_enabled, NEW.timezone, NEW.max_jobs, NEW.teams)
    )
    EXECUTE FUNCTION cicada_server_edited();

-- Brings the run_on=all schedules into step with a node that has joined or left their pools.
CREATE OR REPLACE FUNCTION cicada_tags_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_retarget(s, s) FROM schedules s
    WHERE s.server_id IS NULL AND s.run_on = 'all'
        AND (cicada_pool_of(s.server_tags, s.team) <@ cicada_pool_tags(NEW.tags, NEW.teams))
            IS DISTINCT FROM (cicada_pool_of(s.server_tags, s.team) <@ cicada_pool_tags(OLD.tags, OLD.teams));
    IF TG_OP = 'DELETE' THEN
        PERFORM cicada_show_lost(run_id, 'Its node was deleted. The job may still be running')
        FROM active_runs
        WHERE server_id = OLD.server_id AND started_at IS NOT NULL AND lease_until IS NULL;
        -- Every tick is accounted for: the rest of the pool records those that it left overdue.
        -- An ephemeral node owes no ticks once it has gone.
        DELETE FROM schedule_cursors
        WHERE server_id = OLD.server_id AND slot <> 0 AND (superseded = '[]' OR OLD.is_ephemeral);
        UPDATE schedule_cursors c SET server_id = NULL, pool = cicada_pool_of(coalesce(s.server_tags, OLD.tags), s.team)
        FROM schedules s
        WHERE c.server_id = OLD.server_id AND slot <> 0 AND s.schedule_id = c.schedule_id;
        PERFORM cicada_release_offline(
            OLD.server_id,
            ARRAY(SELECT schedule_id FROM schedule_cursors WHERE offline_on = OLD.server_id)
        );
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER tags_changed AFTER INSERT OR DELETE OR UPDATE OF tags, teams ON servers
    FOR EACH ROW EXECUTE FUNCTION cicada_tags_changed();

-- No tick starts twice, however a schedule's id comes back. A cursor that is deleted or renamed
-- leaves its position in `retired_cursors`, and a schedule that later has the id begins after it.

CREATE OR REPLACE FUNCTION cicada_retire(
    schedule varchar, reached timestamptz, early timestamptz[], holder integer
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF num_nonnulls(reached, early, holder) = 0 THEN
        RETURN;
    END IF;
    -- `first_run_at` can start a tick long before it is due. The ticks that a different mask has
    -- before that one have not been accounted for.
    IF reached > clock_timestamp() THEN
        early := early || reached;
        reached := clock_timestamp();
    END IF;
    INSERT INTO retired_cursors AS old (schedule_id, last_tick, ran_early, offline_on)
    VALUES (schedule, reached, cicada_after(early, reached), holder)
    ON CONFLICT (schedule_id) DO UPDATE SET
        last_tick = greatest(old.last_tick, reached),
        ran_early = cicada_after(old.ran_early || early, greatest(old.last_tick, reached)),
        offline_on = coalesce(holder, old.offline_on),
        retired_at = CASE WHEN holder IS NULL THEN old.retired_at ELSE clock_timestamp() END;
END $$;

-- A schedule's cursors are retired before its row changes, as the very same statement may bring the
-- id back. A cursor is also deleted by itself, with its node.
CREATE OR REPLACE FUNCTION cicada_cursor_retired() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        PERFORM cicada_retire(schedule_id, last_tick, ran_early, offline_on) FROM schedule_cursors;
    ELSIF TG_TABLE_NAME = 'schedule_cursors' THEN
        PERFORM cicada_retire(OLD.schedule_id, OLD.last_tick, OLD.ran_early, NULL);
    ELSE
        -- A node's offline copy follows a rename, so only a deletion leaves that node behind.
        PERFORM cicada_retire(
            schedule_id, last_tick, ran_early, CASE WHEN TG_OP = 'DELETE' THEN offline_on END
        )
        FROM (SELECT * FROM schedule_cursors WHERE schedule_id = OLD.schedule_id FOR UPDATE) locked;
    END IF;
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER retire_deleted BEFORE DELETE ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_cursor_retired();

CREATE TRIGGER retire_renamed BEFORE UPDATE OF schedule_id ON schedules
    FOR EACH ROW WHEN (NEW.schedule_id <> OLD.schedule_id) EXECUTE FUNCTION cicada_cursor_retired();

CREATE TRIGGER retire_deleted AFTER DELETE ON schedule_cursors
    FOR EACH ROW WHEN (OLD.slot <> 0) EXECUTE FUNCTION cicada_cursor_retired();

CREATE TRIGGER retire_truncated BEFORE TRUNCATE ON schedule_cursors
    EXECUTE FUNCTION cicada_cursor_retired();

-- Gives a schedule what an earlier one of its id left behind. A new schedule's cursor begins after
-- the retired position already: see `cicada_backlog_from` and `cicada_grace_minute`.
CREATE OR REPLACE FUNCTION cicada_inherit_cursor() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    retired retired_cursors;
BEGIN
    SELECT * INTO retired FROM retired_cursors WHERE schedule_id = NEW.schedule_id;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE schedule_cursors SET
        last_tick = greatest(last_tick, CASE WHEN TG_OP = 'UPDATE' THEN retired.last_tick END),
        ran_early = cicada_after(ran_early || retired.ran_early, last_tick),
        due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = NEW.schedule_id;
    -- A schedule that is renamed may bring along a waiting tick that this id has had already.
    DELETE FROM active_runs
    WHERE schedule_id = NEW.schedule_id AND stage = 'tick' AND attempt = 1
        AND cicada_is_accounted_for(schedule_id, slot, scheduled_for);

    UPDATE retired_cursors SET offline_on = NULL
    WHERE schedule_id = NEW.schedule_id AND offline_on IS NOT NULL;
    -- A schedule that is deleted and made again elsewhere is as good as moved, so it waits for its
    -- old node. A node that has been heard from for a while since has dropped its copy.
    IF NEW.task_type IS NULL AND EXISTS (
        SELECT FROM agents
        WHERE server_id = retired.offline_on AND heard_at < retired.retired_at + interval '30 s'
    ) THEN
        UPDATE schedule_cursors SET offline_on = retired.offline_on
        WHERE schedule_id = NEW.schedule_id AND slot = 0 AND (TG_OP = 'INSERT' OR offline_on IS NULL);
        PERFORM cicada_retarget(NEW, NEW);
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so these follow `created` and `edited`.
CREATE TRIGGER inherit_when_created AFTER INSERT ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_inherit_cursor();

CREATE TRIGGER inherit_when_renamed AFTER UPDATE OF schedule_id ON schedules
    FOR EACH ROW WHEN (NEW.schedule_id <> OLD.schedule_id) EXECUTE FUNCTION cicada_inherit_cursor();

-- A schedule's targets, which are where it runs: its server, any node of a pool, each node of a
-- pool, or a worker.

CREATE OR REPLACE FUNCTION cicada_is_on_all(schedule schedules) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT schedule.server_id IS NULL AND schedule.server_tags IS NOT NULL
        AND schedule.run_on = 'all'
$$;

-- The schedule's task type, or null for a command. It is null too if plain SQL has given a task a
-- node, so that the node reads the schedule and reports it as invalid.
CREATE OR REPLACE FUNCTION cicada_task_type(schedule schedules) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN schedule.server_id IS NULL AND schedule.server_tags IS NULL
        THEN cicada_type_of(schedule.task_type, schedule.team)
    END
$$;

-- Where a new run of the schedule goes: one row, or with run_on=all one for each enabled node.
CREATE OR REPLACE FUNCTION cicada_targets(schedule varchar)
RETURNS TABLE (slot integer, server_id integer, pool text[]) LANGUAGE sql STABLE AS $$
    SELECT c.slot, c.server_id, c.pool FROM schedule_cursors c
    WHERE c.schedule_id = schedule AND c.is_in_use
        AND (c.slot = 0 OR (SELECT is_enabled = 1 FROM servers v WHERE v.server_id = c.server_id))
$$;

-- Gives the schedule a cursor for each of its targets, and moves its waiting runs there. A run that
-- is going stays where it is, and keeps its slot.
CREATE OR REPLACE FUNCTION cicada_retarget(was schedules, becomes schedules) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id varchar := becomes.schedule_id;
    its_pool text[] := cicada_pool_of(becomes.server_tags, becomes.team);
    home schedule_cursors;
    is_on_all boolean;
    changed record;
BEGIN
    UPDATE schedule_cursors SET
        moved_at = clock_timestamp(), earlier_server_id = server_id, earlier_pool = pool,
        earlier_task_type = task_type
    WHERE schedule_id = id AND slot = 0 AND offline_on IS NULL
        AND (server_id, pool, task_type) IS DISTINCT FROM (becomes.server_id, its_pool, cicada_task_type(becomes))
        AND num_nonnulls(server_id, pool, task_type) > 0
        AND (cicada_is_held() AND moved_at > (cicada_latest_rewind()).went_back_to) IS NOT TRUE;
    -- The end of a hold hands out the offline copies that it has kept back. It can't see this change before
    -- the commit, so this lock makes it wait for that.
    IF becomes.run_offline = 1 AND cicada_is_held() THEN
        PERFORM FROM rewinds WHERE rewind_id = (cicada_latest_rewind()).rewind_id FOR KEY SHARE;
    END IF;
    -- No tick starts twice: a node that may be running the schedule from its offline copy keeps the
    -- cursor until it has dropped that copy. No node gets a copy during a hold, since it would go on
    -- with ticks that another may have run.
    UPDATE schedule_cursors SET
        offline_on = coalesce(
            offline_on, CASE WHEN becomes.run_offline = 1 AND NOT cicada_is_held() THEN becomes.server_id END
        ),
        server_id = coalesce(offline_on, becomes.server_id),
        pool = CASE WHEN coalesce(offline_on, becomes.server_id) IS NULL
            THEN its_pool END,
        task_type = CASE WHEN offline_on IS NULL THEN cicada_task_type(becomes) END,
        due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = id AND slot = 0
    RETURNING * INTO home;
    is_on_all := cicada_is_on_all(becomes) AND home.offline_on IS NULL;

    IF is_on_all THEN
        PERFORM cicada_refuse_upstream(id) FROM schedule_dependencies WHERE upstream_id = id;
        INSERT INTO schedule_cursors (schedule_id, slot, server_id, is_in_use, calendar, pauses)
        SELECT id, server_id, server_id, false, home.calendar,
            jsonb_path_query_array(home.pauses, 'strict $[*] ? (@[last] == "frozen")')
        FROM servers WHERE cicada_pool_tags(tags, teams) @> its_pool
        ON CONFLICT DO NOTHING;
    END IF;
    FOR changed IN
        UPDATE schedule_cursors c SET
            is_in_use = NOT is_in_use,
            -- A slot that comes into use begins where the other slots are, so it has no backlog.
            -- But if it still has ticks to account for from an earlier time in use, it stays where
            -- it is.
            last_tick = CASE WHEN is_in_use OR superseded <> '[]' THEN last_tick
                ELSE (SELECT max(last_tick) FROM schedule_cursors WHERE schedule_id = id)
            END,
            ran_early = home.ran_early, upstreams = home.upstreams, unpaired = NULL
        WHERE schedule_id = id AND is_in_use <> CASE WHEN slot = 0 THEN NOT is_on_all
            ELSE is_on_all AND EXISTS (
                SELECT FROM servers WHERE server_id = c.slot AND cicada_pool_tags(tags, teams) @> its_pool
            )
        END
        RETURNING slot
    LOOP
        PERFORM cicada_retime(was, cicada_zone(was), becomes, changed.slot);
        PERFORM cicada_close_step_ticks(id, changed.slot);
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = id AND slot = changed.slot AND origin <> 'exec'
            ),
            'changed'
        );
    END LOOP;

    UPDATE active_runs SET
        server_id = home.server_id, pool = home.pool, open_at = now(), chain = NULL,
        task_type = home.task_type
    WHERE schedule_id = id AND slot = 0 AND started_at IS NULL AND origin <> 'exec'
        AND (server_id, pool, task_type)
            IS DISTINCT FROM (home.server_id, home.pool, home.task_type);
    PERFORM cicada_wake_for(id);
END $$;

-- How the members of a pool share its work.

-- The pools that a node with these tags is in, among those that have a cursor. With `of_runs`,
-- among those that have a waiting run. The first tag of such a pool is one of the node's, so
-- finding each pool takes one probe of an index.
CREATE OR REPLACE FUNCTION cicada_pools_within(node_tags text[], of_runs boolean)
RETURNS SETOF text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    tag text;
    found_pool text[];
    past text[];
BEGIN
    FOR tag IN SELECT DISTINCT unnest(node_tags) LOOP
        past := '{}';
        LOOP
            IF of_runs THEN
                SELECT pool INTO found_pool FROM active_runs
                WHERE pool >= ARRAY[tag] AND pool > past AND line IS NOT NULL ORDER BY pool LIMIT 1;
            ELSE
                SELECT pool INTO found_pool FROM schedule_cursors
                WHERE pool >= ARRAY[tag] AND pool > past ORDER BY pool LIMIT 1;
            END IF;
            EXIT WHEN (found_pool[array_lower(found_pool, 1)] = tag) IS NOT TRUE;
            IF found_pool <@ node_tags THEN
                RETURN NEXT found_pool;
            END IF;
            past := found_pool;
        END LOOP;
    END LOOP;
END $$;

-- Whether the pool has a live node with room in its state folder. If it has, a node whose folder is
-- full leaves the pool's work to the others.
CREATE OR REPLACE FUNCTION cicada_has_fit_member(pool text[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM live_servers WHERE tags @> pool AND folder_trouble IS NULL);
END $$;

-- Sorts a node's pools by whether the node should read their due cursors, which it does for the
-- `open` ones. If every member read a pool in which much is due, the work would grow with members
-- times ticks. So the node must become the reader of a `crowded` pool first. It leaves a pool alone
-- while another member is the reader, who may deal it some runs. It should look again by
-- `next_look_at`. `sharers` is how many members share a crowded pool that it reads.
CREATE OR REPLACE FUNCTION cicada_sort_pools(
    node integer, node_tags text[], is_unfit boolean,
    OUT open json, OUT crowded json, OUT is_busy boolean, OUT next_look_at timestamptz,
    OUT sharers integer
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT json_agg(p) FILTER (WHERE NOT is_crowded OR reader.server_id = node),
        json_agg(p) FILTER (WHERE is_crowded AND reader.server_id IS NULL),
        bool_or(is_crowded AND reader.server_id IS DISTINCT FROM node),
        min(least(next_due_at, CASE
            WHEN is_crowded THEN coalesce(reader.reads_until, now() + interval '0.1 s')
        END)),
        max(CASE WHEN is_crowded AND reader.server_id = node
            THEN (SELECT count(*) FROM live_servers WHERE tags @> p.pool)
        END)
    INTO open, crowded, is_busy, next_look_at, sharers
    FROM (SELECT cicada_pools_within(node_tags, false)) AS p (pool)
    CROSS JOIN LATERAL (
        SELECT EXISTS (
            SELECT FROM schedule_cursors WHERE pool = p.pool AND due_at <= now() OFFSET 19
        ) AS is_crowded, (
            SELECT due_at FROM schedule_cursors WHERE pool = p.pool AND due_at > now()
            ORDER BY due_at LIMIT 1
        ) AS next_due_at
        OFFSET 0
    ) facts
    LEFT JOIN pool_readers reader ON reader.pool = p.pool AND reader.reads_until > now()
    WHERE NOT (is_unfit AND cicada_has_fit_member(p.pool));
END $$;

-- Makes the node the reader of these pools, unless another member is. It gets the time to claim what
-- is due, since a second reader would only do the same work again.
CREATE OR REPLACE FUNCTION cicada_become_reader(node integer, pools json) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pool_readers AS reader (pool, server_id, reads_until)
    SELECT pool, node, clock_timestamp() + interval '1 s' + interval '1 ms' * (
        SELECT count(*) FROM (
            SELECT FROM schedule_cursors WHERE pool = given.pool AND due_at <= now() LIMIT 4000
        ) due
    )
    FROM json_to_recordset(pools) AS given (pool text[])
    WHERE NOT EXISTS (SELECT FROM pool_readers WHERE pool = given.pool AND reads_until > clock_timestamp())
        -- Whoever holds this lock is becoming the reader, so there is no need to wait for it.
        AND pg_try_advisory_xact_lock('pool_readers'::regclass::integer, hash_array(pool))
    ON CONFLICT (pool) DO UPDATE SET server_id = node, reads_until = excluded.reads_until
    WHERE reader.reads_until <= clock_timestamp();
END $$;

-- Deals the new runs of pools out among their live nodes, in turn. The dealing node comes first,
-- since it is known to be at work. A run that its node has not started by open_at is open to the
-- whole pool.
CREATE OR REPLACE FUNCTION cicada_deal(dealer integer, run_ids varchar[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    batch record;
    nodes integer[];
BEGIN
    FOR batch IN
        SELECT pool, array_agg(run_id) AS ids, count(server_id) AS on_dealer FROM active_runs
        WHERE run_id = ANY (run_ids) GROUP BY pool
    LOOP
        nodes := ARRAY(
            SELECT server_id FROM live_servers v,
                LATERAL (SELECT (server_id = dealer)::integer * batch.on_dealer) AS own (share),
                LATERAL (
                    -- Past a hundred runs, one busy node is as good as another.
                    SELECT count(*) - own.share AS load FROM (
                        SELECT FROM active_runs WHERE server_id = v.server_id
                        LIMIT coalesce(max_jobs, 100) + own.share
                    ) counted
                ) work
            WHERE tags @> batch.pool AND folder_trouble IS NULL
            ORDER BY (load >= max_jobs) IS TRUE, server_id <> dealer, load
        );
        CONTINUE WHEN cardinality(nodes) = 0;
        UPDATE active_runs SET server_id = nodes[1 + (dealt.number - 1) % cardinality(nodes)]
        FROM unnest(batch.ids) WITH ORDINALITY AS dealt (id, number)
        WHERE run_id = ANY (ARRAY[dealt.id]);
        PERFORM cicada_wake(unnest(nodes[1:cardinality(batch.ids)]));
    END LOOP;
END $$;

-- Deals out requested runs and steps' runs, but only if there are many. A few are left to the
-- quickest node, since somebody may be waiting for them.
CREATE OR REPLACE FUNCTION cicada_deal_if_many(dealer integer, run_ids varchar[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(run_ids) >= 10 THEN
        UPDATE active_runs SET open_at = not_before + interval '10 s' WHERE run_id = ANY (run_ids);
        PERFORM cicada_deal(dealer, run_ids);
    END IF;
END $$;

-- What holds a waiting run back. Starts, `explain_schedule` and listings all ask `cicada_waits_for`.

-- Whether this is a retry that `cicada_earliest_retry` has put off to its tick. Until then it takes no
-- part in its slot, or the ticks that come before it would be skipped.
CREATE OR REPLACE FUNCTION cicada_awaits_its_tick(run active_runs) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT run.stage = 'tick' AND run.attempt > 1
        AND run.scheduled_for > now() AND run.not_before >= run.scheduled_for
$$;

-- The active runs of a schedule that are at this stage, and that count against this slot. Slot 0 is
-- the whole schedule's, so a change to or from run_on=all makes no overlap.
CREATE OR REPLACE FUNCTION cicada_runs_against(schedule varchar, at_stage text, in_slot integer)
RETURNS TABLE (origin text, attempt integer, chain uuid, is_lost boolean) LANGUAGE sql STABLE AS $$
    SELECT origin, attempt, chain, is_lost FROM active_runs r
    WHERE schedule_id = schedule AND stage = at_stage AND NOT cicada_awaits_its_tick(r)
        AND slot BETWEEN in_slot AND CASE WHEN in_slot = 0 THEN 2147483647 ELSE in_slot END
    UNION ALL
    SELECT origin, attempt, chain, is_lost FROM active_runs
    WHERE in_slot <> 0 AND schedule_id = schedule AND stage = at_stage AND slot = 0
$$;

-- A row for each attempt at this tick that is waiting or going.
CREATE OR REPLACE FUNCTION cicada_attempts_at(schedule varchar, in_slot integer, tick timestamptz)
RETURNS TABLE (attempt integer) LANGUAGE sql STABLE AS $$
    SELECT attempt FROM active_runs
    WHERE schedule_id = schedule AND stage IN ('going', 'tick', 'redo') AND slot IN (0, in_slot)
        AND scheduled_for = tick
    UNION ALL
    -- These were begun before the schedule ceased to have run_on=all.
    SELECT attempt FROM active_runs
    WHERE in_slot = 0 AND schedule_id = schedule AND stage = 'going' AND slot > 0 AND scheduled_for = tick
$$;

CREATE OR REPLACE FUNCTION cicada_is_taken(schedule varchar, in_slot integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM cicada_runs_against(schedule, 'going', in_slot));
END $$;

-- How many more runs the node may start. Null if it has no max_jobs.
CREATE OR REPLACE FUNCTION cicada_free_capacity(node integer) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max_jobs - (SELECT count(*) FROM active_runs WHERE server_id = node AND line IS NULL)
        FROM servers WHERE server_id = node AND max_jobs IS NOT NULL
    );
END $$;

-- Whether a run of the chain is going. A node that takes a sync run from its pool may not be able to
-- run the earlier ones, so for such a node an earlier one that waits for a live node counts too.
CREATE OR REPLACE FUNCTION cicada_is_chain_busy(
    of_chain uuid, run_order integer, schedule varchar, is_from_pool boolean
) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM active_runs WHERE chain = of_chain AND started_at >= '-infinity') THEN
        RETURN true;
    ELSIF is_from_pool IS NOT TRUE THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM active_runs r
        WHERE chain = of_chain AND started_at IS NULL AND not_before <= now()
            AND (start_order, schedule_id) < (run_order, schedule)
            AND EXISTS (SELECT FROM live_servers v WHERE v.server_id = r.server_id)
    );
END $$;

-- The waiting runs, with what their schedules say of starting them.
CREATE OR REPLACE VIEW waiting_runs AS
SELECT r.run_id, r.schedule_id, r.slot, r.server_id, r.pool, r.task_type, r.open_at, r.origin,
    r.scheduled_for, r.retries_used, r.reruns_used, r.chain, r.not_before, r.line, r.start_order,
    r.turn, r.limits, s.tags, s.on_lost, (s.overlap = 'allow') IS TRUE AS may_overlap,
    cicada_is_paused(s.paused_at, s.paused_until) AS is_paused, s.has_others,
    (SELECT cicada_is_held())
        AND (SELECT offline_on FROM schedule_cursors WHERE schedule_id = r.schedule_id AND slot = 0) IS NULL AS is_held,
    -- `exec_schedule` looks for a freeze itself, and its run never waits.
    NOT r.is_forced AND r.origin <> 'exec' AND (SELECT cicada_has_freeze_now())
        AND cicada_frozen_until(r.schedule_id) IS NOT NULL AS is_frozen,
    r.is_forced
FROM active_runs r
LEFT JOIN LATERAL (
    SELECT tags, on_lost, overlap, paused_at, paused_until,
        -- Most runs are their schedule's only one, which spares them the checks against the others.
        EXISTS (
            SELECT FROM active_runs o WHERE o.schedule_id = r.schedule_id AND o.run_id <> r.run_id
        ) AS has_others
    FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0
) s ON true
WHERE r.line IS NOT NULL;

-- Whether another waiting run of its slot goes first.
CREATE OR REPLACE FUNCTION cicada_follows_another(run waiting_runs) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A forced run does not wait behind those that a freeze holds.
    passes_unforced boolean := false;
BEGIN
    IF run.is_forced THEN
        passes_unforced := cicada_frozen_until(run.schedule_id) IS NOT NULL;
    END IF;
    IF run.origin = 'request' THEN
        RETURN EXISTS (
            SELECT FROM active_runs
            WHERE schedule_id = run.schedule_id AND stage = 'request' AND slot = run.slot
                AND scheduled_for IS NULL AND not_before < run.not_before AND (is_forced OR NOT passes_unforced)
        );
    END IF;
    -- Ticks keep their order. Unless they may overlap, a later one waits for an earlier one's retry.
    IF EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = run.schedule_id AND stage = run.origin AND slot = run.slot
            AND scheduled_for < run.scheduled_for AND (is_forced OR NOT passes_unforced)
            AND (NOT run.may_overlap OR run.origin = 'redo' AND not_before <= now())
    ) THEN
        RETURN true;
    ELSIF run.origin <> 'redo' THEN
        RETURN false;
    END IF;
    -- A past tick gives way to whatever else is due, so that a backfill can't starve its schedule.
    RETURN EXISTS (
        SELECT FROM unnest(ARRAY['tick', 'request', 'flag']) AS other CROSS JOIN LATERAL (
            SELECT not_before, chain FROM active_runs
            WHERE schedule_id = run.schedule_id AND stage = other AND slot = run.slot
                AND (is_forced OR NOT passes_unforced)
            ORDER BY scheduled_for, not_before LIMIT 1
        ) first
        WHERE not_before <= now() AND chain IS NULL AND NOT (other = 'tick' AND run.is_paused)
    );
END $$;

-- Whether an earlier run of its sync chain could start but for its limits.
CREATE OR REPLACE FUNCTION cicada_follows_limited_run(run waiting_runs) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (
            SELECT w AS earlier, server_id, pool FROM waiting_runs w
            WHERE chain = run.chain AND limits IS NOT NULL
                AND (start_order, schedule_id) < (run.start_order, run.schedule_id)
            ORDER BY start_order, schedule_id OFFSET 0
        ) limited
        WHERE cicada_has_taker(server_id, pool, NULL, false)
            AND cicada_waits_for_besides_limits(earlier) IS NULL
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_has_turn(id varchar, with_turn varchar[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN id = ANY (coalesce(with_turn, cicada_runs_with_turn()));
END $$;

-- The first reason why this node may not start the run now, or null if there is none. For a task,
-- `node` and what is said of it are null. `agent/journal/offline_starts.py` applies the same rules to a
-- node that has no database, and one table of cases tests both. A caller that asks about many runs
-- passes `cicada_runs_with_turn()` as `with_turn`, so that it is worked out only once.
CREATE OR REPLACE FUNCTION cicada_waits_for(
    run waiting_runs, node integer, node_is_enabled boolean, free_capacity integer,
    with_turn varchar[] DEFAULT NULL
) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        -- `exec_schedule` means now, so it starts on a node that is disabled or full too.
        WHEN NOT node_is_enabled AND run.origin <> 'exec' THEN 'server_disabled'
        WHEN run.is_paused AND run.origin = 'tick' THEN 'pause'
        WHEN run.is_frozen THEN 'freeze'
        WHEN run.is_held THEN 'rewind'
        WHEN run.not_before > now() THEN CASE WHEN run.retries_used > 0 THEN 'retry' ELSE 'delay' END
        WHEN run.has_others AND NOT run.may_overlap AND cicada_is_taken(run.schedule_id, run.slot)
            THEN 'overlap'
        WHEN run.has_others AND cicada_follows_another(run) THEN 'earlier_tick'
        WHEN run.chain IS NOT NULL AND cicada_is_chain_busy(
            run.chain, run.start_order, run.schedule_id, run.server_id IS DISTINCT FROM node
        ) THEN 'chain'
        WHEN run.chain IS NOT NULL AND cicada_follows_limited_run(run) THEN 'chain'
        WHEN free_capacity <= 0 AND run.origin <> 'exec' THEN 'max_jobs'
        WHEN run.limits IS NOT NULL AND NOT cicada_has_turn(run.run_id, with_turn) THEN 'limit'
    END
$$;

-- Whether what holds a run back also holds all that are behind it in its line, so that a search for
-- something to start can stop there.
CREATE OR REPLACE FUNCTION cicada_holds_line(line text, waits_for text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT waits_for IN ('server_disabled', 'chain', 'max_jobs')
        OR line LIKE 'chain %' AND waits_for = 'limit'
        OR line LIKE '%queue %' AND waits_for IN ('pause', 'freeze', 'delay', 'overlap', 'earlier_tick', 'no_worker')
$$;

-- Fills in the columns that a new run's line is worked out from. A run that has neither a node nor
-- a pool is for the workers of its type. A step's run that a person has asked for gets its inputs.
CREATE OR REPLACE FUNCTION cicada_line_up() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    is_step boolean;
BEGIN
    SELECT CASE WHEN NEW.server_id IS NULL AND NEW.pool IS NULL THEN cicada_type_of(task_type, team) END,
        schedule_order, limits, run_after IS NOT NULL
    INTO NEW.task_type, NEW.start_order, NEW.limits, is_step
    FROM schedules WHERE schedule_id = NEW.schedule_id;
    -- Each line costs every start a probe, so only a long queue gets one.
    NEW.is_queued := NEW.origin IN ('tick', 'redo', 'request') AND EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = NEW.schedule_id AND stage = NEW.origin AND slot = NEW.slot OFFSET 19
    );
    -- An agent enters the run of a flag, so only the history knows who raised it.
    IF NEW.origin = 'flag' AND NEW.attempt = 1 THEN
        SELECT changed_by INTO NEW.requested_by FROM changes
        WHERE schedule_id = ANY (ARRAY[NEW.schedule_id]) AND after ->> 'adhoc_execute' = '1'
        ORDER BY schedule_id DESC, change_id DESC LIMIT 1;
    END IF;
    IF is_step AND NEW.inputs IS NULL THEN
        NEW.inputs := coalesce(cicada_inputs_of(NEW.schedule_id, NEW.slot, NEW.scheduled_for), '{}');
        SELECT coalesce(NEW.dated_at, min(dated_at)), coalesce(NEW.date_zone, min(date_zone))
        INTO NEW.dated_at, NEW.date_zone FROM step_ticks
        WHERE (schedule_id, slot, tick) = (NEW.schedule_id, NEW.slot, NEW.scheduled_for);
    END IF;
    RETURN NEW;
END $$;

-- A claim of ticks fills these in itself, which is quicker in a burst.
CREATE TRIGGER line_up BEFORE INSERT ON active_runs
    FOR EACH ROW WHEN (NEW.start_order IS NULL) EXECUTE FUNCTION cicada_line_up();

-- The lines that have a run in them for one node, one pool or one type of task. Each takes one
-- probe of an index, however long it is.
CREATE OR REPLACE FUNCTION cicada_lines(node integer, of_pool text[], of_type text)
RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_line text := '';
BEGIN
    LOOP
        IF node IS NOT NULL THEN
            SELECT line INTO found_line FROM active_runs
            WHERE server_id = node AND line > found_line ORDER BY line LIMIT 1;
        ELSIF of_pool IS NOT NULL THEN
            SELECT line INTO found_line FROM active_runs
            WHERE pool = of_pool AND line > found_line AND open_at <= now() ORDER BY line LIMIT 1;
        ELSE
            SELECT line INTO found_line FROM active_runs
            WHERE task_type = of_type AND line > found_line ORDER BY line LIMIT 1;
        END IF;
        EXIT WHEN NOT FOUND;
        RETURN NEXT found_line;
    END LOOP;
END $$;

-- Whose turn it is to take a limit.

CREATE OR REPLACE VIEW limit_holders AS
SELECT unnest(limits) AS name, run_id FROM active_runs
WHERE limits IS NOT NULL AND started_at IS NOT NULL;

-- Whether any node or worker is in a state to start runs that are meant for this node, pool or type
-- of task.
CREATE OR REPLACE FUNCTION cicada_has_taker(node integer, of_pool text[], of_type text, is_exec boolean)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF of_type IS NOT NULL THEN
        RETURN EXISTS (SELECT FROM live_workers WHERE of_type = ANY (task_types));
    ELSIF is_exec THEN
        -- `exec_schedule` brings an agent of its own, whatever the state of the node.
        RETURN true;
    ELSIF of_pool IS NULL THEN
        RETURN EXISTS (
            SELECT FROM live_servers JOIN servers USING (server_id)
            WHERE server_id = node AND NOT is_wise AND (cicada_free_capacity(node) <= 0) IS NOT TRUE
        );
    END IF;
    RETURN EXISTS (
        SELECT FROM live_servers v JOIN servers USING (server_id)
        WHERE v.tags @> of_pool AND NOT is_wise
            AND (v.folder_trouble IS NULL OR NOT cicada_has_fit_member(of_pool))
            AND (v.max_jobs IS NULL OR cicada_free_capacity(v.server_id) > 0)
    );
END $$;

-- What a run would wait for if it had its limits, and a node or a worker with room.
CREATE OR REPLACE FUNCTION cicada_waits_for_besides_limits(run waiting_runs) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF run.task_type IS NOT NULL AND NOT cicada_is_served(run.task_type, run.tags) THEN
        RETURN 'no_worker';
    END IF;
    RETURN cicada_waits_for(run, run.server_id, true, NULL, ARRAY[run.run_id]);
END $$;

-- The first run of each line in which runs wait for exactly these limits. A line is one node's, one
-- pool's or one type's, and takes one probe of an index, however long it is.
CREATE OR REPLACE FUNCTION cicada_limit_lines(names text[]) RETURNS SETOF waiting_runs
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    front waiting_runs;
BEGIN
    front.server_id := -2147483648;
    front.line := '';
    LOOP
        SELECT * INTO front FROM waiting_runs
        WHERE limits IS NOT NULL
            AND (limits, coalesce(server_id, 0), coalesce(pool, '{}'), coalesce(task_type, ''), line) > (
                names, coalesce(front.server_id, 0), coalesce(front.pool, '{}'),
                coalesce(front.task_type, ''), front.line
            )
        ORDER BY limits, coalesce(server_id, 0), coalesce(pool, '{}'), coalesce(task_type, ''), line,
            turn, start_order, schedule_id
        LIMIT 1;
        EXIT WHEN front.limits IS DISTINCT FROM names;
        RETURN NEXT front;
    END LOOP;
END $$;

-- The first `most` runs of the line of `front` that could start but for their limits.
CREATE OR REPLACE FUNCTION cicada_ready_in_line(front waiting_runs, most integer)
RETURNS SETOF waiting_runs LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    runs CURSOR FOR
        SELECT * FROM waiting_runs
        WHERE limits = front.limits AND coalesce(server_id, 0) = coalesce(front.server_id, 0)
            AND coalesce(pool, '{}') = coalesce(front.pool, '{}')
            AND coalesce(task_type, '') = coalesce(front.task_type, '') AND line = front.line
            AND turn <= CASE WHEN front.line = 'limited common' THEN now() ELSE 'infinity' END
        ORDER BY turn, start_order, schedule_id;
    run waiting_runs;
    waits_for text;
BEGIN
    IF NOT cicada_has_taker(front.server_id, front.pool, front.task_type, front.line = 'exec') THEN
        RETURN;
    ELSIF front.line <> 'limited common' AND front.line <> 'exec' THEN
        most := 1;
    ELSIF front.pool IS NULL AND front.line <> 'exec' THEN
        most := least(most, cicada_free_capacity(front.server_id));
    END IF;
    -- A cursor's name would otherwise be its variable's, before PostgreSQL 16.
    runs := NULL;
    OPEN runs;
    WHILE most > 0 LOOP
        FETCH runs INTO run;
        EXIT WHEN NOT FOUND;
        waits_for := cicada_waits_for_besides_limits(run);
        EXIT WHEN cicada_holds_line(front.line, waits_for);
        CONTINUE WHEN waits_for IS NOT NULL;
        RETURN NEXT run;
        most := most - 1;
    END LOOP;
    CLOSE runs;
END $$;

-- The oldest `most` runs that need exactly these limits, and could start but for them.
CREATE OR REPLACE FUNCTION cicada_ready_for(names text[], most integer) RETURNS waiting_runs[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    front waiting_runs;
    oldest waiting_runs[] := '{}';
    youngest waiting_runs;
BEGIN
    -- Only a common line is in order of age, so chains and queues are all read, and come first.
    FOR front IN
        SELECT * FROM cicada_limit_lines(names)
        ORDER BY line = 'limited common', not_before, start_order, schedule_id, server_id
    LOOP
        youngest := oldest[most];
        EXIT WHEN front.line = 'limited common' AND (front.not_before, front.start_order, front.schedule_id)
            >= (youngest.not_before, youngest.start_order, youngest.schedule_id);
        oldest := ARRAY(
            SELECT run FROM unnest(oldest || ARRAY(SELECT r FROM cicada_ready_in_line(front, most) r)) run
            ORDER BY not_before, start_order, schedule_id, server_id, run_id LIMIT most
        );
    END LOOP;
    RETURN oldest;
END $$;

-- The waiting runs that may take their limits now. Even if they all start, no limit is passed.
--
-- The free places of a limit go to the oldest runs that could start but for their limits. A run
-- that has a place in one limit keeps it while it waits for another, or it might never have both.
CREATE OR REPLACE FUNCTION cicada_runs_with_turn() RETURNS varchar[]
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    held jsonb := (
        SELECT jsonb_object_agg(name, holders)
        FROM (SELECT name, count(*) AS holders FROM limit_holders GROUP BY name) counted
    );
    names text[] := '{}';
    most integer;
    ready waiting_runs[] := '{}';
BEGIN
    LOOP
        SELECT limits INTO names FROM active_runs
        WHERE limits > names AND line IS NOT NULL ORDER BY limits LIMIT 1;
        EXIT WHEN NOT FOUND;
        -- Runs that need the same limits keep no more places than they could use at once. If a limit
        -- is gone, its runs get a turn, at which `cicada_take_limits` corrects what they need.
        SELECT coalesce(least(min(max_runs), max(max_runs - coalesce((held -> name)::integer, 0))), 1)
        INTO most FROM limits WHERE name = ANY (names);
        IF most > 0 THEN
            ready := ready || cicada_ready_for(names, most);
        END IF;
    END LOOP;
    IF cardinality(ready) = 0 THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT run_id FROM (
            SELECT run_id, needed, row_number() OVER (
                PARTITION BY needed ORDER BY not_before, start_order, schedule_id, server_id, run_id
            ) AS place
            FROM unnest(ready) run, unnest(run.limits) AS needed
        ) placed
        GROUP BY run_id
        HAVING bool_and(
            place + coalesce((held -> needed)::integer, 0) <= (SELECT max_runs FROM limits WHERE name = needed)
        ) IS NOT FALSE
        ORDER BY min(place)
    );
END $$;

-- Those of these runs that may start, as far as limits go. The caller has locked the runs and their
-- schedules, and starts them in this transaction.
--
-- No more runs hold a limit than it allows: whoever starts a holder has the limit's row locked from
-- before it counts the holders until it commits.
CREATE OR REPLACE FUNCTION cicada_take_limits(run_ids varchar[]) RETURNS varchar[]
LANGUAGE plpgsql AS $$
DECLARE
    locked text[];
    with_turn varchar[];
BEGIN
    -- A run that was entered while its schedule was being edited may have missed the edit.
    UPDATE active_runs r SET limits = (SELECT limits FROM schedules WHERE schedule_id = r.schedule_id)
    WHERE run_id = ANY (run_ids)
        AND limits IS DISTINCT FROM (SELECT limits FROM schedules WHERE schedule_id = r.schedule_id);
    locked := ARRAY(
        SELECT name FROM limits
        WHERE name = ANY (ARRAY(SELECT unnest(r.limits) FROM active_runs r WHERE run_id = ANY (run_ids)))
        ORDER BY name FOR NO KEY UPDATE SKIP LOCKED
    );
    -- Where the server's default is REPEATABLE READ, this makes the next start fail and try again,
    -- if it would count from a snapshot that lacks these holders.
    UPDATE limits SET name = name
    WHERE name = ANY (locked) AND current_setting('transaction_isolation') <> 'read committed';
    -- This must be a statement of its own, so that it sees all that was committed before the locks.
    with_turn := cicada_runs_with_turn();
    RETURN ARRAY(
        SELECT run_id FROM active_runs
        WHERE run_id = ANY (run_ids) AND (limits IS NULL OR limits <@ locked AND run_id = ANY (with_turn))
    );
END $$;

-- What keeps limits and the schedules that name them in step, whether a command or plain SQL acts.

CREATE OR REPLACE FUNCTION cicada_refuse_for_limits(problem text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING CONSTRAINT = 'limits', MESSAGE = problem;
END $$;

CREATE OR REPLACE FUNCTION cicada_check_limits() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    needed text;
BEGIN
    IF NEW.run_offline = 1 THEN
        PERFORM cicada_refuse_for_limits('run_offline: it can''t go with limits, which need the database');
    ELSIF array_ndims(NEW.limits) > 1 OR cardinality(NEW.limits) > 20
        OR cardinality(NEW.limits) <> (SELECT count(DISTINCT each) FROM unnest(NEW.limits) AS each)
    THEN
        PERFORM cicada_refuse_for_limits('limits: it must be a list of at most 20 different names');
    END IF;
    FOREACH needed IN ARRAY NEW.limits LOOP
        -- As with a foreign key, the lock keeps the limit from being deleted, and holds up no start.
        PERFORM FROM limits WHERE name = needed FOR KEY SHARE;
        IF NOT FOUND THEN
            PERFORM cicada_refuse_for_limits(format('limits: no limit is named %L', needed));
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER check_limits AFTER INSERT OR UPDATE OF limits, run_offline ON schedules
    FOR EACH ROW WHEN (NEW.limits IS NOT NULL) EXECUTE FUNCTION cicada_check_limits();

-- A run that has started keeps the limits that it took.
CREATE OR REPLACE FUNCTION cicada_limits_edited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET limits = NEW.limits WHERE schedule_id = NEW.schedule_id AND started_at IS NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER limits_edited AFTER UPDATE OF limits ON schedules
    FOR EACH ROW WHEN (NEW.limits IS DISTINCT FROM OLD.limits) EXECUTE FUNCTION cicada_limits_edited();

CREATE OR REPLACE FUNCTION cicada_keep_limits_in_use() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    going text[] := CASE TG_OP WHEN 'TRUNCATE' THEN ARRAY(SELECT name FROM limits) ELSE ARRAY[OLD.name] END;
BEGIN
    PERFORM cicada_refuse_for_limits(format('The limit %L is in use by %L', name, schedule_id))
    FROM (
        SELECT name, schedule_id FROM (
            SELECT limits, schedule_id FROM schedules WHERE limits && going
            UNION ALL
            SELECT limits, schedule_id FROM active_runs WHERE limits && going AND started_at IS NOT NULL
        ) users, unnest(users.limits) AS name
        WHERE name = ANY (going) LIMIT 1
    ) one;
    RETURN NULL;
END $$;

CREATE TRIGGER keep_if_in_use AFTER DELETE ON limits
    FOR EACH ROW EXECUTE FUNCTION cicada_keep_limits_in_use();
CREATE TRIGGER keep_name_if_in_use AFTER UPDATE OF name ON limits
    FOR EACH ROW WHEN (NEW.name <> OLD.name) EXECUTE FUNCTION cicada_keep_limits_in_use();
CREATE TRIGGER keep_all_if_in_use BEFORE TRUNCATE ON limits
    EXECUTE FUNCTION cicada_keep_limits_in_use();

-- Wakes the nodes and workers whose turn has come. Its triggers are deferred, so that one look as
-- the transaction commits serves for all the rows that it changed.
CREATE OR REPLACE FUNCTION cicada_wake_next_in_line() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    with_turn varchar[];
BEGIN
    IF current_setting('cicada.has_woken_next', true) = 'on' THEN
        RETURN NULL;
    END IF;
    SET LOCAL cicada.has_woken_next = 'on';
    with_turn := cicada_runs_with_turn();
    PERFORM cicada_wake(server_id), cicada_wake_slot(schedule_id, slot)
    FROM active_runs WHERE run_id = ANY (with_turn);
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER wake_next_in_line AFTER DELETE OR UPDATE OF started_at, limits ON active_runs
    INITIALLY DEFERRED FOR EACH ROW WHEN (OLD.limits IS NOT NULL)
    EXECUTE FUNCTION cicada_wake_next_in_line();
CREATE CONSTRAINT TRIGGER wake_next_in_line AFTER UPDATE OF max_runs ON limits
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cicada_wake_next_in_line();

-- The masks and fields that the agent of Wise's Cicada can't honour as ours does.

-- The values of a cron field in plain numbers, or null if it is more than that.
CREATE OR REPLACE FUNCTION cicada_cron_values(field text, lowest integer, highest integer)
RETURNS integer[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    term text;
    parts integer[];
    first integer;
    last integer;
    result integer[] := '{}';
BEGIN
    FOREACH term IN ARRAY string_to_array(field, ',') LOOP
        parts := regexp_match(term, '^(?:\*|([0-9]{1,4})(?:-([0-9]{1,4}))?)(?:/([0-9]{1,4}))?$');
        first := coalesce(parts[1], lowest);
        last := coalesce(parts[2], CASE WHEN parts[3] IS NULL THEN parts[1] END, highest);
        IF parts IS NULL OR first < lowest OR first > last OR last > highest OR parts[3] = 0 THEN
            RETURN NULL;
        END IF;
        result := result || ARRAY(SELECT generate_series(first, last, coalesce(parts[3], 1)));
    END LOOP;
    RETURN result;
END $$;

-- The cron field with each name of a month or a weekday replaced by its number.
CREATE OR REPLACE FUNCTION cicada_numbered(field text, names text, lowest integer) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR nth IN 0 .. length(names) / 4 LOOP
        field := regexp_replace(
            field, '(?<![0-9a-z/#])' || substr(names, 4 * nth + 1, 3) || '\M',
            (lowest + nth)::text, 'g'
        );
    END LOOP;
    RETURN field;
END $$;

-- Whether both agents fire this mask, and at the same times. core/masks/wise.py has the rules of
-- Wise's agent.
CREATE OR REPLACE FUNCTION cicada_is_shared_mask(mask text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    fields text[] := regexp_split_to_array(btrim(lower(mask), E' \t\r\n'), '[ \t\r\n]+');
    day text := fields[3];
    weekday text := cicada_numbered(fields[5], 'sun mon tue wed thu fri sat', 0);
    -- Wise's agent finds the last day of a short month only if `L` stands alone.
    days integer[] := cicada_cron_values(
        CASE day WHEN 'l' THEN '1' ELSE regexp_replace(day, '(?<![^,])l(?![^,])', '31', 'g') END,
        1, 31
    );
    months integer[] := cicada_cron_values(
        cicada_numbered(fields[4], 'jan feb mar apr may jun jul aug sep oct nov dec', 1), 1, 12
    );
BEGIN
    RETURN (lower(mask) ~ '^@(hourly|daily|midnight|weekly|monthly|yearly|annually)$' OR (
        cardinality(fields) = 5
        AND cicada_cron_values(fields[1], 0, 59) IS NOT NULL
        AND cicada_cron_values(fields[2], 0, 23) IS NOT NULL
        -- A date that never comes breaks every pass of its node.
        AND EXISTS (
            SELECT FROM unnest(months) AS month
            WHERE (ARRAY[31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])[month] >= ANY (days)
        )
        -- Wise's agent takes any list of 31 days for every day, even if one of them is `L`.
        AND (day NOT LIKE '%l%' OR (SELECT count(DISTINCT each) < 30 FROM unnest(days) AS each))
        AND (day = '*' OR weekday = '*' OR day || weekday NOT LIKE '%*%')
        AND (
            day = '*' AND weekday || ',' ~ '^([0-7]#[1-5],|l[0-7],)+$'
            OR cicada_cron_values(weekday, 0, 7) IS NOT NULL
        )
        -- To Wise's agent, `1/2` runs on to day 7, which is Sunday.
        AND NOT EXISTS (
            SELECT FROM regexp_matches(weekday, '(?:^|,)(0*[1-7]/[0-9]+)', 'g') AS term
            WHERE 7 = ANY (cicada_cron_values(term[1], 0, 7))
        )
    )) IS TRUE;
END $$;

-- Those of the schedule's settings without which a run would do the wrong thing, or start at the
-- wrong time.
CREATE OR REPLACE FUNCTION cicada_vital_fields(s schedules) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'timezone', s.timezone,
        'delay', nullif(s.delay, '00:00:00'),
        'run_after', s.run_after,
        'shell', s.shell,
        'env', s.env,
        'env_file', s.env_file,
        'working_dir', s.working_dir,
        'run_as', s.run_as,
        'stdin', s.stdin,
        'limits', s.limits,
        'team', s.team,
        'calendar', s.calendar,
        'on_holiday', nullif(s.on_holiday, 'skip'),
        'is_external', nullif(s.is_external, '0'),
        'a pause', CASE WHEN (s.paused_until <= now()) IS NOT TRUE THEN s.paused_at END
    ))
$$;

-- All of the schedule's settings that Wise's agent can't honour, by name.
CREATE OR REPLACE FUNCTION cicada_unsupported_by_wise(s schedules) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT cicada_vital_fields(s) || jsonb_strip_nulls(jsonb_build_object(
        'first_run_at', s.first_run_at,
        'catch_up', nullif(s.catch_up, 'skip'),
        'overlap', nullif(s.overlap, 'skip'),
        'timeout', s.timeout,
        'retries', nullif(s.retries, '0'),
        'on_lost', nullif(s.on_lost, 'report'),
        'run_offline', nullif(s.run_offline, '0'),
        'retry_for', s.retry_for,
        'max_memory', s.max_memory,
        'mail_to', s.mail_to,
        'jitter', s.jitter
    )) || coalesce((
        SELECT jsonb_object_agg(format('the mask %L', mask), true)
        FROM unnest(ARRAY[coalesce(s.interval_mask, '@manual'), s.smart_interval_mask]) AS mask
        WHERE mask IS NOT NULL AND NOT cicada_is_shared_mask(mask)
    ), '{}')
$$;

-- Rows of `schedule_log` that are written the way Wise's Cicada writes them.

-- Whether Wise's agent logged this run. That agent logs no tick, and its ids are UUIDs of version
-- 1.
CREATE OR REPLACE FUNCTION cicada_is_wises(run schedule_log) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT run.scheduled_for IS NULL AND run.attempt = 1
        AND run.schedule_log_id LIKE '________-____-1___-____-____________'
$$;

-- Works out the status for SQL that writes only the columns of Wise's Cicada.
CREATE OR REPLACE FUNCTION cicada_derive_status() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.status := CASE
        WHEN NEW.returncode = 0 THEN 'succeeded'
        WHEN NEW.error_detail = 'Cicada abort_running' THEN 'aborted'
        ELSE 'failed'
    END;
    RETURN NEW;
END $$;

CREATE TRIGGER derive_status BEFORE INSERT OR UPDATE ON schedule_log
    FOR EACH ROW WHEN (NEW.status = 'running' AND NEW.end_time IS NOT NULL)
    EXECUTE FUNCTION cicada_derive_status();

-- A run was given up for lost, and Wise's agent has logged its result after all.
CREATE TRIGGER wise_run_found BEFORE UPDATE OF returncode ON schedule_log
    FOR EACH ROW WHEN (OLD.status = 'lost' AND NEW.status = 'lost' AND NEW.returncode <> 999)
    EXECUTE FUNCTION cicada_derive_status();

-- Nodes that still run the agent of Wise's Cicada.
--
-- That agent's jobs hold their slots as started `active_runs` with no server_id and no task_type.
-- So no agent of ours takes them for its own, and no node's silence makes them lost.

CREATE OR REPLACE FUNCTION cicada_wise_runs()
RETURNS TABLE (run_id varchar, schedule_id varchar, node integer, full_command varchar)
LANGUAGE sql STABLE AS $$
    SELECT r.run_id, r.schedule_id, l.server_id, l.full_command FROM active_runs r
    CROSS JOIN LATERAL (
        SELECT server_id, full_command FROM schedule_log WHERE schedule_log_id = r.run_id OFFSET 0
    ) l
    WHERE r.server_id IS NULL AND r.started_at IS NOT NULL AND r.task_type IS NULL AND r.origin <> 'ping'
$$;

CREATE OR REPLACE FUNCTION cicada_refuse_for_wise(schedule varchar, node integer, problem text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING CONSTRAINT = 'wise_node', MESSAGE = format(
        '%L is on %s, where the agent of Wise''s Cicada %s',
        schedule, (SELECT hostname FROM servers WHERE server_id = node), problem
    );
END $$;

-- Hands a node's schedules, or one of them, from Wise's agent to ours. The ticks up to now were
-- that agent's, and are not counted as skipped. If it has started anything in this minute, the
-- whole minute is left to it, since it may be partway through a chain of sync schedules.
CREATE OR REPLACE FUNCTION cicada_take_from_wise(node integer, only_schedule varchar) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ours_from timestamptz := date_trunc('minute', clock_timestamp());
BEGIN
    IF EXISTS (
        SELECT FROM schedule_log l
        WHERE start_time >= ours_from AND server_id = node AND cicada_is_wises(l)
    ) THEN
        ours_from := ours_from + interval '1 minute';
    END IF;
    UPDATE schedule_cursors SET
        ticks_from = CASE WHEN ticks_from IS NOT NULL THEN greatest(ticks_from, ours_from) END,
        -- The cursor moves past those ticks, so that no edit or catch_up goes back to them.
        last_tick = greatest(last_tick, ours_from - interval '1 microsecond'),
        superseded = '[]', next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = only_schedule OR only_schedule IS NULL AND server_id = node;
END $$;

-- Users of Wise's Cicada mend a stuck schedule by lowering is_running. That is taken as their word
-- that the job is dead.
CREATE OR REPLACE FUNCTION cicada_close_disowned_runs() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM active_runs WHERE server_id IS NULL AND started_at IS NOT NULL AND task_type IS NULL
    ) THEN
        RETURN;  -- This spares each pass the planning of the statement below.
    END IF;
    PERFORM cicada_close_lost(
        ARRAY[w.run_id], 'Wise''s agent logged no end, and is_running was reset'
    )
    FROM cicada_wise_runs() w
    WHERE (SELECT is_running FROM schedules WHERE schedule_id = w.schedule_id) = 0;
END $$;

CREATE OR REPLACE FUNCTION cicada_pass_made() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE servers SET is_wise = false WHERE server_id = NEW.server_id AND is_wise;
    IF FOUND THEN
        PERFORM cicada_take_from_wise(NEW.server_id, NULL);
        -- Ticks that our agent left waiting before the node went back to Wise's are out of date by
        -- now.
        PERFORM cicada_withdraw(ARRAY[run_id], 'changed') FROM active_runs
        WHERE server_id = NEW.server_id AND origin = 'tick' AND pool IS NULL
            AND OLD.last_seen < now() - cicada_silence();
    END IF;
    PERFORM cicada_close_disowned_runs();
    RETURN NULL;
END $$;

CREATE TRIGGER pass_made AFTER UPDATE OF last_seen ON agents
    FOR EACH ROW WHEN (NEW.last_seen IS DISTINCT FROM OLD.last_seen)
    EXECUTE FUNCTION cicada_pass_made();

-- Whether this run continues a sync chain that Wise's agent began before the node switched to ours.
-- Such a run does not mean that the node has switched back.
CREATE OR REPLACE FUNCTION cicada_continues_wise_chain(run schedule_log) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM schedules WHERE schedule_id = run.schedule_id AND is_async = 0)
        AND EXISTS (
            SELECT FROM schedules s CROSS JOIN LATERAL (
                SELECT cicada_is_wises(l) AS is_wises, end_time FROM schedule_log l
                WHERE schedule_id = ANY (ARRAY[s.schedule_id])
                ORDER BY schedule_id DESC, start_time DESC LIMIT 1
            ) latest
            WHERE s.server_id = run.server_id AND s.is_async = 0 AND is_wises
                AND end_time > run.start_time - interval '20 s'
        )
$$;

-- No tick starts twice, and no overlap. The log row is the first thing that Wise's agent writes for
-- a run, and comes before it spawns the job, so an exception here stops the run cleanly.
CREATE OR REPLACE FUNCTION cicada_wise_run_begins() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    minute timestamptz := date_trunc('minute', NEW.start_time);
    schedule schedules;
    vital text;
BEGIN
    UPDATE servers SET is_wise = true
    WHERE server_id = NEW.server_id AND NOT is_wise AND NOT cicada_continues_wise_chain(NEW);
    -- Our agents hold the first of these rows to start a run, and the second to claim a tick.
    SELECT * INTO schedule FROM schedules WHERE schedule_id = NEW.schedule_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE schedule_cursors SET
        last_tick = greatest(last_tick, minute), superseded = '[]', next_tick = NULL,
        due_at = cicada_edited_mark(), revision = DEFAULT
    -- A run by hand on another node is none of its ticks.
    WHERE schedule_id = NEW.schedule_id AND server_id = NEW.server_id;
    PERFORM cicada_close_disowned_runs()
    WHERE schedule.is_running = 0 AND cicada_is_taken(NEW.schedule_id, 0);

    vital := (
        SELECT string_agg(name, ', ') FROM jsonb_object_keys(cicada_vital_fields(schedule)) name
    );
    IF vital IS NOT NULL THEN
        RAISE '% was not started: Wise''s agent can''t honour %',
            quote_literal(NEW.schedule_id), vital;
    ELSIF cicada_is_taken(NEW.schedule_id, 0) THEN
        RAISE '% was not started: it is already running', quote_literal(NEW.schedule_id);
    ELSIF schedule.adhoc_execute <> 1 AND (
        EXISTS (
            SELECT FROM active_runs WHERE schedule_id = NEW.schedule_id AND scheduled_for >= minute
        )
        OR EXISTS (
            SELECT FROM schedule_log l
            WHERE schedule_id = NEW.schedule_id AND start_time >= minute AND (
                scheduled_for >= minute
                -- It has just been moved here from another node of Wise's.
                OR cicada_is_wises(l) AND server_id <> NEW.server_id
                    AND schedule.server_id = NEW.server_id
            )
        )
    ) THEN
        RAISE '% was not started: another agent has this minute''s run',
            quote_literal(NEW.schedule_id);
    END IF;

    INSERT INTO active_runs (run_id, schedule_id, origin, started_at, is_launched)
    VALUES (NEW.schedule_log_id, NEW.schedule_id, 'exec', NEW.start_time, true);
    UPDATE schedules SET is_running = 1 WHERE schedule_id = NEW.schedule_id;
    RETURN NULL;
END $$;

-- Our agents never log a start at the transaction's own time.
CREATE TRIGGER wise_run_begins AFTER INSERT ON schedule_log
    FOR EACH ROW WHEN (NEW.start_time = now() AND NEW.end_time IS NULL AND cicada_is_wises(NEW))
    EXECUTE FUNCTION cicada_wise_run_begins();

CREATE OR REPLACE FUNCTION cicada_wise_run_ends() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_wake_for(cicada_free_slot(run_id, NEW.status, true))
    FROM active_runs WHERE run_id = NEW.schedule_log_id;
    RETURN NULL;
END $$;

CREATE TRIGGER wise_run_ends AFTER UPDATE OF end_time ON schedule_log
    FOR EACH ROW WHEN (NEW.end_time IS NOT NULL AND cicada_is_wises(NEW))
    EXECUTE FUNCTION cicada_wise_run_ends();

-- Refuses a requested run on a node of Wise's agent. The run would wait for ever, since that agent
-- does not read `active_runs`.
CREATE OR REPLACE FUNCTION cicada_wise_run_requested() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_refuse_for_wise(
        NEW.schedule_id, server_id,
        'takes only adhoc_execute. Use run_schedule without --follow, or switch that node first'
    )
    FROM servers WHERE server_id = NEW.server_id AND is_wise;
    RETURN NULL;
END $$;

CREATE TRIGGER wise_run_requested AFTER INSERT ON active_runs
    FOR EACH ROW
    WHEN (NEW.origin IN ('request', 'redo') AND NEW.slot = 0 AND NEW.server_id IS NOT NULL
        AND NEW.started_at IS NULL
        AND NEW.retries_used + NEW.reruns_used = 0)
    EXECUTE FUNCTION cicada_wise_run_requested();

-- Edits to schedules that came from Wise's Cicada, or that are on a node that still runs its agent.

-- Adoption rewrites masks that Wise's agent read differently. If Wise's own upsert_schedule or
-- plain SQL sets the old text again, this puts the rewritten mask back. Our commands have done that
-- already, since they check and show a mask before they write it.
CREATE OR REPLACE FUNCTION cicada_keep_adopted_mask() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.interval_mask := coalesce((
        SELECT mask FROM adopted_masks
        WHERE schedule_id = NEW.schedule_id AND wise_mask = NEW.interval_mask
    ), NEW.interval_mask);
    RETURN NEW;
END $$;

-- Triggers fire in the order of their names. This one must come before `mask_edited`, which would
-- take the old text for an edit of the mask.
CREATE TRIGGER keep_adopted_mask BEFORE INSERT OR UPDATE OF interval_mask ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_keep_adopted_mask();

-- Refuses to give a schedule on a node of Wise's agent a setting that the agent can't honour. A
-- setting that the schedule already had under that agent does not block an edit or a move.
CREATE OR REPLACE FUNCTION cicada_wise_schedule_saved() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    is_moved boolean := NEW.server_id IS DISTINCT FROM OLD.server_id;
    was_wises boolean := false;
    beyond text;
BEGIN
    IF TG_OP = 'UPDATE' THEN
        was_wises := EXISTS (SELECT FROM servers WHERE server_id = OLD.server_id AND is_wise);
    END IF;
    IF EXISTS (SELECT FROM servers WHERE server_id = NEW.server_id AND is_wise) THEN
        SELECT string_agg(key, ', ') INTO beyond FROM jsonb_each(cicada_unsupported_by_wise(NEW))
        WHERE NOT was_wises OR value IS DISTINCT FROM cicada_unsupported_by_wise(OLD) -> key;
        IF beyond IS NOT NULL THEN
            PERFORM cicada_refuse_for_wise(NEW.schedule_id, NEW.server_id, format(
                'can''t honour %s as we would. Switch that node first, or use another', beyond
            ));
        END IF;
        PERFORM cicada_withdraw(ARRAY[run_id], 'changed') FROM active_runs
        WHERE is_moved AND schedule_id = NEW.schedule_id AND origin <> 'exec';
    END IF;
    IF is_moved AND was_wises THEN
        PERFORM cicada_take_from_wise(OLD.server_id, NEW.schedule_id);
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, and this one must follow `edited`.
CREATE TRIGGER wise_schedule_saved AFTER INSERT OR UPDATE OF
    server_id, server_tags, interval_mask, smart_interval_mask, paused_at, paused_until,
    timezone,
    delay,
    first_run_at,
    catch_up,
    overlap,
    timeout,
    retries,
    run_after,
    shell,
    env,
    env_file,
    working_dir,
    run_as,
    stdin,
    on_lost,
    run_offline,
    retry_for,
    limits,
    team,
    max_memory,
    mail_to,
    calendar,
    on_holiday,
    jitter,
    is_external
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_wise_schedule_saved();

-- How an agent tells the database who it is, and that it is alive.

-- The start of a new boot is the tick of the node's @reboot schedules.
CREATE OR REPLACE FUNCTION cicada_note_boot(node integer, boot text, uptime double precision)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := now() - make_interval(secs => uptime);
BEGIN
    -- A container has its host's uptime, so a boot never begins before the last one was seen.
    UPDATE agents SET
        boot_id = boot,
        booted_at = CASE WHEN began <= greatest(last_seen, booted_at) THEN now() ELSE began END
    WHERE server_id = node AND boot_id IS DISTINCT FROM boot;
    IF FOUND THEN
        UPDATE schedule_cursors SET due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE (schedule_id, slot) IN (
            SELECT schedule_id, slot FROM schedule_cursors
            WHERE server_id = node AND due_at IS NULL AND ticks_from IS NOT NULL
            -- A locked cursor is being edited, and the edit marks it anyway.
            FOR NO KEY UPDATE SKIP LOCKED
        );
    END IF;
END $$;

-- Finds the node by its hostname, and records that it is alive. A node that was made by plain SQL
-- belongs to the first machine that checks in. Returns no row if the node is not registered.
CREATE OR REPLACE FUNCTION cicada_check_in(
    name text, key text, only_exec boolean, zone text, release text, boot text,
    uptime double precision
) RETURNS TABLE (node integer, is_ours boolean) LANGUAGE plpgsql AS $$
DECLARE
    known_zone text;
BEGIN
    SELECT server_id, timezone INTO node, known_zone FROM servers WHERE hostname = name;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    INSERT INTO agents (server_id, machine_key) VALUES (node, key) ON CONFLICT DO NOTHING;
    is_ours := cicada_holds_node(node, key);
    IF is_ours THEN
        PERFORM cicada_note_boot(node, boot, uptime);
        UPDATE agents SET
            last_seen = CASE WHEN only_exec THEN last_seen ELSE now() END,
            heard_at = now(), version = release
        WHERE server_id = node;
    END IF;
    IF is_ours AND zone IS NOT NULL AND zone IS DISTINCT FROM known_zone THEN
        BEGIN
            UPDATE servers SET timezone = zone WHERE server_id = node;
        EXCEPTION WHEN lock_not_available THEN
            NULL;  -- Somebody holds one of its rows. The next check-in tries again.
        END;
    END IF;
    RETURN NEXT;
END $$;

-- Records why the node can't write to its state folder, or with null that it can again. A node in
-- trouble opens the pool runs that were dealt to it to the other members.
CREATE OR REPLACE FUNCTION cicada_note_folder_trouble(node integer, key text, trouble text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given_up varchar;
BEGIN
    UPDATE agents SET folder_trouble = trouble WHERE server_id = node AND machine_key = key;
    IF NOT FOUND OR trouble IS NULL THEN
        RETURN;
    END IF;
    FOR given_up IN
        UPDATE active_runs SET open_at = now() WHERE run_id = ANY (ARRAY(
            SELECT run_id FROM active_runs
            WHERE server_id = node AND pool IS NOT NULL AND started_at IS NULL AND chain IS NULL
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING schedule_id
    LOOP
        PERFORM cicada_wake_for(given_up);
    END LOOP;
END $$;

-- Whether this machine still holds the node, which is false once it has been replaced. The lock
-- makes one node's claims and starts take turns, and makes a replacement wait for them.
CREATE OR REPLACE FUNCTION cicada_holds_node(node integer, key text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM agents WHERE server_id = node AND machine_key = key FOR NO KEY UPDATE;
    RETURN FOUND;
END $$;

-- Shifts: what `smart_schedule` writes to smart_interval_mask.

-- A shift is worked out from one mask, so a new mask clears it. A future tick that was carried over
-- when the shift began is withdrawn too.
CREATE OR REPLACE FUNCTION cicada_mask_edited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.smart_interval_mask IS NOT DISTINCT FROM OLD.smart_interval_mask THEN
        NEW.smart_interval_mask := NULL;
    END IF;
    PERFORM cicada_withdraw(
        ARRAY(
            SELECT run_id FROM active_runs
            WHERE schedule_id = OLD.schedule_id AND origin = 'tick' AND attempt = 1
                AND scheduled_for > now() AND not_before > now()
        ),
        'changed'
    );
    RETURN NEW;
END $$;

CREATE TRIGGER mask_edited BEFORE UPDATE OF interval_mask ON schedules
    FOR EACH ROW WHEN (NEW.interval_mask IS DISTINCT FROM OLD.interval_mask)
    EXECUTE FUNCTION cicada_mask_edited();

-- From ticks and requests to waiting runs. A null `node` stands for a worker.

-- For overlap=replace: stops the runs that a new tick finds going, but for past ticks that a person
-- has asked to run again.
CREATE OR REPLACE FUNCTION cicada_stop_replaced(schedule varchar, in_slot integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET stop_cause = 'replaced' WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM active_runs
        WHERE schedule_id = schedule AND stage = 'going' AND slot = in_slot
            AND stop_cause IS NULL AND origin <> 'redo'
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Since when a tick of the slot has been due to start, or else now. A tick that takes its place keeps
-- its turn, or a schedule whose ticks come faster than its line moves would never reach the front.
CREATE OR REPLACE FUNCTION cicada_waiting_since(schedule varchar, in_slot integer) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN least(now(), (
        SELECT not_before FROM active_runs
        WHERE schedule_id = schedule AND stage = 'tick' AND slot = in_slot ORDER BY scheduled_for LIMIT 1
    ));
END $$;

-- A chain's id comes from its newest tick, so that a sync run that is entered late joins it.
CREATE OR REPLACE FUNCTION cicada_chain_of(node integer, tick timestamptz) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT md5(node || ' ' || extract(epoch FROM tick))::uuid
$$;

-- Decides about a tick that finds its schedule's last run still going or waiting. `policy` is the
-- schedule's overlap, or 'wait' for a tick that is being caught up. Returns true if the tick is to
-- wait its turn, and false if it is skipped.
CREATE OR REPLACE FUNCTION cicada_admits(schedule varchar, in_slot integer, policy text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF policy = 'replace' THEN
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs r
                WHERE schedule_id = schedule AND stage = 'tick' AND slot = in_slot AND NOT cicada_awaits_its_tick(r)
                FOR UPDATE SKIP LOCKED
            ),
            'overlap'
        );
        PERFORM cicada_stop_replaced(schedule, in_slot);
        RETURN true;
    END IF;
    -- Even with 'skip', one tick may wait behind a past tick that a person has asked to run again.
    RETURN policy IN ('wait', 'allow') OR NOT EXISTS (
        SELECT FROM cicada_runs_against(schedule, 'tick', in_slot) WHERE attempt = 1 OR policy = 'skip'
        UNION ALL
        SELECT FROM cicada_runs_against(schedule, 'going', in_slot)
        WHERE policy = 'skip' AND origin <> 'redo'
    );
END $$;

-- Whether the schedule's run began, or is yet to begin, after this tick came due.
CREATE OR REPLACE FUNCTION cicada_is_behind(schedule varchar, in_slot integer, tick timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r JOIN schedules s USING (schedule_id)
        WHERE r.schedule_id = schedule AND r.stage IN ('tick', 'going') AND r.slot = in_slot
            AND r.origin = 'tick' AND NOT cicada_awaits_its_tick(r)
            AND coalesce(r.started_at, 'infinity')
                >= tick + cicada_delay(schedule, in_slot, s.delay, s.jitter)
    );
END $$;

-- Whether the database has this run already. A run whose id is derived from its tick can be
-- reported by its node before it is claimed, if a failover or a restore has taken the database back
-- in time.
CREATE OR REPLACE FUNCTION cicada_is_known(id varchar) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM schedule_log WHERE schedule_log_id = id)
        OR EXISTS (SELECT FROM active_runs WHERE run_id = id);
END $$;

CREATE OR REPLACE FUNCTION cicada_starts_early(schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM schedules WHERE schedule_id = schedule AND first_run_at IS NOT NULL);
END $$;

-- No tick starts twice, and every tick is accounted for: a cursor moves only from the revision
-- that the plan was made from, and in the transaction that records what became of its ticks.
CREATE OR REPLACE FUNCTION cicada_claim_ticks(node integer, plans json, new_chain uuid)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    applied integer;
    skips json;
    steps json;
    begun_early varchar[];
    pooled varchar[];
    is_held boolean := cicada_is_held();
BEGIN
    WITH moved AS (
        UPDATE schedule_cursors c SET
            last_tick = greatest(c.last_tick, p.last_tick),
            ran_early = CASE WHEN c.ran_early IS NOT NULL THEN cicada_after(c.ran_early, p.last_tick) END,
            next_tick = p.next_tick, due_at = p.due_at, stay_seconds = p.stay_seconds,
            grace_minute = CASE WHEN p.keeps_grace THEN c.grace_minute END,
            ticks_from = CASE
                WHEN p.uses_grace THEN least(c.ticks_from, c.grace_minute) ELSE c.ticks_from
            END,
            pauses = CASE WHEN p.keeps_pauses THEN c.pauses ELSE '[]' END,
            superseded = CASE WHEN p.keeps_old_timings THEN c.superseded ELSE '[]' END,
            holds_back = p.holds_back, problem = p.problem,
            unpaired = coalesce(p.unpaired, c.unpaired), is_behind = p.is_behind IS TRUE, revision = DEFAULT
        FROM json_to_recordset(plans) AS p (
            schedule_id varchar, slot integer, revision bigint, skips json, run_id varchar,
            tick timestamptz, tick_before timestamptz, is_async boolean, start_order integer, limits text[],
            last_tick timestamptz, next_tick timestamptz, due_at timestamptz,
            policy text, stay_seconds smallint, holds_back boolean, uses_grace boolean,
            keeps_grace boolean, keeps_pauses boolean, problem text, unpaired text[], step_ticks json,
            is_behind boolean, keeps_old_timings boolean
        )
        CROSS JOIN LATERAL (
            SELECT schedule_id, slot FROM schedule_cursors
            WHERE (schedule_id, slot, revision) = (p.schedule_id, p.slot, p.revision)
            FOR NO KEY UPDATE SKIP LOCKED
        ) unchanged
        WHERE c.schedule_id = ANY (ARRAY[unchanged.schedule_id]) AND c.slot = ANY (ARRAY[unchanged.slot])
            -- After a rewind, only an offline schedule's node can be sure which ticks have run.
            AND (NOT is_held OR c.offline_on = node)
            -- A cursor never moves back, so a node gone wrong must not move it into the future.
            AND ((p.last_tick > greatest(c.last_tick, now() + interval '1 min')) IS NOT TRUE
                OR c.last_tick IS NULL AND cicada_starts_early(c.schedule_id))
        RETURNING p.*, c.server_id, c.pool, c.task_type, CASE
            WHEN p.run_id IS NOT NULL AND cicada_is_known(p.run_id) THEN false
            WHEN p.tick IS NOT NULL
                AND EXISTS (SELECT FROM active_runs WHERE schedule_id = p.schedule_id OFFSET 0)
            THEN NOT cicada_admits(p.schedule_id, p.slot, CASE
                -- The last tick of a backlog does not replace the one before it.
                WHEN p.holds_back AND cicada_is_behind(p.schedule_id, p.slot, p.tick) THEN 'wait'
                ELSE p.policy
            END)
            ELSE false
        END AS is_overlap
    ), entered AS (
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, pool, task_type, start_order, limits, open_at,
            origin, scheduled_for, chain, not_before
        )
        SELECT coalesce(run_id, gen_random_uuid()::varchar), schedule_id, slot, node, pool,
            task_type, start_order, limits,
            -- The run opens to its whole pool well before the next tick, so that no tick is lost if
            -- it was dealt to a node that has died.
            now() + least(interval '10 s', (due_at - now()) / 3),
            'tick', tick, CASE WHEN NOT is_async THEN new_chain END,
            -- This statement still sees the tick that has just been withdrawn.
            CASE WHEN policy = 'replace' THEN cicada_waiting_since(schedule_id, slot) ELSE now() END
        FROM moved
        WHERE tick IS NOT NULL AND NOT is_overlap AND (run_id IS NULL OR NOT cicada_is_known(run_id))
        RETURNING run_id, pool, chain
    )
    SELECT count(*), json_agg(moved) FILTER (WHERE moved.skips IS NOT NULL OR is_overlap),
        json_agg(json_build_object('schedule_id', schedule_id, 'step_ticks', step_ticks))
            FILTER (WHERE unpaired IS NOT NULL),
        array_agg(schedule_id) FILTER (WHERE uses_grace),
        ARRAY(SELECT run_id FROM entered WHERE pool IS NOT NULL AND chain IS NULL)
    INTO applied, skips, steps, begun_early, pooled FROM moved;
    IF steps IS NOT NULL THEN
        PERFORM cicada_steps_claimed(steps);
    END IF;
    IF begun_early IS NOT NULL THEN
        -- These have taken the tick of the minute in which they were made, so their steps do too.
        PERFORM cicada_retime_pipeline(id) FROM unnest(begun_early) AS id
        WHERE EXISTS (SELECT FROM schedule_dependencies WHERE upstream_id = id OFFSET 0);
    END IF;
    IF cardinality(pooled) > 0 THEN
        PERFORM cicada_deal(node, pooled);
    END IF;

    PERFORM cicada_skip(
        m.schedule_id, m.slot, m.server_id, s.first, s.last, s.tick_count, s.reason, s.previous
    )
    FROM json_to_recordset(skips) AS m (
        schedule_id varchar, slot integer, skips json, tick timestamptz, tick_before timestamptz,
        is_overlap boolean, server_id integer
    )
    CROSS JOIN LATERAL (
        SELECT * FROM json_to_recordset(m.skips) AS (
            first timestamptz, last timestamptz, tick_count bigint, reason text,
            previous timestamptz
        )
        UNION ALL
        SELECT m.tick, m.tick, 1, CASE
            WHEN EXISTS (
                SELECT FROM unnest(ARRAY['going', 'tick', 'flag']) AS stage,
                    cicada_runs_against(m.schedule_id, stage, m.slot) r
                WHERE is_lost OR EXISTS (
                    SELECT FROM active_runs
                    WHERE chain = r.chain AND started_at >= '-infinity' AND is_lost
                )
            ) THEN 'holder_silent' ELSE 'overlap'
        END, m.tick_before
        WHERE m.is_overlap
    ) s
    ORDER BY s.first;
    RETURN applied;
END $$;

-- The schedules whose adhoc_execute needs a run of its own. The flag stays up until a run starts,
-- and a tick that starts first serves for it. With `newest`, it looks only at that many of the
-- node's own flags and of the shared ones: those whose rows changed last.
CREATE OR REPLACE FUNCTION cicada_unserved_flags(node integer, newest integer DEFAULT NULL)
RETURNS TABLE (schedule_id varchar, is_async smallint) LANGUAGE sql STABLE AS $$
    SELECT s.schedule_id, s.is_async FROM unnest(ARRAY[node, 0]) AS owner (id) CROSS JOIN LATERAL (
        SELECT * FROM schedules WHERE coalesce(server_id, 0) = owner.id AND adhoc_execute = 1
        ORDER BY auto_update_time DESC LIMIT newest
    ) s
    WHERE CASE WHEN node IS NULL THEN s.task_type IS NOT NULL
            ELSE (SELECT is_enabled = 1 FROM servers WHERE server_id = node)
        END
        AND NOT EXISTS (
            SELECT FROM active_runs r
            WHERE r.schedule_id = s.schedule_id AND r.stage IN ('going', 'tick', 'flag')
                AND r.slot = 0 AND CASE
                WHEN r.started_at IS NOT NULL THEN s.overlap <> 'allow'
                WHEN r.origin = 'tick'
                    THEN r.attempt = 1 AND r.not_before <= now()
                        AND NOT cicada_is_paused(s.paused_at, s.paused_until)
                ELSE r.attempt = 1
            END
            OFFSET 0
        )
        AND NOT EXISTS (
            SELECT FROM schedule_cursors c
            WHERE c.schedule_id = s.schedule_id AND c.slot = 0 AND c.is_in_use
                AND (c.due_at <= now() OR num_nonnulls(c.server_id, c.pool, c.task_type) = 0)
            OFFSET 0
        )
$$;

-- Every node of a pool sees its adhoc_execute flag. This is true for the one that is to enter the
-- run.
CREATE OR REPLACE FUNCTION cicada_holds_flag(schedule varchar) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM schedules WHERE schedule_id = schedule AND adhoc_execute = 1
    FOR NO KEY UPDATE SKIP LOCKED;
    RETURN FOUND AND NOT EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND stage = 'flag' AND attempt = 1
    );
END $$;

-- With run_on=all, no single start can serve adhoc_execute. So the flag is lowered at once, and
-- becomes a requested run on each node.
CREATE OR REPLACE FUNCTION cicada_spread_flags() RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    flagged record;
    spread integer := 0;
BEGIN
    FOR flagged IN
        SELECT schedule_id, adhoc_parameters FROM schedules
        WHERE coalesce(server_id, 0) = 0 AND adhoc_execute = 1 AND run_on = 'all'
        FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        PERFORM cicada_request(flagged.schedule_id, flagged.adhoc_parameters);
        UPDATE schedules SET adhoc_execute = 0, adhoc_parameters = NULL
        WHERE schedule_id = flagged.schedule_id;
        spread := spread + 1;
    END LOOP;
    RETURN spread;
END $$;

-- Whether these cursors are all as they were read, and now ours to move.
CREATE OR REPLACE FUNCTION cicada_holds_cursors(cursors json) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_array_length(cursors) = (
        SELECT count(*)
        FROM json_to_recordset(cursors) AS p (schedule_id varchar, slot integer, revision bigint)
        CROSS JOIN LATERAL (
            SELECT FROM schedule_cursors
            WHERE (schedule_id, slot, revision) = (p.schedule_id, p.slot, p.revision)
            FOR NO KEY UPDATE SKIP LOCKED
        ) unchanged
    );
END $$;

-- Returns how many cursors and requests it dealt with. The plans in `whole_chain` are applied all
-- or none, so that a short edit of one sync schedule does not let the others go first.
CREATE OR REPLACE FUNCTION cicada_claim(
    node integer, key text, plans json, whole_chain json, chain_tick timestamptz
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    new_chain uuid := coalesce(cicada_chain_of(node, chain_tick), gen_random_uuid());
    ticks integer;
    flags integer;
    pooled varchar[];
BEGIN
    IF node IS NOT NULL AND NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    ticks := cicada_claim_ticks(node, plans, new_chain);
    IF whole_chain IS NOT NULL AND cicada_holds_cursors(whole_chain) THEN
        ticks := ticks + cicada_claim_ticks(node, whole_chain, new_chain);
    END IF;
    IF cicada_is_held() THEN
        RETURN ticks;
    END IF;
    WITH entered AS (
        INSERT INTO active_runs (schedule_id, server_id, pool, origin, chain)
        SELECT f.schedule_id, c.server_id, c.pool, 'flag', CASE WHEN is_async = 0 THEN new_chain END
        FROM cicada_unserved_flags(node) f CROSS JOIN LATERAL cicada_targets(f.schedule_id) c
        WHERE c.slot = 0 AND (c.pool IS NULL OR cicada_holds_flag(f.schedule_id))
        RETURNING run_id, pool, chain
    )
    SELECT count(*), array_agg(run_id) FILTER (WHERE pool IS NOT NULL AND chain IS NULL)
    INTO flags, pooled FROM entered;
    PERFORM cicada_deal_if_many(node, pooled);
    flags := flags + cicada_spread_flags();
    RETURN ticks + flags + cicada_follow_steps();
END $$;

-- The graph that `run_after` makes: it has no cycle, and no upstream with a result for each node.

CREATE OR REPLACE FUNCTION cicada_refuse_upstream(upstream varchar) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = format(
        'run_after: nothing can wait for %L with run_on=all, which has a result for each node',
        upstream
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_run_after_edited() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    culprit varchar;
BEGIN
    -- Two edits at once could each close half of a cycle. The number spells "after".
    PERFORM pg_advisory_xact_lock(418330928498);
    DELETE FROM schedule_dependencies WHERE schedule_id = NEW.schedule_id;
    INSERT INTO schedule_dependencies
    SELECT DISTINCT NEW.schedule_id, upstream FROM unnest(NEW.run_after) AS upstream;

    SELECT upstream_id INTO culprit FROM schedule_dependencies d, schedules s
    WHERE d.schedule_id = NEW.schedule_id AND s.schedule_id = d.upstream_id AND cicada_is_on_all(s);
    IF FOUND THEN
        PERFORM cicada_refuse_upstream(culprit);
    END IF;

    WITH RECURSIVE above (upstream_id, through) AS (
        SELECT upstream_id, upstream_id FROM schedule_dependencies
        WHERE schedule_id = NEW.schedule_id
        UNION
        SELECT d.upstream_id, above.through
        FROM above JOIN schedule_dependencies d ON d.schedule_id = above.upstream_id
    )
    SELECT through INTO culprit FROM above WHERE upstream_id = NEW.schedule_id LIMIT 1;
    IF FOUND THEN
        RAISE check_violation USING MESSAGE = format(
            'run_after: %L would wait for itself, by way of %L. That is a cycle',
            NEW.schedule_id, culprit
        );
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER run_after_given AFTER INSERT ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS NOT NULL) EXECUTE FUNCTION cicada_run_after_edited();

CREATE TRIGGER run_after_edited AFTER UPDATE OF run_after ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS DISTINCT FROM OLD.run_after)
    EXECUTE FUNCTION cicada_run_after_edited();

-- What became of an upstream's tick, and what follows from that for a step. Nothing here writes.

CREATE OR REPLACE FUNCTION cicada_is_mendable(verdict text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT verdict IN ('upstream_failed', 'upstream_skipped', 'not_needed')
$$;

-- When the step last began a tick or a request. A retry is no new start.
CREATE OR REPLACE FUNCTION cicada_last_start(
    step varchar, in_slot integer DEFAULT 0, until timestamptz DEFAULT 'infinity'
) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT start_time FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[step]) AND attempt = 1 AND in_slot IN (0, server_id) AND start_time <= until
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ), '-infinity');
END $$;

-- For an upstream that has no ticks, below a step that has a mask: its latest result since the step
-- last started.
CREATE OR REPLACE FUNCTION cicada_tickless_outcome(
    pair step_pairs, OUT outcome text, OUT run_id varchar, OUT news_at timestamptz
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT CASE status WHEN 'running' THEN NULL WHEN 'succeeded' THEN status ELSE 'failed' END,
        schedule_log_id, end_time
    INTO outcome, run_id, news_at
    FROM (
        SELECT * FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[pair.upstream_id]) AND NOT is_alone
            AND start_time < coalesce(pair.mend_until, 'infinity')
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ) latest
    WHERE (end_time <= cicada_last_start(pair.schedule_id)) IS NOT TRUE;
    IF NOT FOUND THEN
        outcome := 'skipped';
    ELSIF outcome = 'failed' AND EXISTS (
        SELECT FROM active_runs a
        WHERE a.run_id IN (cicada_tickless_outcome.run_id, cicada_next_attempt_id(cicada_tickless_outcome.run_id))
    ) THEN
        outcome := NULL;
    END IF;
END $$;

-- `outcome` is 'succeeded', 'failed', 'skipped' or 'not_needed', and null while the upstream's tick
-- has yet to end. `has_failure` also counts a failure further up. `may_stand_in` says whether a later
-- success of the upstream can take the place of a tick that did not succeed.
CREATE OR REPLACE FUNCTION cicada_outcome_of(
    pair step_pairs, may_stand_in boolean,
    OUT outcome text, OUT run_id varchar, OUT has_failure boolean, OUT news_at timestamptz
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    above step_ticks;
    last_attempt record;
    upstream record;
    stand_in record;
BEGIN
    IF pair.is_tickless THEN
        SELECT *, t.outcome = 'failed' INTO outcome, run_id, news_at, has_failure
        FROM cicada_tickless_outcome(pair) t;
        RETURN;
    END IF;
    SELECT * INTO above FROM step_ticks
    WHERE schedule_id = pair.upstream_id AND slot = 0 AND tick = pair.upstream_tick;
    IF above.look_at IS NOT NULL
        OR EXISTS (SELECT FROM cicada_attempts_at(pair.upstream_id, 0, pair.upstream_tick))
    THEN
        RETURN;
    END IF;

    SELECT * INTO last_attempt FROM (
        SELECT schedule_log_id, status, start_time, end_time FROM schedule_log
        WHERE schedule_id = pair.upstream_id AND scheduled_for = pair.upstream_tick
        UNION ALL
        SELECT schedule_log_id, status, start_time, end_time FROM schedule_log_historical
        WHERE schedule_id = pair.upstream_id AND scheduled_for = pair.upstream_tick
    ) attempts
    ORDER BY start_time DESC LIMIT 1;
    has_failure := above.has_failure IS TRUE;
    IF above.verdict <> 'run' THEN
        outcome := CASE above.verdict
            WHEN 'upstream_failed' THEN 'failed' WHEN 'not_needed' THEN 'not_needed' ELSE 'skipped'
        END;
        news_at := above.news_at;
    ELSIF last_attempt.schedule_log_id IS NOT NULL THEN
        outcome := CASE last_attempt.status WHEN 'succeeded' THEN 'succeeded' ELSE 'failed' END;
        run_id := last_attempt.schedule_log_id;
        -- A lost run may have ended at any time since it began.
        news_at := CASE last_attempt.status WHEN 'lost' THEN last_attempt.start_time ELSE last_attempt.end_time END;
    END IF;
    IF outcome = 'succeeded' THEN
        RETURN;
    END IF;

    SELECT s.catch_up, s.run_after IS NOT NULL AS is_step,
        -- A tick that it has passed with no run, or that it never had.
        pair.upstream_tick NOT BETWEEN s.first_run_date AND s.last_run_date OR (
            c.ticks_from IS NULL OR c.due_at IS NULL OR c.last_tick >= pair.upstream_tick
            OR pair.upstream_tick < least(c.grace_minute, coalesce(c.next_tick, c.ticks_from))
        ) IS TRUE AS has_passed
    INTO upstream FROM schedules s JOIN schedule_cursors c USING (schedule_id)
    WHERE schedule_id = pair.upstream_id AND slot = 0;
    IF outcome IS NULL AND above.verdict IS NULL AND NOT upstream.has_passed THEN
        RETURN;
    END IF;
    outcome := coalesce(outcome, 'skipped');

    -- With catch_up=all each tick has work of its own, which no other run does.
    IF may_stand_in AND upstream.catch_up <> 'all' THEN
        SELECT schedule_log_id, end_time INTO stand_in FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[pair.upstream_id]) AND status = 'succeeded' AND NOT is_alone
            -- An earlier run never stands in, nor does an earlier tick that is done again.
            AND start_time >= greatest(pair.upstream_tick, last_attempt.start_time)
            -- Nor does a step's first run of this tick, once a tick above it is done again and fails.
            AND scheduled_for IS DISTINCT FROM pair.upstream_tick
            AND start_time < coalesce(pair.mend_until, 'infinity')
            -- A step's run with no tick is as old as the request whose results it reads.
            AND coalesce(scheduled_for, CASE WHEN upstream.is_step THEN dated_at END, start_time)
                >= pair.upstream_tick
        ORDER BY schedule_id, start_time LIMIT 1;
        IF FOUND THEN
            SELECT 'succeeded', stand_in.schedule_log_id, false, stand_in.end_time
            INTO outcome, run_id, has_failure, news_at;
        END IF;
    END IF;
    has_failure := has_failure OR outcome = 'failed';
END $$;

-- Each pair of a step's tick, with its outcome as of now.
CREATE OR REPLACE VIEW pair_outcomes AS
SELECT p.*, o.*
FROM step_pairs p CROSS JOIN LATERAL cicada_outcome_of(
    p, (SELECT run_when = 'succeeded' FROM schedules WHERE schedule_id = p.schedule_id)
) o;

-- 'run', or why a step whose upstreams have all ended is skipped.
CREATE OR REPLACE FUNCTION cicada_verdict(run_when text, outcomes text[], has_failure boolean)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN run_when <> 'succeeded' AND has_failure THEN 'run'
        -- If nothing above it ran, there is nothing to clean up after.
        WHEN run_when = 'ended' AND 'skipped' <> ANY (outcomes) THEN 'run'
        WHEN 'failed' = ANY (outcomes) THEN 'upstream_failed'
        WHEN 'skipped' = ANY (outcomes) THEN 'upstream_skipped'
        WHEN run_when = 'failed' OR 'not_needed' = ANY (outcomes) THEN 'not_needed'
        ELSE 'run'
    END
$$;

CREATE OR REPLACE FUNCTION cicada_result_of(id varchar) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT result FROM schedule_log WHERE schedule_log_id = id),
        (SELECT result FROM schedule_log_historical WHERE schedule_log_id = id)
    );
END $$;

-- Leaves out the upstreams that gave no result. `jsonb_strip_nulls` would also change the results.
CREATE OR REPLACE FUNCTION cicada_with_results(inputs jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN inputs - ARRAY(SELECT key FROM jsonb_each(inputs) WHERE value = 'null');
END $$;

-- The inputs of a run that a person asks for: the results of its tick's paired runs, or with no such
-- tick, of each upstream's latest success.
CREATE OR REPLACE FUNCTION cicada_inputs_of(step varchar, in_slot integer, at_tick timestamptz)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM step_ticks WHERE (schedule_id, slot, tick) = (step, in_slot, at_tick)) THEN
        RETURN (
            SELECT cicada_with_results(jsonb_object_agg(upstream_id, cicada_result_of(run_id)))
            FROM pair_outcomes WHERE (schedule_id, slot, tick) = (step, in_slot, at_tick)
        );
    END IF;
    RETURN (
        SELECT cicada_with_results(jsonb_object_agg(upstream_id, (
            SELECT result FROM schedule_log
            WHERE schedule_id = ANY (ARRAY[d.upstream_id]) AND status = 'succeeded' AND NOT is_alone
            ORDER BY schedule_id DESC, start_time DESC LIMIT 1
        )))
        FROM schedule_dependencies d WHERE d.schedule_id = step
    );
END $$;

-- Whether an open tick of some step is paired with this tick, so that its record is still needed.
CREATE OR REPLACE FUNCTION cicada_is_awaited(upstream varchar, its_tick timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM schedule_dependencies d, step_pairs p JOIN step_ticks t USING (schedule_id, slot, tick)
        WHERE d.upstream_id = upstream AND t.look_at IS NOT NULL
            AND (p.upstream_id, p.schedule_id, p.upstream_tick) = (upstream, d.schedule_id, its_tick)
    );
END $$;

-- From the end of an upstream's tick to a step's run.
--
-- A step's agent opens each of its ticks as it comes due, with its pairs. An upstream's end leaves a
-- signal. Whoever then holds the step's row in `schedules` reads the signals and judges the open
-- ticks that they concern. A signal only says where to look: a verdict rests on the log and the
-- cursors, so it is the same in whatever order runs end.

-- Tells the steps below an upstream to look again at those of their ticks that wait for these.
CREATE OR REPLACE FUNCTION cicada_signal_steps(upstream varchar, first timestamptz, last timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO step_signals (schedule_id, upstream_id, first_tick, last_tick)
    SELECT schedule_id, upstream, first, last FROM schedule_dependencies WHERE upstream_id = upstream;
END $$;

-- Tells them of a result: the last attempt at a tick or a request has ended.
CREATE OR REPLACE FUNCTION cicada_signal_result(run active_runs, outcome text, ended_at timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO step_signals (
        schedule_id, upstream_id, first_tick, last_tick, outcome, has_failure, run_id, is_redo,
        dated_at, date_zone, created_at
    )
    SELECT schedule_id, run.schedule_id, run.scheduled_for, run.scheduled_for,
        CASE WHEN NOT run.is_alone THEN outcome END,
        outcome = 'failed' OR run.follows_failure IS TRUE, run.run_id, run.origin = 'redo',
        coalesce(run.dated_at, run.scheduled_for, now()), run.date_zone, coalesce(ended_at, clock_timestamp())
    FROM schedule_dependencies WHERE upstream_id = run.schedule_id;
    IF run.inputs IS NOT NULL THEN
        -- It is a step's, whose tick may have been opened again while it ran.
        UPDATE step_ticks SET look_at = now() WHERE ctid = (
            SELECT ctid FROM step_ticks
            WHERE (schedule_id, slot, tick) = (run.schedule_id, run.slot, run.scheduled_for)
            FOR NO KEY UPDATE SKIP LOCKED
        ) AND look_at > now();
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cicada_signal_withdrawal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.retries_used > 0 AND OLD.reruns_used = 0 THEN
        -- The attempt before it, which failed, is now the last.
        PERFORM cicada_signal_result(OLD, 'failed');
    ELSIF OLD.scheduled_for IS NOT NULL THEN
        PERFORM cicada_signal_steps(OLD.schedule_id, OLD.scheduled_for, OLD.scheduled_for);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER signal_steps AFTER DELETE ON active_runs
    FOR EACH ROW WHEN (OLD.started_at IS NULL) EXECUTE FUNCTION cicada_signal_withdrawal();

-- False if the step has been given other upstreams since this tick was paired.
CREATE OR REPLACE FUNCTION cicada_has_present_upstreams(step varchar, in_slot integer, at_tick timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT upstream_id FROM step_pairs WHERE (schedule_id, slot, tick) = (step, in_slot, at_tick)
        ORDER BY upstream_id
    ) = ARRAY(SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = step ORDER BY upstream_id);
END $$;

-- A tick that is done again reads the upstreams that its step has now. With those that the step had
-- before too, it keeps its pairs. `ticks` is as for `cicada_open_step_ticks`.
CREATE OR REPLACE FUNCTION cicada_pair_anew(ticks json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT t.* FROM json_to_recordset(ticks) AS t (schedule_id varchar, slot integer, tick timestamptz, pairs json)
        CROSS JOIN LATERAL (
            SELECT FROM step_ticks
            WHERE (schedule_id, slot, tick) = (t.schedule_id, t.slot, t.tick) AND look_at IS NULL
                AND NOT cicada_has_present_upstreams(schedule_id, slot, tick)
            FOR NO KEY UPDATE SKIP LOCKED
        ) outdated
    LOOP
        DELETE FROM step_pairs WHERE (schedule_id, slot, tick) = (given.schedule_id, given.slot, given.tick)
            AND upstream_id NOT IN (SELECT pair ->> 'upstream_id' FROM json_array_elements(given.pairs) AS pair);
        INSERT INTO step_pairs
        SELECT given.schedule_id, given.slot, given.tick, pair.* FROM json_to_recordset(given.pairs) AS pair (
            upstream_id varchar, upstream_tick timestamptz, mend_until timestamptz, is_tickless boolean
        )
        ON CONFLICT DO NOTHING;
    END LOOP;
END $$;

-- Enters the ticks that Python has paired, unless they are here already. `ticks` is a list of
-- StepTick, each with its step's id and slot.
CREATE OR REPLACE FUNCTION cicada_open_step_ticks(ticks json, are_asked_for boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_pair_anew(ticks) WHERE are_asked_for;
    WITH given AS (
        SELECT * FROM json_to_recordset(ticks) AS (
            schedule_id varchar, slot integer, tick timestamptz, tick_before timestamptz,
            dated_at timestamptz, date_zone text, is_behind boolean, pairs json
        )
    ), opened AS (
        INSERT INTO step_ticks
            (schedule_id, slot, tick, tick_before, dated_at, date_zone, is_reopened, look_at)
        SELECT schedule_id, slot, tick, tick_before, dated_at, date_zone, are_asked_for,
            -- More ticks are overdue, and only the newest that is ready may run. The cursor's is_behind
            -- ensures that, however long the next batch takes to come. This wait only saves work:
            -- without it each ready tick would be judged now, put off, and judged again.
            now() + CASE WHEN is_behind THEN interval '10 s' ELSE '0' END
        FROM given ON CONFLICT DO NOTHING RETURNING schedule_id, slot, tick
    )
    INSERT INTO step_pairs
    SELECT schedule_id, slot, tick, pair.* FROM given, json_to_recordset(pairs) AS pair (
        upstream_id varchar, upstream_tick timestamptz, mend_until timestamptz, is_tickless boolean
    )
    WHERE (schedule_id, slot, tick) IN (SELECT * FROM opened);
END $$;

-- An agent has moved the cursors of these steps. Each has a list of the ticks that came due.
CREATE OR REPLACE FUNCTION cicada_steps_claimed(steps json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_open_step_ticks(json_agg(tick), false)
    FROM json_to_recordset(steps) AS step (step_ticks json), json_array_elements(step_ticks) AS tick;
    -- These were waiting for an agent to look.
    UPDATE step_signals SET look_at = created_at WHERE signal_id = ANY (ARRAY(
        SELECT signal_id FROM json_to_recordset(steps) AS step (schedule_id varchar) CROSS JOIN LATERAL (
            SELECT signal_id FROM step_signals
            WHERE schedule_id = step.schedule_id AND look_at > now() FOR UPDATE SKIP LOCKED
        ) put_off
    ));
END $$;

-- These ticks of a schedule are being done again, so all that read them, however far down, wait for
-- the new results. A diamond's last step thus runs once, after both of its sides. A report after a rewind
-- gives the past instant `since`, and opens only the ticks that ran before it and not again.
CREATE OR REPLACE FUNCTION cicada_reopen_below(upstream varchar, ticks timestamptz[], since timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH RECURSIVE below (schedule_id, slot, tick) AS (
        SELECT upstream, 0, unnest(ticks)
        UNION
        SELECT p.schedule_id, p.slot, p.tick FROM below b
        CROSS JOIN LATERAL (
            SELECT schedule_id FROM schedule_dependencies d WHERE upstream_id = b.schedule_id
                AND (SELECT is_enabled <> 0 FROM schedules WHERE schedule_id = d.schedule_id)
            OFFSET 0
        ) step
        CROSS JOIN LATERAL (
            SELECT * FROM step_pairs
            WHERE (upstream_id, schedule_id, upstream_tick) = (b.schedule_id, step.schedule_id, b.tick)
                AND NOT is_tickless AND cicada_has_present_upstreams(schedule_id, slot, tick)
            OFFSET 0
        ) p
    )
    UPDATE step_ticks SET look_at = now() + interval '10 s', opened_at = coalesce(since, now()), is_reopened = true
    WHERE ctid = ANY (ARRAY(
        SELECT ours.ctid FROM below b CROSS JOIN LATERAL (
            SELECT ctid FROM step_ticks
            WHERE (schedule_id, slot, tick) = (b.schedule_id, b.slot, b.tick) AND look_at IS NULL
                AND (since IS NULL OR verdict = 'run' AND NOT cicada_has_started_since(schedule_id, slot, tick, since))
            FOR NO KEY UPDATE SKIP LOCKED
        ) ours
        WHERE b.schedule_id <> upstream
    ));
END $$;

-- Locks the record that says that this tick was skipped for its upstreams. Null if there is none, or
-- somebody else has it.
CREATE OR REPLACE FUNCTION cicada_mendable_skip(step varchar, in_slot integer, tick timestamptz)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT skip_id FROM skipped_ticks
        WHERE schedule_id = step AND slot = in_slot AND first_tick = tick AND cicada_is_mendable(reason)
        LIMIT 1 FOR UPDATE SKIP LOCKED
    );
END $$;

-- Closes an open tick with a verdict, or with null leaves it as it was before it was opened again.
CREATE OR REPLACE FUNCTION cicada_settle_step_tick(open step_ticks, new_verdict text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(new_verdict, open.verdict) IS NULL THEN
        DELETE FROM step_ticks WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
    ELSE
        UPDATE step_ticks SET
            look_at = NULL, is_reopened = false, verdict = coalesce(new_verdict, verdict),
            has_failure = open.has_failure, news_at = open.news_at
        WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
    END IF;
    IF new_verdict = 'run' THEN
        RETURN;
    END IF;
    -- Every tick is accounted for once. One that ran or was skipped before has its record.
    IF new_verdict IS NULL THEN
        NULL;
    ELSIF cicada_is_mendable(open.verdict) THEN
        UPDATE skipped_ticks SET reason = new_verdict
        WHERE skip_id = cicada_mendable_skip(open.schedule_id, open.slot, open.tick)
            AND reason <> new_verdict;
    ELSIF open.verdict IS NULL AND NOT (
        open.is_reopened AND cicada_is_accounted_for(open.schedule_id, open.slot, open.tick)
    ) THEN
        -- A tick that can be taken up has a record of its own, which can then be removed.
        PERFORM cicada_skip(
            open.schedule_id, open.slot,
            (SELECT server_id FROM schedule_cursors WHERE (schedule_id, slot) = (open.schedule_id, open.slot)),
            open.tick, open.tick, 1, new_verdict,
            CASE WHEN NOT cicada_is_mendable(new_verdict) THEN open.tick_before END
        );
        RETURN;  -- That has signalled.
    END IF;
    PERFORM cicada_signal_steps(open.schedule_id, open.tick, open.tick);
END $$;

CREATE OR REPLACE FUNCTION cicada_is_accounted_for(schedule varchar, in_slot integer, tick timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN cicada_attempts_made(schedule, in_slot, tick) > 0 OR (
        SELECT last_tick >= tick FROM skipped_ticks
        WHERE schedule_id = ANY (ARRAY[schedule]) AND slot = in_slot AND first_tick <= tick
        ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
    ) IS TRUE;
END $$;

-- Why a step can't be given a run now, or null.
CREATE OR REPLACE FUNCTION cicada_step_hindrance(step schedules, target schedule_cursors) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN target.is_in_use IS NOT TRUE OR step.is_enabled = 0 THEN 'changed'
        WHEN cicada_is_paused(step.paused_at, step.paused_until) THEN 'paused'
        WHEN target.pauses <> '[]' AND cicada_frozen_until(step.schedule_id) IS NOT NULL THEN 'frozen'
        WHEN target.problem IS NOT NULL
            OR (SELECT is_wise FROM servers WHERE server_id = target.server_id) THEN 'invalid'
        WHEN step.catch_up = 'skip'
            AND (SELECT is_enabled <> 1 FROM servers WHERE server_id = target.server_id)
            THEN 'server_disabled'
    END;
END $$;

-- Enters a step's run, of which the caller has filled in the tick, the origin, the inputs and the
-- date. The newest is never the one to be skipped: it takes the place of an older one that waits.
CREATE OR REPLACE FUNCTION cicada_enter_step(step schedules, target schedule_cursors, run active_runs)
RETURNS varchar LANGUAGE plpgsql AS $$
DECLARE
    is_usual boolean := run.origin = 'tick';
    due_at timestamptz := now();
    entered varchar;
BEGIN
    IF is_usual AND step.catch_up <> 'all' AND step.overlap <> 'allow'
        AND EXISTS (SELECT FROM active_runs WHERE schedule_id = step.schedule_id)
    THEN
        due_at := cicada_waiting_since(step.schedule_id, target.slot);
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = step.schedule_id AND stage = 'tick' AND slot = target.slot
                    AND attempt = 1 AND not_before <= now()
                    AND (scheduled_for IS NULL) = (run.scheduled_for IS NULL)
                FOR UPDATE SKIP LOCKED
            ),
            CASE
                WHEN cicada_is_taken(step.schedule_id, target.slot) THEN 'overlap'
                WHEN target.pool IS NOT NULL
                    AND NOT EXISTS (SELECT FROM live_servers WHERE tags @> target.pool)
                    OR target.task_type IS NOT NULL AND NOT cicada_is_served(target.task_type, step.tags)
                    THEN 'no_live_node'
                ELSE 'late'
            END
        );
        PERFORM cicada_stop_replaced(step.schedule_id, target.slot) WHERE step.overlap = 'replace';
    END IF;
    INSERT INTO active_runs (
        schedule_id, slot, server_id, pool, origin, scheduled_for, attempt, chain, not_before, inputs,
        dated_at, date_zone, follows_failure
    ) VALUES (
        step.schedule_id, target.slot, target.server_id, target.pool, run.origin, run.scheduled_for,
        CASE WHEN is_usual THEN 1
            ELSE 1 + cicada_attempts_made(step.schedule_id, target.slot, run.scheduled_for)
        END,
        CASE WHEN is_usual AND step.is_async = 0 THEN cicada_chain_of(
            coalesce(target.server_id, 0), coalesce(run.scheduled_for, run.dated_at)
        ) END,
        -- With a mask, the delay has passed before its tick was opened.
        CASE WHEN is_usual AND (step.delay > '0' OR step.jitter > '0') AND NOT cicada_has_mask(step)
            THEN now() + cicada_delay(step.schedule_id, target.slot, step.delay, step.jitter) ELSE due_at
        END,
        coalesce(run.inputs, '{}'), run.dated_at, run.date_zone, run.follows_failure IS TRUE
    )
    RETURNING CASE WHEN pool IS NOT NULL AND chain IS NULL THEN run_id END INTO entered;
    PERFORM cicada_wake_slot(step.schedule_id, target.slot);
    RETURN entered;  -- Only if it is for a pool to deal out.
END $$;

-- Whether a step further up has yet to read a success that this transaction has signalled.
CREATE OR REPLACE FUNCTION cicada_has_unread_success_above(step varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE above (id) AS (
            SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = step
            UNION
            SELECT upstream_id FROM above, LATERAL (
                SELECT upstream_id FROM schedule_dependencies WHERE schedule_id = id OFFSET 0
            ) further
        )
        SELECT FROM above JOIN step_signals ON schedule_id = id
        WHERE look_at = now() AND outcome = 'succeeded'
    );
END $$;

-- Of the ticks that are ready, only the newest runs. Returns 'run', 'late', or null while a newer
-- tick has yet to be opened or judged, as when a step catches up in several batches.
CREATE OR REPLACE FUNCTION cicada_verdict_by_age(open step_ticks, target schedule_cursors)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    newer step_ticks;
BEGIN
    SELECT * INTO newer FROM step_ticks
    WHERE (schedule_id, slot) = (open.schedule_id, open.slot) AND tick > open.tick
        AND (verdict = 'run' OR verdict IS NULL AND NOT is_seen_waiting AND NOT is_reopened)
    ORDER BY tick DESC LIMIT 1;
    RETURN CASE
        WHEN newer.verdict = 'run' THEN 'late'
        WHEN newer.tick IS NULL AND NOT target.is_behind THEN 'run'
    END;
END $$;

-- Gives an open tick its run or its skip, if its pairs have all ended.
CREATE OR REPLACE FUNCTION cicada_judge(step schedules, open step_ticks) RETURNS varchar
LANGUAGE plpgsql AS $$
DECLARE
    pairs record;
    target schedule_cursors;
    is_usual boolean := open.verdict IS NULL AND NOT open.is_reopened;
    verdict text;
    hindrance text;
    is_in_doubt boolean := false;
    run active_runs;
BEGIN
    SELECT array_agg(o.outcome) AS outcomes, bool_or(o.outcome IS NULL) AS is_pending,
        bool_or(o.has_failure) AS has_failure, max(o.news_at) AS news_at,
        jsonb_object_agg(p.upstream_id, cicada_result_of(o.run_id))
            FILTER (WHERE o.run_id IS NOT NULL) AS inputs
    INTO pairs FROM step_pairs p, cicada_outcome_of(p, step.run_when = 'succeeded') o
    WHERE (p.schedule_id, p.slot, p.tick) = (open.schedule_id, open.slot, open.tick);
    IF pairs.is_pending
        OR NOT is_usual AND EXISTS (SELECT FROM cicada_attempts_at(open.schedule_id, open.slot, open.tick))
    THEN
        UPDATE step_ticks SET look_at = cicada_next_look_at_step(opened_at), is_seen_waiting = true
        WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
        RETURN NULL;
    END IF;

    verdict := cicada_verdict(step.run_when, pairs.outcomes, pairs.has_failure);
    IF verdict = 'run' AND cicada_is_mendable(open.verdict) THEN
        -- The success that mends this tick may mend one of its pairs too. It stays due until that is
        -- known, or it would run now and again after that pair.
        IF cicada_has_unread_success_above(open.schedule_id) THEN
            RETURN NULL;
        END IF;
    END IF;
    SELECT * INTO target FROM schedule_cursors WHERE (schedule_id, slot) = (open.schedule_id, open.slot);
    hindrance := cicada_step_hindrance(step, target);
    IF is_usual THEN
        verdict := CASE
            WHEN verdict <> 'run' THEN verdict
            WHEN hindrance IS NOT NULL THEN hindrance
            WHEN step.catch_up = 'all' THEN 'run'
            ELSE cicada_verdict_by_age(open, target)
        END;
        IF verdict IS NULL THEN
            UPDATE step_ticks
            SET look_at = CASE WHEN target.is_behind THEN cicada_next_look_at_step(opened_at) ELSE now() END
                + interval '1 s'
            WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
            RETURN NULL;
        END IF;
    ELSIF verdict = 'run' AND hindrance IN ('paused', 'frozen') AND cicada_is_mendable(open.verdict) THEN
        -- It is taken up when the pause or the freeze ends.
        UPDATE step_ticks SET look_at = least(cicada_next_look_at_step(opened_at), CASE hindrance
            WHEN 'paused' THEN step.paused_until ELSE cicada_frozen_until(step.schedule_id)
        END)
        WHERE (schedule_id, slot, tick) = (open.schedule_id, open.slot, open.tick);
        RETURN NULL;
    ELSIF verdict = 'run' AND hindrance IS NOT NULL THEN
        verdict := CASE WHEN open.verdict IS NULL THEN hindrance END;
    ELSIF cicada_is_mendable(open.verdict) IS NOT TRUE AND (pairs.news_at >= open.opened_at) IS NOT TRUE THEN
        verdict := NULL;  -- What was to be done again further up has been called off.
    END IF;
    IF verdict = 'run' AND NOT is_usual THEN
        is_in_doubt := cicada_may_have_followed(target, pairs.news_at);
        -- A tick that was skipped stays so, for another reason. One that has run before is logged as lost.
        IF is_in_doubt AND cicada_mendable_skip(open.schedule_id, open.slot, open.tick) IS NOT NULL THEN
            verdict := 'uncertain';
        END IF;
    END IF;
    IF verdict IS NOT NULL THEN
        open.has_failure := pairs.has_failure IS TRUE;
        open.news_at := pairs.news_at;
    END IF;
    PERFORM cicada_settle_step_tick(open, verdict);
    IF verdict IS DISTINCT FROM 'run' THEN
        IF verdict <> open.verdict AND NOT open.is_reopened THEN
            -- It was mended in part, and is skipped for another reason now. So are those below it.
            PERFORM cicada_reopen_below(open.schedule_id, ARRAY[open.tick]);
        END IF;
        RETURN NULL;
    END IF;

    PERFORM cicada_reopen_below(open.schedule_id, ARRAY[open.tick]) WHERE NOT is_usual;
    run.origin := CASE WHEN is_usual THEN 'tick' ELSE 'redo' END;
    run.scheduled_for := open.tick;
    run.inputs := cicada_with_results(pairs.inputs);
    run.dated_at := open.dated_at;
    run.date_zone := open.date_zone;
    IF is_in_doubt THEN
        PERFORM cicada_log_uncertain_step(target, run, pairs.news_at);
        PERFORM cicada_signal_steps(open.schedule_id, open.tick, open.tick);
        RETURN NULL;
    END IF;
    RETURN cicada_enter_step(step, target, run);
END $$;

-- Signals bring nearly all news at once. For the rest, what waits is looked at ever less often.
CREATE OR REPLACE FUNCTION cicada_next_look_at_step(since timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT now() + least(greatest(now() - since, interval '10 s'), interval '5 min')
$$;

-- Acts on a result that no tick of the step is paired with. Once each upstream has had one since the
-- step last started, the step runs, or passes on to those below why it does not.
CREATE OR REPLACE FUNCTION cicada_follow_unpaired(step schedules, signal step_signals)
RETURNS SETOF varchar LANGUAGE plpgsql AS $$
DECLARE
    last_start timestamptz := least(cicada_last_start(step.schedule_id), signal.created_at);
    is_before_rewind boolean := signal.created_at < (cicada_latest_rewind()).noticed_at;
    followed integer[] := '{}';
    is_done boolean;
    results record;
    verdict text;
    target schedule_cursors;
    hindrance text;
    run active_runs;
BEGIN
    IF is_before_rewind THEN
        -- The step may have followed this result in a span that the database lost, on some nodes or on all.
        SELECT coalesce(array_agg(slot) FILTER (WHERE has_followed), '{}'), every(has_followed)
        INTO followed, is_done
        FROM schedule_cursors, LATERAL (SELECT signal.created_at < cicada_last_start(schedule_id, slot)) s (has_followed)
        WHERE schedule_id = step.schedule_id AND is_in_use;
        IF is_done THEN
            RETURN;
        END IF;
        last_start := cicada_last_start(step.schedule_id, 0, signal.created_at);
    END IF;
    -- A failure thus takes the place of an earlier success, whose work it may have undone.
    INSERT INTO unpaired_results VALUES (
        step.schedule_id, signal.upstream_id, signal.first_tick, signal.outcome, signal.has_failure,
        signal.run_id, signal.created_at
    )
    ON CONFLICT (schedule_id, upstream_id) DO UPDATE SET
        tick = excluded.tick, outcome = excluded.outcome, has_failure = excluded.has_failure,
        run_id = excluded.run_id, created_at = excluded.created_at;
    SELECT array_agg(upstream_id::text) AS upstreams, array_agg(outcome) AS outcomes,
        bool_or(has_failure) AS has_failure, max(tick) AS tick,
        cicada_with_results(jsonb_object_agg(upstream_id, cicada_result_of(run_id))) AS inputs
    INTO results FROM unpaired_results WHERE schedule_id = step.schedule_id AND created_at >= last_start;
    IF NOT results.upstreams @> step.run_after THEN
        RETURN;
    END IF;

    verdict := cicada_verdict(step.run_when, results.outcomes, results.has_failure);
    -- After a failure the successes stay, so that mending what failed is enough.
    DELETE FROM unpaired_results WHERE schedule_id = step.schedule_id AND verdict <> 'upstream_failed';
    run.schedule_id := step.schedule_id;
    run.origin := CASE WHEN signal.is_redo AND results.tick IS NOT NULL THEN 'redo' ELSE 'tick' END;
    run.scheduled_for := results.tick;
    run.inputs := results.inputs;
    run.dated_at := signal.dated_at;
    run.date_zone := signal.date_zone;
    run.is_alone := false;
    run.follows_failure := results.has_failure;
    IF verdict <> 'run' THEN
        -- The news keeps its age, since a clean-up below may have followed it in a lost span too.
        PERFORM cicada_signal_result(
            run, CASE verdict WHEN 'upstream_failed' THEN 'failed' ELSE verdict END,
            CASE WHEN is_before_rewind THEN signal.created_at END
        );
        RETURN;
    ELSIF coalesce(results.tick, now()) NOT BETWEEN step.first_run_date AND step.last_run_date THEN
        RETURN;
    END IF;
    FOR target IN
        SELECT * FROM schedule_cursors WHERE schedule_id = step.schedule_id AND is_in_use AND slot <> ALL (followed)
    LOOP
        hindrance := cicada_step_hindrance(step, target);
        IF hindrance IS NOT NULL THEN
            PERFORM cicada_skip(step.schedule_id, target.slot, target.server_id, tick, tick, 1, hindrance, NULL)
            FROM coalesce(results.tick, now()) AS tick;
        ELSIF is_before_rewind AND cicada_may_have_followed(target, signal.created_at) THEN
            PERFORM cicada_log_uncertain_step(target, run, signal.created_at);
        ELSE
            RETURN NEXT cicada_enter_step(step, target, run);
        END IF;
    END LOOP;
END $$;

-- Opens, or marks to be judged now, the ticks whose pairs a signal concerns. True if the signal is of
-- a result that one of the step's ticks is paired with, or that mends one.
CREATE OR REPLACE FUNCTION cicada_mark_step_ticks(step schedules, signal step_signals) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- A run with no tick stands at its start.
    instant timestamptz := coalesce(
        signal.first_tick, (SELECT start_time FROM schedule_log WHERE schedule_log_id = signal.run_id)
    );
    first timestamptz := instant;
BEGIN
    IF signal.outcome IS NOT NULL THEN
        -- A result may also stand in for the latest paired tick before it.
        SELECT upstream_tick INTO first FROM step_pairs
        WHERE upstream_id = signal.upstream_id AND schedule_id = step.schedule_id
            AND upstream_tick <= instant
        ORDER BY upstream_tick DESC LIMIT 1;
    ELSIF NOT isfinite(instant) THEN
        UPDATE step_ticks SET look_at = now() WHERE schedule_id = step.schedule_id AND look_at > now();
        RETURN false;
    END IF;
    UPDATE step_ticks SET look_at = now() WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM step_pairs p CROSS JOIN LATERAL (
            SELECT ctid, * FROM step_ticks
            WHERE (schedule_id, slot, tick) = (p.schedule_id, p.slot, p.tick) FOR NO KEY UPDATE SKIP LOCKED
        ) t
        WHERE p.upstream_id = signal.upstream_id AND p.schedule_id = step.schedule_id
            AND p.upstream_tick BETWEEN first AND coalesce(signal.last_tick, first)
            AND (
                t.look_at IS NOT NULL OR signal.outcome IS NOT NULL AND cicada_is_mendable(t.verdict)
                    AND cicada_has_present_upstreams(t.schedule_id, t.slot, t.tick)
            )
            AND (
                p.upstream_tick >= signal.first_tick OR signal.run_id = (
                    SELECT run_id FROM cicada_outcome_of(p, step.run_when = 'succeeded')
                )
            )
    ));
    RETURN FOUND;
END $$;

-- Reads a batch of one step's signals, and judges a batch of its ticks. Returns how many of both it
-- dealt with, and the runs that it entered for a pool.
CREATE OR REPLACE FUNCTION cicada_follow_step(id varchar, most integer, OUT handled integer, OUT pooled varchar[])
LANGUAGE plpgsql AS $$
DECLARE
    step schedules;
    cursors record;
    signal step_signals;
    is_paired boolean;
    open step_ticks;
BEGIN
    handled := 0;
    SELECT * INTO step FROM schedules WHERE schedule_id = id FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM schedules WHERE schedule_id = id) THEN
        RETURN;
    END IF;
    FOR signal IN
        SELECT * FROM step_signals WHERE schedule_id = id AND look_at <= now()
        ORDER BY look_at, signal_id LIMIT most FOR UPDATE SKIP LOCKED
    LOOP
        handled := handled + 1;
        IF step.is_enabled <> 0 AND signal.upstream_id = ANY (step.run_after) THEN
            is_paired := cicada_mark_step_ticks(step, signal);
            IF NOT is_paired AND signal.outcome IS NOT NULL AND NOT cicada_has_mask(step) THEN
                SELECT bool_or(unpaired <> '{}') AS has_no_ticks, bool_and(due_at <= now()) AS is_due
                INTO cursors FROM schedule_cursors WHERE schedule_id = id AND is_in_use;
                -- Until its agent has looked, nobody knows whether it has a tick for this result.
                IF cursors.has_no_ticks IS NULL
                    OR signal.first_tick IS NULL AND cursors.is_due AND NOT cursors.has_no_ticks
                THEN
                    UPDATE step_signals SET look_at = cicada_next_look_at_step(created_at)
                    WHERE signal_id = signal.signal_id;
                    CONTINUE;
                ELSIF cursors.has_no_ticks OR signal.first_tick IS NULL THEN
                    pooled := pooled || ARRAY(SELECT cicada_follow_unpaired(step, signal));
                END IF;
            END IF;
        END IF;
        DELETE FROM step_signals WHERE signal_id = signal.signal_id;
    END LOOP;

    FOR open IN
        SELECT * FROM (
            SELECT * FROM step_ticks WHERE schedule_id = id AND look_at <= now()
            ORDER BY look_at, tick LIMIT most FOR NO KEY UPDATE SKIP LOCKED
        ) due
        -- Unless each is to run, the newest goes first, so that the older ones are known to be late.
        ORDER BY CASE WHEN step.catch_up <> 'all' AND verdict IS NULL AND NOT is_reopened THEN tick END DESC,
            tick
    LOOP
        handled := handled + 1;
        pooled := pooled || cicada_judge(step, open);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_has_steps_to_follow() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ((SELECT look_at <= now() FROM step_signals ORDER BY look_at LIMIT 1) IS TRUE OR (
        SELECT look_at <= now() FROM step_ticks WHERE look_at IS NOT NULL ORDER BY look_at LIMIT 1
    ) IS TRUE) AND NOT cicada_is_held();
END $$;

-- Does a bounded share of what there is to do for steps, wherever they run. It follows each report
-- and claim, and the fleet's watch takes up what those leave. Returns how many signals and ticks it
-- dealt with.
CREATE OR REPLACE FUNCTION cicada_follow_steps() RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 200;
    id varchar;
    done record;
    handled integer := 0;
    before integer := -1;
    pooled varchar[];
BEGIN
    WHILE handled > before AND handled < 2 * most AND cicada_has_steps_to_follow() LOOP
        before := handled;
        FOREACH id IN ARRAY cicada_steps_to_follow(most) LOOP
            done := cicada_follow_step(id, most);
            handled := handled + done.handled;
            pooled := pooled || array_remove(done.pooled, NULL);
            EXIT WHEN handled >= 2 * most;
        END LOOP;
    END LOOP;
    PERFORM cicada_deal_if_many(0, pooled) WHERE pooled <> '{}';
    RETURN handled;
END $$;

-- Some of the steps that have a signal or a tick to look at. One that is locked, as by somebody's
-- open transaction, may have any number of the oldest, so the newest are taken too.
CREATE OR REPLACE FUNCTION cicada_steps_to_follow(most integer) RETURNS varchar[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        (SELECT schedule_id FROM step_signals WHERE look_at <= now() ORDER BY look_at LIMIT most)
        UNION (SELECT schedule_id FROM step_signals WHERE look_at <= now() ORDER BY look_at DESC LIMIT most)
        UNION (SELECT schedule_id FROM step_ticks WHERE look_at <= now() ORDER BY look_at LIMIT most)
        UNION (SELECT schedule_id FROM step_ticks WHERE look_at <= now() ORDER BY look_at DESC LIMIT most)
    );
END $$;

-- From waiting runs to running ones.

-- The lines in which a node looks for something to start: its own, with a null pool, and those of
-- its pools.
CREATE OR REPLACE FUNCTION cicada_lines_for(node integer, only_exec boolean)
RETURNS TABLE (pool text[], line text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    node_tags text[];
BEGIN
    RETURN QUERY
        SELECT NULL::text[], own FROM cicada_lines(node, NULL, NULL) AS own
        WHERE own = 'exec' OR NOT only_exec;
    SELECT cicada_pool_tags(tags, teams) INTO node_tags FROM servers
    WHERE server_id = node AND NOT only_exec AND tags <> '{}';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- While all that waits in pools is dealt to their members, there is nothing to look through.
    IF (
        SELECT open_at <= now() FROM active_runs r WHERE r.pool IS NOT NULL AND started_at IS NULL
        ORDER BY open_at LIMIT 1
    ) THEN
        RETURN QUERY
            SELECT joined, shared
            FROM cicada_pools_within(node_tags, true) AS joined, cicada_lines(NULL, joined, NULL) AS shared;
    END IF;
END $$;

-- The runs in one of those lines that the node may take, in order. The fleet decides the order of
-- the runs in a limited line, so there it gives only those in `with_turn`, unless that is null.
CREATE OR REPLACE FUNCTION cicada_runs_in_line(
    node integer, of_pool text[], in_line text, with_turn varchar[] DEFAULT NULL
) RETURNS SETOF waiting_runs LANGUAGE sql STABLE AS $$
    SELECT * FROM (
        (
            SELECT * FROM waiting_runs
            WHERE with_turn IS NULL AND of_pool IS NULL AND server_id = node AND line = in_line
            ORDER BY start_order, turn, schedule_id
        ) UNION ALL (
            SELECT * FROM waiting_runs
            WHERE with_turn IS NULL AND of_pool IS NOT NULL AND pool = of_pool AND line = in_line
                AND open_at <= now()
            ORDER BY start_order, turn, schedule_id
        ) UNION ALL (
            SELECT w.* FROM unnest(with_turn) AS given (id)
            CROSS JOIN LATERAL (SELECT * FROM waiting_runs WHERE run_id = given.id OFFSET 0) w
            WHERE line = in_line
                AND CASE WHEN of_pool IS NULL THEN server_id = node ELSE pool = of_pool AND open_at <= now() END
        )
    ) run
    WHERE pool IS NULL OR pool <@ (SELECT cicada_pool_tags(tags, teams) FROM servers WHERE server_id = node) AND (
        (SELECT folder_trouble FROM agents WHERE server_id = node) IS NULL
        -- A node with a full state folder keeps a sync run of its own chain, or the later ones would
        -- go ahead of it.
        OR server_id = node AND chain IS NOT NULL OR NOT cicada_has_fit_member(pool)
    )
$$;

-- The runs that the node may start now, in order: at most one for each slot and each chain, and no
-- more than it has room for. It reads no further into a line than it must.
CREATE OR REPLACE FUNCTION cicada_startable(node integer, only_exec boolean, room integer)
RETURNS varchar[] LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    is_enabled boolean;
    free_capacity integer;
    most integer;
    needs_limits boolean := (SELECT bool_or(line LIKE 'limited %') FROM cicada_lines_for(node, only_exec));
    with_turn varchar[];
BEGIN
    IF needs_limits IS NULL THEN
        RETURN '{}';  -- Nothing waits. This spares an idle pass the planning of the statement below.
    ELSIF needs_limits THEN
        with_turn := cicada_runs_with_turn();
    END IF;
    is_enabled := (SELECT v.is_enabled = 1 FROM servers v WHERE server_id = node);
    free_capacity := cicada_free_capacity(node);
    -- A full node still starts a run of `exec_schedule`.
    most := least(room, CASE WHEN free_capacity <= 0 THEN 1 ELSE free_capacity END);
    RETURN ARRAY(
        WITH fronts AS (
            SELECT front.* FROM cicada_lines_for(node, only_exec) l CROSS JOIN LATERAL (
                SELECT * FROM (
                    SELECT run_id, schedule_id, slot, origin, chain, start_order, not_before,
                        scheduled_for,
                        cicada_waits_for(run, node, is_enabled, free_capacity, with_turn) AS waits_for
                    FROM cicada_runs_in_line(
                        node, l.pool, l.line, CASE WHEN l.line LIKE 'limited %' THEN with_turn END
                    ) run OFFSET 0
                ) judged
                WHERE waits_for IS NULL OR cicada_holds_line(l.line, waits_for)
                LIMIT CASE l.line
                    WHEN 'common' THEN most WHEN 'exec' THEN most WHEN 'limited common' THEN NULL ELSE 1
                END
            ) front
            WHERE waits_for IS NULL
        ), first_in_slot AS (
            SELECT DISTINCT ON (schedule_id, slot) * FROM fronts
            ORDER BY schedule_id, slot, origin <> 'exec', origin = 'redo', not_before, scheduled_for
        ), next_in_chain AS (
            SELECT * FROM first_in_slot WHERE chain IS NULL
            UNION ALL (
                SELECT DISTINCT ON (chain) * FROM first_in_slot WHERE chain IS NOT NULL
                ORDER BY chain, start_order, schedule_id
            )
        )
        SELECT run_id FROM next_in_chain
        ORDER BY origin <> 'exec', start_order, not_before, schedule_id LIMIT most
    );
END $$;

-- For a node that can start nothing now: whether a run waits that time or the end of a job will set
-- free, and the next instant at which one comes due.
CREATE OR REPLACE FUNCTION cicada_look_ahead(
    node integer, only_exec boolean, OUT has_waiting boolean, OUT next_start_at timestamptz
) LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    server servers;
BEGIN
    SELECT * INTO server FROM servers WHERE server_id = node;
    has_waiting := false;
    IF server.is_enabled = 1 AND server.tags <> '{}' AND NOT only_exec THEN
        -- What was dealt to another member opens to this one later.
        SELECT open_at INTO next_start_at FROM active_runs
        WHERE pool IS NOT NULL AND started_at IS NULL AND open_at > now()
            AND pool <@ cicada_pool_tags(server.tags, server.teams)
        ORDER BY open_at LIMIT 1;
        has_waiting := FOUND;
    END IF;
    -- A full node is woken by the end of one of its jobs.
    IF cicada_free_capacity(node) <= 0 OR NOT EXISTS (SELECT FROM cicada_lines_for(node, only_exec)) THEN
        RETURN;
    END IF;
    SELECT has_waiting OR count(*) > 0,
        least(next_start_at, min(not_before) FILTER (WHERE not_before > now()))
    INTO has_waiting, next_start_at
    FROM cicada_lines_for(node, only_exec) l CROSS JOIN LATERAL (
        SELECT not_before FROM cicada_runs_in_line(node, l.pool, l.line) run
        -- These waits may last for days, so the agent does not stay for them.
        WHERE coalesce(cicada_waits_for(run, node, server.is_enabled = 1, NULL, '{}'), '')
            NOT IN ('server_disabled', 'pause', 'freeze')
        -- The retries of a chain or a queue are near its front.
        LIMIT CASE WHEN l.line = 'common' THEN NULL ELSE 10 END
    ) front
    WHERE server.is_enabled = 1 OR l.line = 'exec';
END $$;

CREATE OR REPLACE FUNCTION cicada_waited(not_before timestamptz, started_at timestamptz)
RETURNS double precision LANGUAGE sql IMMUTABLE AS $$
    SELECT date_part('epoch', greatest(started_at, not_before) - not_before)
$$;

-- Starts the chosen runs: each gets its slot and its row in the log. Returns how many runs it
-- started or withdrew.
CREATE OR REPLACE FUNCTION cicada_begin(
    chosen varchar[], node integer, in_worker text, boot text, lease double precision
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    held varchar[];
    void varchar[];
    limited varchar[];
    handled integer;
BEGIN
    -- A schedule that somebody is editing waits for the edit, and holds up no other.
    SELECT
        array_agg(r.run_id) FILTER (
            WHERE CASE WHEN r.expires_at IS NULL THEN s.adhoc_execute = 1 OR NOT r.needs_flag AND s.adhoc_execute IS NOT NULL
                -- A one-off command has no schedule, and always has an expiry.
                ELSE r.expires_at > clock_timestamp() AND (s.adhoc_execute IS NOT NULL OR r.command IS NOT NULL)
            END
        ),
        array_agg(r.run_id) FILTER (WHERE CASE
            WHEN r.expires_at <= statement_timestamp() THEN true
            WHEN r.expires_at IS NOT NULL AND r.command IS NOT NULL THEN false
            WHEN s.adhoc_execute IS NOT NULL THEN r.needs_flag AND s.adhoc_execute <> 1
            ELSE NOT EXISTS (SELECT FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0)
        END),
        array_agg(r.run_id) FILTER (WHERE r.limits IS NOT NULL OR s.limits IS NOT NULL)
    INTO held, void, limited
    FROM unnest(chosen) AS given (id)
    CROSS JOIN LATERAL (
        SELECT *, origin = 'flag' AND attempt = 1 AS needs_flag FROM active_runs
        WHERE run_id = given.id OFFSET 0 FOR UPDATE SKIP LOCKED
    ) r
    LEFT JOIN LATERAL (
        -- The nodes of a run_on=all schedule have a slot each. Once one has set is_running, the
        -- others have nothing to write, and need not take turns at the schedule's row.
        SELECT * FROM (
            SELECT adhoc_execute, limits FROM schedules
            WHERE r.slot <> 0 AND schedule_id = r.schedule_id AND is_running = 1
                AND adhoc_execute <> 1 AND adhoc_parameters IS NULL
            FOR SHARE SKIP LOCKED
        ) shared
        UNION ALL
        SELECT * FROM (
            SELECT adhoc_execute, limits FROM schedules WHERE schedule_id = r.schedule_id
            FOR NO KEY UPDATE SKIP LOCKED
        ) exclusive
        LIMIT 1
    ) s ON true
    WHERE r.started_at IS NULL AND CASE WHEN node IS NULL THEN r.task_type IS NOT NULL
        ELSE r.server_id = node OR r.pool IS NOT NULL
    END;
    IF limited && held THEN
        held := cicada_take_limits(held);
    END IF;

    WITH started AS (
        UPDATE active_runs a SET
            started_at = clock_timestamp(), server_id = node, worker = in_worker, boot_id = boot,
            lease_until = CASE WHEN s.on_lost = 'rerun' AND r.origin <> 'exec'
                THEN clock_timestamp() + make_interval(secs => lease)
            END,
            command = coalesce('task ' || split_part(r.task_type, ' of team ', 1), s.exec_command, r.command),
            adhoc_parameters = coalesce(
                r.adhoc_parameters, CASE WHEN r.retries_used + r.reruns_used = 0 THEN s.adhoc_parameters END
            ),
            parameters = coalesce(
                r.adhoc_parameters, CASE WHEN r.retries_used + r.reruns_used = 0 THEN s.adhoc_parameters END,
                s.parameters
            ),
            is_exclusive = s.overlap IS DISTINCT FROM 'allow',
            -- A run with no tick is dated by its request, and its retries keep that date.
            dated_at = coalesce(r.dated_at, CASE WHEN r.scheduled_for IS NULL THEN r.not_before END),
            date_zone = coalesce(
                r.date_zone, s.timezone, (SELECT timezone FROM servers WHERE server_id = s.server_id)
            ),
            options = CASE WHEN s.schedule_id IS NULL THEN cicada_one_off_options(r.options, node) WHEN num_nonnulls(
                s.timeout,
                s.shell,
                s.env,
                s.env_file,
                s.working_dir,
                s.run_as,
                s.stdin,
                s.data,
                s.team,
                s.max_memory,
                s.mail_to,
                nullif(s.mail_when, 'printed')
            ) > 0 THEN json_build_object(
                'timeout', cicada_seconds(s.timeout),
                'shell', s.shell,
                'env', cicada_env(s.env),
                'env_file', s.env_file,
                'working_dir', s.working_dir,
                'run_as', s.run_as,
                'stdin', s.stdin,
                'data', cicada_data(s.data),
                'team', s.team,
                'max_memory', s.max_memory,
                'mail_to', s.mail_to,
                'mail_when', s.mail_when,
                'node_teams', CASE WHEN s.team IS NOT NULL THEN (SELECT teams FROM servers WHERE server_id = node) END
            ) END
        FROM unnest(held) AS given (id)
        CROSS JOIN LATERAL (SELECT * FROM active_runs WHERE run_id = given.id OFFSET 0) r
        LEFT JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = r.schedule_id OFFSET 0) s ON true
        -- Another node may have taken the slot since the choice was made.
        WHERE a.run_id = ANY (ARRAY[r.run_id])
            AND (s.overlap = 'allow' OR NOT cicada_is_taken(r.schedule_id, r.slot))
            -- Or the schedule's team may have changed.
            AND (s.team IS NULL OR node IS NULL OR cicada_admits_team(node, s.team))
        RETURNING a.*, CASE WHEN s.schedule_id IS NULL THEN r.options ->> 'team' ELSE s.team END AS team,
            r.adhoc_parameters IS NULL AND r.retries_used + r.reruns_used = 0 AS takes_adhoc_parameters
    ), logged AS (
        INSERT INTO schedule_log (
            schedule_log_id, server_id, schedule_id, team, full_command, start_time, scheduled_for,
            attempt, adhoc_parameters, worker, inputs, dated_at, date_zone, is_alone,
            requested_by, waited_seconds
        )
        SELECT run_id, node, schedule_id, team, concat_ws(' ', command, nullif(parameters, '')),
            started_at, scheduled_for, attempt, adhoc_parameters, worker, nullif(inputs, '{}'),
            dated_at, CASE WHEN dated_at IS NOT NULL THEN date_zone END, is_alone,
            requested_by, cicada_waited(not_before, started_at)
        FROM started
    ), taken_up AS (
        -- A step's tick that was skipped for its upstreams is now accounted for by its run.
        DELETE FROM skipped_ticks WHERE skip_id = ANY (ARRAY(
            SELECT cicada_mendable_skip(schedule_id, slot, scheduled_for) FROM started
            WHERE origin = 'redo' AND inputs IS NOT NULL
        ))
    ), flagged AS (
        UPDATE schedules s SET
            is_running = 1, auto_update_time = now(),
            adhoc_execute = CASE
                WHEN r.origin IN ('tick', 'flag') AND r.attempt = 1 THEN 0 ELSE adhoc_execute
            END,
            adhoc_parameters = CASE WHEN NOT r.takes_adhoc_parameters THEN s.adhoc_parameters END
        FROM started r
        WHERE s.schedule_id = ANY (ARRAY[r.schedule_id])
            AND (s.is_running <> 1 OR s.adhoc_execute = 1 OR s.adhoc_parameters IS NOT NULL)
    )
    SELECT count(*) INTO handled FROM started;
    RETURN handled + cicada_withdraw(void, 'changed');
END $$;

CREATE OR REPLACE FUNCTION cicada_start(
    node integer, key text, boot text, only_exec boolean, room integer, lease double precision
) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    IF NOT cicada_holds_node(node, key) THEN
        RETURN 0;
    END IF;
    RETURN cicada_begin(cicada_startable(node, only_exec, room), node, NULL, boot, lease);
END $$;

-- Further attempts at a tick: those that its schedule asks for, and those that a person does.

-- The id of a run's next attempt is derived from its own, so that whoever follows a run can find
-- its retry.
CREATE OR REPLACE FUNCTION cicada_next_attempt_id(run_id varchar) RETURNS varchar
LANGUAGE sql IMMUTABLE AS $$
    SELECT md5(run_id)::uuid::varchar
$$;

-- Tells the steps below a run that was given up for lost that it has succeeded after all, unless
-- another attempt has begun meanwhile.
CREATE OR REPLACE FUNCTION cicada_tell_of_late_success(id varchar) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
BEGIN
    SELECT id, schedule_id, scheduled_for, 'tick', dated_at, date_zone, is_alone
    INTO run.run_id, run.schedule_id, run.scheduled_for, run.origin, run.dated_at, run.date_zone,
        run.is_alone
    FROM schedule_log
    WHERE schedule_log_id = id AND status = 'lost' AND NOT cicada_is_known(cicada_next_attempt_id(id));
    PERFORM cicada_signal_result(run, 'succeeded') WHERE FOUND;
END $$;

-- When `retry_for` tries again, or null if its time is up. The last try is at the very end of that
-- time, so that nothing which arrives within it is missed. Tries are at least a second apart, or
-- retry_wait=0 would flood the log.
CREATE OR REPLACE FUNCTION cicada_next_look(schedule varchar, first_started_at timestamptz)
RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT least(ends_at, clock_timestamp() + make_interval(secs => greatest(cicada_seconds(retry_wait), 1)))
        FROM schedules,
            LATERAL (SELECT first_started_at + make_interval(secs => cicada_seconds(retry_for))) AS allowed (ends_at)
        WHERE schedule_id = schedule AND retry_for IS NOT NULL AND clock_timestamp() < ends_at
    );
END $$;

-- An offline node with a fast clock may have begun a tick early, but the database knows the time, so
-- the retry waits for the tick and its delay. Returns null where a tick may rightly start early: `first_run_at`
-- asks for that, and the tick of a boot is only as right as the node's clock was.
CREATE OR REPLACE FUNCTION cicada_earliest_retry(schedule varchar, tick timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT tick + cicada_delay(schedule, 0, delay, jitter) FROM schedules
        WHERE schedule_id = schedule AND run_offline = 1 AND first_run_at IS NULL
            AND interval_mask NOT ILIKE '%@reboot%'
    );
END $$;

-- A waiting attempt whose retry is withdrawn was the last, and so has failed.
CREATE OR REPLACE FUNCTION cicada_end_wait() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE schedule_log SET status = 'failed' WHERE schedule_log_id = OLD.waiting_attempt;
    IF NOT FOUND THEN
        UPDATE schedule_log_historical SET status = 'failed' WHERE schedule_log_id = OLD.waiting_attempt;
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so those that signal the withdrawal see the failure.
CREATE TRIGGER end_wait AFTER DELETE ON active_runs FOR EACH ROW
    WHEN (OLD.started_at IS NULL AND OLD.waiting_attempt IS NOT NULL)
    EXECUTE FUNCTION cicada_end_wait();

-- Ends an active run, and enters what follows from its status. The caller has locked its row.
-- Returns its schedule, or null if the run was no longer active: a stale holder changes nothing.
-- With `again_after`, a task has handed its tick back, which uses up no retry. With
-- `may_mean_not_yet`, it has failed in a way that `retry_for` covers.
CREATE OR REPLACE FUNCTION cicada_free_slot(
    id varchar, status text, is_seen_dead boolean, again_after interval DEFAULT NULL,
    may_mean_not_yet boolean DEFAULT false
) RETURNS varchar LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
    is_rerun boolean;
    is_retry boolean := status IN ('failed', 'timed_out');
    earliest timestamptz;
    look_again_at timestamptz;
BEGIN
    DELETE FROM active_runs WHERE run_id = id RETURNING * INTO run;
    IF NOT FOUND AND status = 'succeeded' THEN
        -- It was given up for lost, but its rerun has not begun and is not needed.
        DELETE FROM active_runs WHERE run_id = (
            SELECT run_id FROM active_runs WHERE run_id = cicada_next_attempt_id(id)
            FOR UPDATE SKIP LOCKED
        ) AND started_at IS NULL
        RETURNING * INTO run;
        PERFORM cicada_tell_of_late_success(id);
        RETURN run.schedule_id;
    ELSIF NOT FOUND THEN
        RETURN NULL;
    END IF;
    -- An uncertain run may have succeeded in a span that the database has lost.
    is_rerun := status = 'lost' AND run.lease_until IS NOT NULL AND NOT run.is_uncertain;
    IF (is_rerun OR is_retry OR again_after IS NOT NULL)
        AND run.stop_cause IS NULL AND run.origin <> 'exec'
    THEN
        run.first_started_at := coalesce(run.first_started_at, run.started_at);
        earliest := CASE WHEN run.origin = 'tick' THEN cicada_earliest_retry(run.schedule_id, run.scheduled_for) END;
        IF may_mean_not_yet THEN
            look_again_at := cicada_next_look(run.schedule_id, greatest(run.first_started_at, earliest));
        END IF;
        INSERT INTO active_runs (
            run_id, schedule_id, slot, server_id, pool, origin, scheduled_for, attempt,
            retries_used, reruns_used, adhoc_parameters, chain, inputs, dated_at, date_zone,
            is_alone, requested_by, follows_failure, first_started_at, waits_used, waiting_attempt,
            is_forced, not_before
        )
        SELECT cicada_next_attempt_id(id), run.schedule_id, run.slot, c.server_id, c.pool,
            run.origin, run.scheduled_for, run.attempt + 1,
            run.retries_used + is_retry::integer, run.reruns_used + is_rerun::integer,
            run.adhoc_parameters, run.chain, run.inputs, run.dated_at, run.date_zone,
            run.is_alone, run.requested_by, run.follows_failure, run.first_started_at,
            run.waits_used + (look_again_at IS NOT NULL)::integer,
            CASE WHEN look_again_at IS NOT NULL THEN id END, run.is_forced, greatest(CASE
                WHEN look_again_at IS NOT NULL THEN look_again_at
                WHEN again_after IS NOT NULL THEN clock_timestamp() + again_after
                WHEN is_retry
                    THEN clock_timestamp() + make_interval(secs => cicada_seconds(s.retry_wait))
                -- No overlap: unless its own node saw it die, the run is surely dead only when its
                -- lease is over.
                WHEN NOT is_seen_dead THEN run.lease_until
                ELSE now()
            END, earliest)
        FROM schedules s, cicada_targets(run.schedule_id) c
        WHERE s.schedule_id = run.schedule_id AND c.slot = run.slot
            AND (s.is_enabled <> 0 OR run.origin <> 'tick')
            AND NOT cicada_is_known(cicada_next_attempt_id(id))
            -- Bounded, so that a job that kills its node does not go on to kill the fleet.
            AND (NOT is_rerun OR s.on_lost = 'rerun' AND run.reruns_used < 2)
            AND (NOT is_retry OR look_again_at IS NOT NULL OR run.retries_used - run.waits_used < s.retries)
        ON CONFLICT DO NOTHING;
        IF FOUND THEN
            PERFORM cicada_wake_slot(run.schedule_id, run.slot);
            RETURN run.schedule_id;
        ELSIF cicada_is_known(cicada_next_attempt_id(id)) THEN
            RETURN run.schedule_id;  -- After a rewind, the next attempt may be reported first.
        END IF;
    END IF;
    IF run.origin = 'redo' AND cicada_is_failure(status) THEN
        PERFORM cicada_note_gap(id, run.schedule_id, run.server_id, run.scheduled_for, cicada_is_backfill(run));
    END IF;
    PERFORM cicada_signal_result(
        run, CASE status WHEN 'succeeded' THEN status ELSE 'failed' END,
        -- An uncertain run may have ended in a lost span, and its steps may have followed.
        CASE WHEN status = 'lost' AND run.is_uncertain THEN run.started_at END
    );
    RETURN run.schedule_id;
END $$;

CREATE OR REPLACE FUNCTION cicada_attempts_made(schedule varchar, in_slot integer, tick timestamptz)
RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT max(attempt) FROM schedule_log
        WHERE schedule_id = schedule AND scheduled_for = tick AND in_slot IN (0, server_id)
    ), 0);
END $$;

-- Enters past ticks again, each as its next attempt, unless the tick is waiting or running already.
-- A null tick stands for an adhoc run. With run_on=all, `only_node` limits this to one node. The
-- caller has locked the schedule.
--
-- The steps below follow, unless it is to run `alone`. `own_ticks` and `ticks_below` are what
-- `cicada_open_step_ticks` needs for the ticks that the schedule and those steps may not have yet.
-- A run with no paired tick gets the inputs and the date of the run `like_run`.
CREATE OR REPLACE FUNCTION cicada_redo(
    schedule varchar, ticks timestamptz[], own_parameters varchar, only_node integer DEFAULT NULL,
    alone boolean DEFAULT false, own_ticks json DEFAULT NULL, ticks_below json DEFAULT NULL,
    like_run varchar DEFAULT NULL
) RETURNS SETOF varchar LANGUAGE plpgsql AS $$
DECLARE
    earlier record;
    slots integer[];
    free_ticks timestamptz[];
BEGIN
    SELECT array_agg(target.slot), array_agg(asked.tick) INTO slots, free_ticks
    FROM cicada_targets(schedule) target, (SELECT DISTINCT unnest(ticks)) AS asked (tick)
    WHERE target.slot IN (0, coalesce(only_node, target.slot))
        AND NOT EXISTS (SELECT FROM cicada_attempts_at(schedule, target.slot, asked.tick) OFFSET 0)
        -- A step's tick that waits for its upstreams will run when they have ended.
        AND (
            SELECT look_at FROM step_ticks t
            WHERE (t.schedule_id, t.slot, t.tick) = (schedule, target.slot, asked.tick)
        ) IS NULL;
    IF slots IS NULL THEN
        RETURN;
    END IF;

    SELECT inputs, dated_at, date_zone INTO earlier FROM schedule_log WHERE schedule_log_id = like_run
    UNION ALL
    SELECT inputs, dated_at, date_zone FROM schedule_log_historical WHERE schedule_log_id = like_run;
    PERFORM cicada_open_step_ticks(own_ticks, true);
    UPDATE step_ticks t SET look_at = NULL, is_reopened = false, verdict = 'run'
    FROM unnest(slots, free_ticks) AS free (slot, tick)
    WHERE (t.schedule_id, t.slot, t.tick) = (schedule, free.slot, free.tick);
    RETURN QUERY
        INSERT INTO active_runs (
            schedule_id, slot, server_id, pool, origin, scheduled_for, attempt, adhoc_parameters,
            is_alone, inputs, dated_at, date_zone, requested_by
        )
        SELECT schedule, free.slot, c.server_id, c.pool, 'redo', free.tick,
            1 + cicada_attempts_made(schedule, free.slot, free.tick), own_parameters, alone,
            CASE WHEN NOT EXISTS (
                SELECT FROM step_ticks t WHERE (t.schedule_id, t.slot, t.tick) = (schedule, free.slot, free.tick)
            ) THEN earlier.inputs END,
            earlier.dated_at, earlier.date_zone, cicada_actor()
        FROM unnest(slots, free_ticks) AS free (slot, tick)
        JOIN schedule_cursors c ON (c.schedule_id, c.slot) = (schedule, free.slot)
        ORDER BY free.slot, free.tick
        RETURNING run_id;
    IF NOT alone THEN
        PERFORM cicada_open_step_ticks(ticks_below, true);
        PERFORM cicada_reopen_below(schedule, free_ticks);
    END IF;
    PERFORM cicada_wake_for(schedule);
END $$;

-- Enters an adhoc run for each of the schedule's targets, and returns their ids.
CREATE OR REPLACE FUNCTION cicada_request(
    schedule varchar, own_parameters varchar, alone boolean DEFAULT false
) RETURNS SETOF varchar LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
        INSERT INTO active_runs (
            schedule_id, slot, server_id, pool, origin, adhoc_parameters, is_alone, requested_by
        )
        SELECT schedule, slot, server_id, pool, 'request', own_parameters, alone, cicada_actor()
        FROM cicada_targets(schedule)
        RETURNING run_id;
    PERFORM cicada_wake_for(schedule);
END $$;

-- Enters a run of `exec_schedule`, which starts on this node now or not at all. Returns null, or
-- why it can't start: 'unknown', 'frozen', 'not_admitted', 'running' or 'offline'.
CREATE OR REPLACE FUNCTION cicada_request_exec(
    id varchar, schedule varchar, node integer, force boolean DEFAULT false
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    may_overlap boolean;
    in_slot integer := coalesce((SELECT slot FROM cicada_targets(schedule) WHERE slot = node), 0);
BEGIN
    SELECT overlap = 'allow' INTO may_overlap FROM schedules WHERE schedule_id = schedule
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'unknown';
    ELSIF NOT force AND cicada_frozen_until(schedule) IS NOT NULL THEN
        RETURN 'frozen';
    ELSIF NOT cicada_admits_team(node, (SELECT team FROM schedules WHERE schedule_id = schedule)) THEN
        RETURN 'not_admitted';
    ELSIF EXISTS (SELECT FROM schedule_cursors WHERE schedule_id = schedule AND offline_on <> node) THEN
        RETURN 'offline';  -- Its node could not know of this run, and would overlap it.
    ELSIF NOT may_overlap AND EXISTS (
        SELECT FROM unnest(ARRAY['going', 'exec']) AS stage, cicada_runs_against(schedule, stage, in_slot)
    ) THEN
        RETURN 'running';
    END IF;
    INSERT INTO active_runs (run_id, schedule_id, slot, server_id, origin, requested_by)
    VALUES (id, schedule, in_slot, node, 'exec', cicada_actor());
    PERFORM cicada_wake(node);
    RETURN NULL;
END $$;

-- Withdraws one run if it still waits, and unless `only_waiting` stops it if it has started.
CREATE OR REPLACE FUNCTION cicada_abort_run(id varchar, only_waiting boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_withdraw(ARRAY[id], 'aborted');
    UPDATE active_runs SET stop_cause = 'aborted' WHERE run_id = id AND NOT only_waiting;
    PERFORM cicada_wake(server_id) FROM active_runs WHERE run_id = id;
END $$;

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

-- The stored output of runs.

-- Adds to the output of runs that are going, and drops what has fallen between head and tail. It
-- touches only the rows that it changes, so the cost does not grow with what is stored. Locked rows
-- are passed over, since the run's result brings all of its output again.
CREATE OR REPLACE FUNCTION cicada_add_output(
    run_ids varchar[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    chunk record;
BEGIN
    FOR chunk IN
        SELECT *, start + length(data) AS stop
        FROM unnest(run_ids, offsets, chunks) AS c (id, start, data)
    LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM active_runs WHERE run_id = chunk.id);
        -- A new agent sends all the output again, cut into different chunks.
        PERFORM cicada_drop_output(chunk.id, chunk.start, chunk.stop);
        CONTINUE WHEN EXISTS (
            SELECT FROM run_output WHERE run_id = chunk.id AND byte_offset = chunk.start
        );
        -- Short lines share a row, so that a run has a few thousand rows at most.
        UPDATE run_output SET data = data || chunk.data
        WHERE run_id = chunk.id AND byte_offset = (
            SELECT byte_offset FROM run_output
            WHERE run_id = chunk.id AND byte_offset + length(data) = chunk.start
                AND byte_offset BETWEEN chunk.stop - 512 AND chunk.start AND chunk.start <> head_bytes
            LIMIT 1 FOR UPDATE SKIP LOCKED
        );
        IF NOT FOUND THEN
            INSERT INTO run_output VALUES (chunk.id, chunk.start, chunk.data) ON CONFLICT DO NOTHING;
        END IF;
        PERFORM cicada_drop_output(chunk.id, head_bytes, chunk.stop - tail_bytes);
    END LOOP;
END $$;

-- Deletes the rows of a run's output that lie wholly between two positions, unless they are locked.
CREATE OR REPLACE FUNCTION cicada_drop_output(id varchar, start bigint, stop bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM run_output WHERE run_id = id AND byte_offset = ANY (ARRAY(
        SELECT byte_offset FROM run_output
        WHERE run_id = id AND byte_offset >= start AND byte_offset < stop
            AND byte_offset + length(data) <= stop
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- False if somebody else has locked any of the run's output.
CREATE OR REPLACE FUNCTION cicada_lock_output(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM run_output WHERE run_id = id) = (
        SELECT count(*) FROM (SELECT FROM run_output WHERE run_id = id FOR UPDATE SKIP LOCKED) ours
    );
END $$;

-- The last bytes that a run wrote, which may lie in several chunks.
CREATE OR REPLACE FUNCTION cicada_output_end(id varchar, size integer) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chunk record;
    ending bytea := '';
    begins_at bigint;
BEGIN
    FOR chunk IN
        SELECT byte_offset, data FROM run_output WHERE run_id = id ORDER BY byte_offset DESC
    LOOP
        EXIT WHEN length(ending) >= size OR chunk.byte_offset + length(chunk.data) < begins_at;
        ending := substr(
            chunk.data, 1, coalesce(begins_at - chunk.byte_offset, length(chunk.data))::integer
        ) || ending;
        begins_at := chunk.byte_offset;
    END LOOP;
    RETURN substr(ending, greatest(1, length(ending) - size + 1));
END $$;

-- What nodes report about their runs. Each report is safe to repeat.

-- Records that the keeper has these runs. Returns the runs whose rows were locked, which the agent
-- sends again.
CREATE OR REPLACE FUNCTION cicada_confirm(launches json) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    launch record;
    put_off varchar[] := '{}';
BEGIN
    FOR launch IN
        SELECT * FROM json_to_recordset(launches)
        AS (run_id varchar, start_time timestamptz, dead_by timestamptz, detail text)
    LOOP
        IF NOT cicada_lock_run(launch.run_id) THEN
            put_off := put_off || launch.run_id;
            CONTINUE;
        END IF;
        UPDATE active_runs SET is_launched = true, is_lost = false, dead_by = launch.dead_by
        WHERE run_id = launch.run_id;
        CONTINUE WHEN NOT FOUND;
        -- If it showed as lost, its node was only silent.
        UPDATE schedule_log SET
            start_time = greatest(start_time, least(launch.start_time, clock_timestamp())),
            status = 'running', end_time = NULL, returncode = NULL, error_detail = launch.detail
        WHERE schedule_log_id = launch.run_id;
    END LOOP;
    RETURN put_off;
END $$;

-- Most results are successes that are in no pipeline and have no output stored yet, and this logs those
-- all at once. It returns the other results, the schedules whose slots it freed, and the runs that it logged.
CREATE OR REPLACE FUNCTION cicada_finish_plain(
    results schedule_log[], OUT others schedule_log[], OUT freed varchar[], OUT logged_ids varchar[]
) LANGUAGE plpgsql AS $$
BEGIN
    WITH logged AS (
        UPDATE schedule_log l SET
            start_time = greatest(l.start_time, least(r.start_time, clock_timestamp())),
            end_time = greatest(l.start_time, least(r.end_time, clock_timestamp())),
            returncode = r.returncode, error_detail = r.error_detail, status = r.status,
            cpu_seconds = r.cpu_seconds, max_rss_bytes = r.max_rss_bytes,
            output_bytes = r.output_bytes, result = r.result
        FROM unnest(results) r
        CROSS JOIN LATERAL (
            SELECT run_id FROM active_runs a
            WHERE run_id = r.schedule_log_id AND inputs IS NULL AND NOT EXISTS (
                SELECT FROM schedule_dependencies WHERE upstream_id = a.schedule_id OFFSET 0
            )
            FOR UPDATE SKIP LOCKED
        ) active
        CROSS JOIN LATERAL (
            SELECT schedule_log_id FROM schedule_log
            WHERE schedule_log_id = active.run_id AND status = 'running' FOR UPDATE SKIP LOCKED
        ) ours
        WHERE l.schedule_log_id = ANY (ARRAY[ours.schedule_log_id])
            AND r.status = 'succeeded'
            AND (r.output_bytes = 0 OR NOT EXISTS (SELECT FROM run_output WHERE run_id = r.schedule_log_id OFFSET 0))
        RETURNING l.schedule_log_id
    ), ended AS (
        DELETE FROM active_runs WHERE run_id = ANY (ARRAY(SELECT * FROM logged))
        RETURNING run_id, schedule_id
    )
    SELECT
        ARRAY(SELECT r FROM unnest(results) r WHERE schedule_log_id NOT IN (SELECT run_id FROM ended)),
        ARRAY(SELECT schedule_id FROM ended), ARRAY(SELECT run_id FROM ended)
    INTO others, freed, logged_ids;
END $$;

-- Logs results, each with all the output that is kept, and frees their slots. Returns the runs
-- whose rows were locked: the node keeps those results and sends them again.
CREATE OR REPLACE FUNCTION cicada_finish(
    node integer, results json, run_ids varchar[], offsets bigint[], chunks bytea[]
) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    ended schedule_log;
    others schedule_log[];
    freed varchar[];
    logged varchar[];
    put_off varchar[] := '{}';
BEGIN
    SELECT * INTO others, freed, logged
    FROM cicada_finish_plain(ARRAY(SELECT r FROM json_populate_recordset(NULL::schedule_log, results) r));
    FOREACH ended IN ARRAY others LOOP
        IF NOT cicada_lock_run(ended.schedule_log_id)
            OR ended.output_bytes > 0 AND NOT cicada_lock_output(ended.schedule_log_id)
        THEN
            put_off := put_off || ended.schedule_log_id;
            CONTINUE;
        END IF;
        freed := freed || cicada_free_slot(
            ended.schedule_log_id, ended.status, true,
            -- A run that Cicada refused to start has not looked for anything.
            may_mean_not_yet => ended.status = 'failed'
                AND (ended.output_bytes = 0 AND ended.error_detail LIKE 'Not started: %') IS NOT TRUE
        );
        IF ended.status = 'failed' AND EXISTS (
            SELECT FROM active_runs
            WHERE run_id = cicada_next_attempt_id(ended.schedule_log_id) AND waiting_attempt IS NOT NULL
        ) THEN
            ended.status := 'waiting';
        END IF;

        ended.start_time := least(ended.start_time, clock_timestamp());
        ended.end_time := least(
            coalesce(ended.end_time, (
                SELECT end_time FROM schedule_log WHERE schedule_log_id = ended.schedule_log_id
            )),
            clock_timestamp()
        );
        IF node IS NULL AND NOT cicada_is_known(ended.schedule_log_id) THEN
            PERFORM cicada_recall_task(ended.schedule_id, ended.scheduled_for);
        END IF;
        -- A result that the node saw reaches the log, even one restored from before the run.
        INSERT INTO schedule_log AS l (
            schedule_log_id, server_id, schedule_id, full_command, start_time, end_time,
            returncode, error_detail, scheduled_for, attempt, status, cpu_seconds, max_rss_bytes,
            output_bytes, result, team
        ) VALUES (
            ended.schedule_log_id, node, ended.schedule_id, ended.full_command,
            ended.start_time, ended.end_time, ended.returncode, ended.error_detail,
            ended.scheduled_for, ended.attempt, ended.status, ended.cpu_seconds,
            ended.max_rss_bytes, ended.output_bytes, ended.result,
            cicada_reported_team(ended.schedule_id, ended.team)
        )
        ON CONFLICT (schedule_log_id) DO UPDATE SET
            start_time = greatest(l.start_time, ended.start_time),
            end_time = greatest(l.start_time, ended.end_time),
            returncode = ended.returncode, error_detail = ended.error_detail,
            status = ended.status, cpu_seconds = ended.cpu_seconds,
            max_rss_bytes = ended.max_rss_bytes, output_bytes = ended.output_bytes,
            result = ended.result
        WHERE l.status IN ('running', 'lost');
        IF FOUND AND ended.output_bytes > 0 THEN
            logged := logged || ended.schedule_log_id;
        END IF;
    END LOOP;

    DELETE FROM run_output WHERE run_id = ANY (ARRAY(SELECT unnest(logged) INTERSECT SELECT unnest(run_ids)));
    INSERT INTO run_output
    SELECT * FROM unnest(run_ids, offsets, chunks) AS chunk (id, start, data)
    WHERE (id IN (SELECT unnest(logged))) IS TRUE;  -- IS TRUE makes it a hash lookup, and not a join.
    PERFORM cicada_reset_flags(freed);
    PERFORM cicada_follow_steps() WHERE cardinality(others) > 0;
    RETURN put_off;
END $$;

-- False if somebody else has locked the run's row in either table.
CREATE OR REPLACE FUNCTION cicada_lock_run(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM active_runs WHERE run_id = id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM active_runs WHERE run_id = id) THEN
        RETURN false;
    END IF;
    PERFORM FROM schedule_log WHERE schedule_log_id = id FOR UPDATE SKIP LOCKED;
    RETURN FOUND OR NOT EXISTS (SELECT FROM schedule_log WHERE schedule_log_id = id);
END $$;

-- Leases, and runs whose nodes have fallen silent.

-- Renews the leases of these runs, and returns those that it could not renew, such as a run that
-- has been given up for lost. With a null `node`, `key` names a worker.
CREATE OR REPLACE FUNCTION cicada_renew(
    node integer, key text, run_ids varchar[], lease double precision
) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    refused varchar[];
BEGIN
    IF node IS NOT NULL AND NOT cicada_holds_node(node, key) THEN
        RETURN run_ids;
    END IF;
    WITH renewed AS (
        UPDATE active_runs
        -- A lease is never shortened, since the keeper may not hear of this renewal.
        SET lease_until = greatest(lease_until, clock_timestamp() + make_interval(secs => lease)),
            is_uncertain = false
        WHERE run_id = ANY (ARRAY(
            SELECT run_id FROM active_runs WHERE run_id = ANY (run_ids) FOR UPDATE SKIP LOCKED
        )) AND coalesce(server_id = node, worker = key) AND lease_until IS NOT NULL
        RETURNING run_id
    )
    SELECT ARRAY(SELECT unnest(run_ids) EXCEPT SELECT run_id FROM renewed) INTO refused;
    RETURN refused;
END $$;

-- Takes back into `active_runs` what a node has started or still runs, and the database does not
-- know of: a run begun offline, one that a person released, one that a restored backup lacks.
CREATE OR REPLACE FUNCTION cicada_readopt(node integer, runs json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    run record;
BEGIN
    FOR run IN
        SELECT * FROM json_to_recordset(runs) AS (
            run_id varchar, schedule_id varchar, slot integer, origin text, full_command varchar,
            scheduled_for timestamptz, attempt integer, start_time timestamptz, boot_id text, team text,
            waited_seconds double precision
        )
    LOOP
        CONTINUE WHEN NOT cicada_lock_run(run.run_id);
        INSERT INTO schedule_log AS l (
            schedule_log_id, server_id, schedule_id, full_command, start_time, waited_seconds,
            scheduled_for, attempt, team
        ) VALUES (
            run.run_id, node, run.schedule_id, run.full_command,
            least(run.start_time, clock_timestamp()), run.waited_seconds, run.scheduled_for, run.attempt,
            cicada_reported_team(run.schedule_id, run.team)
        )
        ON CONFLICT (schedule_log_id) DO UPDATE
        SET status = 'running', end_time = NULL, returncode = NULL, error_detail = NULL
        WHERE l.status IN ('running', 'lost');
        CONTINUE WHEN NOT FOUND;
        -- The job is running already, so it is entered even if another run has the slot, or its
        -- limits are full. It holds those that its schedule names now.
        INSERT INTO active_runs AS a (
            run_id, schedule_id, slot, server_id, origin, scheduled_for, attempt, started_at,
            boot_id, is_launched, is_exclusive
        ) VALUES (
            run.run_id, run.schedule_id, run.slot, node, run.origin, run.scheduled_for, run.attempt,
            run.start_time, run.boot_id, true, false
        )
        ON CONFLICT (run_id) DO UPDATE SET
            server_id = node, started_at = run.start_time, boot_id = run.boot_id,
            is_launched = true, is_exclusive = false;
        UPDATE schedules SET is_running = 1 WHERE schedule_id = (
            SELECT schedule_id FROM schedules WHERE schedule_id = run.schedule_id AND is_running = 0
            FOR NO KEY UPDATE SKIP LOCKED
        );
    END LOOP;
END $$;

-- The runs of silent nodes and workers that have yet to be shown as lost, or to be closed.
CREATE OR REPLACE FUNCTION cicada_unheard_runs() RETURNS TABLE (run_id varchar)
LANGUAGE sql STABLE AS $$
    SELECT r.run_id FROM agents a
    CROSS JOIN LATERAL (
        SELECT * FROM active_runs WHERE server_id = a.server_id AND line IS NULL OFFSET 0
    ) r
    WHERE coalesce(a.heard_at, a.registered_at) < now() - cicada_silence()
        AND r.lease_until IS NULL AND (NOT r.is_lost OR r.dead_by < now())
    UNION ALL
    SELECT r.run_id FROM workers w
    CROSS JOIN LATERAL (SELECT * FROM active_runs WHERE worker = w.worker OFFSET 0) r
    WHERE w.last_seen < now() - cicada_silence()
        AND r.lease_until IS NULL AND (NOT r.is_lost OR r.dead_by < now())
$$;

-- The runs that show as lost, and those that would if any agent were left to say so.
CREATE OR REPLACE FUNCTION cicada_lost_runs() RETURNS SETOF varchar LANGUAGE sql STABLE AS $$
    SELECT r.run_id FROM active_runs r
    LEFT JOIN agents a USING (server_id) LEFT JOIN workers w USING (worker)
    WHERE r.is_lost OR r.started_at IS NOT NULL AND (r.lease_until > now()) IS NOT TRUE
        AND coalesce(w.last_seen, a.heard_at, a.registered_at) < now() - cicada_silence()
        -- After an outage, nodes get a pass of cron to report.
        AND now() - interval '75 s' > (
            SELECT greatest(outage_ended_at, CASE
                WHEN isfinite(watched_at) AND pg_postmaster_start_time() > watched_at
                THEN pg_postmaster_start_time()
            END)
            FROM fleet_watch WHERE is_only_row
        )
$$;

-- Frees the slots of runs that are known to be dead, though nobody saw them end.
CREATE OR REPLACE FUNCTION cicada_close_lost(
    run_ids varchar[], detail text, is_seen_dead boolean DEFAULT false
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    id varchar;
    schedule varchar;
    freed varchar[] := '{}';
BEGIN
    FOREACH id IN ARRAY run_ids LOOP
        CONTINUE WHEN NOT cicada_lock_run(id);
        schedule := cicada_free_slot(id, 'lost', is_seen_dead);
        CONTINUE WHEN schedule IS NULL;
        freed := freed || schedule;
        UPDATE schedule_log
        SET status = 'lost', returncode = 999, end_time = clock_timestamp(), error_detail = detail
        WHERE schedule_log_id = id AND status IN ('running', 'lost');
    END LOOP;
    PERFORM cicada_reset_flags(freed);
    RETURN cardinality(freed);
END $$;

CREATE OR REPLACE FUNCTION cicada_show_lost(id varchar, detail text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET is_lost = true WHERE run_id = id;
    UPDATE schedule_log
    SET status = 'lost', returncode = 999, end_time = clock_timestamp(), error_detail = detail
    WHERE schedule_log_id = id AND status = 'running';
END $$;

-- A silent node may still be running its jobs. So each of its runs shows as lost, but keeps its
-- slot until its timeout has surely ended it.
CREATE OR REPLACE FUNCTION cicada_report_silence() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run record;
BEGIN
    FOR run IN SELECT * FROM cicada_unheard_runs() LOOP
        CONTINUE WHEN NOT cicada_lock_run(run.run_id);
        IF (SELECT dead_by < now() FROM active_runs WHERE run_id = run.run_id) THEN
            PERFORM cicada_close_lost(ARRAY[run.run_id], 'Its node is silent, and its timeout is over');
            CONTINUE;
        END IF;
        PERFORM cicada_show_lost(run.run_id, 'Its node is silent. The job may still be running');
    END LOOP;
END $$;

-- One turn of the fleet's watch, which closes expired leases and marks the runs of silent nodes.
-- `saw_outage` says that the caller has lately failed to reach the database. `has_news` tells the
-- caller to poll again at once, and `does_chores` that it is its turn at the less urgent work.
CREATE OR REPLACE FUNCTION cicada_watch(
    saw_outage boolean, is_agent boolean DEFAULT true, OUT has_news boolean, OUT does_chores boolean
) LANGUAGE plpgsql AS $$
DECLARE
    watch fleet_watch;
    -- The half second is for the kill to take effect.
    expired_before timestamptz := now() - interval '0.5 s';
    had_suspects boolean;
BEGIN
    SELECT * INTO watch FROM fleet_watch WHERE is_only_row FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    had_suspects := watch.has_suspects;
    -- After a gap in the watch, nodes may have been unable to report, so they are given time: a few
    -- seconds for an agent that is at work, and after an outage a whole pass of cron.
    IF watch.watched_at < now() - interval '3.5 s' THEN
        watch.resumed_at := now();
    END IF;
    IF watch.resumed_at > now() - interval '4 s'
        AND (saw_outage OR pg_postmaster_start_time() > watch.watched_at)
        AND watch.watched_at > '-infinity'
    THEN
        watch.outage_ended_at := watch.resumed_at;
    END IF;

    IF now() > greatest(watch.resumed_at + interval '4 s', watch.outage_ended_at + interval '10 s')
        AND NOT cicada_is_held()
    THEN
        has_news := 0 < cicada_close_lost(
            ARRAY(
                SELECT run_id FROM active_runs WHERE lease_until < expired_before
                FOR UPDATE SKIP LOCKED
            ),
            'Its node did not renew its lease'
        );
    END IF;
    watch.has_suspects := EXISTS (SELECT FROM active_runs WHERE lease_until < expired_before);
    IF now() > watch.outage_ended_at + interval '75 s' THEN
        IF now() > watch.resumed_at + interval '4 s' THEN
            PERFORM cicada_report_silence();
        ELSE
            watch.has_suspects := watch.has_suspects OR EXISTS (SELECT FROM cicada_unheard_runs());
        END IF;
    END IF;

    -- In a busy fleet, only the watch looks at the flags of schedules that are no one node's.
    PERFORM cicada_reset_flags(cicada_stale_flags(NULL)) WHERE is_agent;
    has_news := cicada_follow_steps() > 0 OR has_news;

    does_chores := watch.chores_done_at < now() - interval '29 s';
    IF does_chores AND NOT is_agent THEN
        -- A worker can do only the alerts' part of the chores, so it leaves them to any live node.
        does_chores := NOT EXISTS (SELECT FROM live_servers);
    END IF;
    IF does_chores THEN
        PERFORM cicada_tend_requests(id) FROM (
            SELECT schedule_id FROM active_runs WHERE expires_at <= now() AND started_at IS NULL
            UNION SELECT command_id FROM rolls
        ) due (id);
    END IF;
    UPDATE fleet_watch SET
        watched_at = now(), resumed_at = watch.resumed_at, outage_ended_at = watch.outage_ended_at,
        has_suspects = watch.has_suspects AND now() < watch.resumed_at + interval '12 s',
        chores_done_at = CASE WHEN does_chores THEN now() ELSE chores_done_at END
    WHERE is_only_row
    RETURNING has_news IS TRUE OR has_suspects <> had_suspects INTO has_news;
END $$;

-- `run_offline`: what a node keeps a copy of, and what it did with that copy.

-- A value that changes whenever the node's offline copy is out of date.
CREATE OR REPLACE FUNCTION cicada_offline_stamp(node integer) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT sum(revision) || '/' || count(*) FILTER (WHERE cicada_is_taken_elsewhere(schedule_id, node))
        FROM schedule_cursors WHERE offline_on = node
    );
END $$;

-- Whether the schedule has a run going on another node, as it has if it was moved during that run.
CREATE OR REPLACE FUNCTION cicada_is_taken_elsewhere(schedule varchar, node integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs
        WHERE schedule_id = schedule AND stage = 'going' AND server_id <> node
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_offline_copy(node integer) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'stamp', cicada_offline_stamp(node), 'zone', timezone, 'is_enabled', is_enabled = 1,
            'max_jobs', max_jobs, 'teams', teams, 'is_held', cicada_is_held(),
            'readings', ARRAY(SELECT reading FROM cursor_readings WHERE offline_on = node),
            'taken_elsewhere', ARRAY(
                SELECT schedule_id FROM schedule_cursors
                WHERE offline_on = node AND cicada_is_taken_elsewhere(schedule_id, node)
            )
        )
        FROM servers WHERE server_id = node
    );
END $$;

-- Lets these schedules leave the node, which has dropped its offline copy of them, or which a
-- person says is gone. Moves that were waiting for that take effect.
CREATE OR REPLACE FUNCTION cicada_release_offline(node integer, schedule_ids varchar[])
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    schedule schedules;
    has_released boolean := false;
BEGIN
    FOR schedule IN
        SELECT * FROM schedules WHERE schedule_id = ANY (schedule_ids) FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        -- After a forced move two nodes may run one tick, and each run needs its own id.
        UPDATE schedule_cursors SET offline_on = NULL, seed = DEFAULT
        WHERE schedule_id = schedule.schedule_id AND slot = 0 AND offline_on = node;
        CONTINUE WHEN NOT FOUND;
        PERFORM cicada_retarget(schedule, schedule);
        has_released := true;
    END LOOP;
    RETURN has_released;
END $$;

-- Accounts for what the node did with one schedule's ticks while it was offline. `cuts` has what
-- is left of each skipped range that holds one of `runs`. `read_revision` is the
-- revision of the cursor that all this was worked out from. Returns false if the cursor has changed
-- since, or is locked.
CREATE OR REPLACE FUNCTION cicada_upload(
    node integer, key text, schedule varchar, read_revision bigint, reached timestamptz,
    skips json, runs json, cuts json DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    passed timestamptz;
    -- With no `reached` the cursor stays, and the skips wait among its pauses for a plan to get there.
    spans jsonb := (
        SELECT jsonb_agg(cicada_lost_span(first, last, reason) -> 0)
        FROM json_to_recordset(skips) AS (first timestamptz, last timestamptz, reason text)
        WHERE reached IS NULL AND num_nonnulls(first, last, reason) = 3
    );
    ran timestamptz[] := ARRAY(
        SELECT scheduled_for FROM json_to_recordset(runs) AS (scheduled_for timestamptz)
    );
BEGIN
    IF read_revision IS NOT NULL AND cicada_holds_node(node, key) THEN
        SELECT last_tick INTO passed FROM schedule_cursors
        WHERE (schedule_id, slot, revision) = (schedule, 0, read_revision)
        FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
        -- While offline, the node could only estimate the instant of this boot's tick.
        reached := greatest(reached, (
            SELECT date_trunc('second', a.booted_at) + interval '1 s' FROM agents a, schedules s
            WHERE a.server_id = node AND s.schedule_id = schedule AND s.interval_mask ILIKE '%@reboot%'
                AND a.boot_id IN (SELECT run ->> 'boot_id' FROM json_array_elements(runs) AS run)
        ));
        -- A cursor never moves back, so a node gone wrong must not move it far into the future.
        reached := greatest(passed, CASE
            WHEN reached > now() + interval '1 day' THEN now() + interval '1 day' ELSE reached
        END);
        UPDATE schedule_cursors SET
            last_tick = reached, ran_early = cicada_after(ran_early || ran, reached),
            pauses = coalesce(spans, '[]') || pauses,
            next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE schedule_id = schedule AND slot = 0;
        PERFORM cicada_put_off_edits(schedule, unseen_edit)
        FROM json_to_recordset(runs) AS (unseen_edit timestamptz) WHERE unseen_edit IS NOT NULL;
        PERFORM cicada_cut_skips(cuts);
        PERFORM cicada_skip(schedule, 0, node, first, last, tick_count, reason, previous)
        FROM json_to_recordset(skips) AS (
            first timestamptz, last timestamptz, tick_count bigint, reason text, previous timestamptz
        )
        -- An earlier schedule of this id may have records that its cursor knows nothing of.
        WHERE spans IS NULL AND (passed IS NOT NULL OR NOT cicada_is_accounted_for(schedule, 0, first));
    ELSIF read_revision IS NULL THEN
        PERFORM cicada_cut_skips(cuts);
        -- The schedule was deleted or moved meanwhile. If its id comes back, these ticks must not
        -- run again.
        PERFORM cicada_retire(schedule, max(tick), array_agg(tick), NULL) FROM unnest(ran) AS tick;
        -- Or else a rewind has taken back the edit that gave this node the schedule.
        PERFORM cicada_recall_ticks(schedule, 0, ran) FROM unnest(ran) AS tick
        HAVING max(tick) <= (cicada_latest_rewind()).held_until;
    END IF;
    PERFORM cicada_readopt(node, runs);
    RETURN true;
END $$;

-- What a worker does that an agent does not. It claims, renews and reports by the agents' routines.

-- Every task type that a schedule has. It takes one probe of the index for each type, however many
-- schedules there are.
CREATE OR REPLACE FUNCTION cicada_task_types() RETURNS text[] LANGUAGE sql STABLE AS $$
    WITH RECURSIVE found (task_type) AS (
        SELECT min(task_type) FROM schedule_cursors
        UNION ALL
        SELECT (SELECT min(task_type) FROM schedule_cursors WHERE task_type > found.task_type)
        FROM found WHERE task_type IS NOT NULL
    )
    SELECT ARRAY(SELECT task_type FROM found WHERE task_type IS NOT NULL)
$$;

CREATE OR REPLACE FUNCTION cicada_worker_check_in(name text, types text[], any_tags text[], release text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO workers (worker, task_types, tags, version) VALUES (name, types, any_tags, release)
    ON CONFLICT (worker) DO UPDATE SET task_types = types, last_seen = now();
    DELETE FROM workers WHERE worker = ANY (ARRAY(
        SELECT worker FROM workers w
        WHERE (last_seen < now() - interval '1 hour' OR worker = name AND types IS NOT DISTINCT FROM '{}')
            AND NOT EXISTS (SELECT FROM active_runs WHERE worker = w.worker OFFSET 0)
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- What a worker reads each round. In a burst, each worker skips a different number of due cursors,
-- `pass_over`, so that they do not all claim the same ones.
CREATE OR REPLACE FUNCTION cicada_worker_poll(
    name text, types text[], any_tags text[], most integer, pass_over integer,
    OUT due json, OUT has_requests boolean, OUT stale_flags varchar[], OUT stops json,
    OUT is_watch_due boolean, OUT read_at double precision, OUT next_due_at double precision,
    OUT clock double precision
) LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    read_at := extract(epoch FROM now());
    SELECT json_agg((
        SELECT reading FROM cursor_readings r WHERE r.schedule_id = part.schedule_id AND r.slot = 0
    )) INTO due
    FROM (
        SELECT schedule_id FROM unnest(types) AS given (name) CROSS JOIN LATERAL (
            SELECT schedule_id, due_at FROM schedule_cursors c
            WHERE task_type = given.name AND due_at <= now() AND slot = 0 AND NOT (SELECT cicada_is_held())
                AND (any_tags IS NULL
                    OR any_tags && (SELECT tags FROM schedules WHERE schedule_id = c.schedule_id))
                AND NOT (holds_back AND due_at > cicada_edited_mark() AND cicada_has_tick_waiting(schedule_id, 0))
            ORDER BY due_at LIMIT most + pass_over
        ) oldest
        ORDER BY due_at OFFSET pass_over LIMIT most
    ) part;
    has_requests := NOT cicada_is_held() AND EXISTS (SELECT FROM cicada_unserved_flags(NULL));
    stale_flags := cicada_stale_flags(NULL);
    -- A run that a rewind has brought back is listed with no cause.
    SELECT json_object_agg(run_id, stop_cause) INTO stops FROM active_runs
    WHERE worker = name AND (stop_cause IS NOT NULL OR is_uncertain);
    SELECT watched_at < now() - interval '0.9 s' OR cicada_has_steps_to_follow() INTO is_watch_due
    FROM fleet_watch WHERE is_only_row;
    SELECT extract(epoch FROM min((
        SELECT min(due_at) FROM schedule_cursors WHERE task_type = given.name AND due_at > now()
    ))) INTO next_due_at FROM unnest(types) AS given (name);
    clock := extract(epoch FROM clock_timestamp());
END $$;

-- Starts up to `room` tasks, and up to `spare` more that will wait a moment inside the worker. A
-- spare task must be one that would be rerun if the worker died, and that needs no limit, which it
-- would hold for nothing. Row locks keep workers from choosing the same tasks.
CREATE OR REPLACE FUNCTION cicada_start_tasks(
    name text, holder text, types text[], any_tags text[], room integer, spare integer,
    lease double precision
) RETURNS integer LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    with_turn varchar[];
BEGIN
    IF room > 0 AND EXISTS (
        SELECT FROM unnest(types) AS given (name) CROSS JOIN LATERAL (
            SELECT line FROM active_runs WHERE task_type = given.name AND line >= 'limited '
            ORDER BY line LIMIT 1
        ) first
        WHERE line LIKE 'limited %'
    ) THEN
        with_turn := cicada_runs_with_turn();
    END IF;
    RETURN cicada_begin(ARRAY(
        SELECT DISTINCT ON (schedule_id) run_id FROM (
            SELECT free.*, row_number() OVER (ORDER BY start_order, not_before) AS position
            FROM unnest(types) AS given (name)
            CROSS JOIN LATERAL cicada_lines(NULL, NULL, given.name) AS l (line)
            CROSS JOIN LATERAL (
                SELECT * FROM (
                    SELECT run_id, schedule_id, start_order, not_before,
                        on_lost = 'rerun' AND reruns_used = 0 AND limits IS NULL AS may_wait,
                        -- A queue whose tags are for other workers is passed over like one that is
                        -- held back.
                        CASE WHEN any_tags IS NULL OR tags && any_tags
                            THEN cicada_waits_for(run, NULL, NULL, NULL, with_turn) ELSE 'overlap'
                        END AS waits_for
                    FROM (
                        (
                            SELECT * FROM waiting_runs
                            WHERE l.line NOT LIKE 'limited %' AND task_type = given.name AND line = l.line
                                AND turn <= CASE WHEN l.line = 'common' THEN now() ELSE 'infinity' END
                            ORDER BY start_order, turn
                        ) UNION ALL (
                            SELECT w.* FROM unnest(with_turn) AS turn (id)
                            CROSS JOIN LATERAL (SELECT * FROM waiting_runs WHERE run_id = turn.id OFFSET 0) w
                            WHERE l.line LIKE 'limited %' AND task_type = given.name AND line = l.line
                        )
                    ) run OFFSET 0
                ) w
                WHERE CASE WHEN waits_for IS NOT NULL THEN cicada_holds_line(l.line, waits_for)
                    ELSE EXISTS (
                        SELECT FROM schedules WHERE schedule_id = w.schedule_id
                        FOR NO KEY UPDATE SKIP LOCKED
                    ) AND EXISTS (SELECT FROM active_runs WHERE run_id = w.run_id FOR UPDATE SKIP LOCKED)
                        OR l.line NOT LIKE '%common'
                END
                LIMIT CASE WHEN l.line LIKE '%common' THEN room + spare ELSE 1 END
            ) free
            WHERE waits_for IS NULL
        ) chosen
        WHERE position <= room OR may_wait AND position <= room + spare
        ORDER BY schedule_id, position
    ), NULL, name, holder, lease);
END $$;

-- Undoes the start of tasks that no handler has been given. Returns those that were locked.
CREATE OR REPLACE FUNCTION cicada_put_back(name text, run_ids varchar[]) RETURNS varchar[]
LANGUAGE plpgsql AS $$
DECLARE
    id varchar;
    run active_runs;
    freed varchar[] := '{}';
    put_off varchar[] := '{}';
BEGIN
    FOREACH id IN ARRAY run_ids LOOP
        IF NOT cicada_lock_run(id) THEN
            put_off := put_off || id;
            CONTINUE;
        END IF;
        UPDATE active_runs r SET
            started_at = NULL, worker = NULL, lease_until = NULL,
            -- The start has lowered adhoc_execute, so the run now waits as a request.
            origin = CASE WHEN origin = 'flag' THEN 'request' ELSE origin END,
            limits = (SELECT limits FROM schedules WHERE schedule_id = r.schedule_id),
            (server_id, pool, task_type) = (
                SELECT server_id, pool, task_type FROM schedule_cursors
                WHERE schedule_id = r.schedule_id AND slot = 0
            )
        WHERE run_id = id AND worker = name RETURNING * INTO run;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM schedule_log WHERE schedule_log_id = id;
        freed := freed || run.schedule_id;
        PERFORM cicada_withdraw(ARRAY[id], CASE WHEN run.stop_cause IS NULL THEN 'changed' ELSE 'aborted' END)
        WHERE run.stop_cause IS NOT NULL OR NOT EXISTS (
            SELECT FROM schedules
            WHERE schedule_id = run.schedule_id AND (is_enabled <> 0 OR run.origin <> 'tick')
        );
        PERFORM cicada_wake_for(run.schedule_id);
    END LOOP;
    PERFORM cicada_reset_flags(freed);
    RETURN put_off;
END $$;

-- `cicada_finish`, for results of which some hand their tick back: `waits` has seconds by run.
CREATE OR REPLACE FUNCTION cicada_finish_tasks(
    waits json, results json, run_ids varchar[], offsets bigint[], chunks bytea[]
) RETURNS varchar[] LANGUAGE plpgsql AS $$
DECLARE
    freed varchar[] := ARRAY(
        SELECT cicada_free_slot(key, 'aborted', true, make_interval(secs => value::float8))
        FROM json_each_text(waits) WHERE cicada_lock_run(key)
    );
    -- A run that was locked a moment ago may be free by now. Its result is put off anyway, or it
    -- would end with no next attempt.
    locked varchar[] := ARRAY(
        SELECT run_id FROM active_runs WHERE run_id = ANY (ARRAY(SELECT json_object_keys(waits)))
    );
BEGIN
    IF cardinality(locked) > 0 THEN
        SELECT json_agg(result) INTO results FROM json_array_elements(results) AS result
        WHERE result ->> 'schedule_log_id' <> ALL (locked);
    END IF;
    locked := locked || cicada_finish(NULL, results, run_ids, offsets, chunks);
    PERFORM cicada_reset_flags(freed);
    RETURN locked;
END $$;

-- Closes the tasks of these types whose leases are over. The fleet's watch waits a few seconds
-- after each gap in watching, so it would never do this for a worker that polls seldom.
CREATE OR REPLACE FUNCTION cicada_expire_tasks(types text[]) RETURNS integer LANGUAGE sql AS $$
    SELECT cicada_close_lost(
        ARRAY(
            SELECT run_id FROM active_runs
            WHERE lease_until < now() - interval '0.5 s' AND task_type = ANY (types) AND NOT cicada_is_held()
                AND pg_postmaster_start_time() < greatest(started_at, now() - interval '10 s')
            FOR UPDATE SKIP LOCKED
        ),
        'Its worker did not renew its lease'
    )
$$;

-- The keys of jobs that run elsewhere. A key is a secret, so it is never stored in `schedules`: what is
-- written to that column moves to `ping_keys`. No history, listing or export can then show it.

CREATE OR REPLACE FUNCTION cicada_take_ping_key() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    id varchar := coalesce(OLD.schedule_id, NEW.schedule_id);
    given text := NEW.ping_key;
    is_replaced boolean;
BEGIN
    NEW.ping_key := NULL;
    -- ON CONFLICT is about to drop this row, which must not change the key of the one that exists.
    IF TG_OP = 'INSERT' AND EXISTS (SELECT FROM schedules WHERE schedule_id = id) THEN
        RETURN NEW;
    ELSIF NEW.is_external <> 1 THEN
        RAISE check_violation USING CONSTRAINT = 'ping_key', MESSAGE = 'ping_key: it needs is_external=1';
    END IF;
    SELECT key <> given::uuid INTO is_replaced FROM ping_keys WHERE schedule_id = id;
    INSERT INTO ping_keys (schedule_id, key) VALUES (id, given::uuid)
    ON CONFLICT (schedule_id) DO UPDATE SET key = excluded.key;
    INSERT INTO changes (changed_by, database_role, action, schedule_id, before, after, team)
    SELECT cicada_actor(), cicada_role(), 'changed', id, '{"ping_key": "(old key)"}', '{"ping_key": "(new key)"}', OLD.team
    WHERE is_replaced;
    -- A key that is in use again is no longer a revert's to give back.
    UPDATE changes SET retired_key = NULL WHERE retired_key = given::uuid;
    RETURN NEW;
-- PostgreSQL's own messages would quote the key.
EXCEPTION
    WHEN unique_violation THEN
        RAISE check_violation USING CONSTRAINT = 'ping_key', MESSAGE = 'ping_key: another schedule has that key';
    WHEN invalid_text_representation THEN
        RAISE check_violation USING CONSTRAINT = 'ping_key', MESSAGE = 'ping_key: it must be a UUID';
END $$;

-- Triggers fire in the order of their names, and no other may see the key.
CREATE TRIGGER a_ping_key_given BEFORE INSERT OR UPDATE OF ping_key ON schedules
    FOR EACH ROW WHEN (NEW.ping_key IS NOT NULL) EXECUTE FUNCTION cicada_take_ping_key();

CREATE OR REPLACE FUNCTION cicada_external_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ping_keys (schedule_id) VALUES (NEW.schedule_id) ON CONFLICT (schedule_id) DO NOTHING;
    -- Nothing is left to start what was waiting.
    PERFORM cicada_withdraw(ARRAY(SELECT run_id FROM active_runs WHERE schedule_id = NEW.schedule_id), 'changed');
    RETURN NULL;
END $$;

CREATE TRIGGER external_created AFTER INSERT ON schedules
    FOR EACH ROW WHEN (NEW.is_external = 1) EXECUTE FUNCTION cicada_external_changed();
CREATE TRIGGER external_changed AFTER UPDATE OF is_external ON schedules
    FOR EACH ROW WHEN (NEW.is_external = 1 AND OLD.is_external <> 1) EXECUTE FUNCTION cicada_external_changed();

CREATE OR REPLACE FUNCTION cicada_drop_ping_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ping_keys WHERE schedule_id = NEW.schedule_id;
    RETURN NULL;
END $$;

-- By its name, this fires after `record_edit`.
CREATE TRIGGER retire_ping_key AFTER UPDATE OF is_external ON schedules
    FOR EACH ROW WHEN (NEW.is_external <> 1 AND OLD.is_external = 1) EXECUTE FUNCTION cicada_drop_ping_key();

-- Keeps a key with the record of the edit or the deletion that ended it. It does not go by the schedule's
-- id, since another team may make the next schedule of that id.
CREATE OR REPLACE FUNCTION cicada_keep_retired_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE changes SET retired_key = OLD.key WHERE change_id = (
        SELECT max(change_id) FROM changes WHERE schedule_id = OLD.schedule_id AND before ->> 'is_external' = '1'
    );
    RETURN NULL;
END $$;

CREATE TRIGGER keep_retired_key AFTER DELETE ON ping_keys
    FOR EACH ROW EXECUTE FUNCTION cicada_keep_retired_key();

-- From pings to runs. The web server has locked the schedule, and has moved its cursor to the ping's tick.

-- Takes a tick that is on record as skipped for want of a ping out of that record, as its ping has come
-- after all. Returns the tick, or null if it was skipped for another reason, which stands.
CREATE OR REPLACE FUNCTION cicada_take_up_tick(schedule varchar, tick timestamptz, tick_before timestamptz)
RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    skip skipped_ticks;
BEGIN
    SELECT * INTO skip FROM skipped_ticks WHERE schedule_id = schedule AND slot = 0 AND first_tick <= tick
    ORDER BY first_tick DESC LIMIT 1;
    IF (skip.last_tick >= tick) IS NOT TRUE THEN
        -- The cursor can't move during the hold after a rewind.
        UPDATE schedule_cursors SET ran_early = cicada_after(ran_early || tick, last_tick), revision = DEFAULT
        WHERE schedule_id = schedule AND slot = 0 AND (last_tick >= tick) IS NOT TRUE;
    ELSIF skip.reason NOT IN ('no_ping', 'uncertain') OR skip.last_tick <> tick THEN
        RETURN NULL;
    ELSIF skip.tick_count = 1 THEN
        DELETE FROM skipped_ticks WHERE skip_id = skip.skip_id;
    ELSE
        UPDATE skipped_ticks SET last_tick = greatest(first_tick, tick_before), tick_count = tick_count - 1
        WHERE skip_id = skip.skip_id;
    END IF;
    RETURN tick;
END $$;

CREATE OR REPLACE FUNCTION cicada_begin_pinged(s schedules, tick timestamptz, its_rid uuid, alone boolean)
RETURNS varchar LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
BEGIN
    INSERT INTO active_runs (
        schedule_id, origin, scheduled_for, attempt, started_at, is_launched, is_exclusive, is_alone, dated_at,
        date_zone
    ) VALUES (
        s.schedule_id, 'ping', tick, 1 + cicada_attempts_made(s.schedule_id, 0, tick), clock_timestamp(), true,
        false, alone, CASE WHEN tick IS NULL THEN clock_timestamp() END, CASE WHEN tick IS NULL THEN s.timezone END
    )
    RETURNING * INTO run;
    INSERT INTO schedule_log (
        schedule_log_id, schedule_id, team, full_command, start_time, scheduled_for, attempt, is_alone, dated_at,
        date_zone
    ) VALUES (
        run.run_id, s.schedule_id, s.team, 'ping', run.started_at, tick, run.attempt, alone, run.dated_at,
        run.date_zone
    );
    INSERT INTO pinged_runs (run_id, schedule_id, rid, expires_at) VALUES (
        run.run_id, s.schedule_id, its_rid,
        run.started_at + make_interval(secs => cicada_seconds(coalesce(s.timeout, s.grace)))
    );
    RETURN run.run_id;
END $$;

CREATE OR REPLACE FUNCTION cicada_pinged_bytes(id varchar) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(byte_offset + length(data)), 0) FROM run_output WHERE run_id = id
$$;

-- A run that has timed out may be ended again, by the ping that it was waiting for.
CREATE OR REPLACE FUNCTION cicada_end_pinged(id varchar, outcome text, code integer, detail text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    run active_runs;
    holder varchar;
BEGIN
    DELETE FROM active_runs WHERE run_id = id RETURNING schedule_id INTO holder;
    UPDATE schedule_log SET
        status = outcome, returncode = code, error_detail = detail, end_time = clock_timestamp(),
        output_bytes = cicada_pinged_bytes(id)
    WHERE schedule_log_id = id
    RETURNING id, coalesce(holder, schedule_id), scheduled_for, 'ping', dated_at, date_zone, is_alone
    INTO run.run_id, run.schedule_id, run.scheduled_for, run.origin, run.dated_at, run.date_zone, run.is_alone;
    PERFORM cicada_signal_result(run, CASE outcome WHEN 'succeeded' THEN outcome ELSE 'failed' END) WHERE FOUND;
    UPDATE pinged_runs SET
        state = CASE outcome WHEN 'timed_out' THEN 'overlong' ELSE 'ended' END,
        expires_at = now() + CASE outcome WHEN 'timed_out' THEN interval '3 days' ELSE '5 min' END
    WHERE run_id = id;
    PERFORM cicada_reset_flags(ARRAY[holder]);
END $$;

-- The run that a ping is about, or null if it begins one. `signal` is 'start', 'log' or 'end', and `tick` is
-- the one that the ping would have by itself.
CREATE OR REPLACE FUNCTION cicada_run_of_ping(
    schedule varchar, signal text, its_rid uuid, code integer, tick timestamptz
) RETURNS pinged_runs LANGUAGE sql STABLE AS $$
    SELECT p.* FROM pinged_runs p
    CROSS JOIN LATERAL (SELECT * FROM schedule_log WHERE schedule_log_id = p.run_id OFFSET 0) l
    WHERE p.schedule_id = schedule AND (rid = its_rid OR its_rid IS NULL AND (rid IS NULL OR signal = 'log')) AND CASE
        -- A start that is sent twice is one run.
        WHEN signal = 'start'
            THEN state = 'going' AND (rid IS NOT NULL OR l.scheduled_for IS NOT DISTINCT FROM tick)
        WHEN state = 'going' THEN true
        WHEN state = 'overlong' AND rid IS NOT NULL THEN its_rid IS NOT NULL
        -- With no rid, the job may have died, and this be the end of a later run.
        WHEN state = 'overlong' THEN l.scheduled_for IS NOT DISTINCT FROM tick AND NOT EXISTS (
            SELECT FROM schedule_log WHERE schedule_id = schedule AND start_time > l.start_time
        )
        ELSE signal = 'end' AND rid IS NOT NULL AND l.returncode = code
    END
    ORDER BY l.start_time DESC LIMIT 1
$$;

-- Records a ping about the run `id`, or if that is null, about a new run of `tick`.
CREATE OR REPLACE FUNCTION cicada_record_ping(
    schedule varchar, id varchar, signal text, its_rid uuid, code integer, body bytea,
    tick timestamptz, tick_before timestamptz, alone boolean
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    most_logged CONSTANT integer := 1000000;
    earlier bytea;
BEGIN
    IF id IS NULL AND signal = 'log' THEN
        UPDATE ping_keys SET early_output = substr(early_output || body, length(early_output || body) - most_logged + 1)
        WHERE schedule_id = schedule;
        RETURN;
    ELSIF id IS NULL THEN
        SELECT cicada_begin_pinged(s, cicada_take_up_tick(schedule, tick, tick_before), its_rid, alone) INTO id
        FROM schedules s WHERE schedule_id = schedule;
        SELECT early_output INTO earlier FROM ping_keys WHERE schedule_id = schedule;
        UPDATE ping_keys SET early_output = '' WHERE schedule_id = schedule AND earlier <> '';
        body := earlier || body;
    END IF;
    INSERT INTO run_output SELECT id, written, body FROM cicada_pinged_bytes(id) AS written
    WHERE body <> '' AND (signal = 'end' OR written < most_logged);

    IF signal = 'start' THEN
        UPDATE schedules SET is_running = 1 WHERE schedule_id = schedule AND is_running = 0;
    ELSIF signal = 'end' THEN
        -- No ping can be told to be theirs any more, and this result is the newer.
        PERFORM cicada_end_pinged(run_id, 'aborted', -15, 'A later run ended first. Send a rid if runs overlap')
        FROM pinged_runs WHERE schedule_id = schedule AND its_rid IS NULL AND rid IS NULL AND state = 'going' AND run_id <> id;
        PERFORM cicada_end_pinged(
            id, CASE code WHEN 0 THEN 'succeeded' ELSE 'failed' END, code,
            (SELECT 'It ended after its time was up' FROM pinged_runs WHERE run_id = id AND state = 'overlong')
        );
        DELETE FROM pinged_runs WHERE run_id = id AND rid IS NULL;
        PERFORM cicada_follow_steps();
    END IF;
END $$;

-- Ends the runs whose time is up. Cicada can't stop such a job, so an abort only ends the wait for it.
CREATE OR REPLACE FUNCTION cicada_expire_pinged() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run record;
BEGIN
    FOR run IN
        SELECT run_id, k.schedule_id IS NULL AS is_gone, a.stop_cause, a.is_uncertain
        FROM pinged_runs p LEFT JOIN active_runs a USING (run_id) LEFT JOIN ping_keys k ON k.schedule_id = p.schedule_id
        WHERE state = 'going' AND (p.expires_at < now() OR k.schedule_id IS NULL OR a.stop_cause IS NOT NULL)
        LIMIT 1000 FOR UPDATE OF p SKIP LOCKED
    LOOP
        CONTINUE WHEN NOT cicada_lock_run(run.run_id);
        IF run.stop_cause IS NOT NULL THEN
            PERFORM cicada_end_pinged(run.run_id, 'aborted', -15, 'Cicada abort_running');
        ELSIF run.is_gone THEN
            PERFORM cicada_end_pinged(run.run_id, 'aborted', -15, 'Its schedule no longer takes pings');
        ELSE
            PERFORM cicada_end_pinged(run.run_id, 'timed_out', 999, CASE WHEN run.is_uncertain
                THEN 'It sent /start, and then the database went back, so its end may have been lost'
                ELSE 'It sent /start, and no end in time'
            END);
        END IF;
    END LOOP;
    PERFORM cicada_follow_steps() WHERE FOUND;
    DELETE FROM pinged_runs WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM pinged_runs WHERE state <> 'going' AND expires_at < now() FOR UPDATE SKIP LOCKED
    ));
END $$;

-- What an agent reads each round. The work follows what is due or active on its node, not the
-- number of schedules.

-- Each cursor with its schedule's definition: all that `plan_ticks` needs to know.
CREATE OR REPLACE VIEW cursor_readings AS
SELECT schedule_id, slot, server_id, pool, offline_on, due_at, stay_seconds, grace_minute,
    holds_back, (
    SELECT row_to_json(reading) FROM (
        SELECT c.slot, c.revision, c.ticks_from, c.grace_minute, c.last_tick, c.ran_early,
            c.upstreams, c.unpaired, c.calendar::text,
            nullif(c.superseded, '[]') AS superseded, nullif(c.pauses, '[]') AS pauses,
            CASE WHEN c.offline_on IS NOT NULL THEN c.seed END AS seed,
            (SELECT definition FROM schedules_as_json WHERE schedule_id = c.schedule_id)
    ) reading
) AS reading, task_type
FROM schedule_cursors c;

-- A node's own cursors, and those of these pools. A condition on the result reaches both scans.
CREATE OR REPLACE FUNCTION cicada_cursors_of(node integer, pools json)
RETURNS SETOF schedule_cursors LANGUAGE sql STABLE AS $$
    SELECT * FROM schedule_cursors WHERE server_id = node
    UNION ALL
    SELECT c.* FROM json_to_recordset(pools) AS given (pool text[])
    JOIN schedule_cursors c ON c.pool = given.pool WHERE pools IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION cicada_has_tick_waiting(schedule varchar, in_slot integer)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r
        WHERE schedule_id = schedule AND stage = 'tick' AND slot = in_slot AND NOT cicada_awaits_its_tick(r)
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_poll(
    node integer, key text, only_exec boolean, room integer,
    invoked_seconds_ago double precision, with_launched boolean, divisor integer,
    OUT is_ours boolean, OUT server_is_enabled boolean, OUT server_zone text,
    OUT booted_at double precision, OUT stop_requested_at double precision,
    OUT read_at double precision, OUT invoked_minute double precision,
    OUT due json, OUT is_due_in_part boolean, OUT crowded_pools json,
    OUT has_requests boolean, OUT stale_flags varchar[],
    OUT has_startable boolean, OUT started json, OUT has_work boolean,
    OUT offline_stamp text, OUT is_watch_due boolean, OUT has_suspects boolean,
    OUT next_due_at double precision, OUT clock double precision
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    pool_tags text[];
    pools json;
    next_pool_look_at timestamptz;
    is_pool_busy boolean;
    sharers integer;
    due_ids varchar[];
    due_slots integer[];
    due_count integer;
    head record;
    startable varchar[];
    has_waiting boolean := false;
    next_start_at timestamptz;
    is_unfit boolean;
    -- No more cursors are read at once, so that no claim outlasts its deadline.
    most_due CONSTANT integer := 5000;
    is_held boolean := cicada_is_held();
    is_fleet_busy boolean := EXISTS (SELECT FROM active_runs);
    minute timestamptz := date_trunc('minute', now() - make_interval(secs => invoked_seconds_ago));
BEGIN
    SELECT extract(epoch FROM a.booted_at), extract(epoch FROM a.stop_requested_at),
        a.folder_trouble IS NOT NULL
    INTO booted_at, stop_requested_at, is_unfit FROM agents a WHERE server_id = node AND machine_key = key;
    is_ours := FOUND;
    SELECT is_enabled = 1, timezone, CASE WHEN is_enabled = 1 AND tags <> '{}' THEN cicada_pool_tags(tags, teams) END
    INTO server_is_enabled, server_zone, pool_tags
    FROM servers WHERE server_id = node;
    read_at := extract(epoch FROM now());
    invoked_minute := extract(epoch FROM minute);

    IF pool_tags <> '{}' AND NOT (only_exec OR is_held) THEN
        SELECT * INTO pools, crowded_pools, is_pool_busy, next_pool_look_at, sharers
        FROM cicada_sort_pools(node, pool_tags, is_unfit);
    END IF;

    SELECT array_agg(schedule_id), array_agg(slot) INTO due_ids, due_slots FROM (
        SELECT * FROM cicada_cursors_of(node, pools) WHERE due_at <= now()
        UNION ALL
        SELECT * FROM cicada_cursors_of(node, pools)
        WHERE grace_minute = minute AND (due_at <= now()) IS NOT TRUE
    ) c
    WHERE NOT only_exec AND (NOT is_held OR c.offline_on = node)
        AND NOT (c.holds_back AND c.due_at > cicada_edited_mark() AND cicada_has_tick_waiting(c.schedule_id, c.slot));
    due_count := coalesce(cardinality(due_ids), 0);
    is_due_in_part := false;
    -- In a burst only a first part is read, so that the keeper has work while the rest is read and
    -- claimed. A part has at least 16 runs for each node. Smaller parts of a pool would be dealt out a
    -- run or two at a time, and each member would do its rounds for each part.
    IF due_count > most_due OR divisor > 1 AND due_count / divisor >= 16 * greatest(sharers, 1) THEN
        SELECT array_agg(schedule_id) AS ids, array_agg(slot) AS slots, bool_and(is_async <> 0) AS is_async
        INTO head FROM (
            SELECT c.*, s.is_async FROM unnest(due_ids, due_slots) AS c (schedule_id, slot), LATERAL (
                SELECT is_async, schedule_order FROM schedules WHERE schedule_id = c.schedule_id OFFSET 0
            ) s
            ORDER BY schedule_order, is_async DESC, schedule_id LIMIT least(due_count / divisor, most_due)
        ) first_part;
        -- A part that has sync schedules is avoided if possible, since only those that are claimed
        -- together form one chain.
        IF head.is_async OR due_count > most_due THEN
            is_due_in_part := true;
            due_ids := head.ids;
            due_slots := head.slots;
        END IF;
    END IF;
    IF due_ids IS NOT NULL THEN  -- This spares an idle pass the planning of the statement.
        SELECT json_agg((
            SELECT reading FROM cursor_readings r WHERE (r.schedule_id, r.slot) = (c.schedule_id, c.slot)
        )) INTO due FROM unnest(due_ids, due_slots) AS c (schedule_id, slot);
    END IF;
    offline_stamp := cicada_offline_stamp(node);
    SELECT
        watched_at < now() - CASE WHEN is_fleet_busy
            THEN interval '0.9 s' ELSE interval '30 s'
        END OR chores_done_at < now() - interval '30 s',  -- Workers watch too, but do no chores.
        w.has_suspects
    INTO is_watch_due, has_suspects FROM fleet_watch w WHERE is_only_row AND NOT only_exec;

    -- Flags stay up while their runs wait, so reading them all in each poll would cost n² for n flags.
    -- One that is raised, or whose job has just ended, is among the newest. The poll that follows
    -- each check-in reads the rest.
    has_requests := NOT (only_exec OR is_held) AND EXISTS (
        SELECT FROM cicada_unserved_flags(node, CASE WHEN NOT with_launched THEN 20 END)
    );
    -- In a busy fleet the watch sees to pools and tasks, or every node would look at all their runs.
    stale_flags := cicada_stale_flags(node, NOT is_fleet_busy);
    is_watch_due := is_watch_due OR NOT only_exec AND cicada_has_steps_to_follow();
    startable := cicada_startable(node, only_exec, least(room, 1));
    has_startable := cardinality(startable) > 0;

    SELECT json_agg(going) INTO started FROM (
        SELECT run_id, boot_id, is_launched, stop_cause, is_lost FROM active_runs
        WHERE server_id = node AND line IS NULL
            AND (with_launched OR NOT is_launched OR stop_cause IS NOT NULL OR is_lost)
    ) going;

    -- Runs that could start now are left out. One that has not started is locked by somebody, and
    -- the agent need not stay for it, unless it has a turn at a limit, which others wait behind.
    IF NOT has_startable THEN
        SELECT * INTO has_waiting, next_start_at FROM cicada_look_ahead(node, only_exec);
    ELSE
        has_waiting := (SELECT limits IS NOT NULL FROM active_runs WHERE run_id = startable[1]);
    END IF;
    has_work := EXISTS (
        SELECT FROM active_runs
        WHERE server_id = node AND line IS NULL AND (origin = 'exec' OR NOT only_exec)
    ) OR has_waiting OR is_held AND NOT only_exec OR is_pool_busy IS TRUE OR NOT only_exec AND EXISTS (
        SELECT FROM cicada_cursors_of(node, pools)
        WHERE due_at > now() AND due_at <= now() + interval '75 s'
            AND due_at <= now() + make_interval(secs => stay_seconds)
    );

    next_due_at := extract(epoch FROM least(
        (SELECT min(due_at) FROM schedule_cursors
            WHERE server_id = node AND due_at > now() AND NOT only_exec),
        next_pool_look_at, next_start_at
    ));
    clock := extract(epoch FROM clock_timestamp());
END $$;

-- The history of changes to schedules and servers. Triggers keep it, so it covers plain SQL.

CREATE OR REPLACE FUNCTION cicada_role() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(nullif(current_setting('role'), 'none'), session_user)
$$;

-- A client names its user with: SET LOCAL cicada.actor = 'name'
CREATE OR REPLACE FUNCTION cicada_actor() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(nullif(current_setting('cicada.actor', true), ''), cicada_role())
$$;

-- The columns that agents write, whose changes are not edits. A server's zone is among them, since
-- it is whatever its node last reported.
CREATE OR REPLACE FUNCTION cicada_bookkeeping(relation name) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE relation
        WHEN 'servers' THEN ARRAY['auto_update_time', 'timezone', 'is_wise']
        ELSE ARRAY[
            'auto_update_time', 'adhoc_execute', 'is_running', 'abort_running', 'adhoc_parameters'
        ]
    END
$$;

-- Records all the rows that a statement inserted or deleted. The two settings make the JSON spell
-- times and durations the same way for every client.
CREATE OR REPLACE FUNCTION cicada_record_rows() RETURNS trigger LANGUAGE plpgsql
SET timezone = 'UTC' SET intervalstyle = 'postgres' AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO changes (changed_by, database_role, action, %1$I, %2$I, team) '
        'SELECT $1, $2, $3, %1$I, to_jsonb(affected.*), %4$s FROM %3$I affected',
        TG_ARGV[0],
        CASE TG_OP WHEN 'INSERT' THEN 'after' ELSE 'before' END,
        CASE TG_OP WHEN 'TRUNCATE' THEN TG_TABLE_NAME ELSE 'affected' END,
        CASE TG_TABLE_NAME WHEN 'schedules' THEN 'team' ELSE 'NULL' END
    ) USING cicada_actor(), cicada_role(),
        CASE TG_OP WHEN 'INSERT' THEN 'created' ELSE 'deleted' END;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_record_edit() RETURNS trigger LANGUAGE plpgsql
SET timezone = 'UTC' SET intervalstyle = 'postgres' AS $$
DECLARE
    was jsonb := to_jsonb(OLD);
    becomes jsonb := to_jsonb(NEW);
    is_request boolean := TG_ARGV[0] = 'requested';
BEGIN
    INSERT INTO changes (changed_by, database_role, action, schedule_id, server_id, before, after, team)
    SELECT cicada_actor(), cicada_role(), TG_ARGV[0],
        CASE TG_TABLE_NAME WHEN 'schedules' THEN becomes ->> 'schedule_id' END,
        CASE TG_TABLE_NAME WHEN 'servers' THEN NEW.server_id END,
        jsonb_object_agg(key, was -> key), jsonb_object_agg(key, value),
        -- An edit that hands a schedule over has values of both teams', so neither sees it.
        CASE WHEN was -> 'team' = becomes -> 'team' THEN becomes ->> 'team' END
    FROM jsonb_each(becomes)
    WHERE value <> was -> key AND key <> 'auto_update_time'
        AND is_request = (key = ANY (cicada_bookkeeping(TG_TABLE_NAME)))
    HAVING count(*) > 0;
    RETURN NULL;
END $$;

-- Routines are replaced after every migration, so these triggers cover a column from the moment it
-- is added. An agent's statements name none of these columns, and so fire no trigger.
DO $$
DECLARE
    target record;
BEGIN
    FOR target IN
        SELECT relation, key, string_agg(quote_ident(attname), ', ' ORDER BY attnum) AS columns
        FROM (VALUES ('schedules', 'schedule_id'), ('servers', 'server_id')) t (relation, key)
        JOIN pg_attribute ON attrelid = relation::regclass
        WHERE attnum > 0 AND NOT attisdropped AND attname <> ALL (cicada_bookkeeping(relation))
        GROUP BY relation, key
    LOOP
        EXECUTE format($triggers$
            CREATE TRIGGER record_creation AFTER INSERT ON %1$I REFERENCING NEW TABLE AS affected
                EXECUTE FUNCTION cicada_record_rows(%2$L);
            CREATE TRIGGER record_deletion AFTER DELETE ON %1$I REFERENCING OLD TABLE AS affected
                EXECUTE FUNCTION cicada_record_rows(%2$L);
            CREATE TRIGGER record_truncation BEFORE TRUNCATE ON %1$I
                EXECUTE FUNCTION cicada_record_rows(%2$L);
            CREATE TRIGGER record_edit AFTER UPDATE OF %3$s ON %1$I
                FOR EACH ROW EXECUTE FUNCTION cicada_record_edit('changed');
        $triggers$, target.relation, target.key, target.columns);
    END LOOP;
END $$;

-- People raise these requests, and agents only lower them, so only the raising is recorded.
CREATE TRIGGER record_request AFTER UPDATE OF adhoc_execute, abort_running, adhoc_parameters
    ON schedules FOR EACH ROW WHEN (
        NEW.adhoc_execute > OLD.adhoc_execute
        OR NEW.abort_running > OLD.abort_running
        OR NEW.adhoc_parameters IS NOT NULL AND NEW.adhoc_parameters IS DISTINCT FROM OLD.adhoc_parameters
    )
    EXECUTE FUNCTION cicada_record_edit('requested');

-- Keeps a deleted schedule's source with the record of its deletion. The triggers of a cascade fire
-- after those of the statement that caused it, so that record exists by now.
CREATE OR REPLACE FUNCTION cicada_record_origin() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE changes SET origin = to_jsonb(OLD) WHERE action = 'deleted' AND change_id = (
        SELECT change_id FROM changes WHERE schedule_id = ANY (ARRAY[OLD.schedule_id])
        ORDER BY schedule_id DESC, change_id DESC LIMIT 1
    );
    RETURN NULL;
END $$;

CREATE TRIGGER record_origin AFTER DELETE ON schedule_sources
    FOR EACH ROW EXECUTE FUNCTION cicada_record_origin();

CREATE OR REPLACE FUNCTION cicada_with_env(columns jsonb, env jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_set(columns, '{env}', coalesce(env, 'null'), create_if_missing => false)
$$;

-- The names of the variables that were added, removed or given another value.
CREATE OR REPLACE FUNCTION cicada_changed_variables(was jsonb, becomes jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(DISTINCT split_part(key, '=', 1))
    FROM jsonb_each(CASE WHEN jsonb_typeof(was) = 'object' THEN was END) earlier
    FULL JOIN jsonb_each(CASE WHEN jsonb_typeof(becomes) = 'object' THEN becomes END) later
        USING (key)
    WHERE earlier.value IS DISTINCT FROM later.value
$$;

-- Whether a row came back with every column that it had when it was deleted.
CREATE OR REPLACE FUNCTION cicada_is_restored(deleted jsonb, created jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT deleted IS NOT NULL AND NOT EXISTS (
        SELECT FROM jsonb_each(
            deleted - cicada_bookkeeping(
                CASE WHEN deleted ? 'schedule_id' THEN 'schedules' ELSE 'servers' END
            )
        )
        WHERE value <> created -> key
    )
$$;

-- `deed` is the action, unless a person would call it a pause, a resume or a restore.
CREATE OR REPLACE VIEW change_history AS
SELECT change_id, changed_at, changed_by, database_role, schedule_id, server_id, action,
    cicada_with_env(before, cicada_hidden(before -> 'env')) AS before,
    cicada_with_env(after, cicada_hidden(after -> 'env')) AS after,
    CASE
        WHEN action = 'changed' AND after -> 'paused_at' = 'null' THEN 'resumed'
        WHEN action = 'changed' AND after ?| '{paused_at, paused_until, paused_by, pause_reason}'
            THEN 'paused'
        WHEN action = 'created' AND cicada_is_restored((
            SELECT last.before FROM changes last
            WHERE (last.schedule_id = c.schedule_id OR last.server_id = c.server_id)
                AND last.change_id < c.change_id AND last.action = 'deleted'
            ORDER BY last.change_id + 0 DESC LIMIT 1  -- The sum keeps it off the primary key.
        ), after) THEN 'restored'
        ELSE action
    END AS deed,
    cicada_changed_variables(before -> 'env', after -> 'env') AS changed_variables,
    subject
FROM changes c;

-- Locks a change's row, and lists the columns that are no longer as it left them. Null if the row
-- is gone.
CREATE OR REPLACE FUNCTION cicada_changed_since(change changes) RETURNS text[] LANGUAGE plpgsql
SET timezone = 'UTC' SET intervalstyle = 'postgres' AS $$
DECLARE
    present jsonb;
BEGIN
    IF change.server_id IS NULL THEN
        SELECT to_jsonb(s) - cicada_bookkeeping('schedules') INTO present FROM schedules s
        WHERE schedule_id = change.schedule_id FOR NO KEY UPDATE;
    ELSE
        SELECT to_jsonb(s) - cicada_bookkeeping('servers') INTO present FROM servers s
        WHERE server_id = change.server_id FOR NO KEY UPDATE;
    END IF;
    RETURN CASE WHEN present IS NOT NULL THEN ARRAY(
        SELECT key FROM jsonb_each(change.after) WHERE value <> present -> key ORDER BY key
    ) END;
END $$;

-- Writes back what a change replaced or deleted. A request that was pending then stays forgotten.
CREATE OR REPLACE FUNCTION cicada_restore(change changes) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    relation name := CASE WHEN change.server_id IS NULL THEN 'schedules' ELSE 'servers' END;
    was jsonb := change.before || jsonb_strip_nulls(jsonb_build_object('ping_key', change.retired_key));
    columns text := (
        SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
        WHERE attrelid = relation::text::regclass AND was ? attname
            AND attname <> ALL (cicada_bookkeeping(relation))
    );
    source text := format('SELECT %s FROM jsonb_populate_record(NULL::%I, $1)', columns, relation);
BEGIN
    SET LOCAL cicada.grace = off;
    IF change.action = 'deleted' THEN
        EXECUTE format('INSERT INTO %I (%s) %s', relation, columns, source) USING was;
        INSERT INTO schedule_sources
        SELECT * FROM jsonb_populate_record(NULL::schedule_sources, change.origin)
        WHERE change.origin IS NOT NULL;
    ELSE
        EXECUTE format(
            'UPDATE %I SET (%s) = (%s) WHERE %s', relation, columns, source,
            CASE relation WHEN 'servers' THEN 'server_id = $3' ELSE 'schedule_id = $2' END
        ) USING was, change.schedule_id, change.server_id;
    END IF;
END $$;

-- Calendars and freezes in the history of changes. These entries can't be reverted.

-- Records the keys whose values differ. Null stands for a thing that did not exist.
CREATE OR REPLACE FUNCTION cicada_record_change(its_subject text, was jsonb, becomes jsonb, its_team text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (changed_by, database_role, action, subject, before, after, team)
    SELECT cicada_actor(), cicada_role(),
        CASE WHEN was IS NULL THEN 'created' WHEN becomes IS NULL THEN 'deleted' ELSE 'changed' END,
        its_subject, jsonb_object_agg(key, was -> key) FILTER (WHERE was IS NOT NULL),
        jsonb_object_agg(key, becomes -> key) FILTER (WHERE becomes IS NOT NULL), its_team
    FROM jsonb_object_keys(coalesce(was, '{}') || coalesce(becomes, '{}')) AS key
    WHERE was -> key IS DISTINCT FROM becomes -> key
    HAVING count(*) > 0;
END $$;

CREATE OR REPLACE FUNCTION cicada_record_freeze() RETURNS trigger LANGUAGE plpgsql SET timezone = 'UTC' AS $$
BEGIN
    PERFORM cicada_record_change(
        'freeze ' || coalesce(NEW.freeze_id, OLD.freeze_id),
        to_jsonb(OLD) - '{freeze_id, created_by}'::text[], to_jsonb(NEW) - '{freeze_id, created_by}'::text[],
        CASE TG_OP WHEN 'DELETE' THEN OLD.team ELSE NEW.team END
    );
    RETURN NULL;
END $$;

CREATE TRIGGER record_change AFTER INSERT OR UPDATE OR DELETE ON freezes
    FOR EACH ROW EXECUTE FUNCTION cicada_record_freeze();

-- A country has hundreds of days. So an entry has a calendar's settings, and the 20 changed days that
-- are nearest to today.
CREATE OR REPLACE FUNCTION cicada_record_calendar(its_name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was jsonb;
    settings jsonb;
    days jsonb := (
        SELECT coalesce(jsonb_object_agg(day, CASE
            WHEN is_business_day THEN 'business day' ELSE coalesce(name, 'holiday')
        END), '{}')
        FROM calendar_days WHERE calendar = its_name
    );
    shown_before jsonb;
    shown_after jsonb;
BEGIN
    SELECT recorded, jsonb_strip_nulls(jsonb_build_object(
        'country', definition -> 'country', 'subdivision', definition -> 'subdivision',
        'market', definition -> 'market', 'until', nullif(last_day, '9999-12-31'), 'weekend', (
            SELECT coalesce(string_agg(('{sun,mon,tue,wed,thu,fri,sat}'::text[])[day + 1], ',' ORDER BY (day + 6) % 7), 'none')
            FROM unnest(weekend) AS day
        )
    )) INTO was, settings FROM calendars WHERE name = its_name;
    SELECT coalesce(jsonb_object_agg(day, was -> 'days' -> day), '{}'), coalesce(jsonb_object_agg(day, days -> day), '{}')
    INTO shown_before, shown_after FROM (
        SELECT day FROM jsonb_object_keys((was -> 'days') || days) AS day
        WHERE was -> 'days' -> day IS DISTINCT FROM days -> day ORDER BY abs(day::date - current_date) LIMIT 20
    ) nearest;
    PERFORM cicada_record_change('calendar ' || its_name, (was -> 'settings') || shown_before, settings || shown_after, NULL);
    UPDATE calendars SET recorded = jsonb_build_object('settings', settings, 'days', days) WHERE name = its_name;
END $$;

CREATE OR REPLACE FUNCTION cicada_record_deleted_calendar() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_record_change('calendar ' || OLD.name, OLD.recorded -> 'settings', NULL, NULL);
    RETURN NULL;
END $$;

CREATE TRIGGER record_deletion AFTER DELETE ON calendars
    FOR EACH ROW EXECUTE FUNCTION cicada_record_deleted_calendar();

-- What counts as trouble. The rules are in the other files of this folder, and `list.sql` joins them.

-- The type of row that every rule returns. `kind` and `subject` name a cause, and all the findings
-- that share them are one trouble. `effect` says what that cause does to the schedule, node and run.
-- A finding with no effect is about the cause itself. One with no kind only adds to the count of its
-- effect: either another finding names its cause, or a person asked for it.
CREATE OR REPLACE VIEW finding AS
SELECT NULL::text AS kind, NULL::text AS subject, NULL::text AS effect, NULL::varchar AS schedule_id,
    NULL::integer AS server_id, NULL::varchar AS run_id, NULL::timestamptz AS since,
    NULL::text AS detail, NULL::jsonb AS facts
WHERE false;

-- The kinds of trouble that the watch raises alerts for. The subject of each is the id of a `node`, a
-- `schedule` or a `run`, or else a `name`. The alert comes once the trouble has lasted `alert_after`.
-- A route that names one of `also` gets it too.
--
-- The kinds `failing`, `gap`, `lost`, `missed`, `no_ping` and `invalid` are not here, because a trigger
-- signals them as they happen. The watch thus never has to read every schedule's history.
CREATE OR REPLACE VIEW trouble_kinds AS
SELECT * FROM (VALUES
    ('node_silent', 'node', 'node_silent', interval '0', '{missed}'::text[]),
    ('no_pass_yet', 'node', 'no_pass_yet', '1 hour', '{}'),
    ('no_disk', 'node', 'no_disk', '0', '{}'),
    ('drained', 'node', 'drained', '1 hour', '{missed}'),
    ('moving', 'node', 'moving', '1 hour', '{}'),
    ('no_live_node', 'name', 'no_live_node', '0', '{missed}'),
    ('no_worker', 'name', 'no_worker', '3 min', '{missed}'),
    ('no_web_server', 'name', 'no_web_server', '0', '{missed}'),
    ('overdue', 'name', 'missed', '5 min', '{}'),
    ('database_went_back', 'name', 'database_went_back', '0', '{}'),
    ('slow', 'run', 'slow', '0', '{}'),
    ('held_up', 'name', 'held_up', '2 min', '{missed}'),
    ('replaced', 'schedule', 'replaced', '1 hour', '{}'),
    ('calendar_ending', 'name', 'calendar_ending', '0', '{}'),
    ('upstream_disabled', 'schedule', 'upstream_disabled', '1 hour', '{}'),
    ('upstream_idle', 'schedule', 'upstream_idle', '1 hour', '{missed}'),
    ('broken_channel', 'name', 'broken_channel', '15 min', '{}')
) AS kinds (kind, subject_is, event, alert_after, also);

-- Why ticks are skipped. A reason that `is_missed` is a trouble until the schedule next succeeds.
CREATE OR REPLACE VIEW skip_reasons AS
SELECT * FROM (VALUES
    ('late', true),
    ('no_live_node', true),
    ('uncertain', true),
    ('no_ping', true),
    ('outside_calendar', true),
    ('calendar_changed', true),
    -- A person asked for these.
    ('paused', false),
    ('frozen', false),
    ('changed', false),
    ('aborted', false),
    ('restored', false),
    ('not_needed', false),
    ('pinged_later', false),
    -- What causes these is a trouble while it lasts, unless a person asked for that.
    ('overlap', false),
    ('holder_silent', false),
    ('server_disabled', false),
    ('invalid', false),
    ('upstream_failed', false),
    ('upstream_skipped', false)
) AS reasons (reason, is_missed);

-- A reason that nobody has listed must not pass for one that is harmless.
CREATE OR REPLACE FUNCTION cicada_is_missed(why text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM skip_reasons WHERE reason = why AND NOT is_missed);
END $$;

CREATE OR REPLACE FUNCTION cicada_in_utc(instant timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT date_trunc('second', instant AT TIME ZONE 'UTC') || ' UTC'
$$;

-- What people call the place where a cursor's or a run's work is done.
CREATE OR REPLACE FUNCTION cicada_place_name(node integer, pool text[], task_type text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE
        WHEN task_type IS NOT NULL THEN 'task type ' || task_type
        WHEN pool IS NOT NULL THEN 'pool ' || array_to_string(cicada_tags_of(pool), ',')
            || coalesce(' of team ' || substring(pool[cardinality(pool)] FROM '^team,(.*)'), '')
        ELSE 'node ' || coalesce(cicada_node_name(node), node::text)
    END;
END $$;

-- Troubles of the places where work is done: nodes, pools and types of task.
--
-- The watch calls these rules every 30 s, often on a new connection. So each first asks one cheap
-- question, and PostgreSQL plans the rest only if something is wrong. Each returns about `most` of
-- the schedules that one cause affects. For null it returns all, and the findings that have no kind too.

-- The nodes that can't do their work. Wise's agent never checks in, so its nodes are never silent.
-- An ephemeral node that is `gone` is no trouble. It counts as such before its ticks would be overdue.
CREATE OR REPLACE VIEW unfit_servers AS
SELECT * FROM (
    SELECT server_id, cicada_pool_tags(tags, teams) AS tags, auto_update_time, registered_at, last_seen,
        folder_trouble, CASE
        WHEN is_ephemeral AND (last_seen > now() - interval '90 s') IS NOT TRUE AND cicada_may_leave(servers) THEN 'gone'
        WHEN is_enabled <> 1 THEN 'drained'
        WHEN is_wise THEN NULL
        WHEN last_seen IS NULL THEN 'no_pass_yet'
        WHEN last_seen < now() - cicada_silence() THEN 'node_silent'
        WHEN folder_trouble IS NOT NULL THEN 'no_disk'
    END AS kind
    FROM servers LEFT JOIN agents USING (server_id)
) nodes
WHERE kind IS NOT NULL;

-- Whether one of the rules below stands for whatever fails to happen at this place.
CREATE OR REPLACE FUNCTION cicada_is_stranded(schedule varchar, node integer, pool text[], task_type text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF task_type IS NOT NULL THEN
        RETURN NOT cicada_is_served(task_type, (SELECT tags FROM schedules WHERE schedule_id = schedule));
    ELSIF pool IS NOT NULL THEN
        RETURN NOT cicada_has_fit_member(pool);
    END IF;
    RETURN EXISTS (SELECT FROM unfit_servers WHERE server_id = node);
END $$;

-- When a drain first cost the schedule a tick, or null if it has yet to.
CREATE OR REPLACE FUNCTION cicada_drained_since(schedule varchar, drained_at timestamptz)
RETURNS TABLE (since timestamptz) LANGUAGE sql STABLE AS $$
    SELECT min(least(skipped_from, CASE WHEN due_at <= now() THEN greatest(due_at, drained_at) END))
    FROM (
        SELECT (
            SELECT first_tick FROM (
                SELECT * FROM skipped_ticks
                WHERE schedule_id = ANY (ARRAY[schedule]) AND slot = c.slot
                ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
            ) latest
            WHERE reason IN ('server_disabled', 'no_live_node') AND (last_tick < c.last_tick) IS NOT TRUE
        ) AS skipped_from,
        -- Nothing is skipped if the ticks are to be caught up, or the node is switched off.
        least(
            c.next_tick + cicada_delay(schedule, c.slot, s.delay, s.jitter),
            (
                SELECT min(not_before) FROM active_runs
                WHERE schedule_id = schedule AND stage = 'tick' AND slot = c.slot
            ),
            -- No agent has read its mask, so its first tick is not known.
            CASE WHEN c.next_tick IS NULL AND c.due_at = cicada_edited_mark()
                AND lower(btrim(s.interval_mask)) NOT IN ('@manual', '@reboot')
                AND now() BETWEEN s.first_run_date AND s.last_run_date
                THEN c.ticks_from + cicada_silence()
            END
        ) AS due_at
        FROM schedules s JOIN schedule_cursors c USING (schedule_id)
        WHERE schedule_id = schedule AND c.is_in_use AND NOT cicada_is_paused(s.paused_at, s.paused_until)
    ) cursors
$$;

CREATE OR REPLACE FUNCTION cicada_find_unfit_nodes(most integer) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    node unfit_servers;
BEGIN
    FOR node IN SELECT * FROM unfit_servers WHERE kind <> 'gone' LOOP
        IF node.kind = 'drained' THEN
            -- With run_on=all, the pool's other nodes go on.
            RETURN QUERY
                SELECT node.kind, node.server_id::text, 'stranded', schedule_id, node.server_id,
                    NULL::varchar, since, 'It has had nowhere to run since ' || cicada_in_utc(since), NULL::jsonb
                FROM schedule_cursors c, cicada_drained_since(c.schedule_id, node.auto_update_time)
                WHERE c.server_id = node.server_id AND slot = 0 AND ticks_from IS NOT NULL AND since IS NOT NULL
                LIMIT most;
            CONTINUE;
        END IF;
        RETURN QUERY
            SELECT node.kind, node.server_id::text, NULL, NULL::varchar, node.server_id, NULL::varchar,
                CASE node.kind WHEN 'node_silent' THEN node.last_seen WHEN 'no_pass_yet' THEN node.registered_at END,
                CASE node.kind
                    WHEN 'node_silent' THEN 'Its last pass was at ' || cicada_in_utc(node.last_seen)
                    WHEN 'no_disk' THEN node.folder_trouble
                END,
                NULL::jsonb
            UNION ALL (
                SELECT node.kind, node.server_id::text, 'stranded', schedule_id, node.server_id, NULL, NULL,
                    NULL, CASE WHEN slot <> 0 THEN '{"run_on": "all"}'::jsonb END
                FROM schedule_cursors WHERE server_id = node.server_id AND is_in_use AND ticks_from IS NOT NULL
                LIMIT most
            );
    END LOOP;
END $$;

-- Every pool that a schedule has. It takes one probe of the index for each.
CREATE OR REPLACE FUNCTION cicada_pools() RETURNS SETOF text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_pool text[] := '{}';
BEGIN
    LOOP
        SELECT pool INTO found_pool FROM schedule_cursors WHERE pool > found_pool ORDER BY pool LIMIT 1;
        EXIT WHEN NOT FOUND;
        RETURN NEXT found_pool;
    END LOOP;
END $$;

-- The schedules of pools that have no fit node. The cause is the trouble of the pool's members, or
-- if it has none, that no node has its tags. A pool of ephemeral nodes may be empty, until that holds up work.
CREATE OR REPLACE FUNCTION cicada_find_deserted_pools(most integer) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    deserted text[];
    is_ephemeral_pool boolean;
BEGIN
    FOR deserted IN SELECT pool FROM cicada_pools() AS pool WHERE NOT cicada_has_fit_member(pool) LOOP
        is_ephemeral_pool := EXISTS (SELECT FROM unfit_servers WHERE tags @> deserted AND kind = 'gone')
            OR EXISTS (SELECT FROM former_servers WHERE is_ephemeral AND pool_tags @> deserted);
        RETURN QUERY
            WITH members AS (
                SELECT kind, server_id, auto_update_time FROM unfit_servers WHERE tags @> deserted AND kind <> 'gone'
            ), causes AS (
                SELECT * FROM members WHERE kind <> 'drained'
                UNION ALL (
                    SELECT * FROM members WHERE NOT EXISTS (SELECT FROM members WHERE kind <> 'drained')
                    ORDER BY server_id LIMIT 1
                )
                UNION ALL
                SELECT 'no_live_node', NULL, NULL WHERE NOT EXISTS (SELECT FROM members)
            )
            SELECT CASE WHEN is_trouble THEN cause.kind END,
                coalesce(cause.server_id::text, cicada_place_name(NULL, deserted, NULL)),
                CASE WHEN EXISTS (SELECT FROM live_servers WHERE tags @> deserted) THEN 'stranded'
                    ELSE 'no_live_node'
                END,
                schedule_id, cause.server_id, NULL::varchar, since,
                'It needs a node of ' || cicada_place_name(NULL, deserted, NULL),
                jsonb_build_object('server_tags', cicada_tags_of(deserted), 'team', team)
            FROM causes cause CROSS JOIN LATERAL (
                SELECT * FROM (
                    SELECT schedule_id, team, since, CASE WHEN cause.kind = 'drained' THEN since IS NOT NULL
                        ELSE NOT cicada_is_paused(s.paused_at, s.paused_until)
                    END AS is_trouble
                    FROM schedule_cursors c JOIN schedules s USING (schedule_id) CROSS JOIN LATERAL (
                        SELECT CASE
                            WHEN cause.kind = 'drained'
                                THEN (SELECT * FROM cicada_drained_since(c.schedule_id, cause.auto_update_time))
                            WHEN cause.kind = 'no_live_node' AND is_ephemeral_pool THEN least(
                                (SELECT * FROM cicada_drained_since(c.schedule_id, '-infinity')),
                                (
                                    SELECT min(not_before) FROM active_runs
                                    WHERE schedule_id = c.schedule_id AND started_at IS NULL AND not_before <= now()
                                )
                            )
                        END AS since OFFSET 0
                    ) drain
                    WHERE c.pool = deserted AND c.slot = 0 AND s.is_enabled <> 0
                        AND (cause.kind <> 'no_live_node' OR NOT is_ephemeral_pool OR since IS NOT NULL)
                ) pooled
                WHERE is_trouble OR most IS NULL LIMIT most
            ) affected;
    END LOOP;
END $$;

-- The enabled or waiting tasks that no live worker would take.
CREATE OR REPLACE FUNCTION cicada_find_unserved_tasks(most integer) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    its_type text;
BEGIN
    IF (SELECT min(task_type) FROM schedule_cursors) IS NULL THEN
        RETURN;
    END IF;
    FOREACH its_type IN ARRAY cicada_task_types() LOOP
        -- A worker with no tags takes them all.
        CONTINUE WHEN cicada_is_served(its_type, NULL) IS NOT FALSE;
        RETURN QUERY
            SELECT 'no_worker', cicada_place_name(NULL, NULL, its_type), 'no_worker', schedule_id,
                NULL::integer, NULL::varchar, (
                    SELECT max(last_seen) FROM workers w
                    WHERE its_type = ANY (task_types) AND (w.tags IS NULL OR w.tags && s.tags)
                ), NULL, jsonb_build_object('task_type', its_type)
            FROM schedule_cursors c JOIN schedules s USING (schedule_id)
            WHERE c.task_type = its_type AND c.slot = 0
                AND NOT EXISTS (SELECT FROM live_workers w WHERE its_type = ANY (task_types) AND w.tags && s.tags)
                AND (
                    s.is_enabled <> 0 AND NOT cicada_is_paused(s.paused_at, s.paused_until)
                    OR s.adhoc_execute = 1
                    OR EXISTS (
                        SELECT FROM active_runs
                        WHERE schedule_id = s.schedule_id AND stage IN ('request', 'redo', 'flag')
                    )
                )
            LIMIT most;
    END LOOP;
END $$;

-- Moves of run_offline schedules that their old nodes have yet to see.
CREATE OR REPLACE FUNCTION cicada_find_moves() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT min(offline_on) FROM schedule_cursors) IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT coalesce(old.kind, 'moving'), c.offline_on::text, 'moving', schedule_id, c.offline_on,
            NULL::varchar, NULL::timestamptz, 'It stays on its old node until that has seen the move',
            jsonb_build_object('from_server_id', c.offline_on, 'server_id', s.server_id, 'server_tags', s.server_tags)
        FROM schedule_cursors c JOIN schedules s USING (schedule_id)
        LEFT JOIN unfit_servers old ON old.server_id = c.offline_on AND old.kind IN ('node_silent', 'no_pass_yet')
        WHERE c.offline_on IS NOT NULL AND c.offline_on IS DISTINCT FROM s.server_id;
END $$;

-- Cron starts a pass each minute, so two passes have gone by since this.
CREATE OR REPLACE FUNCTION cicada_overdue_before() RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT now() - interval '2 min'
$$;

-- The cursors that an agent or a worker should have looked at by now. SQL can't read a mask, so of
-- one that has been edited, only Python can say whether a tick is due. A backlog is behind by design,
-- unless its node is silent.
CREATE OR REPLACE VIEW unattended_cursors AS
SELECT c.schedule_id, c.slot, c.server_id, c.pool, c.task_type, c.due_at
FROM schedule_cursors c JOIN schedules s USING (schedule_id)
LEFT JOIN servers v ON v.server_id = c.server_id
LEFT JOIN agents a ON a.server_id = c.server_id
WHERE c.due_at < cicada_overdue_before() AND c.ticks_from IS NOT NULL AND s.is_external = 0
    AND (c.problem IS NULL OR c.due_at = cicada_edited_mark())
    AND v.is_wise IS NOT TRUE AND v.is_enabled IS DISTINCT FROM 0
    AND NOT cicada_is_paused(s.paused_at, s.paused_until)
    AND (c.last_tick IS NULL AND s.first_run_at > cicada_overdue_before()) IS NOT TRUE
    AND (s.catch_up <> 'all' OR a.last_seen < now() - cicada_silence());

CREATE OR REPLACE FUNCTION cicada_find_overdue(most integer) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    place record;
BEGIN
    -- Each place's oldest cursor comes from its own index.
    FOR place IN
        SELECT *, cicada_place_name(server_id, pool, task_type) AS name,
            task_type IS NULL AND cicada_is_stranded(NULL, server_id, pool, NULL) AS is_stranded
        FROM (
            SELECT server_id, NULL::text[] AS pool, NULL::text AS task_type, (
                SELECT min(due_at) FROM schedule_cursors WHERE server_id = v.server_id AND due_at > cicada_edited_mark()
            ) AS due_at FROM servers v
            UNION ALL
            SELECT NULL, p, NULL, (SELECT min(due_at) FROM schedule_cursors WHERE pool = p AND due_at > cicada_edited_mark())
            FROM cicada_pools() AS p
            UNION ALL
            SELECT NULL, NULL, t, (SELECT min(due_at) FROM schedule_cursors WHERE task_type = t AND due_at > cicada_edited_mark())
            FROM unnest(cicada_task_types()) AS t
            OFFSET 0
        ) places
        WHERE due_at < cicada_overdue_before()
    LOOP
        CONTINUE WHEN most IS NOT NULL AND (
            place.is_stranded OR place.task_type IS NOT NULL AND NOT cicada_has_taker(NULL, NULL, place.task_type, false)
        );
        RETURN QUERY
            SELECT CASE WHEN NOT place.is_stranded THEN overdue.kind END, place.name, 'overdue', schedule_id,
                server_id, NULL::varchar, due_at,
                'It was due at ' || cicada_in_utc(due_at) || ', and nothing has claimed it',
                jsonb_build_object('due_at', due_at)
            FROM unattended_cursors CROSS JOIN LATERAL (
                -- A worker may take only some of a type's tasks.
                SELECT CASE WHEN task_type IS NULL OR NOT cicada_is_stranded(schedule_id, NULL, NULL, task_type)
                    THEN 'overdue'
                END AS kind
            ) overdue
            WHERE (server_id = place.server_id OR pool = place.pool OR task_type = place.task_type)
                AND due_at > cicada_edited_mark() AND (most IS NULL OR overdue.kind IS NOT NULL)
            ORDER BY due_at LIMIT most;
    END LOOP;
END $$;

-- Troubles of runs that are going or waiting.

-- Runs that show as lost, and keep their slots.
CREATE OR REPLACE FUNCTION cicada_find_lost_runs() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT cause.kind, CASE
                WHEN node.kind IS NOT NULL THEN r.server_id::text
                WHEN cause.kind = 'no_worker' THEN cicada_place_name(NULL, NULL, r.task_type)
                ELSE coalesce('worker ' || r.worker, cicada_place_name(r.server_id, NULL, NULL), 'a node')
            END,
            'lost', r.schedule_id, r.server_id, r.run_id, coalesce(a.heard_at, w.last_seen),
            'Its run is lost, and keeps the slot, as the job may still be going',
            jsonb_build_object(
                'run_id', r.run_id, 'started_at', r.started_at, 'silent_since', a.heard_at, 'worker', r.worker
            )
        FROM active_runs r LEFT JOIN agents a USING (server_id) LEFT JOIN workers w USING (worker)
        LEFT JOIN unfit_servers node ON node.server_id = r.server_id AND node.kind IN ('node_silent', 'no_pass_yet')
        CROSS JOIN LATERAL (
            SELECT CASE
                WHEN node.kind IS NOT NULL THEN node.kind
                WHEN r.task_type IS NOT NULL AND cicada_is_stranded(r.schedule_id, NULL, NULL, r.task_type)
                    THEN 'no_worker'
                ELSE 'lost'
            END AS kind OFFSET 0
        ) cause
        WHERE r.run_id IN (SELECT cicada_lost_runs());
END $$;

-- Whether two ticks of the slot have been skipped since then, or wait behind this run.
CREATE OR REPLACE FUNCTION cicada_blocks_two_ticks(id varchar, schedule varchar, in_slot integer, since timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN 2 <= (
        SELECT sum(ticks) FROM (
            SELECT tick_count FROM (
                SELECT * FROM skipped_ticks WHERE schedule_id = ANY (ARRAY[schedule]) AND slot = in_slot
                ORDER BY schedule_id DESC, first_tick DESC LIMIT 10
            ) latest
            WHERE last_tick >= since AND reason IN ('overlap', 'holder_silent', 'late')
            UNION ALL (
                SELECT 1 FROM active_runs
                WHERE schedule_id = schedule AND stage = 'tick' AND slot = in_slot AND run_id <> id LIMIT 2
            )
            UNION ALL
            -- A backlog waits on the cursor, which does not say how long it is.
            SELECT 1 FROM schedule_cursors
            WHERE (schedule_id, slot) = (schedule, in_slot) AND holds_back AND next_tick <= now()
        ) blocked (ticks)
    );
END $$;

-- Runs that have taken much longer than usual. One that has neither a usual duration nor a timeout is
-- judged by the ticks that it blocks. With overlap=allow it blocks none, so it gets a day.
CREATE OR REPLACE FUNCTION cicada_find_slow_runs() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT 'slow', r.run_id::text, 'slow', r.schedule_id, r.server_id, r.run_id, r.started_at,
            format('It has run for %s, and ', date_trunc('second', now() - r.started_at))
                || coalesce('usually takes ' || date_trunc('second', usual), 'has no timeout'),
            NULL::jsonb
        FROM (
            SELECT run_id, schedule_id, slot, server_id, started_at FROM active_runs
            WHERE started_at < now() - interval '5 min' AND run_id NOT IN (SELECT cicada_lost_runs())
                AND NOT cicada_is_one_off(schedule_id)
            OFFSET 0
        ) r, LATERAL (
            SELECT CASE WHEN count(*) >= 3
                THEN percentile_disc(0.5) WITHIN GROUP (ORDER BY end_time - start_time)
            END AS usual
            FROM (
                SELECT status, start_time, end_time FROM schedule_log
                WHERE schedule_id = ANY (ARRAY[r.schedule_id])
                ORDER BY schedule_id DESC, start_time DESC LIMIT 20
            ) latest
            WHERE status = 'succeeded' AND isfinite(start_time) AND isfinite(end_time)
        ) history
        WHERE CASE
            WHEN usual IS NOT NULL THEN now() - r.started_at > greatest(3 * usual, usual + interval '5 min')
            WHEN r.started_at > now() - interval '1 hour' THEN false
            ELSE (
                SELECT CASE
                    -- A timeout that was set after the run began does not stop it.
                    WHEN s.timeout > now() - r.started_at
                        OR (SELECT dead_by > now() FROM active_runs WHERE run_id = r.run_id) THEN false
                    WHEN s.overlap = 'allow'
                        THEN r.started_at < now() - interval '1 day' AND c.last_tick > r.started_at
                    ELSE cicada_blocks_two_ticks(r.run_id, r.schedule_id, r.slot, r.started_at)
                END
                FROM schedules s JOIN schedule_cursors c USING (schedule_id)
                WHERE (c.schedule_id, c.slot) = (r.schedule_id, r.slot)
            )
        END;
END $$;

-- Runs that have been due for an hour, at the cost of two ticks, or else for a day, while their
-- schedule has run nothing. If one of the `stuck` runs is in the way, that is the cause.
CREATE OR REPLACE FUNCTION cicada_find_held_up(stuck finding[]) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        WITH oldest AS MATERIALIZED (
            SELECT DISTINCT ON (schedule_id, slot) run_id, schedule_id, slot, not_before FROM active_runs
            WHERE started_at IS NULL AND not_before < now() - interval '1 hour'
            ORDER BY schedule_id, slot, origin = 'redo', scheduled_for, not_before
        ), idle AS MATERIALIZED (
            SELECT run_id FROM oldest r
            WHERE (not_before < now() - interval '1 day' OR cicada_blocks_two_ticks(run_id, schedule_id, slot, not_before))
                AND NOT EXISTS (
                    SELECT FROM (
                        SELECT server_id, start_time, end_time FROM schedule_log
                        WHERE schedule_id = ANY (ARRAY[r.schedule_id])
                        ORDER BY schedule_id DESC, start_time DESC LIMIT CASE WHEN r.slot = 0 THEN 1 ELSE 1000 END
                    ) latest
                    WHERE r.slot IN (0, server_id) AND coalesce(end_time, start_time) > now() - interval '1 hour'
                )
        ), held AS MATERIALIZED (
            SELECT w.run_id, w.schedule_id, w.server_id, w.pool, w.task_type, w.chain, w.limits, w.not_before,
                coalesce(
                    cicada_waits_for(
                        w, w.server_id, true, cicada_free_capacity(w.server_id),
                        CASE WHEN w.limits IS NOT NULL THEN (SELECT cicada_runs_with_turn()) END
                    ),
                    CASE WHEN w.task_type IS NULL THEN 'agent' ELSE 'worker' END
                ) AS waits_for
            FROM idle JOIN waiting_runs w USING (run_id)
            WHERE NOT cicada_is_stranded(w.schedule_id, w.server_id, w.pool, w.task_type)
        )
        SELECT coalesce(cause.kind, 'held_up'),
            coalesce(cause.subject, CASE WHEN waits_for = 'limit' THEN 'limit ' || array_to_string(limits, ',')
                ELSE cicada_place_name(h.server_id, pool, task_type)
            END),
            'held_up', h.schedule_id, h.server_id, h.run_id, NULL::timestamptz,
            format('It has waited since %s (%s)', cicada_in_utc(not_before), waits_for),
            jsonb_build_object('waits_for', waits_for, 'limits', limits)
        FROM held h LEFT JOIN LATERAL (
            SELECT s.kind, s.subject FROM unnest(stuck) s JOIN active_runs ahead USING (run_id)
            WHERE CASE waits_for
                WHEN 'chain' THEN ahead.chain = h.chain
                WHEN 'limit' THEN ahead.limits && h.limits
                ELSE ahead.server_id = h.server_id
            END
            ORDER BY ahead.started_at LIMIT 1
        ) cause ON true
        -- A person asked for a pause or a freeze. The other two wait for a run that is judged for itself.
        WHERE waits_for NOT IN ('pause', 'freeze', 'overlap', 'earlier_tick');
END $$;

CREATE OR REPLACE FUNCTION cicada_find_stuck_runs() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
DECLARE
    oldest record;
    stuck finding[];
BEGIN
    SELECT min(started_at) AS started_at, min(not_before) FILTER (WHERE started_at IS NULL) AS due_at
    INTO oldest FROM active_runs;
    IF oldest.started_at IS NOT NULL THEN
        stuck := ARRAY(SELECT lost FROM cicada_find_lost_runs() lost);
    END IF;
    IF oldest.started_at < now() - interval '5 min' THEN
        stuck := stuck || ARRAY(SELECT slow FROM cicada_find_slow_runs() slow);
    END IF;
    IF stuck <> '{}' THEN
        RETURN QUERY SELECT * FROM unnest(stuck);
    END IF;
    IF oldest.due_at < now() - interval '1 hour' THEN
        RETURN QUERY SELECT * FROM cicada_find_held_up(stuck);
    END IF;
END $$;

-- Jobs that overlap=replace has stopped twice in a row. They may never finish, and never count as
-- failed. Such a job always has a run that is going or waiting, so the search starts from those.
CREATE OR REPLACE FUNCTION cicada_find_replaced_runs() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM active_runs) THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT 'replaced', r.schedule_id::text, 'replaced', r.schedule_id, nullif(r.slot, 0), ended.run_id,
            ended.since, 'A newer tick stopped each of its last two runs', NULL::jsonb
        FROM (SELECT DISTINCT schedule_id, slot FROM active_runs) r
        CROSS JOIN LATERAL (
            SELECT FROM schedules
            WHERE schedule_id = r.schedule_id AND overlap = 'replace' AND is_enabled <> 0
                AND NOT cicada_is_paused(paused_at, paused_until)
            OFFSET 0
        ) replacing
        CROSS JOIN LATERAL (
            SELECT (array_agg(schedule_log_id ORDER BY start_time DESC))[1] AS run_id, min(end_time) AS since
            FROM (
                SELECT * FROM (
                    SELECT schedule_log_id, server_id, status, error_detail, start_time, end_time FROM schedule_log
                    WHERE schedule_id = ANY (ARRAY[r.schedule_id])
                    ORDER BY schedule_id DESC, start_time DESC LIMIT CASE WHEN r.slot = 0 THEN 20 ELSE 10000 END
                ) latest
                WHERE r.slot IN (0, server_id)
                    AND (cicada_is_result(status) OR starts_with(error_detail, 'Replaced by a newer tick'))
                LIMIT 2
            ) last_two
            HAVING count(*) FILTER (WHERE status = 'aborted') = 2
        ) ended;
END $$;

-- Troubles that a schedule's history shows: failures, gaps and missed ticks.

CREATE OR REPLACE FUNCTION cicada_is_failure(status text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT status IN ('failed', 'timed_out', 'lost')
$$;

-- An abort, or an attempt that said "not yet", neither makes a schedule failing nor mends it.
CREATE OR REPLACE FUNCTION cicada_is_result(status text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT status = 'succeeded' OR cicada_is_failure(status)
$$;

-- The slot in which a run on this node counts. With run_on=all, one node's success does not mend
-- another's failure.
CREATE OR REPLACE FUNCTION cicada_slot_on(schedule varchar, node integer) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT slot FROM schedule_cursors WHERE schedule_id = schedule AND slot = node AND is_in_use), 0);
END $$;

-- Whether the run is of a past tick, while the schedule's newest tick stands failed. Such a run, as in a
-- backfill, does not do the failed tick's work, so it says nothing of whether the schedule is failing.
CREATE OR REPLACE FUNCTION cicada_is_behind_failure(schedule varchar, node integer, tick timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    in_slot integer := cicada_slot_on(schedule, node);
BEGIN
    RETURN (
        SELECT cicada_is_failure(status) FROM schedule_log
        WHERE schedule_id = schedule AND scheduled_for > tick AND in_slot IN (0, server_id) AND cicada_is_result(status)
        ORDER BY scheduled_for DESC, attempt DESC LIMIT 1
    ) IS TRUE;
END $$;

-- Whether a run began so long after its tick that a later tick may have run before it.
CREATE OR REPLACE FUNCTION cicada_began_late(tick timestamptz, start_time timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (start_time - tick > interval '1 min') IS TRUE
$$;

-- Whether a schedule's latest run proves that it is not in `failing_runs`. That spares most schedules a
-- longer look at the log.
CREATE OR REPLACE FUNCTION cicada_rules_out_failure(run_on text, status text, tick timestamptz, start_time timestamptz)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT status = 'succeeded' AND run_on <> 'all' AND NOT cicada_began_late(tick, start_time)
$$;

-- Each schedule's latest result, if that is a failure. A disabled schedule drops out after a day.
-- With run_on=all each node has a latest result, which is looked for in the last two rounds.
-- The cast in the array, here and in `missed_ticks`, makes the view read the same after a dump and a restore.
CREATE OR REPLACE VIEW failing_runs AS
SELECT s.schedule_id, l.server_id, l.run_id, l.status, l.returncode, l.end_time
FROM schedules s
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (server_id) * FROM (
        SELECT * FROM (
            SELECT server_id, schedule_log_id AS run_id, status, returncode, scheduled_for, start_time, end_time
            FROM schedule_log WHERE schedule_id = ANY (ARRAY[s.schedule_id::text])
            -- A job that each tick replaces has no result in all of its log.
            ORDER BY schedule_id DESC, start_time DESC LIMIT 10000
        ) latest
        WHERE cicada_is_result(status) AND end_time IS NOT NULL AND CASE
            -- Most runs start on time, and need no second look at the log.
            WHEN cicada_began_late(scheduled_for, start_time)
                THEN NOT cicada_is_behind_failure(s.schedule_id, server_id, scheduled_for)
            ELSE true
        END
        LIMIT CASE WHEN s.server_id IS NULL AND s.run_on = 'all' THEN (
            SELECT 2 * count(*) FROM schedule_cursors WHERE schedule_id = s.schedule_id AND is_in_use
        ) ELSE 1 END
    ) results
    ORDER BY server_id, start_time DESC
) l
WHERE NOT (
        SELECT cicada_rules_out_failure(s.run_on, status, scheduled_for, start_time) FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[s.schedule_id::text]) ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    )
    AND cicada_is_failure(l.status) AND (s.is_enabled <> 0 OR l.end_time > now() - interval '1 day')
    AND NOT EXISTS (SELECT FROM gaps WHERE run_id = l.run_id AND dismissed_at IS NOT NULL OFFSET 0);

-- A lost run that still has its slot may yet succeed.
CREATE OR REPLACE VIEW open_gaps AS
SELECT run_id, schedule_id, slot, server_id, tick, failed_at FROM gaps g
WHERE dismissed_at IS NULL AND EXISTS (SELECT FROM schedules WHERE schedule_id = g.schedule_id OFFSET 0)
    AND NOT EXISTS (SELECT FROM active_runs WHERE run_id = g.run_id OFFSET 0);

-- Whether this failed run is still a trouble, and so must stay in the log.
CREATE OR REPLACE FUNCTION cicada_is_unmended(id varchar, schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM open_gaps WHERE run_id = id)
        OR EXISTS (SELECT FROM failing_runs WHERE schedule_id = schedule AND run_id = id);
END $$;

CREATE OR REPLACE FUNCTION cicada_close_gap(schedule varchar, node integer, at_tick timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM gaps WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM gaps
        WHERE schedule_id = schedule AND tick = at_tick AND slot IN (0, node) AND dismissed_at IS NULL
        FOR UPDATE SKIP LOCKED  -- If it is locked, somebody is dismissing it.
    ));
END $$;

-- Records that the last attempt at a tick has failed, if no later tick will do its work: each tick of
-- its schedule is to run, or this past tick was asked for.
CREATE OR REPLACE FUNCTION cicada_note_gap(
    id varchar, schedule varchar, node integer, at_tick timestamptz, is_asked_for boolean
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF at_tick IS NULL OR EXISTS (SELECT FROM gaps WHERE run_id = id) THEN
        RETURN;
    ELSIF is_asked_for OR (SELECT catch_up = 'all' FROM schedules WHERE schedule_id = schedule) THEN
        PERFORM cicada_close_gap(schedule, node, at_tick);
        INSERT INTO gaps (run_id, schedule_id, slot, server_id, tick)
        VALUES (id, schedule, cicada_slot_on(schedule, node), node, at_tick);
    END IF;
END $$;

-- Whether the run is of a past tick that was asked for. Running the latest tick again after it failed
-- does not count, since the next tick stands in for that as it would have for the first failure.
CREATE OR REPLACE FUNCTION cicada_is_backfill(run active_runs) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN run.origin = 'redo' AND NOT EXISTS (
        SELECT FROM schedule_log l JOIN schedule_cursors c USING (schedule_id)
        WHERE schedule_id = run.schedule_id AND l.scheduled_for = run.scheduled_for AND l.attempt = 1
            AND c.slot = run.slot AND c.last_tick = run.scheduled_for
            AND run.attempt > 1 + run.retries_used + run.reruns_used AND l.status <> 'succeeded'
            AND NOT EXISTS (SELECT FROM open_gaps WHERE schedule_id = run.schedule_id AND tick = run.scheduled_for)
    );
END $$;

-- The gaps of a schedule that is failing are part of that trouble.
CREATE OR REPLACE FUNCTION cicada_find_failures() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        WITH failing AS MATERIALIZED (
            SELECT f.*, CASE
                WHEN status <> 'lost' THEN 'failing'
                WHEN EXISTS (SELECT FROM active_runs WHERE run_id = f.run_id) THEN NULL
                WHEN (SELECT kind FROM unfit_servers WHERE server_id = f.server_id) = 'node_silent'
                    THEN 'node_silent'
                ELSE 'failing'
            END AS kind
            FROM failing_runs f
        )
        SELECT kind, CASE kind WHEN 'node_silent' THEN server_id::text ELSE schedule_id::text END, 'failing',
            schedule_id, server_id, run_id,
            -- Its alert remembers when the failures began.
            least(end_time, (
                SELECT min(a.since) FROM alert_states a
                WHERE a.schedule_id = failing.schedule_id AND topic = 'run' AND recovered_at IS NULL
            )),
            CASE status
                -- The output of a job that was killed for its memory does not say so.
                WHEN 'failed' THEN coalesce((
                    SELECT 'It was k' || substr(error_detail, 2) FROM schedule_log
                    WHERE failing.returncode = -9 AND schedule_log_id = run_id
                        AND error_detail ~ '^Killed, because it used [0-9,]+ MiB and its max_memory is [0-9,]+ MiB$'
                ), format('It failed with exit code %s', returncode))
                WHEN 'timed_out' THEN 'It timed out'
                ELSE 'Its run was lost'
            END,
            jsonb_build_object('run_id', run_id, 'status', status, 'returncode', returncode, 'end_time', end_time)
                || CASE WHEN schedule_id IN (SELECT schedule_id FROM ping_keys) THEN '{"is_external": true}' ELSE '{}' END::jsonb
        FROM failing
        UNION ALL
        SELECT CASE WHEN schedule_id IN (SELECT schedule_id FROM failing WHERE kind = 'failing') THEN 'failing'
                ELSE 'gap'
            END,
            schedule_id::text, 'gap', schedule_id, server_id, run_id, failed_at,
            'Its tick of ' || cicada_in_utc(tick) || ' is a gap', jsonb_build_object('run_id', run_id, 'tick', tick)
        FROM open_gaps;
END $$;

CREATE OR REPLACE FUNCTION cicada_missed_in_words(skip skipped_ticks) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format(
        '%s %s, up to the one at %s: %s',
        CASE skip.tick_count WHEN 1 THEN '1 tick' ELSE skip.tick_count || ' ticks' END,
        CASE WHEN skip.reason IN ('no_ping', 'uncertain') THEN 'had no known run' ELSE 'did not run' END,
        cicada_in_utc(skip.last_tick),
        CASE skip.reason
            WHEN 'late' THEN 'nothing claimed them in time'
            WHEN 'no_live_node' THEN 'it had no live node or worker'
            WHEN 'uncertain' THEN 'the database went back, and may have lost their runs'
            WHEN 'no_ping' THEN 'no ping came within the grace'
            ELSE skip.reason
        END
    )
$$;

-- The latest skipped ticks of enabled schedules, if nobody asked for that and there is no result since.
CREATE OR REPLACE VIEW missed_ticks AS
SELECT c.schedule_id, c.slot, c.server_id, c.pool, c.task_type, latest.skip
FROM schedule_cursors c
CROSS JOIN LATERAL (
    SELECT k AS skip, reason, last_tick, dismissed_through FROM skipped_ticks k
    WHERE schedule_id = ANY (ARRAY[c.schedule_id::text]) AND slot = c.slot
    ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
) latest
WHERE c.is_in_use AND c.ticks_from IS NOT NULL AND CASE
    WHEN latest.dismissed_through >= latest.last_tick OR NOT cicada_is_missed(reason) THEN false
    ELSE NOT EXISTS (
        SELECT FROM schedule_log
        WHERE schedule_id = c.schedule_id AND start_time >= latest.last_tick AND c.slot IN (0, server_id)
            AND cicada_is_result(status)
    )
END;

-- An outage makes many schedules miss ticks at once, so those of one place are one trouble. A job that
-- runs elsewhere has no place, and is a trouble of its own.
CREATE OR REPLACE FUNCTION cicada_find_missed_ticks() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT CASE
                WHEN place IS NULL THEN 'no_ping'
                WHEN NOT cicada_is_stranded(schedule_id, server_id, pool, task_type) THEN 'missed'
            END,
            coalesce(place, schedule_id), 'missed', schedule_id, server_id, NULL::varchar,
            (skip).first_tick, cicada_missed_in_words(skip),
            jsonb_build_object('first_tick', (skip).first_tick, 'last_tick', (skip).last_tick, 'reason', (skip).reason)
        FROM missed_ticks, cicada_place_name(server_id, pool, task_type) AS place;
END $$;

-- Steps that can't run because of a schedule above them.

-- An upstream that only ever runs on request loses no tick by being disabled, and a step that follows
-- only failures loses no run.
CREATE OR REPLACE FUNCTION cicada_find_disabled_upstreams() RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT min(upstream_id) FROM schedule_dependencies) IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT 'upstream_disabled', d.upstream_id::text, affected.effect, affected.schedule_id, affected.server_id,
            NULL::varchar, NULL::timestamptz, affected.detail, NULL::jsonb
        FROM schedules upstream
        JOIN schedule_dependencies d ON d.upstream_id = upstream.schedule_id
        JOIN schedules step ON step.schedule_id = d.schedule_id
        CROSS JOIN LATERAL (VALUES
            (NULL, upstream.schedule_id, upstream.server_id, NULL),
            ('held_back', step.schedule_id, step.server_id, format('%s runs after %s', d.schedule_id, d.upstream_id))
        ) affected (effect, schedule_id, server_id, detail)
        WHERE upstream.is_enabled = 0
            AND (lower(btrim(upstream.interval_mask)) <> '@manual' OR upstream.run_after IS NOT NULL)
            AND step.is_enabled <> 0 AND NOT cicada_is_paused(step.paused_at, step.paused_until)
            AND step.run_when <> 'failed' AND step.last_run_date > now();
END $$;

-- Upstreams with no tick to come, whose steps go on skipping their own: those past their last_run_date, and
-- those with no ticks at all that have never run. After such a first run, a skipped tick means only
-- that there is nothing new.
CREATE OR REPLACE FUNCTION cicada_find_idle_upstreams() RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT min(upstream_id) FROM schedule_dependencies) IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
        WITH idle AS MATERIALIZED (
            SELECT schedule_id, CASE WHEN last_run_date < now() THEN last_run_date END AS ended_at
            FROM schedules s CROSS JOIN lower(btrim(interval_mask)) AS mask
            WHERE schedule_id IN (SELECT upstream_id FROM schedule_dependencies)
                -- The rule above has the other disabled ones.
                AND (is_enabled <> 0 OR mask = '@manual' AND run_after IS NULL)
                AND (last_run_date < now() OR mask IN ('@manual', '@reboot') AND run_after IS NULL AND NOT EXISTS (
                    SELECT FROM schedule_log WHERE schedule_id = s.schedule_id
                    UNION ALL SELECT FROM schedule_log_historical WHERE schedule_id = s.schedule_id
                    OFFSET 0
                ))
        )
        SELECT 'upstream_idle', idle.schedule_id::text, 'held_back', step.schedule_id, step.server_id,
            NULL::varchar, NULL::timestamptz,
            coalesce('Its ticks ended at ' || cicada_in_utc(ended_at), 'It has never run'),
            jsonb_build_object('has_ended', ended_at IS NOT NULL)
        FROM idle CROSS JOIN LATERAL cicada_steps_held_back(idle.schedule_id, NULL) AS below (id)
        JOIN schedules step ON step.schedule_id = below.id
        WHERE step.run_when <> 'failed' AND step.last_run_date > now()
            AND NOT cicada_is_paused(step.paused_at, step.paused_until)
            AND EXISTS (
                SELECT FROM step_ticks
                WHERE schedule_id = below.id AND verdict = 'upstream_skipped' AND tick > coalesce(ended_at, '-infinity')
            );
END $$;

-- The steps below a schedule, however far down, that wait for their upstreams or were skipped for
-- them: at their latest tick, or at any from `from_tick` on.
CREATE OR REPLACE FUNCTION cicada_steps_held_back(upstream varchar, from_tick timestamptz)
RETURNS SETOF varchar LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        WITH RECURSIVE below (id) AS (
            SELECT upstream
            UNION
            SELECT step.schedule_id FROM below CROSS JOIN LATERAL (
                SELECT s.schedule_id FROM schedule_dependencies d JOIN schedules s USING (schedule_id)
                CROSS JOIN LATERAL (
                    SELECT max(tick) AS tick FROM step_ticks WHERE schedule_id = d.schedule_id
                ) latest
                WHERE d.upstream_id = below.id AND s.is_enabled <> 0 AND CASE
                    WHEN latest.tick IS NULL THEN s.run_when = 'succeeded' AND from_tick IS NULL
                    ELSE EXISTS (
                        SELECT FROM step_ticks
                        WHERE schedule_id = d.schedule_id AND tick >= coalesce(from_tick, latest.tick)
                            AND (look_at IS NOT NULL AND from_tick IS NULL
                                OR verdict IN ('upstream_failed', 'upstream_skipped'))
                    )
                END
                OFFSET 0
            ) step
        )
        SELECT id FROM below WHERE id <> upstream;
END $$;

-- Calendars that end within 60 days, or have ended, while enabled schedules need them for longer.

CREATE OR REPLACE FUNCTION cicada_find_ending_calendars(most integer) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    ending record;
BEGIN
    FOR ending IN SELECT name, last_day, definition FROM calendars WHERE last_day < current_date + 60 LOOP
        RETURN QUERY
            SELECT 'calendar_ending', ending.name, 'calendar_ending', schedule_id, server_id, NULL::varchar,
                NULL::timestamptz, format('Its last day is %s', to_char(ending.last_day, 'YYYY-MM-DD')),
                jsonb_build_object('is_extended', ending.definition ?| '{country, market}' AND NOT ending.definition ? 'until')
            FROM schedules s
            -- Wherever the schedule is, its calendar's last day has ended by then.
            WHERE calendar = ending.name AND is_enabled <> 0
                AND last_run_date > (ending.last_day + interval '36 hours') AT TIME ZONE 'UTC'
            LIMIT most;
    END LOOP;
END $$;

-- Only a web server takes pings, and notices those that don't come. Without one, silence would pass for health.

CREATE OR REPLACE FUNCTION cicada_find_no_web_server(most integer) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT min(schedule_id) FROM ping_keys) IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT 'no_web_server', 'The fleet', 'stranded', schedule_id, NULL::integer, NULL::varchar,
            nullif(done_at, '-infinity'), NULL, NULL::jsonb
        FROM web_chores, ping_keys JOIN schedule_cursors c USING (schedule_id)
        WHERE greatest(done_at, c.ticks_from) < now() - cicada_silence() AND c.ticks_from IS NOT NULL AND slot = 0
        LIMIT most;
END $$;

-- A rewind is a trouble during its hold. It stays one for an hour, since people have edits to repeat, unless
-- nodes have vouched that nothing was lost and no tick is uncertain.

CREATE OR REPLACE FUNCTION cicada_rewind_in_words(rewind rewinds) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    unknown text[] := ARRAY(
        SELECT coalesce(cicada_node_name(server_id), 'server ' || server_id)
        FROM cicada_unknown_nodes(rewind) ORDER BY 1
    );
    names text := array_to_string(unknown[1:5], ', ')
        || CASE WHEN cardinality(unknown) > 5 THEN format(' and %s more', cardinality(unknown) - 5) ELSE '' END;
    ticks bigint := (
        SELECT sum(tick_count) FROM skipped_ticks WHERE reason = 'uncertain' AND skip_id > rewind.last_skip_id
    );
BEGIN
    RETURN concat_ws(
        '. ',
        CASE WHEN rewind.lost_until IS NULL
            THEN format('Any commits after %s are lost', cicada_in_utc(rewind.went_back_to))
            -- Nodes know only their own last commits. A person's edit may have come after those.
            ELSE format(
                'It lost %s to at least %s', cicada_in_utc(rewind.went_back_to), cicada_in_utc(rewind.lost_until)
            )
        END || ', and edits and pauses made in that span are gone',
        format('Nodes have put back %s %s', rewind.recovered_runs, CASE rewind.recovered_runs WHEN 1 THEN 'run' ELSE 'runs' END),
        CASE WHEN rewind.ended_at IS NULL
            THEN 'Starts wait for their reports, until ' || cicada_in_utc(rewind.held_until)
            WHEN unknown <> '{}' THEN format('What %s may have run is uncertain', names)
        END,
        CASE WHEN rewind.ended_at IS NOT NULL AND (SELECT min(task_type) FROM schedule_cursors) IS NOT NULL
            THEN 'Past ticks of tasks are uncertain'
        END,
        CASE WHEN (SELECT min(schedule_id) FROM ping_keys) IS NOT NULL
            THEN 'Pings from that span are gone, so their ticks are uncertain'
        END,
        ticks || CASE ticks WHEN 1 THEN ' tick is' ELSE ' ticks are' END || ' skipped as uncertain'
    );
END $$;

-- Whether the database is one that the fleet works from. A copy that is restored for testing has been reached
-- by no node that it knew before. Workers can't be told apart, so any of them counts, as does any web server
-- that waits for pings.
CREATE OR REPLACE FUNCTION cicada_is_in_service(rewind rewinds) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN rewind.lost_until IS NOT NULL
        OR EXISTS (SELECT FROM rewind_nodes WHERE has_reported AND mark > 0)
        OR EXISTS (SELECT FROM workers WHERE last_seen >= rewind.noticed_at)
        OR EXISTS (SELECT FROM web_chores WHERE done_at >= rewind.noticed_at)
            AND (SELECT min(schedule_id) FROM ping_keys) IS NOT NULL;
END $$;

-- The alert waits for the end of the hold, so that it has the whole story. A copy sends none.
CREATE OR REPLACE FUNCTION cicada_find_rewind(is_for_alert boolean) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    latest rewinds;
    is_harmless boolean;
BEGIN
    SELECT * INTO latest FROM rewinds ORDER BY rewind_id DESC LIMIT 1;
    IF NOT FOUND OR latest.ended_at < now() - interval '1 hour' THEN
        RETURN;
    ELSIF is_for_alert AND (latest.ended_at IS NULL OR NOT cicada_is_in_service(latest)) THEN
        RETURN;
    END IF;
    is_harmless := latest.ended_at IS NOT NULL AND latest.lost_until IS NULL
        AND EXISTS (SELECT FROM rewind_nodes WHERE mark > 0 AND unknown_until IS NULL)
        AND NOT EXISTS (SELECT FROM skipped_ticks WHERE reason = 'uncertain' AND skip_id > latest.last_skip_id);
    IF is_harmless THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT 'database_went_back', 'the database', 'uncertain', schedule_id, server_id, NULL::varchar,
            latest.noticed_at, NULL, jsonb_build_object(
                'first_tick', first_tick, 'last_tick', last_tick, 'is_partly_run', ran.ticks > 0,
                'is_external', schedule_id IN (SELECT schedule_id FROM ping_keys)
            )
        FROM skipped_ticks skip, LATERAL (
            SELECT count(DISTINCT l.scheduled_for) FROM schedule_log l
            WHERE l.schedule_id = skip.schedule_id AND skip.slot IN (0, l.server_id)
                AND l.scheduled_for BETWEEN skip.first_tick AND skip.last_tick
        ) ran (ticks)
        WHERE reason = 'uncertain' AND skip_id > latest.last_skip_id AND NOT is_for_alert
            AND ran.ticks < skip.tick_count;
    RETURN QUERY
        SELECT 'database_went_back', 'the database', NULL, NULL::varchar, NULL::integer, NULL::varchar,
            latest.noticed_at, cicada_rewind_in_words(latest), NULL::jsonb;
END $$;

-- The one list of troubles, from which `status`, the pages, the API, the metrics and the alerts all read.

-- The channels in use whose last delivery failed. The other channels can still tell of that.
CREATE OR REPLACE FUNCTION cicada_find_broken_channels() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT 'broken_channel', 'alert channel ' || label, NULL, NULL::varchar, NULL::integer, NULL::varchar,
            NULL::timestamptz, NULL, NULL::jsonb
        FROM alert_channels WHERE problem IS NOT NULL AND seen_at > now() - interval '3 min';
END $$;

-- The findings that no trigger signals. Their cost grows with the places and the active runs, and not
-- with the schedules or their history.
CREATE OR REPLACE FUNCTION cicada_watched_findings(most integer) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT * FROM cicada_find_unfit_nodes(most)
        UNION ALL SELECT * FROM cicada_find_deserted_pools(most)
        UNION ALL SELECT * FROM cicada_find_unserved_tasks(most)
        UNION ALL SELECT * FROM cicada_find_rewind(is_for_alert => most IS NOT NULL)
        UNION ALL SELECT * FROM cicada_find_no_web_server(most)
        UNION ALL SELECT * FROM cicada_find_moves()
        UNION ALL SELECT * FROM cicada_find_overdue(most)
        UNION ALL SELECT * FROM cicada_find_stuck_runs()
        UNION ALL SELECT * FROM cicada_find_ending_calendars(most)
        UNION ALL SELECT * FROM cicada_find_replaced_runs()
        UNION ALL SELECT * FROM cicada_find_disabled_upstreams()
        UNION ALL SELECT * FROM cicada_find_idle_upstreams()
        -- For the list, `findings.py` reads these together with the channels of its own config.
        UNION ALL SELECT * FROM cicada_find_broken_channels() WHERE most IS NOT NULL;
END $$;

-- All that SQL can find. `operations/health/troubles/findings.py` adds what needs a mask or a command
-- to be read.
CREATE OR REPLACE FUNCTION cicada_findings() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT * FROM cicada_watched_findings(NULL)
        UNION ALL SELECT * FROM cicada_find_no_sender()
        UNION ALL SELECT * FROM cicada_find_failures()
        UNION ALL SELECT * FROM cicada_find_missed_ticks();
END $$;

-- Triggers that leave a signal for each event that may be worth an alert. `states.sql` reads them.

CREATE OR REPLACE FUNCTION cicada_signal_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF cicada_is_one_off(NEW.schedule_id) THEN
        -- No later success could end its alert. Whoever asked gets the result, and its roll goes on.
        PERFORM cicada_tend_requests(NEW.schedule_id) WHERE TG_OP = 'UPDATE';
        RETURN NULL;
    ELSIF NEW.status = 'succeeded' THEN
        IF NOT EXISTS (
            SELECT FROM alert_states WHERE schedule_id = NEW.schedule_id AND recovered_at IS NULL
        ) AND NOT EXISTS (SELECT FROM alert_signals WHERE schedule_id = NEW.schedule_id)
            AND NOT EXISTS (SELECT FROM gaps WHERE schedule_id = NEW.schedule_id AND dismissed_at IS NULL)
        THEN
            RETURN NULL;
        END IF;
        PERFORM cicada_close_gap(NEW.schedule_id, NEW.server_id, NEW.scheduled_for);
    ELSIF cicada_is_known(cicada_next_attempt_id(NEW.schedule_log_id)) THEN
        RETURN NULL;  -- Only the last attempt counts. After a rewind, that may have been reported first.
    ELSIF cicada_is_wises(NEW) THEN
        RETURN NULL;  -- Wise's agent tells of its own failures.
    ELSIF cicada_is_failure(NEW.status) THEN
        PERFORM cicada_note_gap(NEW.schedule_log_id, NEW.schedule_id, NEW.server_id, NEW.scheduled_for, false);
    END IF;
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    VALUES (
        NEW.schedule_id, NEW.status, NEW.server_id, NEW.schedule_log_id, NEW.returncode,
        NEW.error_detail
    );
    RETURN NULL;
END $$;

CREATE TRIGGER signal_end AFTER UPDATE ON schedule_log FOR EACH ROW
    WHEN (
        -- `cicada_signal_withdrawn_retry` tells of a waiting attempt that becomes a failure.
        OLD.status NOT IN (NEW.status, 'waiting') AND NEW.end_time > now() - interval '7 days' AND (
            NEW.status IN ('succeeded', 'failed', 'timed_out', 'lost')
            -- An abort that a person asked for, and not one by overlap=replace.
            OR NEW.status = 'aborted' AND NEW.error_detail = 'Cicada abort_running'
        )
    )
    EXECUTE FUNCTION cicada_signal_run();
-- History that is loaded in bulk is not news.
CREATE TRIGGER signal_entry AFTER INSERT ON schedule_log FOR EACH ROW
    WHEN (
        NEW.status IN ('succeeded', 'failed', 'timed_out', 'lost')
        AND NEW.end_time > now() - interval '1 day'
    )
    EXECUTE FUNCTION cicada_signal_run();

-- A retry that is withdrawn makes the attempt before it the last.
CREATE OR REPLACE FUNCTION cicada_signal_withdrawn_retry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_note_gap(schedule_log_id, schedule_id, server_id, scheduled_for, cicada_is_backfill(OLD))
    FROM schedule_log
    WHERE schedule_id = OLD.schedule_id AND scheduled_for = OLD.scheduled_for
        AND cicada_next_attempt_id(schedule_log_id) = OLD.run_id AND cicada_is_failure(status);
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    SELECT schedule_id, status, server_id, schedule_log_id, returncode, error_detail
    FROM (
        -- If the schedule has run since, the newer result stands and there is no signal.
        SELECT * FROM schedule_log
        WHERE schedule_id = OLD.schedule_id AND OLD.slot IN (0, server_id)
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    ) latest
    WHERE cicada_next_attempt_id(schedule_log_id) = OLD.run_id AND status IN ('failed', 'timed_out')
        AND EXISTS (SELECT FROM schedules WHERE schedule_id = OLD.schedule_id);
    RETURN NULL;
END $$;

CREATE TRIGGER signal_withdrawn_retry AFTER DELETE ON active_runs FOR EACH ROW
    WHEN (OLD.started_at IS NULL AND OLD.retries_used > 0)
    EXECUTE FUNCTION cicada_signal_withdrawn_retry();

CREATE OR REPLACE FUNCTION cicada_signal_skip() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, last_tick, detail)
    VALUES (NEW.schedule_id, 'missed', NEW.server_id, NEW.last_tick, cicada_missed_in_words(NEW));
    RETURN NULL;
END $$;

CREATE TRIGGER signal_skip AFTER INSERT OR UPDATE OF tick_count ON skipped_ticks FOR EACH ROW
    WHEN (cicada_is_missed(NEW.reason)) EXECUTE FUNCTION cicada_signal_skip();

CREATE OR REPLACE FUNCTION cicada_signal_problem() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, detail)
    SELECT NEW.schedule_id, CASE WHEN NEW.problem IS NULL THEN 'valid' ELSE 'invalid' END,
        NEW.server_id, NEW.problem
    FROM schedules WHERE schedule_id = NEW.schedule_id AND (is_enabled <> 0 OR NEW.problem IS NULL);
    RETURN NULL;
END $$;

CREATE TRIGGER signal_problem AFTER UPDATE OF problem ON schedule_cursors FOR EACH ROW
    WHEN (
        NEW.problem IS DISTINCT FROM OLD.problem
        OR NEW.problem IS NOT NULL AND OLD.due_at = cicada_edited_mark()
    )
    EXECUTE FUNCTION cicada_signal_problem();

-- From signals to troubles and recoveries, and what is to be said of each.

-- Takes the lock on alerts if it is free. Its holder may change states and add to the outbox, until
-- its transaction ends.
CREATE OR REPLACE FUNCTION cicada_holds_alerts() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_try_advisory_xact_lock(hashtext('cicada alerts'), 0)
$$;

CREATE OR REPLACE FUNCTION cicada_muted_until(state alert_states) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT max(muted_until) FROM alert_mutes m
        WHERE muted_until > now() AND (m.team IS NULL OR cicada_concerns_only(state, m.team))
            AND (m.server_id IS NULL OR m.server_id = state.server_id)
            -- A node's trouble is more than that of its schedules, so their mutes don't cover it.
            AND (m.schedule_ids IS NULL OR state.schedule_id = ANY (m.schedule_ids)
                OR state.name IS NOT NULL AND state.schedule_ids <> '{}' AND state.schedule_ids <@ m.schedule_ids)
            AND (m.tags IS NULL OR (
                SELECT bool_and((m.tags <@ tags) IS TRUE) FROM schedules
                WHERE schedule_id = ANY (
                    CASE WHEN state.name IS NULL THEN ARRAY[state.schedule_id] ELSE state.schedule_ids::varchar[] END
                )
            ))
    );
END $$;

-- Tells this database from every other, and from a restored copy, which has the same fleet_id. A
-- standby that is promoted keeps it.
CREATE OR REPLACE FUNCTION cicada_database_mark() RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    server bigint;
BEGIN
    IF has_function_privilege('pg_control_system()', 'EXECUTE') THEN
        server := (pg_control_system()).system_identifier;
    END IF;
    RETURN (
        SELECT left(encode(sha256(concat_ws(' ', fleet_id, server, tableoid)::bytea), 'hex'), 16)
        FROM cicada_schema
    );
END $$;

-- Adds an alert about this state to the outbox. A pager keeps one incident for each subject,
-- whichever fleet sent it, so the subject includes the database's mark.
CREATE OR REPLACE FUNCTION cicada_post_alert(state alert_states, in_phase text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    this_subject text := concat_ws(
        ' ',
        CASE WHEN state.has_bare_subject_in IS DISTINCT FROM 'alert_states'::regclass::oid
            THEN cicada_database_mark()
        END,
        state.topic, state.slot, state.schedule_id
    );
    -- The channels that heard of a trouble also hear of its end, even if its schedules have moved since.
    concerned text[] := coalesce(state.schedule_ids, ARRAY[state.schedule_id::text]);
BEGIN
    INSERT INTO alerts (
        phase, event, causes, subject, schedule_id, server_id, hostname, run_id, returncode, detail,
        since, times, name, teams, schedule_ids, tags
    ) VALUES (
        in_phase, state.event, state.causes, this_subject, nullif(state.schedule_id, ''),
        state.server_id, cicada_node_name(state.server_id),
        state.run_id, state.returncode, left(state.detail, 1000), state.since, state.times,
        state.name, cicada_teams_concerned(state), concerned,
        ARRAY(
            SELECT DISTINCT tag FROM schedules s, unnest(s.tags) AS tag
            WHERE s.schedule_id = ANY (concerned::varchar[]) AND tag IS NOT NULL
        )
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_reminder_gap(tellings integer) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$
    SELECT interval '1 hour' * CASE tellings WHEN 1 THEN 1 WHEN 2 THEN 4 ELSE 12 END
$$;

-- Posts the alert that a state is due for. If the state is muted, that is put off until the mute
-- ends.
CREATE OR REPLACE FUNCTION cicada_tell(state alert_states) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    mute_end timestamptz := cicada_muted_until(state);
BEGIN
    IF mute_end IS NOT NULL THEN
        UPDATE alert_states SET tell_at = mute_end
        WHERE (schedule_id, slot, topic) = (state.schedule_id, state.slot, state.topic);
        RETURN;
    END IF;
    PERFORM cicada_post_alert(state, CASE
        WHEN state.recovered_at IS NOT NULL THEN 'recovered'
        WHEN state.tellings = 0 THEN 'raised'
        ELSE 'reminder'
    END);
    UPDATE alert_states SET
        tellings = tellings + 1, told_at = now(), is_closed = recovered_at IS NOT NULL,
        -- A failure or a missed tick gets a reminder only by happening again. The rest go on by themselves.
        tell_at = CASE WHEN recovered_at IS NULL AND (topic NOT IN ('run', 'missed') OR event = 'gap')
            THEN now() + cicada_reminder_gap(tellings + 1)
        END
    WHERE (schedule_id, slot, topic) = (state.schedule_id, state.slot, state.topic);
END $$;

-- `about` is the state's topic. All that goes wrong under one topic is one incident.
CREATE OR REPLACE FUNCTION cicada_note_trouble(
    schedule varchar, in_slot integer, about text, what text, node integer, why text,
    run varchar DEFAULT NULL, code integer DEFAULT NULL, also text[] DEFAULT '{}',
    its_name text DEFAULT NULL, affected text[] DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cause text := concat_ws(':', what, code);
    state alert_states;
    is_new_cause boolean;
BEGIN
    DELETE FROM alert_states
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about) AND is_closed
    RETURNING * INTO state;
    INSERT INTO alert_states (schedule_id, slot, topic, event, causes, relapses)
    VALUES (schedule, in_slot, about, what, also, coalesce(state.relapses + 1, 0))
    ON CONFLICT DO NOTHING;
    SELECT cause <> ALL (causes) AND cardinality(causes) < 300 INTO is_new_cause
    FROM alert_states WHERE (schedule_id, slot, topic) = (schedule, in_slot, about);
    UPDATE alert_states SET
        event = what, server_id = node, run_id = run, returncode = code, detail = why,
        name = its_name, schedule_ids = affected,
        causes = CASE WHEN is_new_cause THEN causes || cause ELSE causes END,
        times = times + 1, recovered_at = NULL,
        tell_at = coalesce(told_at + cicada_reminder_gap(tellings), now())
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about)
    RETURNING * INTO state;
    IF state.tell_at <= now() THEN
        PERFORM cicada_tell(state);
    ELSIF is_new_cause AND cicada_muted_until(state) IS NULL THEN
        -- This is for the channels whose filters matched none of the earlier causes.
        PERFORM cicada_post_alert(state, 'changed');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cicada_note_recovery(
    schedule varchar, in_slot integer, about text, why text DEFAULT NULL, run varchar DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    state alert_states;
BEGIN
    UPDATE alert_states SET
        recovered_at = now(), detail = why, run_id = coalesce(run, run_id), returncode = NULL,
        -- A schedule that keeps failing again must stay well for a while before its recovery is
        -- told, or it would alert without end.
        tell_at = now() + CASE WHEN relapses >= 2 THEN interval '10 min' ELSE '0' END,
        -- Nobody was told of a trouble that began and ended within a mute.
        is_closed = tellings = 0
    WHERE (schedule_id, slot, topic) = (schedule, in_slot, about) AND recovered_at IS NULL
    RETURNING * INTO state;
    IF state.is_closed THEN
        UPDATE alert_states SET tell_at = NULL, told_at = now()
        WHERE (schedule_id, slot, topic) = (schedule, in_slot, about);
    ELSIF state.tell_at <= now() THEN
        PERFORM cicada_tell(state);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cicada_is_open(schedule varchar, in_slot integer, about text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM alert_states WHERE (schedule_id, slot, topic) = (schedule, in_slot, about) AND recovered_at IS NULL
    );
END $$;

-- Whether the alert about a node, a pool or a type of task stands for these lost runs or missed ticks.
CREATE OR REPLACE FUNCTION cicada_is_explained(signal alert_signals) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    its record;
    place text;
BEGIN
    IF signal.server_id IS NOT NULL THEN
        -- The alert is raised at once, as the node may be back before the watch next looks.
        PERFORM cicada_look_for_troubles() FROM unfit_servers
        WHERE server_id = signal.server_id AND kind = 'node_silent' AND NOT cicada_is_open('', server_id, kind);
        RETURN EXISTS (
            SELECT FROM alert_states WHERE (schedule_id, slot, topic) = ('', signal.server_id, 'node_silent')
                AND (recovered_at IS NULL OR recovered_at >= signal.last_tick)
        );
    ELSIF signal.event = 'lost' THEN
        RETURN false;
    END IF;
    SELECT pool, task_type INTO its FROM schedule_cursors WHERE schedule_id = signal.schedule_id AND slot = 0;
    place := cicada_place_name(NULL, its.pool, its.task_type);
    -- A worker is given time to restart, but not once that has cost a tick.
    UPDATE pending_alerts SET raise_at = now() WHERE topic = 'no_worker ' || place AND raise_at > now();
    IF FOUND THEN
        PERFORM cicada_look_for_troubles();
    END IF;
    RETURN cicada_is_stranded(signal.schedule_id, NULL, its.pool, its.task_type) OR EXISTS (
        SELECT FROM alert_states a
        WHERE schedule_id = '' AND (recovered_at IS NULL OR recovered_at >= signal.last_tick) AND (
            topic IN ('no_live_node ' || place, 'no_worker ' || place)
            OR topic = 'node_silent' AND (SELECT cicada_pool_tags(tags, teams) FROM servers WHERE server_id = a.slot) @> its.pool
        )
    );
END $$;

-- A success or a dismissal ends a schedule's failures, unless gaps are left. The incident then stays
-- open, and its reminders tell of those.
CREATE OR REPLACE FUNCTION cicada_note_end_of_failures(schedule varchar, in_slot integer, why text, run varchar)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    gap record;
BEGIN
    SELECT run_id, server_id, tick INTO gap FROM open_gaps
    WHERE schedule_id = schedule AND slot = in_slot ORDER BY tick LIMIT 1;
    IF NOT FOUND THEN
        PERFORM cicada_note_recovery(schedule, in_slot, 'run', why, run);
    ELSIF NOT EXISTS (
        SELECT FROM alert_states WHERE (schedule_id, slot, topic) = (schedule, in_slot, 'run')
            AND event = 'gap' AND run_id = gap.run_id AND recovered_at IS NULL
    ) THEN
        PERFORM cicada_note_trouble(
            schedule, in_slot, 'run', 'gap', gap.server_id,
            'The oldest tick that has yet to succeed is that of ' || cicada_in_utc(gap.tick),
            gap.run_id, (SELECT returncode FROM schedule_log WHERE schedule_log_id = gap.run_id)
        );
    END IF;
END $$;

-- An abort is no trouble that lasts, so it has no stored state, no reminder and no recovery.
CREATE OR REPLACE FUNCTION cicada_note_abort(signal alert_signals) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    state alert_states;
BEGIN
    SELECT signal.schedule_id, signal.server_id, signal.run_id, signal.returncode, 'aborted',
        'aborted', ARRAY[concat_ws(':', 'aborted', signal.returncode)], now(), 1
    INTO state.schedule_id, state.server_id, state.run_id, state.returncode, state.topic,
        state.event, state.causes, state.since, state.times;
    PERFORM cicada_post_alert(state, 'raised') WHERE cicada_muted_until(state) IS NULL;
END $$;

CREATE OR REPLACE FUNCTION cicada_take_signal(signal alert_signals) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id varchar := signal.schedule_id;
    in_slot integer := cicada_slot_on(id, signal.server_id);
BEGIN
    IF signal.event = 'aborted' THEN
        PERFORM cicada_note_abort(signal);
    ELSIF signal.event = 'succeeded' THEN
        PERFORM cicada_note_end_of_failures(id, in_slot, NULL, signal.run_id)
        WHERE CASE WHEN (
            SELECT cicada_is_behind_failure(id, server_id, scheduled_for) FROM schedule_log
            WHERE schedule_log_id = signal.run_id AND scheduled_for < start_time - interval '1 min'
        ) THEN NOT EXISTS (SELECT FROM failing_runs WHERE schedule_id = id AND in_slot IN (0, server_id)) ELSE true END;
        PERFORM cicada_note_recovery(id, in_slot, 'missed', NULL, signal.run_id);
    ELSIF signal.event = 'gap_dismissed' THEN
        PERFORM cicada_note_end_of_failures(id, in_slot, 'It was dismissed', NULL)
        WHERE NOT EXISTS (SELECT FROM failing_runs WHERE schedule_id = id AND in_slot IN (0, server_id));
    ELSIF signal.event = 'missed_dismissed' THEN
        PERFORM cicada_note_recovery(id, in_slot, 'missed', 'It was dismissed');
    ELSIF signal.event = 'valid' THEN
        PERFORM cicada_note_recovery(id, 0, 'invalid');
    ELSIF signal.event = 'invalid' THEN
        PERFORM cicada_note_trouble(id, 0, 'invalid', 'invalid', signal.server_id, signal.detail);
    ELSIF NOT (CASE WHEN signal.event IN ('lost', 'missed') THEN cicada_is_explained(signal) ELSE false END) THEN
        PERFORM cicada_note_trouble(
            id, in_slot, CASE WHEN cicada_is_failure(signal.event) THEN 'run' ELSE signal.event END,
            signal.event, signal.server_id, signal.detail, signal.run_id, signal.returncode
        );
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cicada_has_alert_news() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT min(signal_id) FROM alert_signals) IS NOT NULL
        OR EXISTS (SELECT FROM alert_states WHERE tell_at <= now());
END $$;

-- Turns signals into states, and posts the alerts that are due. It does a bounded amount of work,
-- since the agent that calls it has jobs to start.
CREATE OR REPLACE FUNCTION cicada_take_alert_news() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    signal alert_signals;
    state alert_states;
BEGIN
    IF NOT cicada_has_alert_news() THEN
        RETURN;
    ELSIF NOT cicada_holds_alerts() THEN
        RETURN;
    END IF;
    FOR signal IN SELECT * FROM alert_signals ORDER BY signal_id LIMIT 300 LOOP
        DELETE FROM alert_signals WHERE signal_id = signal.signal_id;
        PERFORM cicada_take_signal(signal);
    END LOOP;
    FOR state IN SELECT * FROM alert_states WHERE tell_at <= now() ORDER BY tell_at LIMIT 300 LOOP
        PERFORM cicada_tell(state);
    END LOOP;
END $$;

-- The fleet's watch for the troubles that leave no signal. It has no rules of its own for what is
-- wrong: it raises an alert for what `cicada_watched_findings` lists, and ends it when that no longer does.

-- The troubles of these findings, each under the key of its alert's state.
CREATE OR REPLACE FUNCTION cicada_troubles_to_tell(findings finding[]) RETURNS TABLE (
    schedule_id varchar, slot integer, topic text, event text, raise_at timestamptz, server_id integer,
    run_id varchar, detail text, also text[], name text, schedule_ids text[]
) LANGUAGE sql STABLE AS $$
    SELECT state.*, k.event, coalesce(min(f.since), now()) + k.alert_after,
        CASE WHEN k.subject_is <> 'schedule' AND count(DISTINCT f.server_id) = 1 THEN min(f.server_id) END,
        min(f.run_id) FILTER (WHERE f.effect = 'slow'),
        (array_agg(f.detail ORDER BY f.effect IS NOT NULL, f.since) FILTER (WHERE f.detail IS NOT NULL))[1]
            || coalesce(
                '. Its lost runs include '
                    || array_to_string((array_agg(DISTINCT f.schedule_id) FILTER (WHERE f.effect = 'lost'))[1:10], ', '),
                ''
            ),
        k.also || CASE WHEN bool_or(f.effect = 'lost') THEN '{lost}' ELSE '{}' END::text[],
        min(f.subject) FILTER (WHERE k.subject_is = 'name'),
        array_remove(array_agg(DISTINCT f.schedule_id::text), NULL)
    FROM unnest(findings) f JOIN trouble_kinds k USING (kind)
    LEFT JOIN LATERAL (
        SELECT schedule_id, slot FROM active_runs WHERE k.subject_is = 'run' AND run_id = f.subject OFFSET 0
    ) run ON true
    CROSS JOIN LATERAL (
        SELECT CASE k.subject_is WHEN 'schedule' THEN f.subject ELSE coalesce(run.schedule_id, '') END::varchar,
            CASE k.subject_is WHEN 'node' THEN f.subject::integer ELSE coalesce(run.slot, 0) END,
            CASE k.subject_is WHEN 'name' THEN f.kind || ' ' || f.subject ELSE f.kind END
    ) state (schedule_id, slot, topic)
    GROUP BY state.schedule_id, state.slot, state.topic, k.event, k.alert_after, k.also, k.subject_is
$$;

-- Raises the alerts of the troubles that have lasted long enough, and notes when the others will have.
CREATE OR REPLACE FUNCTION cicada_raise_alerts() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    trouble record;
BEGIN
    FOR trouble IN
        SELECT t.*, least(t.raise_at, p.raise_at) AS due_at
        FROM cicada_troubles_to_tell(ARRAY(SELECT f FROM cicada_watched_findings(1000000) f)) t
        LEFT JOIN pending_alerts p USING (schedule_id, slot, topic)
        WHERE NOT cicada_is_open(t.schedule_id, t.slot, t.topic)
            AND (p.raise_at IS NULL OR least(t.raise_at, p.raise_at) <= now())
        ORDER BY due_at, t.slot LIMIT 300
    LOOP
        IF trouble.due_at > now() THEN
            INSERT INTO pending_alerts VALUES (trouble.schedule_id, trouble.slot, trouble.topic, trouble.due_at);
            CONTINUE;
        END IF;
        DELETE FROM pending_alerts
        WHERE (schedule_id, slot, topic) = (trouble.schedule_id, trouble.slot, trouble.topic);
        PERFORM cicada_note_trouble(
            trouble.schedule_id, trouble.slot, trouble.topic, trouble.event, trouble.server_id, trouble.detail,
            trouble.run_id, NULL, trouble.also, trouble.name, trouble.schedule_ids
        );
    END LOOP;
END $$;

-- The alert about a silent node stands for the runs that were lost there. As it ends, those that are
-- still troubles need alerts of their own, or the last word on them would be the node's recovery.
CREATE OR REPLACE FUNCTION cicada_signal_lasting_losses(node integer, silent_since timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_signals (schedule_id, event, server_id, run_id, returncode, detail)
    SELECT schedule_id, status, server_id, schedule_log_id, returncode, error_detail
    FROM (
        SELECT * FROM schedule_log
        WHERE status = 'lost' AND server_id = node AND end_time > silent_since - cicada_silence() OFFSET 0
    ) l
    WHERE cicada_is_unmended(schedule_log_id, schedule_id) AND NOT cicada_is_one_off(schedule_id)
        AND NOT cicada_is_open(schedule_id, cicada_slot_on(schedule_id, node), 'run')
        AND NOT EXISTS (SELECT FROM active_runs WHERE run_id = cicada_next_attempt_id(schedule_log_id))
        -- A node that is back is about to say what became of a run that still has its slot.
        AND NOT EXISTS (SELECT FROM active_runs JOIN live_servers USING (server_id) WHERE run_id = schedule_log_id);
END $$;

-- A sample of each trouble shows which there are. All that they affect is read only when there is a
-- new one to tell of, so a trouble that lasts costs the watch little, however large it is.
CREATE OR REPLACE FUNCTION cicada_look_for_troubles() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sample finding[];
    seen pending_alerts[];
BEGIN
    -- After an outage, every node gets a whole pass of cron to report.
    IF (SELECT now() <= outage_ended_at + interval '75 s' FROM fleet_watch WHERE is_only_row) THEN
        RETURN;
    END IF;
    sample := ARRAY(SELECT f FROM cicada_watched_findings(1) f WHERE kind IS NOT NULL);
    IF sample <> '{}' THEN
        seen := ARRAY(SELECT (schedule_id, slot, topic, raise_at)::pending_alerts FROM cicada_troubles_to_tell(sample));
    ELSIF NOT EXISTS (SELECT FROM alert_states) AND NOT EXISTS (SELECT FROM pending_alerts) THEN
        RETURN;
    END IF;

    DELETE FROM pending_alerts WHERE (schedule_id, slot, topic) NOT IN (SELECT schedule_id, slot, topic FROM unnest(seen));
    PERFORM cicada_signal_lasting_losses(slot, since) FROM alert_states
    WHERE topic = 'node_silent' AND recovered_at IS NULL
        AND slot NOT IN (SELECT slot FROM unnest(seen) WHERE topic = 'node_silent');
    PERFORM cicada_note_recovery(schedule_id, slot, topic, CASE
        WHEN topic = 'slow' AND EXISTS (
            SELECT FROM active_runs r WHERE r.schedule_id = ended.schedule_id AND run_id IN (SELECT cicada_lost_runs())
        ) THEN 'It was lost'
        WHEN topic <> 'node_silent' THEN NULL
        WHEN (SELECT is_enabled = 1 FROM servers WHERE server_id = slot) THEN 'It has had a pass again'
        ELSE 'It was disabled or deleted'
    END)
    FROM (
        SELECT schedule_id, slot, topic FROM alert_states
        WHERE recovered_at IS NULL AND split_part(topic, ' ', 1) IN (SELECT kind FROM trouble_kinds)
        EXCEPT SELECT schedule_id, slot, topic FROM unnest(seen)
    ) ended;
    PERFORM cicada_raise_alerts() WHERE EXISTS (
        SELECT FROM unnest(seen) t LEFT JOIN pending_alerts p USING (schedule_id, slot, topic)
        WHERE (p.raise_at IS NULL OR least(t.raise_at, p.raise_at) <= now())
            AND NOT cicada_is_open(schedule_id, slot, topic)
    );
END $$;

-- Ends the alerts of schedules for which no signal will come.
CREATE OR REPLACE FUNCTION cicada_close_withdrawn_alerts() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_note_recovery(
        a.schedule_id, a.slot, a.topic,
        CASE WHEN s.is_enabled IS NULL THEN 'It was deleted' WHEN s.is_enabled = 0 THEN 'It was disabled'
            ELSE 'Its node has left'
        END
    )
    FROM alert_states a LEFT JOIN LATERAL (
        SELECT is_enabled, run_on FROM schedules WHERE schedule_id = a.schedule_id OFFSET 0
    ) s ON true
    WHERE a.recovered_at IS NULL AND a.schedule_id <> '' AND (
        s.is_enabled IS NULL OR s.is_enabled = 0 AND a.topic IN ('invalid', 'missed')
        -- With run_on=all, only that node's success would end it. The wait lets the alert go out first.
        OR s.run_on = 'all' AND a.topic = 'run' AND EXISTS (
            SELECT FROM former_servers WHERE server_id = a.server_id AND left_at < now() - cicada_time_to_vanish()
        )
    );
END $$;

-- Deletes old alerts and their bookkeeping. It runs in fleets with no channel too, so that nothing
-- grows for ever.
CREATE OR REPLACE FUNCTION cicada_tidy_alerts() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sender record;
BEGIN
    DELETE FROM alert_states WHERE is_closed AND told_at < now() - interval '30 min';
    DELETE FROM alerts WHERE alert_id = ANY (ARRAY(
        SELECT alert_id FROM alerts WHERE created_at < now() - interval '7 days'
        LIMIT 10000 FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM alert_mutes WHERE muted_until < now();
    DELETE FROM alert_channels WHERE seen_at < now() - interval '7 days';
    DELETE FROM alert_senders WHERE seen_at < now() - interval '5 min';
    FOR sender IN
        SELECT server_id, place, row_number() OVER (ORDER BY place, server_id) - 1 AS new_place
        FROM alert_senders
    LOOP
        CONTINUE WHEN sender.place = sender.new_place;
        UPDATE alert_senders SET place = sender.new_place WHERE server_id = sender.server_id;
    END LOOP;
END $$;

-- Whoever has the fleet's watch does this too, with or without channels of its own.
CREATE OR REPLACE FUNCTION cicada_watch_for_alerts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_take_alert_news();
    IF NEW.chores_done_at > OLD.chores_done_at THEN
        PERFORM cicada_tidy_ephemeral();
        IF cicada_holds_alerts() THEN
            PERFORM cicada_close_withdrawn_alerts();
            PERFORM cicada_look_for_troubles();
            PERFORM cicada_tidy_alerts();
        END IF;
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN NULL;  -- Somebody's lock on an alert must not stop the watch on leases.
END $$;

CREATE TRIGGER watch_for_alerts AFTER UPDATE ON fleet_watch
    FOR EACH ROW EXECUTE FUNCTION cicada_watch_for_alerts();

-- Who sends what. Each channel goes through the outbox in order, under one node's lease at a time.

-- Records how a delivery went. It is safe to repeat.
CREATE OR REPLACE FUNCTION cicada_settle_alerts(receipts json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    receipt record;
BEGIN
    FOR receipt IN
        SELECT * FROM json_to_recordset(receipts) AS (
            channel_key text, lease uuid, sent_through bigint, delivered bigint[], problem text,
            wait_seconds double precision, refused bigint[]
        ) ORDER BY channel_key
    LOOP
        UPDATE alert_channels SET sent_through = receipt.sent_through
        WHERE channel_key = receipt.channel_key AND sent_through < receipt.sent_through;
        UPDATE alert_channels SET
            lease = NULL,
            -- A turn in which nothing was tried says nothing about the channel.
            problem = CASE WHEN receipt.problem IS NULL AND receipt.delivered = '{}'
                AND coalesce(receipt.refused, '{}') = '{}'
                AND channel_key NOT LIKE 'ping-%' THEN problem ELSE receipt.problem
            END,
            failures = CASE WHEN receipt.problem IS NULL THEN 0 ELSE failures + 1 END,
            free_at = now() + make_interval(secs => greatest(
                receipt.wait_seconds,
                CASE WHEN receipt.problem IS NOT NULL
                    THEN least(300, 5 * 2 ^ least(failures, 6)) END
            ))
        WHERE channel_key = receipt.channel_key AND lease = receipt.lease;
        UPDATE alerts SET delivered_at = now() WHERE alert_id = ANY (ARRAY(
            SELECT alert_id FROM alerts
            WHERE alert_id = ANY (receipt.delivered) AND delivered_at IS NULL
            FOR UPDATE SKIP LOCKED  -- If it is locked, another channel is marking it.
        ));
        IF receipt.refused <> '{}' THEN
            UPDATE alerts SET refused_by = refused_by || label FROM alert_channels
            WHERE alert_id = ANY (receipt.refused) AND channel_key = receipt.channel_key
                AND label <> ALL (refused_by);
        END IF;
    END LOOP;
END $$;

-- Records which channels are in use, and which nodes have any. It writes about once a minute.
CREATE OR REPLACE FUNCTION cicada_offer_channels(node integer, keys text[], labels text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO alert_channels (channel_key, label)
    SELECT key, name FROM unnest(keys, labels) AS given (key, name)
    WHERE NOT EXISTS (SELECT FROM alert_channels WHERE channel_key = key) ORDER BY key
    ON CONFLICT DO NOTHING;
    UPDATE alert_channels SET seen_at = now() WHERE channel_key = ANY (ARRAY(
        SELECT channel_key FROM alert_channels
        WHERE channel_key = ANY (keys) AND seen_at < now() - interval '50 s' FOR UPDATE SKIP LOCKED
    ));
    IF node IS NULL THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM alert_senders WHERE server_id = node) THEN
        INSERT INTO alert_senders (server_id, place) SELECT node, count(*) FROM alert_senders
        ON CONFLICT DO NOTHING;
    END IF;
    UPDATE alert_senders SET seen_at = now() WHERE server_id = (
        SELECT server_id FROM alert_senders
        WHERE server_id = node AND seen_at < now() - interval '50 s' FOR UPDATE SKIP LOCKED
    );
END $$;

-- A node's turn at sending. It hands in its receipts, and gets a lease on each of its channels that
-- has something to send. `node` is null for a caller that would not send the alert about a database
-- outage. `place` is the node's position among those that would.
CREATE OR REPLACE FUNCTION cicada_alert_turn(
    node integer, keys text[], labels text[], receipts json, may_lease boolean,
    OUT leases json, OUT has_more boolean, OUT place integer, OUT muted_until double precision
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_offer_channels(node, keys, labels);
    PERFORM cicada_settle_alerts(receipts);
    PERFORM cicada_take_alert_news();
    WITH leased AS (
        -- Long enough for a receipt to wait for cron's next pass.
        UPDATE alert_channels SET lease = gen_random_uuid(), free_at = now() + interval '150 s'
        WHERE channel_key = ANY (ARRAY(
            SELECT channel_key FROM alert_channels
            WHERE may_lease AND channel_key = ANY (keys) AND free_at <= now()
                AND (channel_key LIKE 'ping-%' OR sent_through < (SELECT max(alert_id) FROM alerts))
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING channel_key, lease, failures
    )
    SELECT coalesce(json_agg(leased), '[]') INTO leases FROM leased;
    has_more := cicada_has_alert_news();
    place := (SELECT s.place FROM alert_senders s WHERE server_id = node);
    muted_until := (
        SELECT extract(epoch FROM max(m.muted_until)) FROM alert_mutes m
        WHERE num_nonnulls(schedule_ids, tags, team) = 0 AND (server_id IS NULL OR server_id = node)
    );
END $$;

-- Stores what `send_test_alert` found, so that `doctor` and `status` know it too.
CREATE OR REPLACE FUNCTION cicada_note_channel_tests(keys text[], labels text[], problems text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_offer_channels(NULL, keys, labels);
    UPDATE alert_channels SET
        problem = tested.problem,
        free_at = CASE WHEN tested.problem IS NULL AND lease IS NULL THEN now() ELSE free_at END
    FROM unnest(keys, problems) AS tested (key, problem) WHERE channel_key = key;
END $$;

-- Deleting old history, a short batch at a time. It skips whatever is locked, and locks nothing
-- that a claim needs.

-- Whether a run is kept whatever its age: it still has its slot, a step's open tick is paired with
-- it, it is a trouble, or no later run of its schedule has ended.
CREATE OR REPLACE FUNCTION cicada_is_kept(id varchar) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM active_runs WHERE run_id = id) OR EXISTS (
        SELECT FROM schedule_log WHERE schedule_log_id = id AND (
            cicada_is_awaited(schedule_id, scheduled_for)
            OR cicada_is_failure(status) AND cicada_is_unmended(schedule_log_id, schedule_id)
        )
    ) OR EXISTS (
        SELECT FROM schedule_log l WHERE schedule_log_id = id
            AND EXISTS (SELECT FROM schedules WHERE schedule_id = l.schedule_id OFFSET 0)
            AND NOT EXISTS (
                SELECT FROM schedule_log
                WHERE schedule_id = l.schedule_id AND start_time > l.start_time
                    AND end_time IS NOT NULL
                OFFSET 0
            )
    );
END $$;

-- Deletes one batch of one subject, from after `reached`. Returns how far it came, which is
-- `cutoff` when nothing is left.
CREATE OR REPLACE FUNCTION cicada_sweep(subject text, reached timestamptz, cutoff timestamptz)
RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    upto timestamptz := least(cutoff, CASE subject
        -- Few at a time, since a run's output may be a megabyte.
        WHEN 'output' THEN (
            SELECT stored_at FROM run_output WHERE stored_at > reached
            ORDER BY stored_at OFFSET 199 LIMIT 1
        )
        WHEN 'runs' THEN (
            SELECT start_time FROM schedule_log WHERE start_time > reached
            ORDER BY start_time OFFSET 199 LIMIT 1
        )
        WHEN 'archive' THEN (
            SELECT start_time FROM schedule_log_historical WHERE start_time > reached
            ORDER BY start_time OFFSET 199 LIMIT 1
        )
        WHEN 'changes' THEN (
            SELECT changed_at FROM changes WHERE changed_at > reached
            ORDER BY changed_at OFFSET 199 LIMIT 1
        )
        WHEN 'steps' THEN (
            SELECT opened_at FROM step_ticks WHERE opened_at > reached
            ORDER BY opened_at OFFSET 199 LIMIT 1
        )
        WHEN 'skips' THEN (
            SELECT first_tick FROM skipped_ticks WHERE first_tick > reached
            ORDER BY first_tick OFFSET 499 LIMIT 1
        )
    END);
    run_ids varchar[];
    deleted integer;
BEGIN
    IF subject = 'skips' THEN
        DELETE FROM skipped_ticks WHERE skip_id = ANY (ARRAY(
            SELECT skip_id FROM skipped_ticks
            WHERE first_tick > reached AND first_tick <= upto AND last_tick < cutoff
            LIMIT 500 FOR UPDATE SKIP LOCKED
        ));
        GET DIAGNOSTICS deleted = ROW_COUNT;
        IF deleted = 500 THEN
            RETURN reached;  -- After an outage, a whole fleet's ranges begin at one tick.
        END IF;
    ELSIF subject = 'steps' THEN
        DELETE FROM step_ticks WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM step_ticks
            WHERE opened_at > reached AND opened_at <= upto AND look_at IS NULL
                AND NOT cicada_is_awaited(schedule_id, tick)
            LIMIT 500 FOR UPDATE SKIP LOCKED
        ));
        GET DIAGNOSTICS deleted = ROW_COUNT;
        IF deleted = 500 THEN
            RETURN reached;  -- A backfill opens all of its ticks at one instant.
        END IF;
    ELSIF subject = 'changes' THEN
        -- The latest edit of a schedule or a server stays: it is the version that an editor holds,
        -- and if it is a deletion, the only way to bring the row back.
        DELETE FROM changes WHERE change_id = ANY (ARRAY(
            SELECT change_id FROM changes c
            WHERE changed_at > reached AND changed_at <= upto AND (
                num_nonnulls(schedule_id, server_id) = 0 OR EXISTS (
                    SELECT FROM changes WHERE schedule_id = c.schedule_id AND change_id > c.change_id
                        AND (action <> 'requested' OR c.action = 'requested')
                    OFFSET 0
                ) OR EXISTS (
                    SELECT FROM changes WHERE server_id = c.server_id AND change_id > c.change_id OFFSET 0
                )
            )
            FOR UPDATE SKIP LOCKED
        ));
    ELSIF subject = 'output' THEN
        run_ids := ARRAY(
            SELECT run_id FROM run_output
            WHERE stored_at > reached AND stored_at <= upto AND NOT cicada_is_kept(run_id)
        );
    ELSIF subject = 'runs' THEN
        run_ids := ARRAY(
            SELECT schedule_log_id FROM schedule_log
            WHERE start_time > reached AND start_time <= upto
                AND coalesce(end_time, start_time) < cutoff AND NOT cicada_is_kept(schedule_log_id)
            FOR UPDATE SKIP LOCKED
        );
        DELETE FROM schedule_log WHERE schedule_log_id = ANY (run_ids);
    ELSE
        run_ids := ARRAY(
            SELECT schedule_log_id FROM schedule_log_historical
            WHERE start_time > reached AND start_time <= upto FOR UPDATE SKIP LOCKED
        );
        DELETE FROM schedule_log_historical WHERE schedule_log_id = ANY (run_ids);
    END IF;
    DELETE FROM run_output WHERE (run_id, byte_offset) IN (
        SELECT run_id, byte_offset FROM run_output WHERE run_id = ANY (run_ids)
        FOR UPDATE SKIP LOCKED
    );
    RETURN upto;
END $$;

-- One batch of whichever sweep is due. `ages` has the seconds for which each subject is kept, and one
-- that it does not name is kept for ever. True if it did a batch.
CREATE OR REPLACE FUNCTION cicada_prune(ages jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    sweep retention_sweeps;
    cutoff timestamptz;
BEGIN
    SELECT * INTO sweep FROM retention_sweeps
    WHERE subject = ANY (ARRAY(SELECT jsonb_object_keys(ages))) AND due_at <= now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    cutoff := now() - make_interval(secs => (ages ->> sweep.subject)::double precision);
    -- Once a day the sweep starts from the beginning, to find the rows that it had to keep and
    -- those that were uploaded late.
    IF sweep.began_at < now() - interval '1 day' THEN
        sweep.reached := '-infinity';
        sweep.began_at := now();
    END IF;
    sweep.reached := cicada_sweep(sweep.subject, sweep.reached, cutoff);
    UPDATE retention_sweeps SET
        reached = sweep.reached, began_at = sweep.began_at,
        due_at = now() + CASE WHEN sweep.reached >= cutoff THEN interval '20 s' ELSE '0' END
    WHERE subject = sweep.subject;
    RETURN true;
END $$;

-- Keeping on each step's cursor where its upstreams' ticks come from. SQL can't read a mask, so it
-- only copies them down the pipeline, and the step's agent works out the pairs.

-- What `core/pipelines/sources.py` reads as a Source. A step with no mask has that of its upstreams,
-- so a chain of any length adds nothing to it.
CREATE OR REPLACE FUNCTION cicada_source_of(id varchar) RETURNS jsonb
LANGUAGE plpgsql STABLE SET timezone = 'UTC' AS $$
DECLARE
    schedule schedules;
    sources jsonb;
    no_ticks CONSTANT jsonb := '{"mask": "@manual"}';
BEGIN
    SELECT * INTO schedule FROM schedules WHERE schedule_id = id;
    IF NOT FOUND OR EXISTS (SELECT FROM servers WHERE server_id = schedule.server_id AND is_wise) THEN
        RETURN no_ticks;
    ELSIF cicada_has_mask(schedule) THEN
        RETURN jsonb_strip_nulls(jsonb_build_object(
            'mask', coalesce(schedule.smart_interval_mask, schedule.interval_mask),
            'zone', cicada_zone(schedule),
            'first_run_date', cicada_date(least(schedule.first_run_date, '9998-12-31+00')),
            'last_run_date', cicada_date(greatest(schedule.last_run_date, '1001-01-01+00')),
            'since', CASE WHEN schedule.interval_mask ~* 'first\s+at' THEN (
                SELECT ticks_from FROM schedule_cursors WHERE schedule_id = id AND slot = 0
            ) END,
            'calendar', (SELECT calendar::text FROM schedule_cursors WHERE schedule_id = id AND slot = 0)
        ));
    END IF;
    SELECT jsonb_agg(source ORDER BY position) INTO sources FROM (
        SELECT upstream -> 'source' AS source, min(position) AS position
        FROM schedule_cursors, jsonb_array_elements(upstreams) WITH ORDINALITY AS u (upstream, position)
        WHERE schedule_id = id AND slot = 0 GROUP BY 1
    ) different;
    RETURN CASE
        WHEN jsonb_array_length(sources) = 1 THEN sources -> 0
        -- Joins of joins of unlike masks can double in size at each level, so they have a limit.
        WHEN length(regexp_replace(sources::text, '"calendar": "([^"\\]|\\.)*"', '', 'g')) <= 20000
            THEN jsonb_build_object('join', sources)
        ELSE no_ticks
    END;
END $$;

-- The oldest tick that any of the step's upstreams has yet to end, or null.
CREATE OR REPLACE FUNCTION cicada_oldest_open_tick(step varchar) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT min(least(
            (SELECT min(scheduled_for) FROM active_runs
                WHERE schedule_id = d.upstream_id AND stage IN ('going', 'tick') AND origin = 'tick'),
            (SELECT min(tick) FROM step_ticks
                WHERE schedule_id = d.upstream_id AND look_at IS NOT NULL AND NOT is_reopened
                    AND verdict IS NULL),
            (SELECT coalesce(next_tick, CASE WHEN (last_tick >= ticks_from) IS NOT TRUE THEN ticks_from END)
                FROM schedule_cursors WHERE schedule_id = d.upstream_id AND slot = 0)
        ))
        FROM schedule_dependencies d WHERE d.schedule_id = step
    );
END $$;

-- Brings one step's cursors up to date with its upstreams. True if the steps below it need that too.
CREATE OR REPLACE FUNCTION cicada_retime_step(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    step schedules;
    known jsonb;
    present jsonb;
    start timestamptz;
BEGIN
    SELECT * INTO step FROM schedules WHERE schedule_id = id;
    -- Locked first, so that of two edits further up, the later one sees the earlier.
    SELECT upstreams INTO known FROM schedule_cursors WHERE schedule_id = id AND slot = 0
    FOR NO KEY UPDATE;
    SELECT jsonb_agg(
        jsonb_build_object('schedule_id', upstream, 'source', cicada_source_of(upstream))
        ORDER BY position
    ) INTO present
    FROM (
        SELECT upstream, min(position) AS position
        FROM unnest(step.run_after) WITH ORDINALITY AS u (upstream, position) GROUP BY upstream
    ) listed;

    IF present IS DISTINCT FROM known THEN
        IF known IS NOT NULL AND NOT cicada_has_mask(step) THEN
            PERFORM cicada_retime(step, cicada_zone(step), step);
        END IF;
        UPDATE schedule_cursors SET
            upstreams = present, unpaired = NULL, next_tick = NULL, due_at = cicada_edited_mark(),
            revision = DEFAULT
        WHERE schedule_id = id;
        PERFORM cicada_wake_for(id);
    END IF;
    IF cicada_has_mask(step) THEN
        RETURN false;
    END IF;

    -- A step that has had no tick yet follows what its upstreams are still working through, such as
    -- a run that is going or a backlog.
    start := cicada_oldest_open_tick(id);
    IF start IS NOT NULL THEN
        start := greatest(start, (
            SELECT last_tick + interval '1 microsecond' FROM retired_cursors WHERE schedule_id = id
        ));
    END IF;
    UPDATE schedule_cursors SET
        ticks_from = start, next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = id AND start < ticks_from AND (last_tick >= ticks_from) IS NOT TRUE;
    IF FOUND THEN
        PERFORM cicada_wake_for(id);
        RETURN true;
    END IF;
    RETURN present IS DISTINCT FROM known;
END $$;

-- After a change to a schedule's ticks: brings it, if it is a step, and all below it up to date.
CREATE OR REPLACE FUNCTION cicada_retime_pipeline(id varchar) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    level varchar[];
BEGIN
    PERFORM cicada_retime_step(id) FROM schedule_cursors c JOIN schedules s USING (schedule_id)
    WHERE schedule_id = id AND slot = 0 AND (s.run_after IS NOT NULL OR c.upstreams IS NOT NULL);
    level := ARRAY(SELECT schedule_id FROM schedule_dependencies WHERE upstream_id = id);
    WHILE cardinality(level) > 0 LOOP
        level := ARRAY(
            SELECT DISTINCT below.schedule_id
            FROM (SELECT step FROM unnest(level) AS step WHERE cicada_retime_step(step) OFFSET 0) changed,
                LATERAL (SELECT schedule_id FROM schedule_dependencies WHERE upstream_id = step OFFSET 0) below
        );
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_pipeline_edited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'servers' THEN
        PERFORM cicada_retime_pipeline(schedule_id) FROM schedules s
        WHERE server_id = NEW.server_id
            AND EXISTS (SELECT FROM schedule_dependencies WHERE upstream_id = s.schedule_id OFFSET 0);
        RETURN NULL;
    END IF;
    IF TG_OP = 'UPDATE' AND OLD.run_after IS NOT NULL AND (
        NEW.is_enabled = 0 OR NOT OLD.run_after <@ NEW.run_after OR NOT NEW.run_after <@ OLD.run_after
        OR NEW.run_after IS NULL
    ) THEN
        PERFORM cicada_close_step_ticks(NEW.schedule_id, NULL);
        DELETE FROM unpaired_results WHERE schedule_id = NEW.schedule_id
            AND (NEW.is_enabled <> 0 AND upstream_id = ANY (NEW.run_after)) IS NOT TRUE;
    END IF;
    IF NEW.run_after IS NOT NULL OR OLD.run_after IS NOT NULL
        OR EXISTS (SELECT FROM schedule_dependencies WHERE upstream_id = NEW.schedule_id)
    THEN
        -- Whether an upstream can be paired depends on whether the step has a mask.
        UPDATE schedule_cursors SET unpaired = NULL
        WHERE schedule_id = NEW.schedule_id AND cicada_has_mask(NEW) <> cicada_has_mask(OLD);
        PERFORM cicada_retime_pipeline(NEW.schedule_id);
        -- A tick that a step waits for may now never come.
        PERFORM cicada_signal_steps(NEW.schedule_id, '-infinity', 'infinity') WHERE TG_OP = 'UPDATE';
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so these follow the ones that keep cursors and the graph.
CREATE TRIGGER steps_follow_edit AFTER INSERT OR UPDATE OF
    server_id, server_tags, run_on, is_enabled, interval_mask, smart_interval_mask, first_run_date,
    last_run_date, timezone, catch_up, run_after, calendar, on_holiday
    ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_pipeline_edited();

CREATE TRIGGER steps_follow_edit AFTER UPDATE ON servers FOR EACH ROW
    WHEN ((OLD.timezone, OLD.is_wise) IS DISTINCT FROM (NEW.timezone, NEW.is_wise))
    EXECUTE FUNCTION cicada_pipeline_edited();

-- Every tick is accounted for: the open ticks of a step that is disabled, deleted or given other
-- upstreams are skipped as `changed`. So are those of one slot that goes out of use.
CREATE OR REPLACE FUNCTION cicada_close_step_ticks(step varchar, only_slot integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    closed step_ticks;
BEGIN
    FOR closed IN
        SELECT * FROM step_ticks
        WHERE schedule_id = step AND look_at IS NOT NULL AND slot = coalesce(only_slot, slot)
        ORDER BY tick FOR NO KEY UPDATE
    LOOP
        PERFORM cicada_settle_step_tick(
            closed, CASE WHEN closed.verdict IS NULL AND NOT closed.is_reopened THEN 'changed' END
        );
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_step_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_close_step_ticks(OLD.schedule_id, NULL);
    RETURN OLD;
END $$;

CREATE TRIGGER step_deleted BEFORE DELETE ON schedules
    FOR EACH ROW WHEN (OLD.run_after IS NOT NULL) EXECUTE FUNCTION cicada_step_deleted();

-- A migration can't call these routines, so the steps of an older schema get their upstreams here.
DO $$
BEGIN
    PERFORM cicada_retime_pipeline(schedule_id) FROM schedules s JOIN schedule_cursors c USING (schedule_id)
    WHERE run_after IS NOT NULL AND slot = 0 AND upstreams IS NULL;
END $$;

-- A node's report of what the database has lost. It replays the node's memory in batches, each of which
-- moves the node's mark on, so a report that is cut short or lost goes on from where the database is.

-- An entry for a cursor's `pauses`. The ticks from `first` to `last` that are not known to have run are
-- skipped for this reason, and never caught up. With no `first`, it reaches back to the cursor.
CREATE OR REPLACE FUNCTION cicada_lost_span(first timestamptz, last timestamptz, why text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_array(jsonb_build_array(coalesce(first, 'epoch'), last + interval '1 microsecond', why))
$$;

CREATE OR REPLACE FUNCTION cicada_without_spans(pauses jsonb, why text) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_agg(span), '[]') FROM jsonb_array_elements(pauses) AS span
    WHERE span ->> 2 IS DISTINCT FROM why
$$;

-- When somebody last set the schedule's adhoc_execute or adhoc_parameters, if the history has that.
CREATE OR REPLACE FUNCTION cicada_flag_raised_at(schedule varchar) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT max(changed_at) FROM changes
    WHERE schedule_id = schedule AND (after ->> 'adhoc_execute' = '1' OR after ->> 'adhoc_parameters' IS NOT NULL)
$$;

-- The schedules whose flags may have been served in the lost span. A flag that is younger than a lost
-- commit was raised after the restore, so it has yet to be served.
CREATE OR REPLACE FUNCTION cicada_flags_in_doubt(rewind rewinds) RETURNS varchar[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT id FROM unnest(rewind.flagged) AS id WHERE (cicada_flag_raised_at(id) > rewind.lost_until) IS NOT TRUE
    )
$$;

-- The node has nothing more to report. Its memory is whole from the mark `since`.
CREATE OR REPLACE FUNCTION cicada_note_report(node integer, since bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    is_whole boolean;
    forgotten_until timestamptz;
BEGIN
    UPDATE rewind_nodes SET
        has_reported = true, reporting_until = NULL,
        unknown_until = CASE
            WHEN since <= mark THEN NULL  -- Its memory reaches back to where the database stands.
            WHEN since IS NULL AND mark = 0 THEN NULL  -- It has no memory, as this is its first pass.
            ELSE least(unknown_until, cicada_time_of(since))
        END
    WHERE server_id = node AND NOT has_reported
    RETURNING unknown_until IS NULL, unknown_until INTO is_whole, forgotten_until;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- A node that has forgotten a run must neither start it nor have it rerun.
    UPDATE active_runs SET is_uncertain = NOT is_whole, is_launched = is_launched OR NOT is_whole
    WHERE server_id = node AND line IS NULL AND is_uncertain;
    IF NOT is_whole THEN
        -- Its offline schedules go on at once, so they can't wait for the end of the hold.
        UPDATE schedule_cursors SET
            pauses = cicada_lost_span(NULL, forgotten_until, 'uncertain') || pauses,
            due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE offline_on = node;
    ELSIF NOT EXISTS (SELECT FROM rewind_nodes WHERE was_live AND unknown_until IS NOT NULL) THEN
        -- It comes late, but its ticks that have no record yet can be caught up as usual.
        UPDATE schedule_cursors SET pauses = cicada_without_spans(pauses, 'uncertain'), revision = DEFAULT
        WHERE server_id = node AND pauses @> '[["uncertain"]]';
    END IF;
END $$;

-- The runs of a report as rows. A schedule whose new name was lost is found by its cursor's seed.
CREATE OR REPLACE FUNCTION cicada_recalled_runs(node integer, started json) RETURNS SETOF active_runs
LANGUAGE plpgsql STABLE AS $$
DECLARE
    given json;
    run active_runs;
    names jsonb := '{}';
BEGIN
    FOR given IN SELECT json_array_elements(started) LOOP
        run := json_populate_record(NULL::active_runs, given);
        IF NOT names ? run.schedule_id THEN
            names := names || jsonb_build_object(run.schedule_id, coalesce(
                (SELECT schedule_id FROM schedules WHERE schedule_id = run.schedule_id),
                (SELECT schedule_id FROM schedule_cursors WHERE seed = (given ->> 'seed')::uuid LIMIT 1),
                run.schedule_id
            ));
        END IF;
        run.schedule_id := names ->> run.schedule_id;
        -- The node may have another id by now.
        run.slot := CASE WHEN run.slot > 0 THEN node ELSE 0 END;
        -- A retry would run with these parameters, so only the owner's word for them is taken. A run whose
        -- parameters the database has lost is not tried again with others.
        IF run.adhoc_parameters IS NOT NULL AND NOT pg_has_role(session_user, current_user, 'MEMBER') THEN
            IF NOT EXISTS (
                SELECT FROM active_runs
                WHERE (run_id, schedule_id, adhoc_parameters) = (run.run_id, run.schedule_id, run.adhoc_parameters)
                UNION ALL
                SELECT FROM schedules WHERE (schedule_id, adhoc_parameters) = (run.schedule_id, run.adhoc_parameters)
            ) THEN
                SELECT NULL, 1000000000, 2, 0, 'epoch'::timestamptz
                INTO run.adhoc_parameters, run.retries_used, run.reruns_used, run.waits_used, run.first_started_at;
            END IF;
        END IF;
        RETURN NEXT run;
    END LOOP;
END $$;

-- The masks that a skipped range may have been counted by: those that the schedule has and has had, and
-- those of the schedules above it, whose ticks a step takes.
CREATE OR REPLACE FUNCTION cicada_possible_masks(schedule varchar) RETURNS text[] LANGUAGE sql STABLE AS $$
    WITH RECURSIVE family (id) AS (
        SELECT schedule::text
        UNION
        SELECT unnest(run_after)::text FROM schedules JOIN family ON schedule_id = id
    )
    SELECT array_remove(array_agg(DISTINCT mask), NULL) FROM family, LATERAL (
        SELECT coalesce(smart_interval_mask, interval_mask) FROM schedules WHERE schedule_id = id
        UNION ALL
        SELECT coalesce(before ->> 'smart_interval_mask', before ->> 'interval_mask') FROM changes
        WHERE schedule_id = id
    ) had (mask)
$$;

-- The records that call a tick skipped which one of these runs has had. Only Python can cut a tick out of
-- a range, so each comes with those ticks and with what it takes to read the schedule's mask.
CREATE OR REPLACE FUNCTION cicada_skips_against(node integer, started json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(contested ORDER BY skip_id), '[]') FROM (
            SELECT skip.skip_id, skip.first_tick, skip.last_tick, skip.tick_count,
                array_agg(run.scheduled_for ORDER BY run.scheduled_for) AS ticks,
                (SELECT cicada_zone(s) FROM schedules s WHERE schedule_id = run.schedule_id) AS zone,
                (SELECT json_build_object(
                    'mask', coalesce(smart_interval_mask, interval_mask), 'first_run_date', cicada_date(first_run_date),
                    'calendar', (
                        SELECT calendar::text FROM schedule_cursors WHERE schedule_id = run.schedule_id AND slot = 0
                    )
                ) FROM schedules WHERE schedule_id = run.schedule_id) AS timing,
                cicada_possible_masks(run.schedule_id) AS possible_masks
            FROM cicada_recalled_runs(node, started) run CROSS JOIN LATERAL (
                SELECT * FROM skipped_ticks
                WHERE schedule_id = ANY (ARRAY[run.schedule_id]) AND slot = run.slot
                    AND first_tick <= run.scheduled_for
                ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
            ) skip
            WHERE skip.last_tick >= run.scheduled_for
                AND (run.origin = 'tick' OR skip.reason IN ('uncertain', 'restored') OR cicada_is_mendable(skip.reason))
            GROUP BY run.schedule_id, skip.skip_id, skip.first_tick, skip.last_tick, skip.tick_count
        ) contested
    );
END $$;

-- Replaces each of those records with what remains of it.
CREATE OR REPLACE FUNCTION cicada_cut_skips(cuts json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cut record;
    skip skipped_ticks;
BEGIN
    FOR cut IN SELECT * FROM json_to_recordset(cuts) AS (skip_id bigint, tick_count bigint, rest json) LOOP
        DELETE FROM skipped_ticks WHERE skip_id = cut.skip_id AND tick_count = cut.tick_count RETURNING * INTO skip;
        CONTINUE WHEN NOT FOUND;
        INSERT INTO skipped_ticks (schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason, team)
        SELECT skip.schedule_id, skip.slot, skip.server_id, first, last, tick_count, skip.reason, skip.team
        FROM json_to_recordset(cut.rest) AS (first timestamptz, last timestamptz, tick_count bigint);
    END LOOP;
END $$;

-- Whether a tick that ran in this slot counts for the cursor. A change of run_on may have been lost.
CREATE OR REPLACE FUNCTION cicada_stands_for(c schedule_cursors, in_slot integer) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT c.slot = in_slot OR c.is_in_use AND 0 IN (c.slot, in_slot)
$$;

-- A node has passed over the ticks from `first` to `last`, but for those that ran. `previous` is the tick
-- before them. The cursor stays behind, since another member of a pool may yet report having run one.
CREATE OR REPLACE FUNCTION cicada_recall_passed(
    schedule varchar, in_slot integer, first timestamptz, last timestamptz, previous timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    last := least(last, now());
    -- The new span swallows the 'restored' spans that it touches, so that a long report leaves only a few.
    UPDATE schedule_cursors c SET
        pauses = (
            SELECT coalesce(jsonb_agg(span) FILTER (WHERE NOT joins), '[]') || cicada_lost_span(
                least(coalesce(first, 'epoch'), min(since) FILTER (WHERE joins)),
                greatest(last, max(until) FILTER (WHERE joins) - interval '1 microsecond'), 'restored'
            )
            FROM jsonb_array_elements(c.pauses) AS span,
                LATERAL (SELECT (span ->> 0)::timestamptz, (span ->> 1)::timestamptz) AS bounds (since, until),
                LATERAL (
                    SELECT span ->> 2 IS NOT DISTINCT FROM 'restored' AND since <= last
                        AND until > coalesce(previous, first, 'epoch')
                ) AS touching (joins)
        ),
        next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = schedule AND cicada_stands_for(c, in_slot) AND (last_tick >= last) IS NOT TRUE;
    -- If it was made in the lost span, somebody will probably make it again.
    PERFORM cicada_retire(schedule, last, NULL, NULL)
    WHERE NOT EXISTS (SELECT FROM schedules WHERE schedule_id = schedule);
END $$;

-- Keeps plans from running these ticks again.
CREATE OR REPLACE FUNCTION cicada_recall_ticks(schedule varchar, in_slot integer, ran timestamptz[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE schedule_cursors c SET
        ran_early = cicada_after(ran_early || ran, last_tick),
        next_tick = NULL, due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = schedule AND cicada_stands_for(c, in_slot) AND cicada_after(ran, last_tick) IS NOT NULL;
    PERFORM cicada_retire(schedule, NULL, ran, NULL) WHERE NOT EXISTS (SELECT FROM schedules WHERE schedule_id = schedule);
    -- Ticks start in order, so the earlier ones were dealt with. But a step's ticks, and those that may
    -- overlap and are all to run, may have been waiting.
    PERFORM cicada_recall_passed(schedule, in_slot, NULL, max(tick), NULL) FROM unnest(ran) AS tick
    HAVING NOT EXISTS (
        SELECT FROM schedules
        WHERE schedule_id = schedule AND (run_after IS NOT NULL OR catch_up = 'all' AND overlap = 'allow')
    );
END $$;

-- A worker reports a task whose start was lost. If its tick was skipped as uncertain, the record is split
-- around it. SQL can't list a mask's ticks, so the parts reach to within a second of this one, and between them
-- cover every other. Only their shares of the count are estimates.
CREATE OR REPLACE FUNCTION cicada_recall_task(schedule varchar, tick timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    skip skipped_ticks;
    count_before bigint;
BEGIN
    IF (tick <= (cicada_latest_rewind()).noticed_at) IS NOT TRUE THEN
        RETURN;
    END IF;
    UPDATE schedule_cursors SET ran_early = cicada_after(ran_early || tick, last_tick), revision = DEFAULT
    WHERE schedule_id = schedule AND slot = 0 AND (last_tick >= tick) IS NOT TRUE;
    DELETE FROM skipped_ticks
    WHERE (schedule_id, slot, reason) = (schedule, 0, 'uncertain') AND tick BETWEEN first_tick AND last_tick
    RETURNING * INTO skip;
    IF NOT FOUND OR skip.first_tick = skip.last_tick THEN
        RETURN;
    END IF;
    count_before := (skip.tick_count - 1) * extract(epoch FROM tick - skip.first_tick)
        / extract(epoch FROM skip.last_tick - skip.first_tick);
    INSERT INTO skipped_ticks (schedule_id, slot, server_id, first_tick, last_tick, tick_count, reason, team)
    SELECT schedule, 0, skip.server_id, first, last, greatest(share, 1), skip.reason, skip.team
    FROM (VALUES
        (skip.first_tick, tick - interval '1 s', count_before),
        (tick + interval '1 s', skip.last_tick, skip.tick_count - 1 - count_before)
    ) AS part (first, last, share)
    WHERE first <= last;
END $$;

-- The id of the record that says that a flag or a step may have had a run. It is marked as a UUID of
-- version 3, since `cicada_is_wises` would take one of version 1 for a run of Wise's agent.
CREATE OR REPLACE FUNCTION cicada_record_id(schedule varchar, subject text) RETURNS varchar
LANGUAGE sql IMMUTABLE AS $$
    SELECT overlay(md5(subject || ' ' || schedule) PLACING '3' FROM 13)::uuid::varchar
$$;

-- Does again what the starts of these runs did.
CREATE OR REPLACE FUNCTION cicada_recall_starts(node integer, runs active_runs[], lease double precision)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    latest rewinds := cicada_latest_rewind();
    served varchar[];
BEGIN
    -- Leave out the runs whose outcome is known, and those that another node has now.
    runs := ARRAY(
        SELECT run FROM unnest(runs) run WHERE NOT EXISTS (
            SELECT FROM schedule_log WHERE schedule_log_id = run.run_id
                AND (status NOT IN ('running', 'lost') OR status = 'running' AND server_id <> node)
            UNION ALL
            SELECT FROM schedule_log_historical WHERE schedule_log_id = run.run_id
            OFFSET 0
        )
    );
    -- The schedules of the starts that lowered a flag, if one was up.
    served := ARRAY(
        SELECT run.schedule_id FROM unnest(runs) run
        WHERE run.attempt = 1 AND NOT EXISTS (
            SELECT FROM active_runs WHERE run_id = run.run_id AND started_at IS NOT NULL OFFSET 0
        ) AND (run.origin IN ('tick', 'flag') OR run.origin = 'request' AND run.slot <> 0)
    );
    UPDATE schedules SET adhoc_execute = 0, adhoc_parameters = NULL
    WHERE schedule_id = ANY (ARRAY(SELECT unnest(served) INTERSECT SELECT unnest(cicada_flags_in_doubt(latest))));
    UPDATE rewinds SET flagged = ARRAY(SELECT unnest(flagged) EXCEPT SELECT unnest(served))
    WHERE rewind_id = latest.rewind_id AND flagged && served;
    DELETE FROM schedule_log WHERE schedule_log_id = ANY (ARRAY(
        SELECT cicada_record_id(run.schedule_id, 'flag ' || r.rewind_id) FROM unnest(runs) run, rewinds r
        WHERE run.schedule_id = ANY (served)
            AND (r.rewind_id = latest.rewind_id OR run.started_at BETWEEN r.went_back_to AND r.noticed_at)
    )) AND start_time <= latest.lost_until;  -- The record starts when its flag was raised.
    DELETE FROM schedule_log WHERE schedule_log_id = ANY (ARRAY(
        SELECT cicada_step_record_id(run) FROM unnest(runs) run WHERE run.inputs IS NOT NULL
    ));
    -- The tick may have been claimed anew under another id, or asked for by somebody who thought that it had
    -- not run.
    DELETE FROM active_runs WHERE run_id = ANY (ARRAY(
        SELECT twin.run_id FROM unnest(runs) run CROSS JOIN LATERAL (
            SELECT run_id, attempt FROM active_runs
            WHERE (schedule_id, slot, scheduled_for) = (run.schedule_id, run.slot, run.scheduled_for)
                AND stage = ANY (ARRAY[run.origin, 'redo'])
            OFFSET 0
        ) twin
        WHERE run.origin IN ('tick', 'redo') AND twin.attempt = 1 AND twin.run_id <> run.run_id
    ));

    INSERT INTO schedule_log (
        team, schedule_log_id, server_id, schedule_id, full_command, start_time, scheduled_for, attempt,
        adhoc_parameters, inputs, dated_at, date_zone, is_alone, requested_by, waited_seconds
    )
    SELECT cicada_reported_team(schedule_id, options ->> 'team'),
        run_id, node, schedule_id, concat_ws(' ', command, parameters), least(started_at, clock_timestamp()),
        scheduled_for, attempt, adhoc_parameters, nullif(inputs, '{}'), dated_at,
        CASE WHEN dated_at IS NOT NULL THEN date_zone END, is_alone IS TRUE,
        requested_by, cicada_waited(not_before, started_at)
    FROM unnest(runs)
    ON CONFLICT (schedule_log_id) DO UPDATE SET
        server_id = node, full_command = excluded.full_command, start_time = excluded.start_time,
        status = 'running', end_time = NULL, returncode = NULL, error_detail = NULL;
    -- The jobs have started already, so they are entered even if a slot is taken or a limit is full.
    INSERT INTO active_runs (
        run_id, schedule_id, slot, server_id, origin, scheduled_for, attempt, retries_used, reruns_used,
        waits_used, first_started_at, adhoc_parameters, chain, inputs, dated_at, date_zone, is_alone,
        follows_failure, started_at, boot_id, lease_until, is_launched, is_exclusive
    )
    SELECT run_id, schedule_id, slot, node, origin, scheduled_for, attempt, coalesce(retries_used, 0),
        coalesce(reruns_used, 0), coalesce(waits_used, 0), first_started_at, adhoc_parameters, chain, inputs,
        dated_at, date_zone, is_alone IS TRUE, follows_failure IS TRUE, started_at, boot_id,
        CASE WHEN lease_until IS NOT NULL THEN clock_timestamp() + make_interval(secs => lease) END, true, false
    FROM unnest(runs)
    ON CONFLICT (run_id) DO UPDATE SET
        server_id = node, started_at = excluded.started_at, boot_id = excluded.boot_id,
        lease_until = excluded.lease_until, adhoc_parameters = excluded.adhoc_parameters,
        dated_at = excluded.dated_at, date_zone = excluded.date_zone,
        is_launched = true, is_exclusive = false, is_lost = false;

    -- A step's tick that has run is not judged again.
    INSERT INTO step_ticks (schedule_id, slot, tick, dated_at, date_zone, look_at, verdict)
    SELECT DISTINCT ON (schedule_id, slot, scheduled_for)
        schedule_id, slot, scheduled_for, coalesce(dated_at, scheduled_for), date_zone, NULL, 'run'
    FROM unnest(runs) run
    WHERE scheduled_for IS NOT NULL AND (
        SELECT run_after IS NOT NULL FROM schedules WHERE schedule_id = run.schedule_id
    )
    ON CONFLICT (schedule_id, slot, tick) DO UPDATE SET look_at = NULL, is_reopened = false, verdict = 'run';
    -- The request to do a tick again may be lost, and with it the word that the steps below are to follow.
    PERFORM cicada_reopen_below(schedule_id, ARRAY[scheduled_for], max(started_at)) FROM unnest(runs) run
    WHERE origin = 'redo' AND is_alone IS NOT TRUE
        AND EXISTS (SELECT FROM schedule_dependencies WHERE upstream_id = run.schedule_id OFFSET 0)
    GROUP BY schedule_id, scheduled_for;

    PERFORM cicada_recall_ticks(schedule_id, slot, array_agg(tick)) FROM (
        SELECT schedule_id, slot, scheduled_for FROM unnest(runs) WHERE scheduled_for IS NOT NULL
        UNION ALL
        -- The instant of a boot is an estimate, which the database has had to make again.
        SELECT run.schedule_id, slot, date_trunc('second', a.booted_at) + interval '1 s'
        FROM unnest(runs) run JOIN agents a ON a.server_id = node AND a.boot_id = run.boot_id
        WHERE origin = 'tick'
            AND (SELECT interval_mask ILIKE '%@reboot%' FROM schedules WHERE schedule_id = run.schedule_id)
    ) ran (schedule_id, slot, tick)
    GROUP BY schedule_id, slot;
END $$;

-- Logs these outcomes again, and dates what follows from them by when they happened.
CREATE OR REPLACE FUNCTION cicada_recall_results(node integer, ended json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last_step_signal bigint := coalesce((SELECT max(signal_id) FROM step_signals), 0);
    last_alert_signal bigint := coalesce((SELECT max(signal_id) FROM alert_signals), 0);
    ids varchar[];
BEGIN
    -- Keep the outcomes that the log lacks: it has no row, or one of this node's with no known end.
    SELECT json_agg(result), array_agg(result ->> 'schedule_log_id') INTO ended, ids
    FROM json_array_elements(ended) AS result
    WHERE coalesce(
        (SELECT status IN ('running', 'lost') AND server_id = node FROM schedule_log
            WHERE schedule_log_id = result ->> 'schedule_log_id'),
        NOT EXISTS (
            SELECT FROM schedule_log_historical WHERE schedule_log_id = result ->> 'schedule_log_id' OFFSET 0
        )
    );
    IF ids IS NULL THEN
        RETURN;
    END IF;
    -- The node says how these ended, so one that was lost is owed its rerun.
    UPDATE active_runs SET is_uncertain = false WHERE run_id = ANY (ids) AND server_id = node AND is_uncertain;
    IF cicada_finish(node, ended, '{}', '{}', '{}') <> '{}' THEN
        RAISE lock_not_available USING MESSAGE = 'somebody has locked a run that this node must report';
    END IF;
    UPDATE rewinds SET recovered_runs = recovered_runs + cardinality(ids)
    WHERE rewind_id = (cicada_latest_rewind()).rewind_id;
    -- The wait before a retry counts from the real end of the failed attempt. A rerun has no wait.
    UPDATE active_runs a SET not_before = least(
        a.not_before, greatest(done.again_at, cicada_earliest_retry(a.schedule_id, a.scheduled_for))
    ) FROM (
        SELECT cicada_next_attempt_id(schedule_log_id) AS id, end_time + CASE WHEN status = 'lost' THEN '0'
            ELSE make_interval(secs => (SELECT cicada_seconds(retry_wait) FROM schedules WHERE schedule_id = l.schedule_id))
        END AS again_at
        FROM schedule_log l WHERE schedule_log_id = ANY (ids) AND status <> 'succeeded'
    ) done
    WHERE a.run_id = ANY (ARRAY[done.id]) AND a.started_at IS NULL;
    UPDATE step_signals s
    SET created_at = coalesce((SELECT end_time FROM schedule_log WHERE schedule_log_id = s.run_id), created_at)
    WHERE signal_id > last_step_signal AND run_id = ANY (ids);
    -- People have heard of these runs before. Only how each schedule stands now is worth telling again.
    DELETE FROM alert_signals s WHERE signal_id > last_alert_signal AND run_id = ANY (ids) AND run_id <> (
        SELECT schedule_log_id FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[s.schedule_id]) AND server_id = node AND end_time IS NOT NULL
        ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    );
END $$;

-- One batch of a report, which takes the node's mark from `from_mark` to `to_mark`, on its way to
-- `known`. `passed` has ranges of ticks that the node has skipped for good. `cuts` has what
-- remains of each record that `cicada_skips_against` gave. Returns false if the batch is to be made again.
-- People are repeating their edits just now, so it gives way to any lock before that can be a deadlock.
CREATE OR REPLACE FUNCTION cicada_recall(
    node integer, key text, known bigint, since bigint, from_mark bigint, to_mark bigint,
    started json, ended json, passed json, cuts json, lease double precision
) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    runs active_runs[] := ARRAY(SELECT r FROM cicada_recalled_runs(node, started) r);
BEGIN
    -- Reports take turns, since the attempts at one tick may be spread over several nodes.
    PERFORM FROM database_state WHERE is_only_row FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM FROM agents WHERE server_id = node AND machine_key = key AND mark >= from_mark AND mark < known
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE SQLSTATE 'CI001' USING MESSAGE = 'it is not as this node remembers it';
    END IF;
    PERFORM cicada_note_loss(node, from_mark, known);
    -- A report that comes after the hold begins a short one, so that nobody acts on a part of it.
    UPDATE database_state SET is_held = true WHERE is_only_row AND NOT is_held;
    UPDATE rewind_nodes SET reporting_until = now() + interval '10 s' WHERE server_id = node;

    -- In the order in which an edit locks them.
    PERFORM FROM schedules WHERE schedule_id = ANY (ARRAY(SELECT schedule_id FROM unnest(runs)))
    FOR NO KEY UPDATE;
    PERFORM FROM schedule_cursors WHERE schedule_id = ANY (ARRAY(SELECT schedule_id FROM unnest(runs)))
    FOR NO KEY UPDATE;
    -- If a record has appeared or grown since the node worked out its cuts, it must do that again.
    IF EXISTS (
        SELECT * FROM json_to_recordset(cicada_skips_against(node, started)) AS (skip_id bigint, tick_count bigint)
        EXCEPT SELECT * FROM json_to_recordset(cuts) AS (skip_id bigint, tick_count bigint)
    ) THEN
        RETURN false;
    END IF;
    PERFORM cicada_cut_skips(cuts);

    PERFORM cicada_recall_passed(schedule_id, CASE WHEN slot > 0 THEN node ELSE 0 END, first, last, previous)
    FROM json_to_recordset(passed)
    AS (schedule_id varchar, slot integer, first timestamptz, last timestamptz, previous timestamptz);
    PERFORM cicada_recall_starts(node, runs, lease);
    PERFORM cicada_recall_results(node, ended);
    UPDATE schedules s SET is_running = 1
    WHERE schedule_id = ANY (ARRAY(SELECT schedule_id FROM unnest(runs))) AND is_running = 0
        AND EXISTS (SELECT FROM active_runs WHERE schedule_id = s.schedule_id AND stage = 'going' OFFSET 0);

    UPDATE agents SET mark = greatest(mark, to_mark), heard_at = now() WHERE server_id = node;
    IF to_mark >= known THEN
        PERFORM cicada_note_report(node, since);
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

-- The end of a hold. Whatever a node that has not reported may have run is set aside as uncertain.

-- The nodes whose part in the lost span is unknown. One that had long been silent counts only if
-- there may be a loss at all, which there is not if nodes have reported from whole memories and
-- none has shown one.
CREATE OR REPLACE FUNCTION cicada_unknown_nodes(rewind rewinds) RETURNS SETOF rewind_nodes
LANGUAGE sql STABLE AS $$
    SELECT * FROM rewind_nodes
    WHERE unknown_until IS NOT NULL AND (
        was_live OR rewind.lost_until IS NOT NULL
            OR NOT EXISTS (SELECT FROM rewind_nodes WHERE has_reported AND unknown_until IS NULL)
    )
$$;

-- Up to when a schedule with this target may have run unknown to the database. Null if it can't have.
CREATE OR REPLACE FUNCTION cicada_uncertain_at(
    rewind rewinds, unknown rewind_nodes[], node integer, pool text[], task_type text, offline_on integer
) RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    -- Workers keep no state, so they have nothing to report. Nor has a job that runs elsewhere, with no target.
    SELECT CASE WHEN task_type IS NOT NULL OR num_nonnulls(node, pool) = 0 THEN rewind.noticed_at ELSE (
        SELECT max(CASE
            WHEN CASE WHEN pool IS NULL THEN n.server_id = node ELSE n.tags @> pool END THEN n.unknown_until
            -- A move to that node may be among the edits that were lost.
            WHEN n.was_live AND offline_on IS NULL AND rewind.lost_until IS NOT NULL
                THEN least(n.unknown_until, rewind.lost_until)
        END)
        FROM unnest(unknown) n
    ) END
$$;

-- The same for a cursor, by where it was in the lost span. A move before the rewind was noticed may
-- have come before that span or after it, so both places count.
CREATE OR REPLACE FUNCTION cicada_uncertain_until(rewind rewinds, unknown rewind_nodes[], c schedule_cursors)
RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(
        CASE WHEN (c.moved_at > rewind.noticed_at) IS NOT TRUE
            THEN cicada_uncertain_at(rewind, unknown, c.server_id, c.pool, c.task_type, c.offline_on)
        END,
        CASE WHEN c.moved_at > rewind.went_back_to
            THEN cicada_uncertain_at(rewind, unknown, c.earlier_server_id, c.earlier_pool, c.earlier_task_type, NULL)
        END
    )
$$;

-- What has no tick of its own to be skipped is logged as lost. A later report takes over the row.
CREATE OR REPLACE FUNCTION cicada_log_uncertain(run active_runs) RETURNS void LANGUAGE sql AS $$
    INSERT INTO schedule_log (
        schedule_log_id, server_id, schedule_id, team, full_command, start_time, end_time, returncode,
        error_detail, status, scheduled_for, attempt, adhoc_parameters, inputs, dated_at, date_zone, is_alone
    )
    SELECT run.run_id, CASE WHEN run.pool IS NULL THEN run.server_id END, schedule_id, team,
        coalesce('task ' || task_type, concat_ws(' ', exec_command, nullif(coalesce(run.adhoc_parameters, parameters), ''))),
        least(run.not_before, now()), now(), 999, 'The database went back, and this may have run', 'lost',
        run.scheduled_for, run.attempt, run.adhoc_parameters, nullif(run.inputs, '{}'), run.dated_at,
        run.date_zone, run.is_alone IS TRUE
    FROM schedules WHERE schedule_id = run.schedule_id
    ON CONFLICT DO NOTHING;
    -- As after a start, the row now accounts for a step's tick that was skipped for its upstreams.
    DELETE FROM skipped_ticks
    WHERE run.origin = 'redo' AND run.inputs IS NOT NULL
        AND skip_id = (SELECT cicada_mendable_skip(run.schedule_id, run.slot, run.scheduled_for))
$$;

-- The next three each set aside up to `room` things, and return how many that was.

-- Gives each cursor that is behind a span of uncertain ticks, which its next plan skips.
CREATE OR REPLACE FUNCTION cicada_set_aside_ticks(rewind rewinds, unknown rewind_nodes[], room integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    done integer := 0;
    target record;
BEGIN
    FOR target IN
        SELECT c.schedule_id, c.slot, span FROM schedule_cursors c,
            cicada_uncertain_until(rewind, unknown, c) AS until,
            -- A tick can't have run before its delay was over.
            LATERAL (
                SELECT until - cicada_delay(schedule_id, c.slot, delay, jitter) FROM schedules
                WHERE schedule_id = c.schedule_id AND until IS NOT NULL OFFSET 0
            ) newest (tick),
            cicada_lost_span(NULL, coalesce(newest.tick, until), 'uncertain') AS span
        WHERE (unknown <> '{}' OR num_nonnulls(c.server_id, c.pool) = 0 OR coalesce(c.task_type, c.earlier_task_type) IS NOT NULL)
            AND least(c.next_tick, c.due_at) <= until
            AND (c.last_tick >= newest.tick) IS NOT TRUE
            -- An earlier call may have given it the span, which is [since, until, reason].
            AND NOT EXISTS (
                SELECT FROM jsonb_array_elements(c.pauses) AS had
                WHERE had ->> 2 = 'uncertain' AND (had ->> 1)::timestamptz >= (span -> 0 ->> 1)::timestamptz
            )
        LIMIT room
    LOOP
        done := done + 1;
        UPDATE schedule_cursors SET
            pauses = target.span || cicada_without_spans(pauses, 'uncertain'),
            due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE (schedule_id, slot) = (target.schedule_id, target.slot);
    END LOOP;
    RETURN done;
END $$;

-- Withdraws the waiting runs that may have started.
CREATE OR REPLACE FUNCTION cicada_set_aside_runs(rewind rewinds, unknown rewind_nodes[], room integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    done integer := 0;
    run active_runs;
    has_other_record boolean;
BEGIN
    FOR run IN
        SELECT r.* FROM active_runs r LEFT JOIN schedule_cursors c USING (schedule_id, slot), LATERAL (
            SELECT CASE WHEN c.moved_at > rewind.went_back_to AND r.origin <> 'exec'
                THEN cicada_uncertain_until(rewind, unknown, c)
                ELSE cicada_uncertain_at(rewind, unknown, r.server_id, r.pool, r.task_type, c.offline_on)
            END
        ) doubt (until)
        -- The watch may have entered a rerun long before this one was.
        WHERE started_at IS NULL AND (not_before <= until OR reruns_used > 0 AND first_started_at <= until)
        LIMIT room FOR UPDATE OF r
    LOOP
        done := done + 1;
        -- A tick is skipped as it is withdrawn, and `cicada_set_aside_flags` logs a flag.
        has_other_record := run.attempt = 1
            AND (run.origin = 'flag' OR run.origin = 'tick' AND run.scheduled_for IS NOT NULL);
        IF NOT has_other_record THEN
            PERFORM cicada_log_uncertain(run);
        END IF;
        PERFORM cicada_withdraw(ARRAY[run.run_id], 'uncertain');
    END LOOP;
    RETURN done;
END $$;

-- Closes the open ticks of steps that may have had their first run. `steps.sql` sees to those that are
-- mended or done again.
CREATE OR REPLACE FUNCTION cicada_set_aside_step_ticks(rewind rewinds, unknown rewind_nodes[], room integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    done integer := 0;
    open step_ticks;
BEGIN
    FOR open IN
        SELECT t.* FROM step_ticks t JOIN schedule_cursors c USING (schedule_id, slot)
        WHERE t.look_at IS NOT NULL AND t.verdict IS NULL AND NOT t.is_reopened
            AND t.opened_at <= cicada_uncertain_until(rewind, unknown, c)
        ORDER BY t.tick LIMIT room FOR NO KEY UPDATE OF t
    LOOP
        done := done + 1;
        PERFORM cicada_settle_step_tick(open, 'uncertain');
    END LOOP;
    RETURN done;
END $$;

-- Lowers the flags that may have been served, and logs each as lost.
CREATE OR REPLACE FUNCTION cicada_set_aside_flags(rewind rewinds, unknown rewind_nodes[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    in_doubt varchar[] := cicada_flags_in_doubt(rewind);
    flagged schedules;
    run active_runs;
BEGIN
    FOR flagged IN
        SELECT * FROM schedules s
        WHERE s.schedule_id = ANY (in_doubt) AND EXISTS (
            SELECT FROM schedule_cursors c WHERE c.schedule_id = s.schedule_id AND cicada_uncertain_until(rewind, unknown, c) IS NOT NULL
        )
    LOOP
        IF flagged.adhoc_execute = 1 THEN
            run.run_id := cicada_record_id(flagged.schedule_id, 'flag ' || rewind.rewind_id);
            run.schedule_id := flagged.schedule_id;
            run.server_id := flagged.server_id;
            run.adhoc_parameters := flagged.adhoc_parameters;
            run.attempt := 1;
            run.not_before := coalesce(cicada_flag_raised_at(flagged.schedule_id), rewind.went_back_to);
            PERFORM cicada_log_uncertain(run);
        END IF;
        UPDATE schedules SET adhoc_execute = 0, adhoc_parameters = NULL WHERE schedule_id = flagged.schedule_id;
    END LOOP;
END $$;

-- Sets aside a bounded share of what is uncertain, and returns true if that was the last of it.
CREATE OR REPLACE FUNCTION cicada_set_aside_uncertain(rewind rewinds) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    room integer := 1000;
    unknown rewind_nodes[] := ARRAY(SELECT n FROM cicada_unknown_nodes(rewind) n);
BEGIN
    room := room - cicada_set_aside_ticks(rewind, unknown, room);
    room := room - cicada_set_aside_runs(rewind, unknown, room);
    room := room - cicada_set_aside_step_ticks(rewind, unknown, room);
    IF room = 0 THEN
        RETURN false;
    END IF;
    PERFORM cicada_set_aside_flags(rewind, unknown);
    RETURN true;
END $$;

-- A report that is under way is always waited for. Otherwise the hold lasts its full length, unless every
-- live node has reported and none has shown a loss.
CREATE OR REPLACE FUNCTION cicada_is_hold_over(rewind rewinds) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT NOT EXISTS (SELECT FROM rewind_nodes WHERE reporting_until > now()) AND (
        rewind.ended_at IS NOT NULL OR now() >= rewind.held_until
        OR rewind.lost_until IS NULL AND NOT EXISTS (
            -- A node that has left will never report. What it may have run is still uncertain.
            SELECT FROM rewind_nodes WHERE was_live AND NOT has_reported AND NOT cicada_has_left(server_id)
        )
    )
$$;

-- Ends the hold if it is over. It gives way to a person's edit before that can be a deadlock.
CREATE OR REPLACE FUNCTION cicada_end_hold_if_due() RETURNS void
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    latest rewinds;
BEGIN
    IF NOT cicada_is_hold_over(cicada_latest_rewind()) THEN
        RETURN;
    END IF;
    PERFORM FROM database_state WHERE is_only_row AND is_held FOR UPDATE SKIP LOCKED;
    latest := cicada_latest_rewind();
    IF NOT (FOUND AND cicada_is_hold_over(latest)) THEN
        RETURN;
    END IF;
    -- This fails while `cicada_retarget` has kept back an offline copy in a transaction that is still open.
    PERFORM FROM rewinds WHERE rewind_id = latest.rewind_id FOR UPDATE NOWAIT;
    IF NOT cicada_set_aside_uncertain(latest) THEN
        RETURN;
    END IF;
    UPDATE rewinds SET ended_at = coalesce(ended_at, now()), flagged = '{}' WHERE rewind_id = latest.rewind_id;
    UPDATE database_state SET is_held = false WHERE is_only_row;
    -- These could get no offline copy during the hold.
    PERFORM cicada_retarget(schedule, schedule) FROM (
        SELECT s AS schedule FROM schedules s
        WHERE run_offline = 1 AND server_id IS NOT NULL
            AND (SELECT offline_on FROM schedule_cursors WHERE schedule_id = s.schedule_id AND slot = 0) IS NULL
        FOR NO KEY UPDATE
    ) uncopied;
    -- The next watch records the uncertain ticks of silent nodes.
    UPDATE fleet_watch SET chores_done_at = '-infinity' WHERE is_only_row;
    PERFORM cicada_wake(server_id) FROM rewind_nodes WHERE has_reported;
    NOTIFY cicada_tasks;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN;  -- The hold goes on until that lock is gone, and results can still be logged.
END $$;

-- Cursors with uncertain ticks that their own nodes are not there to record. Not after a mere change of
-- timeline: a node that comes back from that has probably lost nothing, and can catch its ticks up.
CREATE OR REPLACE FUNCTION cicada_uncertain_cursors() RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    latest rewinds := cicada_latest_rewind();
BEGIN
    IF latest.rewind_id IS NULL OR cicada_is_held() OR latest.cause = 'timeline' AND latest.lost_until IS NULL THEN
        RETURN '[]';
    END IF;
    RETURN (
        SELECT coalesce(json_agg(overdue), '[]') FROM (
            SELECT c.reading, v.timezone AS zone FROM rewind_nodes n JOIN servers v USING (server_id)
            CROSS JOIN LATERAL (
                SELECT reading FROM cursor_readings r
                WHERE server_id = n.server_id AND due_at = cicada_edited_mark() AND (
                    SELECT pauses @> '[["uncertain"]]' FROM schedule_cursors
                    WHERE (schedule_id, slot) = (r.schedule_id, r.slot)
                )
                OFFSET 0
            ) c
            WHERE NOT n.has_reported LIMIT 2000
        ) overdue
    );
END $$;

-- Steps that may have followed a result in a lost span. Results are put back before they are followed, so
-- a step that is about to get a run asks here whether a silent node or a worker may have had that run.

-- Whether the step, at this target, may have acted on news of that instant, unknown to the database.
CREATE OR REPLACE FUNCTION cicada_may_have_followed(target schedule_cursors, news_at timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    latest rewinds := cicada_latest_rewind();
BEGIN
    IF (news_at <= latest.noticed_at) IS NOT TRUE THEN
        RETURN false;
    END IF;
    RETURN (
        news_at <= cicada_uncertain_until(latest, ARRAY(SELECT n FROM cicada_unknown_nodes(latest) n), target)
    ) IS TRUE;
END $$;

-- Whether an attempt at this tick has begun since that instant.
CREATE OR REPLACE FUNCTION cicada_has_started_since(step varchar, in_slot integer, tick timestamptz, since timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM schedule_log
        WHERE schedule_id = step AND scheduled_for = tick AND in_slot IN (0, server_id) AND start_time >= since
    );
END $$;

-- The id of the record that stands for a step's run, whose own id was lost.
CREATE OR REPLACE FUNCTION cicada_step_record_id(run active_runs) RETURNS varchar LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN cicada_record_id(run.schedule_id, concat_ws(
        ' ', run.slot, run.attempt, extract(epoch FROM coalesce(run.scheduled_for, run.dated_at))
    ));
END $$;

-- Logs as lost the run that `cicada_enter_step` would have entered.
CREATE OR REPLACE FUNCTION cicada_log_uncertain_step(target schedule_cursors, run active_runs, news_at timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    SELECT target.schedule_id, target.slot, target.server_id, target.pool, news_at,
        1 + cicada_attempts_made(target.schedule_id, target.slot, run.scheduled_for)
    INTO run.schedule_id, run.slot, run.server_id, run.pool, run.not_before, run.attempt;
    run.run_id := cicada_step_record_id(run);
    PERFORM cicada_log_uncertain(run);
END $$;

-- What an agent reads besides its poll. These are routines so that a joined node can read them too.

-- The runs that have their slot and that the keeper may not have yet, in the order they were started.
-- `run_ids` are those that it has just been given.
-- Each begins with the facts that the node remembers, from which the database can make the run again
-- after a rewind. Most runs lack most of them, and in a burst it pays to leave those out.
CREATE OR REPLACE FUNCTION cicada_unlaunched_runs(node integer, boot text, run_ids varchar[]) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_array(
            ('{' || concat_ws(
                ',',
                '"run_id":' || to_json(run_id)::text,
                '"schedule_id":' || to_json(schedule_id)::text,
                '"origin":' || to_json(origin)::text,
                '"scheduled_for":' || to_json(scheduled_for)::text,
                '"attempt":' || to_json(attempt)::text,
                '"started_at":' || to_json(started_at)::text,
                '"not_before":' || to_json(not_before)::text,
                '"boot_id":' || to_json(boot_id)::text,
                '"command":' || to_json(command)::text,
                '"adhoc_parameters":' || to_json(adhoc_parameters)::text,
                '"requested_by":' || to_json(requested_by)::text,
                '"lease_until":' || to_json(lease_until)::text,
                '"chain":' || to_json(chain)::text,
                '"inputs":' || to_json(inputs)::text,
                '"dated_at":' || to_json(dated_at)::text,
                '"date_zone":' || to_json(date_zone)::text,
                '"first_started_at":' || to_json(first_started_at)::text,
                '"parameters":' || to_json(nullif(parameters, ''))::text,
                '"slot":' || nullif(slot, 0)::text,
                '"retries_used":' || nullif(retries_used, 0)::text,
                '"reruns_used":' || nullif(reruns_used, 0)::text,
                '"waits_used":' || nullif(waits_used, 0)::text,
                '"is_alone":' || nullif(is_alone, false)::text,
                '"follows_failure":' || nullif(follows_failure, false)::text,
                '"seed":' || (SELECT to_json(seed)::text FROM schedule_cursors WHERE schedule_id = r.schedule_id AND slot = 0),
                -- The other options may hold secrets.
                '"options":{"team":' || nullif((options -> 'team')::text, 'null') || '}'
            ) || '}')::json,
            options, stop_cause, date_part('epoch', lease_until - clock_timestamp()),
            cicada_waited(not_before, started_at)
        ) ORDER BY started_at), '[]')
        FROM active_runs r WHERE server_id = node AND line IS NULL AND NOT is_launched AND boot_id = boot
            AND run_id NOT IN (SELECT unnest(run_ids))
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_has_leases() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM active_runs WHERE lease_until IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION cicada_existing_ids(schedule_ids varchar[]) RETURNS varchar[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT schedule_id FROM schedules WHERE schedule_id = ANY (schedule_ids))
$$;

-- Whether a run of `exec_schedule` is held back by its limits. Null if it does not wait.
CREATE OR REPLACE FUNCTION cicada_waits_at_limit(id varchar) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT cicada_waits_for(run, server_id, true, NULL) IS NOT DISTINCT FROM 'limit'
    FROM waiting_runs run WHERE run_id = id
$$;

-- Joining a fleet, and the logins that come of it. `setup/joining.sql` installs what makes them.

CREATE OR REPLACE VIEW valid_logins AS
SELECT login, server_id, task_types FROM joined_logins JOIN agents USING (server_id, machine_key)
WHERE revoked_at IS NULL;

-- The nodes whose present machine has joined.
CREATE OR REPLACE VIEW joined_servers AS
SELECT DISTINCT ON (server_id) server_id, task_types, revoked_at IS NOT NULL AS is_revoked
FROM joined_logins JOIN agents USING (server_id, machine_key) ORDER BY server_id, joined_at DESC;

CREATE OR REPLACE FUNCTION cicada_can_make_logins() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT to_regrole('cicada_joined') IS NOT NULL AND EXISTS (
        SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_roles r ON r.oid = proowner
        WHERE (nspname, proname) = ('cicada_logins', 'open_login') AND (rolsuper OR rolcreaterole)
            AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
    )
$$;

-- What a machine said of itself as it joined, and what its token gave it.
CREATE OR REPLACE FUNCTION cicada_enrolment_of(its_login name) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'fleet_id', fleet_id, 'hostname', hostname, 'fqdn', fqdn, 'ip4_address', ip4_address,
        'timezone', timezone, 'tags', tags, 'teams', teams, 'max_jobs', max_jobs, 'is_enabled', is_enabled,
        'machine_key', machine_key, 'task_types', task_types, 'joined_at', joined_at,
        'is_ephemeral', servers.is_ephemeral
    )
    FROM joined_logins JOIN servers USING (server_id), cicada_schema WHERE login = its_login
$$;

-- Gives the node of that name to the machine, and makes the node if there is none. Returns 'registered',
-- 'replaced', or 'joined' if the machine was the node already.
CREATE OR REPLACE FUNCTION cicada_enrol(new_login name, new_verifier text, enrolment jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    given servers := jsonb_populate_record(NULL::servers, enrolment);
    its joined_logins := jsonb_populate_record(NULL::joined_logins, enrolment);
    node integer := (SELECT server_id FROM servers WHERE hostname = given.hostname);
    outcome text := 'registered';
BEGIN
    IF node IS NULL THEN
        -- An ephemeral machine that comes back gets its old id, so that it can still report its runs.
        DELETE FROM former_servers
        WHERE (hostname, machine_key) = (given.hostname, its.machine_key) AND is_ephemeral AND given.is_ephemeral
            AND pool_tags = cicada_pool_tags(coalesce(given.tags, '{}'), coalesce(given.teams, '{}'))
        RETURNING server_id INTO node;
        INSERT INTO servers (server_id, hostname, fqdn, ip4_address, is_enabled, timezone, tags, max_jobs, is_ephemeral)
        VALUES (
            coalesce(node, nextval(pg_get_serial_sequence('servers', 'server_id'))), given.hostname, given.fqdn,
            given.ip4_address, given.is_enabled, given.timezone, coalesce(given.tags, '{}'), given.max_jobs,
            given.is_ephemeral IS TRUE
        )
        RETURNING server_id INTO node;
    ELSE
        outcome := CASE WHEN (SELECT machine_key <> its.machine_key FROM agents WHERE server_id = node)
            THEN 'replaced' ELSE 'joined'
        END;
        its.task_types := coalesce(its.task_types, (SELECT task_types FROM joined_servers WHERE server_id = node));
        UPDATE servers SET
            fqdn = given.fqdn, ip4_address = given.ip4_address, timezone = given.timezone,
            tags = coalesce(given.tags, tags), max_jobs = coalesce(given.max_jobs, max_jobs)
        WHERE server_id = node;
        UPDATE joined_logins SET revoked_at = now() WHERE server_id = node AND revoked_at IS NULL;
    END IF;
    INSERT INTO agents (server_id, machine_key) VALUES (node, its.machine_key)
    ON CONFLICT (server_id) DO UPDATE SET machine_key = excluded.machine_key;
    PERFORM cicada_close_lost(
        ARRAY(SELECT run_id FROM active_runs WHERE server_id = node AND started_at IS NOT NULL),
        'The machine was replaced'
    )
    WHERE outcome = 'replaced';
    INSERT INTO joined_logins (login, verifier, server_id, machine_key, task_types, joined_at, is_ephemeral)
    SELECT new_login, new_verifier, node, its.machine_key, coalesce(its.task_types, '{}'), its.joined_at, is_ephemeral
    FROM servers WHERE server_id = node;
    -- Only a node that has joined may have a team with no user. A restore may have lost some of the teams.
    UPDATE servers SET teams = (
        SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(given.teams) JOIN teams ON name = key
    )
    WHERE server_id = node AND given.teams <> '{}';
    RETURN outcome;
END $$;

-- Enrols the open logins of this fleet that it has no row for, from the copy of its enrolment that each
-- has in its comment. A login can't change its own comment.
CREATE OR REPLACE FUNCTION cicada_enrol_again() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cicada_can_make_logins() THEN
        PERFORM cicada_enrol(login, NULL, enrolment) FROM (
            SELECT * FROM cicada_logins.enrolments() l
            WHERE enrolment ->> 'fleet_id' = (SELECT fleet_id FROM cicada_schema) AND NOT EXISTS (
                SELECT FROM joined_logins j LEFT JOIN servers USING (server_id)
                WHERE j.login = l.login
                    OR hostname = enrolment ->> 'hostname' AND joined_at > (enrolment ->> 'joined_at')::timestamptz
            )
            ORDER BY (enrolment ->> 'joined_at')::timestamptz OFFSET 0
        ) lost;
    END IF;
END $$;

-- Makes the logins that the server lacks, and closes those that have ended: all, or only these.
-- An ephemeral node's is dropped too, and is not made again in the cluster that has dropped it.
-- Access never waits for that, since every call of a joined login looks at its row.
CREATE OR REPLACE FUNCTION cicada_keep_logins(only_these name[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    each record;
    this_cluster text;
BEGIN
    IF NOT cicada_can_make_logins() THEN
        RETURN;
    END IF;
    this_cluster := (cicada_identity()).cluster;
    FOR each IN
        SELECT known.* FROM (
            SELECT login, CASE WHEN (cluster = this_cluster) IS NOT TRUE THEN verifier END AS verifier, NULL AS expires_at,
                EXISTS (SELECT FROM valid_logins v WHERE v.login = j.login) AS is_valid
            FROM joined_logins j
            UNION ALL
            SELECT login, verifier, expires_at, uses_left > 0 AND expires_at > now() FROM join_tokens
        ) known
        LEFT JOIN pg_roles ON rolname = login
        WHERE (only_these IS NULL OR login = ANY (only_these))
            AND CASE WHEN is_valid THEN rolname IS NULL AND verifier IS NOT NULL
                ELSE rolcanlogin OR login IN (SELECT usename FROM pg_stat_activity WHERE datname = current_database())
            END
    LOOP
        IF each.is_valid THEN
            PERFORM cicada_logins.open_login(each.login, each.verifier, each.expires_at, cicada_enrolment_of(each.login));
        ELSE
            PERFORM cicada_logins.close_login(each.login);
        END IF;
    END LOOP;
    UPDATE joined_logins SET cluster = this_cluster
    WHERE is_ephemeral AND cluster IS DISTINCT FROM this_cluster AND (only_these IS NULL OR login = ANY (only_these));
    FOR each IN
        SELECT login FROM joined_logins j
        WHERE is_ephemeral AND revoked_at IS NOT NULL AND login <> session_user
            AND (only_these IS NULL OR login = ANY (only_these))
            -- The row of a revoked node that is still listed is what says that it is revoked.
            AND NOT EXISTS (SELECT FROM joined_servers v WHERE v.server_id = j.server_id AND is_revoked)
        FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM cicada_logins.drop_login(each.login);
        DELETE FROM joined_logins WHERE login = each.login;
    END LOOP;
END $$;

-- All that a token's login can call. It makes a node with a login of its own, or gives the one node that
-- the token names to this machine.
CREATE OR REPLACE FUNCTION cicada_join(
    new_login name, new_verifier text, host text, key text, full_name text, address text, zone text,
    most_jobs integer, ephemeral boolean DEFAULT false
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    token join_tokens;
    node integer;
    outcome text;
BEGIN
    UPDATE join_tokens SET uses_left = uses_left - 1
    WHERE login = session_user AND uses_left > 0 AND expires_at > clock_timestamp() RETURNING * INTO token;
    IF NOT FOUND THEN
        RAISE 'The join token is used up, expired or revoked';
    ELSIF (length(host) BETWEEN 1 AND 255 AND host = btrim(host) AND host !~ '[[:cntrl:]]') IS NOT TRUE THEN
        RAISE 'A node''s name must be 1 to 255 printable characters';
    ELSIF ephemeral AND token.server_id IS NOT NULL THEN
        RAISE 'The join token is for server %, and an ephemeral node must be a new one', token.server_id;
    END IF;
    -- A container that was killed may come back with its name and none of its files.
    PERFORM cicada_remove_vanished(now() - cicada_silence(), host) FROM servers
    WHERE hostname = host AND ephemeral AND (tags, teams) = (coalesce(token.tags, '{}'), coalesce(token.teams, '{}'));
    node := (SELECT server_id FROM servers WHERE hostname = host);
    IF ephemeral AND (SELECT is_ephemeral FROM servers WHERE server_id = node) THEN
        RAISE 'An ephemeral node is named % already. Give this one its own name (node.name in the config), '
            'or try again once that one has been silent for 3 minutes', host;
    ELSIF token.server_id IS NULL AND node IS NOT NULL THEN
        RAISE 'A node is named % already. Give this one its own name (node.name in the config), or '
            'take that one over with a token from: cicada create_join_token --server_id=%', host, node;
    ELSIF token.server_id IS DISTINCT FROM node THEN
        RAISE 'The join token is for server %, which is not named %. Set node.name in the config',
            token.server_id, host;
    ELSIF new_verifier IS NULL OR new_login !~ '^cicada_node_' OR to_regrole(quote_ident(new_login)) IS NOT NULL
        OR NOT cicada_can_make_logins()
    THEN
        RAISE 'That login can''t be made';
    END IF;
    outcome := cicada_enrol(new_login, new_verifier, jsonb_build_object(
        'hostname', host, 'fqdn', full_name, 'ip4_address', address, 'timezone', zone, 'max_jobs', most_jobs,
        'machine_key', key, 'tags', token.tags, 'teams', token.teams,
        'task_types', token.task_types, 'joined_at', clock_timestamp(), 'is_ephemeral', ephemeral,
        -- A machine that is only to serve tasks takes no commands, and is not missed when it is silent.
        'is_enabled', (token.task_types IS NULL OR token.tags IS NOT NULL)::integer
    ));
    IF node IS NULL AND outcome <> 'registered' THEN
        RAISE 'A node has just been named %', host;
    END IF;
    PERFORM cicada_keep_logins(
        ARRAY(SELECT login FROM joined_logins WHERE server_id = node) || ARRAY[new_login, token.login]
    );
    RETURN outcome;
END $$;

-- Joined nodes send no alerts and delete no history, so somebody else has to. If the fleet has had an
-- alert channel lately, that somebody must have one.
CREATE OR REPLACE FUNCTION cicada_find_no_sender() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
DECLARE
    since timestamptz := (SELECT max(seen_at) FROM alert_channels);
    lack finding;
BEGIN
    IF NOT EXISTS (SELECT FROM joined_servers WHERE NOT is_revoked) THEN
        RETURN;
    END IF;
    since := coalesce(since, greatest(
        (SELECT done_at FROM web_chores WHERE isfinite(done_at)),
        (SELECT max(last_seen) FROM agents WHERE server_id NOT IN (SELECT server_id FROM joined_servers)),
        (SELECT max(last_seen) FROM workers WHERE login !~ '^cicada_node_')
    ));
    IF (since > now() - cicada_silence()) IS NOT TRUE THEN
        SELECT 'no_sender', 'The fleet', since INTO lack.kind, lack.subject, lack.since;
        RETURN NEXT lack;
    END IF;
END $$;

-- What a joined node's work is, and the checks that hold its word to that. The caller is known by
-- `session_user`, which it can't choose.
--
-- What an honest node never sends is refused. What may have been its own a moment ago, such as the
-- plan for a schedule that has just been moved, is left out, so that the rest goes through.

CREATE OR REPLACE VIEW own_login AS
SELECT server_id, hostname, cicada_pool_tags(tags, teams) AS tags, task_types, teams FROM valid_logins JOIN servers USING (server_id)
WHERE login = session_user;

CREATE OR REPLACE FUNCTION cicada_refuse(reason text) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = reason;
END $$;

CREATE OR REPLACE FUNCTION cicada_own_node() RETURNS integer LANGUAGE plpgsql STABLE AS $$
DECLARE
    node integer := (SELECT server_id FROM valid_logins WHERE login = session_user);
BEGIN
    IF node IS NULL THEN
        PERFORM cicada_refuse(
            'No node has this login. If it was revoked or replaced, the machine needs a new join token. '
            'After a restore, first have the owner run: cicada init_db'
        );
    END IF;
    RETURN node;
END $$;

-- A machine that admits teams serves only their tasks, and any other only the fleet's.
CREATE OR REPLACE FUNCTION cicada_is_type_among(task_type text, patterns text[], teams jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest(patterns) AS pattern, split_part(task_type, ' of team ', 2) AS team
        WHERE CASE team WHEN '' THEN teams = '{}' ELSE teams ? team END
            AND split_part(task_type, ' of team ', 1) LIKE replace(replace(replace(replace(pattern, '!', '!!'), '%', '!%'), '_', '!_'), '*', '%')
            ESCAPE '!'
    );
END $$;

-- The caller's work: the cursors of its node, of its pools, and of the tasks that it may serve. A
-- node that has left a run_on=all pool keeps a former cursor, only to account for old ticks.
CREATE OR REPLACE VIEW own_cursors AS
SELECT c.schedule_id, c.slot, c.task_type, c.offline_on, c.is_in_use,
    c.slot <> 0 AND NOT c.is_in_use AS is_former
FROM schedule_cursors c, own_login me
WHERE c.server_id = me.server_id OR c.pool <@ me.tags OR cicada_is_type_among(c.task_type, me.task_types, me.teams);

CREATE OR REPLACE FUNCTION cicada_is_own_schedule(schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM own_cursors WHERE schedule_id = schedule AND slot = 0);
END $$;

CREATE OR REPLACE FUNCTION cicada_is_own_worker(name text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN EXISTS (SELECT FROM workers WHERE worker = name AND login = session_user);
END $$;

-- The runs that the caller has started, and the one that `exec_schedule` follows.
CREATE OR REPLACE FUNCTION cicada_own_active_runs() RETURNS varchar[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    node integer := cicada_own_node();
BEGIN
    RETURN ARRAY(
        SELECT run_id FROM active_runs WHERE server_id = node AND line IS NULL
        UNION ALL
        SELECT run_id FROM active_runs WHERE server_id = node AND line = 'exec'
        UNION ALL
        SELECT r.run_id FROM workers w
        CROSS JOIN LATERAL (SELECT run_id FROM active_runs WHERE worker = w.worker OFFSET 0) r
        WHERE w.login = session_user
    );
END $$;

-- Whether the caller has this run, and has yet to say how it ended.
CREATE OR REPLACE FUNCTION cicada_is_own_run(node integer, id varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs WHERE run_id = id AND (started_at IS NOT NULL OR origin = 'exec')
            AND (server_id = node OR cicada_is_own_worker(worker))
        UNION ALL
        SELECT FROM schedule_log WHERE schedule_log_id = id AND status IN ('running', 'lost')
            AND (server_id = node OR cicada_is_own_worker(worker))
    );
END $$;

-- Whether a run can be logged under this id without coming by another's output. A longer id could be
-- cut down to another's as it is stored.
CREATE OR REPLACE FUNCTION cicada_is_unlogged(id varchar) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN length(id) <= 64 AND NOT EXISTS (
        SELECT FROM schedule_log WHERE schedule_log_id = id
        UNION ALL
        SELECT FROM schedule_log_historical WHERE schedule_log_id = id
        UNION ALL
        SELECT FROM run_output WHERE run_id = id
    );
END $$;

-- Whether the caller may have run the schedule unknown to the database: offline, or before a restore.
CREATE OR REPLACE FUNCTION cicada_may_have_run(node integer, schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN cicada_is_own_schedule(schedule)
        OR EXISTS (SELECT FROM taken_copies WHERE (server_id, schedule_id) = (node, schedule));
END $$;

-- Whether the caller may be the first to say that this run has started. After a rewind, the log may have a
-- pool's run as lost on no node.
CREATE OR REPLACE FUNCTION cicada_may_report(node integer, id varchar, schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (cicada_may_have_run(node, schedule) OR cicada_is_one_off(schedule) AND EXISTS (
        SELECT FROM active_runs WHERE (run_id, server_id) = (id, node)
    )) AND (cicada_is_unlogged(id) OR EXISTS (
        SELECT FROM schedule_log
        WHERE (schedule_log_id, schedule_id, status) = (id, schedule, 'lost') AND num_nonnulls(server_id, worker) = 0
    )) AND NOT EXISTS (
        SELECT FROM active_runs WHERE run_id = id
            AND (started_at IS NOT NULL OR origin = 'exec' OR schedule_id <> schedule OR slot NOT IN (0, node))
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_copy_taken() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO taken_copies (server_id, schedule_id)
    SELECT server_id, OLD.schedule_id FROM valid_logins
    WHERE server_id = OLD.offline_on AND login <> session_user
    ON CONFLICT (server_id, schedule_id) DO UPDATE SET taken_at = now();
    RETURN NULL;
END $$;

CREATE TRIGGER copy_released AFTER UPDATE OF offline_on ON schedule_cursors FOR EACH ROW
    WHEN (OLD.offline_on IS NOT NULL AND NEW.offline_on IS NULL) EXECUTE FUNCTION cicada_copy_taken();

CREATE TRIGGER copy_deleted AFTER DELETE ON schedule_cursors FOR EACH ROW
    WHEN (OLD.offline_on IS NOT NULL) EXECUTE FUNCTION cicada_copy_taken();

-- Whether others can read these values back and count on from them. One that they could not would
-- stop other nodes' rounds. Instants are known by their names, at any depth.
CREATE OR REPLACE FUNCTION cicada_is_sound(given jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM jsonb_path_query(given, 'strict $.** ? (@.type() == "object")') AS object,
            jsonb_each_text(object)
        WHERE CASE
            WHEN key IN ('attempt', 'retries_used', 'reruns_used', 'waits_used')
                THEN value::numeric NOT BETWEEN 0 AND 1e9
            WHEN key IN ('tick_count', 'cpu_seconds') THEN value::numeric NOT BETWEEN 0 AND 1e11
            WHEN key IN ('tick', 'first', 'last', 'previous', 'tick_before', 'scheduled_for', 'dead_by')
                OR key ~ '_(tick|at|time|until)$'
                THEN value::timestamptz NOT BETWEEN '0001-01-02+00' AND '9999-12-30+00'
        END
    );
END $$;

-- The rules that `cicada_joined_rules` names. Each returns what the routine is to be given.

CREATE OR REPLACE FUNCTION cicada_checked_node(me integer, node integer) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF node IS DISTINCT FROM me THEN
        PERFORM cicada_refuse('That is not this login''s node');
    END IF;
    RETURN node;
END $$;

-- A node that has stayed in touch since a copy was taken from it has reported that copy's runs.
CREATE OR REPLACE FUNCTION cicada_checked_hostname(me integer, name text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    own_name text := (SELECT hostname FROM servers WHERE server_id = me);
BEGIN
    IF name IS DISTINCT FROM own_name THEN
        PERFORM cicada_refuse(format('This login is that of the node %s. Set node.name to that', own_name));
    END IF;
    DELETE FROM taken_copies WHERE server_id = me AND taken_at < (
        SELECT heard_at FROM agents WHERE server_id = me AND heard_at > now() - cicada_silence()
    );
    RETURN name;
END $$;

CREATE OR REPLACE FUNCTION cicada_checked_worker(name text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM workers WHERE worker = name AND login <> session_user) THEN
        PERFORM cicada_refuse('That is another login''s worker');
    END IF;
    RETURN name;
END $$;

CREATE OR REPLACE FUNCTION cicada_own_types(types text[]) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT given FROM own_login, unnest(types) AS given WHERE cicada_is_type_among(given, task_types, teams));
END $$;

CREATE OR REPLACE FUNCTION cicada_checked_types(types text[]) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    own text[] := cicada_own_types(types);
BEGIN
    PERFORM cicada_refuse(format(
        'This machine may not serve tasks of the type %s. It needs to join with a token that has --task_types, '
        'and for a team''s, --team',
        given
    ))
    FROM unnest(types) AS given WHERE given <> ALL (own);
    RETURN own;
END $$;

CREATE OR REPLACE FUNCTION cicada_own_pools(pools json) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT json_agg(given) FROM own_login, json_to_recordset(pools) AS given (pool text[]) WHERE pool <@ tags);
END $$;

CREATE OR REPLACE FUNCTION cicada_own_schedules(ids varchar[]) RETURNS varchar[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM unnest(ids) AS id WHERE cicada_is_own_schedule(id));
END $$;

-- Another's run becomes a null, so that the arrays beside this one stay in step with it.
CREATE OR REPLACE FUNCTION cicada_own_runs(me integer, ids varchar[]) RETURNS varchar[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT CASE WHEN cicada_is_own_run(me, id) THEN id END FROM unnest(ids) AS id);
END $$;

CREATE OR REPLACE FUNCTION cicada_own_launches(me integer, launches json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(launch) FROM jsonb_array_elements(launches::jsonb) AS launch
        WHERE cicada_is_own_run(me, launch ->> 'run_id') AND cicada_is_sound(launch)
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_own_waits(me integer, waits json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_object_agg(key, cicada_bounded(value::float8)) FROM json_each_text(waits)
        WHERE cicada_is_own_run(me, key)
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_bounded(seconds double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(greatest(seconds, 0), 200 * 365.25 * 86400)
$$;

-- Runs that are going. One that the log knows is of the schedule that the log says.
CREATE OR REPLACE FUNCTION cicada_own_going_runs(me integer, runs json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(run || jsonb_build_object('schedule_id', coalesce(logged_as, run ->> 'schedule_id')))
        FROM jsonb_array_elements(runs::jsonb) AS run
        LEFT JOIN LATERAL (
            SELECT schedule_id FROM schedule_log WHERE schedule_log_id = run ->> 'run_id' OFFSET 0
        ) log (logged_as) ON true
        WHERE (run ->> 'slot')::integer IN (0, me) AND cicada_is_sound(run) AND (
            logged_as IS NOT NULL AND cicada_is_own_run(me, run ->> 'run_id')
            OR cicada_may_report(me, run ->> 'run_id', run ->> 'schedule_id')
        )
    );
END $$;

-- The run of a schedule that a restore has lost is logged too, since it is nobody else's.
CREATE OR REPLACE FUNCTION cicada_own_results(me integer, results json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(ended || jsonb_build_object(
            'schedule_id', coalesce((SELECT schedule_id FROM active_runs WHERE run_id = id), schedule),
            'result', CASE WHEN cicada_is_result(ended -> 'result') THEN ended -> 'result' END
        ))
        FROM jsonb_array_elements(results::jsonb) AS ended,
            LATERAL (SELECT ended ->> 'schedule_log_id', ended ->> 'schedule_id') AS given (id, schedule)
        WHERE ended ->> 'status' IN ('succeeded', 'failed', 'aborted', 'timed_out', 'lost')
            AND cicada_is_sound(ended - 'result') AND (
                cicada_is_own_run(me, id) OR cicada_may_report(me, id, schedule)
                OR cicada_is_unlogged(id) AND NOT cicada_is_known(id) AND length(schedule) <= 255
                    AND NOT EXISTS (SELECT FROM schedules WHERE schedule_id = schedule)
            )
    );
END $$;

-- Whether the nodes of the steps below can take this as their inputs.
CREATE OR REPLACE FUNCTION cicada_is_result(result jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_typeof(result) = 'object' AND cicada_data(result) = result
        AND octet_length(result::text) < 1 << 20
        AND NOT result @? 'strict $.keyvalue() ? (!(@.key like_regex "^[A-Za-z0-9_]+$"))'
$$;

-- The plans for the caller's own cursors. What the database knows of a schedule is not taken from the
-- plan, and a step's ticks are paired only with its upstreams, whose results they are given.
CREATE OR REPLACE FUNCTION cicada_own_plans(node integer, plans json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(plan || jsonb_build_object(
            'limits', s.limits, 'start_order', s.schedule_order, 'is_async', s.is_async <> 0,
            'policy', CASE WHEN plan ->> 'policy' = 'wait' THEN 'wait' ELSE s.overlap END,
            'run_id', CASE WHEN plan ? 'run_id' THEN (
                SELECT id FROM (SELECT plan ->> 'run_id') AS given (id)
                WHERE cicada_is_known(id) OR cicada_is_unlogged(id)
            ) END
        ))
        FROM jsonb_array_elements(plans::jsonb) AS plan
        CROSS JOIN LATERAL (
            SELECT * FROM own_cursors
            WHERE (schedule_id, slot) = (plan ->> 'schedule_id', (plan ->> 'slot')::integer) OFFSET 0
        ) c
        CROSS JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = c.schedule_id OFFSET 0) s
        WHERE (node IS NULL) = (c.task_type IS NOT NULL) AND cicada_is_sound(plan)
            AND (c.is_in_use OR NOT plan ?| '{tick, step_ticks}')
            AND NOT EXISTS (
                SELECT FROM jsonb_to_recordset(plan -> 'step_ticks') AS t (schedule_id varchar, slot integer, pairs jsonb)
                WHERE (t.schedule_id, t.slot) IS DISTINCT FROM (c.schedule_id, c.slot) OR EXISTS (
                    SELECT FROM jsonb_to_recordset(pairs) AS pair (upstream_id text)
                    WHERE (upstream_id = ANY (s.run_after)) IS NOT TRUE
                )
            )
    );
END $$;

-- The schedule whose cursor an upload may move, or null. One with no revision only marks ticks as run.
CREATE OR REPLACE FUNCTION cicada_own_copy(me integer, schedule varchar, read_revision bigint)
RETURNS varchar LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE WHEN read_revision IS NULL AND cicada_may_have_run(me, schedule)
        OR EXISTS (SELECT FROM own_cursors WHERE schedule_id = schedule AND slot = 0 AND offline_on = me)
    THEN schedule END;
END $$;

-- A former cursor's reading says when the schedule runs, and no longer what it runs.
CREATE OR REPLACE FUNCTION cicada_own_readings(readings json) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- Most polls find nothing due, and planning the statement below would be much of their cost.
    IF (json_array_length(readings) > 0) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT json_agg(CASE WHEN NOT is_former THEN reading ELSE jsonb_set(
            reading::jsonb, '{definition}',
            ((reading -> 'definition')::jsonb - ARRAY[
                'parameters', 'adhoc_parameters',
                'timeout', 'shell', 'env', 'env_file', 'working_dir', 'run_as', 'stdin', 'data', 'team', 'max_memory', 'mail_to', 'mail_when'
            ]) || CASE WHEN reading #>> '{definition, task_type}' IS NULL
                THEN '{"exec_command": "true"}'::jsonb ELSE '{}'
            END
        )::json END)
        FROM json_array_elements(readings) AS reading CROSS JOIN LATERAL (
            SELECT is_former FROM own_cursors
            WHERE (schedule_id, slot) = (reading #>> '{definition, schedule_id}', (reading ->> 'slot')::integer)
            OFFSET 0
        ) c
    );
END $$;

-- A node's word that the database was away gives the others more time to report. It counts only if
-- the watch has missed a whole pass of cron, or leases are running, which keep it at work each second.
CREATE OR REPLACE FUNCTION cicada_may_have_been_away() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM fleet_watch WHERE is_only_row AND watched_at < now() - interval '75 s')
        OR cicada_has_leases();
END $$;

-- How far a joined node is believed when it says that the database has gone back. A rewind holds the
-- whole fleet and can make any tick uncertain, so one node's word must not be enough to begin one.

-- A lost mark must be from before something that the database has seen for itself: a rewind, or the
-- start of its server.
CREATE OR REPLACE FUNCTION cicada_believable_mark(known bigint) RETURNS bigint
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN least(known, floor(1000000 * extract(epoch FROM
        greatest(pg_postmaster_start_time(), (cicada_latest_rewind()).noticed_at)
    )));
END $$;

-- Where a batch of its report begins. Null, which is refused, unless its check-in has shown a loss.
CREATE OR REPLACE FUNCTION cicada_reporting_from(me integer, from_mark bigint) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT greatest(from_mark, a.mark) FROM agents a JOIN rewind_nodes USING (server_id)
    WHERE server_id = me AND NOT has_reported
$$;

-- A schedule that was made in the lost span is nobody else's.
CREATE OR REPLACE FUNCTION cicada_may_recall(me integer, schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN cicada_may_have_run(me, schedule)
        OR length(schedule) <= 255 AND NOT EXISTS (SELECT FROM schedules WHERE schedule_id = schedule);
END $$;

-- The starts that it remembers of its own schedules. A retry may start on another node, so it takes no
-- chain from this one's word, and a pool's takes no inputs.
CREATE OR REPLACE FUNCTION cicada_own_starts(me integer, started json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(
            to_jsonb(run) - 'chain'
            || CASE WHEN s.server_tags IS NULL AND NOT EXISTS (
                SELECT FROM jsonb_each(run.inputs) WHERE NOT cicada_is_result(value)
            ) THEN '{}'::jsonb ELSE '{"inputs": null}' END
        ), '[]')
        FROM cicada_recalled_runs(me, started) run
        LEFT JOIN LATERAL (SELECT * FROM schedules WHERE schedule_id = run.schedule_id OFFSET 0) s ON true
        LEFT JOIN LATERAL (SELECT * FROM active_runs WHERE run_id = run.run_id OFFSET 0) active ON true
        WHERE cicada_is_sound(to_jsonb(run) - 'inputs') AND coalesce(
            (
                SELECT true FROM schedule_log
                WHERE (schedule_log_id, server_id, schedule_id) = (run.run_id, me, run.schedule_id)
                    AND (status <> 'lost' OR cicada_may_recall(me, schedule_id))
            ),
            cicada_may_report(me, run.run_id, run.schedule_id)
                OR s.schedule_id IS NULL AND cicada_is_unlogged(run.run_id) AND active.run_id IS NULL
        )
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_own_skips(me integer, passed json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(given) FROM jsonb_array_elements(passed::jsonb) AS given
        WHERE cicada_may_recall(me, given ->> 'schedule_id') AND cicada_is_sound(given)
    );
END $$;

-- It may cut only the records that its own runs contradict.
CREATE OR REPLACE FUNCTION cicada_own_cuts(me integer, cuts json, started json) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(cut) FROM jsonb_array_elements(cuts::jsonb) AS cut
        WHERE cicada_is_sound(cut) AND (cut ->> 'skip_id')::bigint IN (
            SELECT skip_id FROM json_to_recordset(cicada_skips_against(me, cicada_own_starts(me, started))) AS (skip_id bigint)
        )
    );
END $$;

-- A node may have run a schedule that a lost edit had moved to it. That can't be checked, so it counts as
-- having forgotten instead. Those ticks are then uncertain, and don't run twice.
CREATE OR REPLACE FUNCTION cicada_own_since(me integer, since bigint, started json) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE rewind_nodes SET is_doubted = true WHERE server_id = me AND NOT has_reported AND EXISTS (
        SELECT FROM cicada_recalled_runs(me, started) run
        WHERE NOT cicada_may_recall(me, schedule_id) AND NOT cicada_is_known(run_id)
    );
    RETURN CASE WHEN (SELECT is_doubted FROM rewind_nodes WHERE server_id = me) THEN cicada_mark_after(0) ELSE since END;
END $$;

-- A restore takes away the rows of the nodes that have joined since the backup, but on the same server it
-- leaves their logins. They get their rows back before the rewind lists the nodes that it waits for.
CREATE OR REPLACE FUNCTION cicada_rewind_opened() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_enrol_again();
    -- A dump lacks the rights on the database itself.
    PERFORM cicada_close_temporary();
    RETURN NULL;
END $$;

CREATE TRIGGER enrol_again AFTER INSERT ON rewinds FOR EACH ROW EXECUTE FUNCTION cicada_rewind_opened();

-- All that a joined login can reach. It has no right to any table, and to no routine that can write.
-- Its statements are those of any agent, but their names are found in the schema `cicada_joined`.
-- That holds a guard in front of each routine below, and views of the node's own rows.

CREATE OR REPLACE FUNCTION cicada_joined_routines() RETURNS name[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[
        'cicada_join', 'cicada_leave', 'cicada_own_node', 'cicada_own_active_runs',
        'cicada_check_in', 'cicada_note_boot', 'cicada_note_folder_trouble', 'cicada_listen',
        'cicada_poll', 'cicada_become_reader', 'cicada_claim', 'cicada_start', 'cicada_confirm',
        'cicada_add_output', 'cicada_finish', 'cicada_close_lost', 'cicada_reset_flags',
        'cicada_renew', 'cicada_readopt', 'cicada_watch', 'cicada_wise_runs',
        'cicada_unlaunched_runs', 'cicada_has_leases', 'cicada_require_continuity',
        'cicada_compare_marks', 'cicada_skips_against', 'cicada_recall', 'cicada_existing_ids',
        'cicada_offline_copy', 'cicada_release_offline', 'cicada_upload',
        'cicada_request_exec', 'cicada_waits_at_limit', 'cicada_abort_run',
        'cicada_task_types', 'cicada_worker_check_in', 'cicada_worker_listen', 'cicada_worker_poll',
        'cicada_start_tasks', 'cicada_put_back', 'cicada_finish_tasks', 'cicada_expire_tasks'
    ]::name[]
$$;

-- What a guard makes of each argument and of each column of the answer, by their names. `@` is the
-- value and `me` the caller's node. A rule for one routine goes before a rule for all. A routine with
-- a name that has no rule gets no guard, and so stays closed. A boolean needs none, nor does a number
-- in an answer.
CREATE OR REPLACE FUNCTION cicada_joined_rules() RETURNS TABLE (routines name[], names text[], rule text)
LANGUAGE sql IMMUTABLE AS $$
    VALUES
    (NULL::name[], '{node}'::text[], 'cicada_checked_node(me, @)'),
    -- A worker has no node.
    ('{cicada_claim, cicada_renew, cicada_require_continuity}', '{node}',
        'CASE WHEN @ IS NOT NULL THEN cicada_checked_node(me, @) END'),
    ('{cicada_check_in}', '{name}', 'cicada_checked_hostname(me, @)'),
    (NULL, '{name}', 'cicada_checked_worker(@)'),
    ('{cicada_renew}', '{key}', 'cicada_checked_worker(@)'),
    (NULL, '{types}', 'cicada_checked_types(@)'),
    (NULL, '{pools}', 'cicada_own_pools(@)'),
    (NULL, '{plans, whole_chain}', 'cicada_own_plans(node, @)'),
    (NULL, '{schedule}', 'CASE WHEN cicada_is_own_schedule(@) THEN @ END'),
    ('{cicada_request_exec}', '{schedule}',
        '(SELECT schedule_id FROM own_cursors WHERE schedule_id = @ AND slot = 0 AND task_type IS NULL)'),
    ('{cicada_upload}', '{schedule}', 'cicada_own_copy(me, @, read_revision)'),
    (NULL, '{schedule_ids, stale_flags}', 'cicada_own_schedules(@)'),
    (NULL, '{id}', 'CASE WHEN cicada_is_own_run(me, @) THEN @ END'),
    ('{cicada_request_exec}', '{id}', 'CASE WHEN cicada_is_unlogged(@) THEN @ END'),
    (NULL, '{run_ids}', 'cicada_own_runs(me, @)'),
    -- These act only on the runs of the node, the worker or the results that they are given.
    ('{cicada_renew, cicada_put_back, cicada_finish, cicada_finish_tasks, cicada_unlaunched_runs}', '{run_ids}', '@'),
    (NULL, '{launches}', 'cicada_own_launches(me, @)'),
    (NULL, '{runs}', 'cicada_own_going_runs(me, @)'),
    (NULL, '{results, ended}', 'cicada_own_results(me, @)'),
    (NULL, '{waits}', 'cicada_own_waits(me, @)'),
    (NULL, '{skips}', 'CASE WHEN cicada_is_sound(@::jsonb) THEN @ END'),
    (NULL, '{reached}', 'cicada_date(@)'),
    (NULL, '{lease, uptime}', 'cicada_bounded(@)'),
    (NULL, '{saw_outage}', '@ AND cicada_may_have_been_away()'),
    (NULL, '{known, to_mark}', 'cicada_believable_mark(@)'),
    ('{cicada_recall, cicada_skips_against}', '{started}', 'cicada_own_starts(me, @)'),
    (NULL, '{passed}', 'cicada_own_skips(me, @)'),
    (NULL, '{cuts}', 'cicada_own_cuts(me, @, started)'),
    ('{cicada_upload}', '{cuts}', 'cicada_own_cuts(me, @, runs)'),
    ('{cicada_recall}', '{since}', 'cicada_own_since(me, @, started)'),
    (NULL, '{from_mark}', 'cicada_reporting_from(me, @)'),
    -- This one only compares the mark.
    ('{cicada_require_continuity}', '{known}', '@'),
    (NULL, '{due}', 'cicada_own_readings(@)'),
    ('{cicada_task_types}', '{answer}', 'cicada_own_types(@)'),
    ('{cicada_wise_runs}', '{node, run_id, schedule_id, full_command}', 'CASE WHEN answer.node = me THEN @ END'),
    -- What a node says of itself or of work that another rule has checked, and how much it asks for.
    (NULL, '{
        key, zone, release, boot, trouble, holder, any_tags, detail, offsets, chunks, head_bytes,
        tail_bytes, chain_tick, read_revision, room, spare, most, pass_over, divisor,
        invoked_seconds_ago, since
    }', '@'),
    ('{cicada_join}', '{new_login, new_verifier, host, full_name, address, most_jobs}', '@'),
    -- Answers about the node or the worker that it was allowed to name.
    (NULL, '{answer, server_zone, crowded_pools, started, offline_stamp, stops}', '@')
$$;

-- The rows that it can read. Of history, that is the one run that the setting `cicada.run_id` names.
CREATE OR REPLACE FUNCTION cicada_joined_views() RETURNS TABLE (relations name[], condition text)
LANGUAGE sql IMMUTABLE AS $$
    VALUES
    ('{cicada_schema}'::name[], '@me IS NOT NULL'),
    ('{servers, agents, live_servers, joined_servers, schedules, schedule_definitions}', 'server_id = @me'),
    ('{schedule_cursors}', 'server_id = @me AND (slot = 0 OR is_in_use)'),
    ('{retired_cursors}', 'offline_on = @me'),
    ('{active_runs}', 'run_id = ANY ((SELECT cicada_joined.cicada_own_active_runs())::varchar[])'),
    ('{schedule_log, schedule_log_historical}',
        'server_id = @me AND schedule_log_id = current_setting(''cicada.run_id'', true)'),
    ('{run_output}', 'run_id = (SELECT schedule_log_id FROM cicada_joined.schedule_log)')
$$;

-- Each argument of a routine, and each column of its answer, with its rule. Null if it lacks one.
CREATE OR REPLACE FUNCTION cicada_rules_for(routine regprocedure)
RETURNS TABLE (name text, is_answer boolean, rule text) LANGUAGE sql STABLE AS $$
    SELECT given.name, mode IN ('o', 't'), coalesce(
        (
            SELECT r.rule FROM cicada_joined_rules() r
            WHERE given.name = ANY (names) AND (routines IS NULL OR proname = ANY (routines))
            ORDER BY routines IS NULL LIMIT 1
        ),
        CASE WHEN type = 'boolean'::regtype
            OR mode IN ('o', 't') AND type = ANY ('{integer, bigint, float8}'::regtype[]) THEN '@'
        END
    )
    FROM pg_proc,
        unnest(
            proargnames, coalesce(proallargtypes, proargtypes::oid[]),
            coalesce(proargmodes, array_fill('i'::"char", ARRAY[pronargs::integer]))
        ) WITH ORDINALITY AS given (name, type, mode, place)
    WHERE oid = routine ORDER BY place
$$;

-- The statement that makes a routine's guard.
CREATE OR REPLACE FUNCTION cicada_guard_for(routine regprocedure) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    guarded pg_proc := (SELECT p FROM pg_proc p WHERE oid = routine);
    its_call text;
    columns text;
    targets text;
BEGIN
    SELECT format(
            'public.%I(%s)', guarded.proname,
            string_agg(replace(rule, '@', quote_ident(name)), ', ') FILTER (WHERE NOT is_answer)
        ),
        string_agg(replace(rule, '@', 'answer.' || quote_ident(name)), ', ') FILTER (WHERE is_answer),
        string_agg(quote_ident(name), ', ') FILTER (WHERE is_answer)
    INTO its_call, columns, targets FROM cicada_rules_for(routine);
    -- A session's messages can include its plans, with the values of other nodes' rows in them. And a
    -- routine that the session has called before keeps the types that it found then, so a temporary
    -- type with a constraint of the caller's would run as the owner.
    RETURN format($guard$
        CREATE FUNCTION cicada_joined.%I(%s) RETURNS %s LANGUAGE plpgsql %s SECURITY DEFINER
        SET search_path = public, pg_temp SET client_min_messages = error AS $body$
        DECLARE
            me integer;
        BEGIN
            IF pg_my_temp_schema() <> 0 THEN
                RAISE insufficient_privilege USING MESSAGE = 'This session has made temporary objects';
            END IF;
            me := %s;
            %s;
        END $body$
    $guard$,
        guarded.proname, pg_get_function_arguments(routine), pg_get_function_result(routine),
        CASE guarded.provolatile WHEN 'v' THEN 'VOLATILE' ELSE 'STABLE' END,
        CASE guarded.proname WHEN 'cicada_join' THEN 'NULL' ELSE 'public.cicada_own_node()' END,
        CASE
            WHEN guarded.proretset THEN format('RETURN QUERY SELECT %s FROM %s answer', coalesce(columns, '*'), its_call)
            WHEN columns IS NOT NULL THEN format('SELECT %s INTO %s FROM %s answer', columns, targets, its_call)
            WHEN guarded.prorettype = 'void'::regtype THEN 'PERFORM ' || its_call
            ELSE 'RETURN ' || replace((
                SELECT rule FROM cicada_joined_rules()
                WHERE 'answer' = ANY (names) AND (routines IS NULL OR guarded.proname = ANY (routines))
                ORDER BY routines IS NULL LIMIT 1
            ), '@', its_call)
        END
    );
END $$;

-- Fills the schema if it is empty, as `init_db` leaves it when it replaces the routines, and puts its
-- rights and its logins as they should be.
CREATE OR REPLACE FUNCTION cicada_admit_joined() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    home oid := to_regnamespace('cicada_joined');
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'cicada_schema'::regclass);
    command text;
BEGIN
    IF home IS NULL THEN
        RETURN;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_proc WHERE pronamespace = home) THEN
        FOR command IN
            SELECT cicada_guard_for(oid) FROM pg_proc
            WHERE pronamespace = 'public'::regnamespace AND proname = ANY (cicada_joined_routines())
                AND NOT EXISTS (SELECT FROM cicada_rules_for(oid) WHERE rule IS NULL)
            UNION ALL
            -- With OFFSET 0, no condition of the caller's reaches the table. If one did, the counts
            -- that EXPLAIN ANALYZE shows would tell what the other rows hold.
            SELECT format(
                'CREATE VIEW cicada_joined.%1$I WITH (security_barrier) AS SELECT * FROM public.%1$I WHERE %s OFFSET 0',
                relation, replace(condition, '@me', '(SELECT cicada_joined.cicada_own_node())')
            )
            FROM cicada_joined_views(), unnest(relations) AS relation
        LOOP
            EXECUTE command;
        END LOOP;
    END IF;
    -- Guards run with their owner's rights, and a superuser may have made or restored them.
    FOR command IN
        SELECT format('ALTER FUNCTION %s OWNER TO %s', oid::regprocedure, owner)
        FROM pg_proc WHERE pronamespace = home AND proowner <> owner
        UNION ALL
        SELECT format('ALTER VIEW %s OWNER TO %s', oid::regclass, owner)
        FROM pg_class WHERE relnamespace = home AND relowner <> owner
    LOOP
        EXECUTE command;
    END LOOP;
    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA cicada_joined FROM PUBLIC;
    UPDATE cicada_schema SET roles = roles || 'cicada_joined'::text WHERE 'cicada_joined' <> ALL (roles);
    IF to_regrole('cicada_joined') IS NOT NULL THEN
        GRANT USAGE ON SCHEMA cicada_joined TO cicada_joined;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA cicada_joined TO cicada_joined;
        GRANT SELECT ON ALL TABLES IN SCHEMA cicada_joined TO cicada_joined;
    END IF;
    PERFORM cicada_enrol_again();
    PERFORM cicada_keep_logins();
END $$;

-- What the database refuses for teams, whether a command or plain SQL asks for it.

-- The team that the caller is confined to, if any.
CREATE OR REPLACE FUNCTION cicada_callers_team() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT nullif(current_setting('cicada.team', true), '')
$$;

CREATE OR REPLACE FUNCTION cicada_refuse_for_team(VARIADIC reason text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING CONSTRAINT = 'team', MESSAGE = format(reason[1], VARIADIC reason[2:]);
END $$;

-- A job that ran as root or as the agent could read the node's login, and one that shared a user could read
-- the other team's secrets. The agent checks this again by uid, in `agent/launch/team_user.py`.
CREATE OR REPLACE FUNCTION cicada_check_admissions(admitted jsonb, is_joined boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    team text;
    its_user text;
BEGIN
    FOR team, its_user IN SELECT * FROM jsonb_each_text(admitted) LOOP
        PERFORM FROM teams WHERE name = team FOR KEY SHARE;
        IF NOT FOUND THEN
            PERFORM cicada_refuse_for_team('team: no team is named %L', team);
        ELSIF is_joined AND admitted - team = '{}' THEN
            RETURN;
        ELSIF its_user IS NULL OR its_user = 'root' OR EXISTS (
            SELECT FROM jsonb_each_text(admitted - team) WHERE value = its_user
        ) THEN
            PERFORM cicada_refuse_for_team(
                'team: a node with %s must give each team a Unix user of its own, other than root. Write %s=USER',
                CASE WHEN is_joined THEN 'several teams' ELSE 'a fleet-wide login' END, team
            );
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_admissions_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'join_tokens' THEN
        PERFORM cicada_check_admissions(NEW.teams, true);
        RETURN NULL;
    END IF;
    PERFORM cicada_check_admissions(NEW.teams, NEW.server_id IN (SELECT server_id FROM joined_servers));
    PERFORM cicada_refuse_for_team(
        'team: %s has schedules of %s, such as %L. Move or delete those first', NEW.hostname, s.team, schedule_id
    )
    FROM schedule_cursors c JOIN schedules s USING (schedule_id)
    WHERE c.slot = 0 AND NEW.server_id IN (c.server_id, s.server_id) AND NOT NEW.teams ? s.team;
    PERFORM cicada_withdraw(ARRAY(
        SELECT run_id FROM active_runs r JOIN schedules s USING (schedule_id)
        WHERE r.server_id = NEW.server_id AND origin = 'exec' AND NOT NEW.teams ? s.team
    ), 'changed');
    RETURN NULL;
END $$;

CREATE TRIGGER admissions_given AFTER INSERT ON servers
    FOR EACH ROW WHEN (NEW.teams <> '{}') EXECUTE FUNCTION cicada_admissions_changed();
CREATE TRIGGER admissions_changed AFTER UPDATE OF teams ON servers
    FOR EACH ROW WHEN (NEW.teams <> OLD.teams) EXECUTE FUNCTION cicada_admissions_changed();
CREATE TRIGGER admissions_given AFTER INSERT ON join_tokens
    FOR EACH ROW WHEN (NEW.teams <> '{}') EXECUTE FUNCTION cicada_admissions_changed();

-- A team's schedule is only ever on a node that admits the team. That includes a node that keeps the cursor
-- for its offline copy, since such a node reads the definition.
CREATE OR REPLACE FUNCTION cicada_team_placed() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    node record;
BEGIN
    FOR node IN
        SELECT server_id, teams FROM servers WHERE server_id = ANY (ARRAY[NEW.server_id, (
            SELECT server_id FROM schedule_cursors WHERE schedule_id = NEW.schedule_id AND slot = 0
        )])
        FOR SHARE
    LOOP
        PERFORM cicada_refuse_for_team(
            CASE WHEN node.server_id = NEW.server_id
                THEN 'team: %L can''t be on server %s, which does not admit the team %s'
                ELSE 'team: %L may still be running offline on a node that does not admit the team %3$s. '
                    'Try again after that node''s next pass'
            END,
            NEW.schedule_id, node.server_id::text, NEW.team
        )
        WHERE NOT node.teams ? NEW.team;
    END LOOP;
    IF OLD.schedule_id IS DISTINCT FROM NEW.schedule_id AND EXISTS (
        -- Aborts, retries and overlap go by the id, so the new schedule would act on that run.
        SELECT FROM active_runs r JOIN schedule_log l ON l.schedule_log_id = r.run_id
        WHERE r.schedule_id = NEW.schedule_id AND l.schedule_id = NEW.schedule_id AND l.team IS DISTINCT FROM NEW.team
    ) THEN
        PERFORM cicada_refuse_for_team('The id %L is not available. Use another', NEW.schedule_id);
    END IF;
    PERFORM cicada_withdraw(ARRAY(
        SELECT run_id FROM active_runs
        WHERE schedule_id = NEW.schedule_id AND stage = 'exec' AND NOT cicada_admits_team(server_id, NEW.team)
    ), 'changed')
    WHERE OLD.team IS DISTINCT FROM NEW.team AND TG_OP = 'UPDATE';
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so this follows those that place the cursor.
CREATE TRIGGER team_placed AFTER INSERT OR UPDATE OF team, server_id, schedule_id ON schedules
    FOR EACH ROW WHEN (NEW.team IS NOT NULL) EXECUTE FUNCTION cicada_team_placed();

-- The foreign key would refuse this too, but in words that a team can't act on.
CREATE OR REPLACE FUNCTION cicada_team_schedule_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_refuse_for_team(
        '%L was not deleted, as a step outside the team runs after it. Ask an admin of the whole fleet',
        OLD.schedule_id
    )
    FROM schedule_dependencies JOIN schedules step USING (schedule_id)
    WHERE upstream_id = OLD.schedule_id AND step.team IS DISTINCT FROM OLD.team;
    RETURN OLD;
END $$;

CREATE TRIGGER team_schedule_deleted BEFORE DELETE ON schedules
    FOR EACH ROW WHEN (OLD.team = cicada_callers_team()) EXECUTE FUNCTION cicada_team_schedule_deleted();

-- A team's tokens end with it, or they would come back to life with its name.
CREATE OR REPLACE FUNCTION cicada_team_deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_refuse_for_team('The team %s still has schedules, such as %L. Delete or reassign those first', team, schedule_id)
    FROM schedules WHERE team = OLD.name;
    PERFORM cicada_refuse_for_team('%s still admits the team %s. Take it out of that node''s teams first', hostname, OLD.name)
    FROM servers WHERE teams ? OLD.name;
    UPDATE tokens SET revoked_at = now() WHERE team = OLD.name AND revoked_at IS NULL;
    UPDATE join_tokens SET uses_left = 0 WHERE teams ? OLD.name;
    RETURN coalesce(NEW, OLD);
END $$;

CREATE TRIGGER deleted BEFORE DELETE OR UPDATE OF name ON teams
    FOR EACH ROW EXECUTE FUNCTION cicada_team_deleted();

-- The team of a run that the database first hears of from its node. Only the node knows whose schedule it
-- ran, since the id may have passed on while it was offline. It is believed if that team has had the id.
CREATE OR REPLACE FUNCTION cicada_reported_team(schedule varchar, said text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (
        SELECT team FROM schedules WHERE schedule_id = schedule AND team = said
        UNION ALL
        SELECT said FROM changes WHERE schedule_id = schedule AND said IN (team, before ->> 'team')
        LIMIT 1
    );
END $$;

-- The team that the schedule has, or had when it was deleted.
CREATE OR REPLACE FUNCTION cicada_last_team(schedule varchar) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT team FROM schedules WHERE schedule_id = schedule
        UNION ALL
        (SELECT team FROM changes WHERE schedule_id = ANY (ARRAY[schedule]) ORDER BY schedule_id DESC, change_id DESC LIMIT 1)
        LIMIT 1
    );
END $$;

-- The teams that an alert concerns, each with its own schedules. An alert quotes its run's output, so it is
-- for the team of that run, whoever has the id now.
CREATE OR REPLACE FUNCTION cicada_teams_concerned(state alert_states) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM teams) THEN
        RETURN '{}';
    END IF;
    RETURN (
        SELECT coalesce(jsonb_object_agg(team, ids), '{}') FROM (
            SELECT team, array_remove(array_agg(id), NULL) AS ids FROM (
                SELECT id, CASE WHEN state.run_id IS NULL OR id <> state.schedule_id THEN cicada_last_team(id)
                    ELSE (
                        SELECT team FROM schedule_log WHERE schedule_log_id = state.run_id
                        UNION ALL
                        SELECT team FROM schedule_log_historical WHERE schedule_log_id = state.run_id LIMIT 1
                    )
                END AS team
                FROM unnest(coalesce(state.schedule_ids, ARRAY[state.schedule_id::text])) AS id
                UNION ALL
                SELECT NULL, jsonb_object_keys(teams) FROM servers
                WHERE server_id = state.slot AND state.schedule_id = ''
            ) concerned
            WHERE team IS NOT NULL GROUP BY team
        ) by_team
    );
END $$;

-- A team's mute must not silence the alert of a node, nor one that others are waiting for too.
CREATE OR REPLACE FUNCTION cicada_concerns_only(state alert_states, team text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (state.schedule_id <> '' OR state.name IS NOT NULL) AND (
        cicada_teams_concerned(state) -> team @> to_jsonb(coalesce(state.schedule_ids, ARRAY[state.schedule_id::text]))
    ) IS TRUE;
END $$;

-- All that a team's caller can reach. Its statements are everybody's, but their names are found only in the
-- schema `cicada_team`. That has a view of the team's rows for each table below, and a copy of every view and
-- function, which therefore read those views. Any other table does not exist there. Triggers still see the
-- whole fleet, since they set their own search_path.

-- `t` is the row, and `@team` the caller's team. `@own(x)` says that x is the id of one of its schedules,
-- `@ran(x)` of one of its runs, and `@node(x)` of a node that admits it. `masks` stand in for columns.
CREATE OR REPLACE FUNCTION cicada_team_tables()
RETURNS TABLE (relations name[], condition text, is_writable boolean, masks jsonb) LANGUAGE sql IMMUTABLE AS $$
    VALUES
    ('{schedules, skipped_ticks, changes, alert_mutes, tokens}'::name[], 'team = @team', true, NULL::jsonb),
    ('{schedule_log, schedule_log_historical, workers, rolls}', 'team = @team', false, NULL),
    -- The fleet's freezes hold a team's schedules too. `queries/freezes.sql` says what it is told of them.
    ('{freezes}', 'team = @team OR team IS NULL', true, NULL),
    ('{calendars, calendar_days}', 'true', false, NULL),
    ('{teams}', 'name = @team', false, NULL),
    ('{people}', 'person_id IN (SELECT person_id FROM public.tokens WHERE team = @team)', false, NULL),

    ('{schedule_cursors, schedule_sources, schedule_backups, alert_signals, alert_states}', '@own(schedule_id)', true, NULL),
    ('{retired_cursors, adopted_masks, schedule_blocklist, step_ticks, ping_keys}', '@own(schedule_id)', false, NULL),
    ('{schedule_dependencies, step_pairs, step_signals, unpaired_results}',
        '@own(schedule_id) AND @own(upstream_id)', false, NULL),
    ('{active_runs}', 'CASE WHEN started_at IS NOT NULL THEN @ran(run_id) '
        'WHEN cicada_is_one_off(schedule_id) THEN options ->> ''team'' = @team ELSE @own(schedule_id) END', true, NULL),
    ('{gaps}', '@ran(run_id)', true, NULL),
    ('{run_output}', '@ran(run_id)', false, NULL),

    ('{servers}', 'teams ? @team', false, '{"teams": "jsonb_build_object(@team, teams -> @team)"}'),
    ('{former_servers}', 'teams ? @team', false, $masks${
        "teams": "jsonb_build_object(@team, teams -> @team)", "machine_key": "NULL",
        "pool_tags": "cicada_pool_tags(ARRAY(SELECT tag FROM unnest(pool_tags) AS tag WHERE tag !~ '^team,'), jsonb_build_object(@team, NULL))"
    }$masks$),
    ('{agents, rewind_nodes}', '@node(server_id)', false, NULL),
    ('{joined_logins}', '@node(server_id)', false, '{"verifier": "NULL"}'),

    ('{alerts}', 'teams ? @team', false, $masks${
        "schedule_ids": "ARRAY(SELECT jsonb_array_elements_text(teams -> @team))",
        "detail": "CASE WHEN schedule_id IS NULL THEN split_part(detail, '. Its lost runs include', 1) ELSE detail END",
        "teams": "'{}'", "tags": "'{}'", "refused_by": "'{}'"
    }$masks$),
    -- A team may know whether anybody is told of trouble, and nothing of where.
    ('{alert_channels}', 'true', false, '{"label": "NULL", "problem": "NULL"}'),
    ('{cicada_schema, database_state, fleet_watch, web_chores, limits}', 'true', false, NULL),
    ('{rewinds}', 'true', false, $masks${
        "flagged": "ARRAY(SELECT id FROM unnest(flagged) AS id, public.schedules WHERE (schedule_id, team) = (id, @team))",
        "recovered_runs": "0"
    }$masks$),
    -- Spreading locks it.
    ('{snapshots}', 'false', false, NULL)
$$;

-- The routines that go wrong unless they see the whole fleet, and what their arguments must satisfy. None of
-- them answers with anything of another team's that a statement then shows.
CREATE OR REPLACE FUNCTION cicada_team_routines() RETURNS TABLE (routines name[], condition text)
LANGUAGE sql IMMUTABLE AS $$
    VALUES
    ('{cicada_request, cicada_redo, cicada_wake_for}'::name[], 'schedule IN (SELECT schedule_id FROM cicada_team.schedules)'),
    ('{cicada_release_offline}', 'schedule_ids <@ ARRAY(SELECT schedule_id FROM cicada_team.schedules WHERE schedule_id = ANY (schedule_ids))'),
    ('{cicada_abort_run}', 'id IN (SELECT run_id FROM cicada_team.active_runs)'),
    ('{cicada_close_lost}', 'run_ids <@ ARRAY(SELECT run_id FROM cicada_team.active_runs WHERE run_id = ANY (run_ids))'),
    ('{cicada_request_one_off}', 'its_options ->> ''team'' = cicada_callers_team()'),
    ('{cicada_tend_requests, cicada_abort_one_off}',
        'id IN (SELECT schedule_id FROM cicada_team.active_runs UNION SELECT command_id FROM cicada_team.rolls)'),
    -- What a team's run waits for may be another team's.
    ('{cicada_free_capacity, cicada_runs_with_turn, cicada_is_chain_busy}', 'true')
$$;

CREATE OR REPLACE FUNCTION cicada_team_sql(written text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT replace(regexp_replace(regexp_replace(regexp_replace(
        written,
        '@own\((\w+)\)', 'EXISTS (SELECT FROM public.schedules own WHERE own.schedule_id = t.\1 AND own.team = @team)', 'g'),
        '@node\((\w+)\)', 'EXISTS (SELECT FROM public.servers own WHERE own.server_id = t.\1 AND own.teams ? @team)', 'g'),
        '@ran\((\w+)\)', '@team IN (SELECT team FROM public.schedule_log WHERE schedule_log_id = t.\1 '
            'UNION ALL SELECT team FROM public.schedule_log_historical WHERE schedule_log_id = t.\1)', 'g'),
        '@team', 'current_setting(''cicada.team'')'
    )
$$;

-- The statements that make the views of the tables. An UPDATE to DEFAULT takes the view's default and not the
-- table's, so those are copied.
CREATE OR REPLACE FUNCTION cicada_team_views() RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT cicada_team_sql(format(
        'CREATE VIEW cicada_team.%1$I AS SELECT %2$s FROM public.%1$I t WHERE %3$s ' || CASE WHEN is_writable
            THEN 'WITH CHECK OPTION; %4$s'
            ELSE '; CREATE TRIGGER refuse INSTEAD OF INSERT OR UPDATE OR DELETE ON cicada_team.%1$I '
                'FOR EACH ROW EXECUTE FUNCTION cicada_team.refuse()'
        END,
        relation,
        string_agg(
            coalesce('(' || (masks ->> attname) || ')::' || format_type(atttypid, atttypmod) || ' AS ', '')
                || quote_ident(attname),
            ', ' ORDER BY attnum
        ),
        condition,
        string_agg(format(
            'ALTER VIEW cicada_team.%I ALTER %I SET DEFAULT %s;', relation, attname,
            CASE attname WHEN 'team' THEN '@team' ELSE pg_get_expr(adbin, adrelid) END
        ), ' ') FILTER (WHERE attname = 'team' OR adbin IS NOT NULL AND attgenerated = '')
    ))
    FROM cicada_team_tables() CROSS JOIN unnest(relations) AS relation
    JOIN pg_attribute ON attrelid = relation::text::regclass AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    GROUP BY relation, condition, is_writable
$$;

-- The statements that copy the views and the functions. A function that runs as the owner, or that says
-- where to look, could see past the fence, and so gets no copy.
CREATE OR REPLACE FUNCTION cicada_team_copies() RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT command FROM (
        SELECT c.oid, format('CREATE VIEW cicada_team.%I AS %s', relname, pg_get_viewdef(c.oid))
        FROM pg_class c JOIN cicada_routines ON (kind, name) = ('view', relname) AND NOT is_retired
        WHERE relnamespace = 'public'::regnamespace
        UNION ALL
        SELECT p.oid, CASE WHEN condition IS NULL
            THEN regexp_replace(pg_get_functiondef(p.oid), 'FUNCTION public\.', 'FUNCTION cicada_team.')
            ELSE format(
                'CREATE FUNCTION cicada_team.%I(%s) RETURNS %s LANGUAGE sql %s SET search_path = public, pg_temp AS %L',
                proname, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid),
                CASE provolatile WHEN 'v' THEN 'VOLATILE' ELSE 'STABLE' END,
                format(
                    'SELECT %I(%s) WHERE %s', proname,
                    (SELECT string_agg('$' || place, ', ') FROM generate_series(1, pronargs) AS place), condition
                )
            )
        END
        FROM pg_proc p JOIN cicada_routines ON (kind, name) = ('function', proname) AND NOT is_retired
        LEFT JOIN cicada_team_routines() ON proname = ANY (routines)
        WHERE pronamespace = 'public'::regnamespace AND (
            condition IS NOT NULL
            OR NOT prosecdef AND prorettype <> 'trigger'::regtype
                AND concat(prosrc, proconfig) !~ 'public\.|search_path'
        )
    ) copies (oid, command)
    ORDER BY oid
$$;

-- Makes the schema, if there is a team. `init_db` drops it before it changes any table or routine.
CREATE OR REPLACE FUNCTION cicada_fence_teams() RETURNS void LANGUAGE plpgsql
SET search_path = public, pg_temp SET check_function_bodies = off AS $$
DECLARE
    waiting text[];
    failed text[] := '{}';
    command text;
BEGIN
    IF to_regnamespace('cicada_team') IS NOT NULL OR NOT EXISTS (SELECT FROM teams) THEN
        RETURN;
    END IF;
    CREATE SCHEMA cicada_team;
    CREATE FUNCTION cicada_team.refuse() RETURNS trigger LANGUAGE plpgsql AS $refuse$
    BEGIN
        RAISE check_violation USING CONSTRAINT = 'team',
            MESSAGE = format('Changing %s needs an admin of the whole fleet', TG_TABLE_NAME);
    END $refuse$;
    FOR command IN SELECT cicada_team_views() LOOP
        EXECUTE command;
    END LOOP;

    waiting := ARRAY(SELECT cicada_team_copies());
    SET LOCAL search_path = cicada_team;
    -- A copy can be made only after what it uses. One that needs a table with no view is never made.
    LOOP
        FOREACH command IN ARRAY waiting LOOP
            BEGIN
                EXECUTE command;
            EXCEPTION WHEN undefined_table OR undefined_function OR undefined_object THEN
                failed := failed || command;
            END;
        END LOOP;
        EXIT WHEN failed = waiting;
        waiting := failed;
        failed := '{}';
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cicada_team_added() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_fence_teams();
    RETURN NULL;
END $$;

CREATE TRIGGER added AFTER INSERT ON teams EXECUTE FUNCTION cicada_team_added();

-- Who may do what. `setup/roles.sql` makes the roles, and each `init_db` renews their rights.

-- All that an agent or a worker calls. These run as the schema's owner, so an agent needs no right
-- to write to any table that says what is executed.
CREATE OR REPLACE FUNCTION cicada_agent_routines() RETURNS name[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[
        'cicada_check_in', 'cicada_note_boot', 'cicada_listen', 'cicada_poll', 'cicada_claim',
        'cicada_start', 'cicada_confirm', 'cicada_add_output', 'cicada_finish', 'cicada_close_lost',
        'cicada_reset_flags', 'cicada_renew', 'cicada_readopt', 'cicada_watch',
        'cicada_offline_copy', 'cicada_release_offline', 'cicada_upload', 'cicada_request_exec',
        'cicada_abort_run', 'cicada_alert_turn', 'cicada_note_channel_tests', 'cicada_prune',
        'cicada_worker_check_in', 'cicada_worker_listen', 'cicada_worker_poll',
        'cicada_start_tasks', 'cicada_put_back', 'cicada_finish_tasks', 'cicada_expire_tasks',
        'cicada_require_continuity', 'cicada_compare_marks', 'cicada_rejoin', 'cicada_recall',
        'cicada_skips_against', 'cicada_uncertain_cursors',
        'cicada_note_folder_trouble', 'cicada_become_reader'
    ]::name[]
$$;

-- Puts every right as it should be, and is safe to repeat. A role gets its rights in this database
-- once it may read `cicada_schema`. That table then remembers the role, since a restore may leave
-- out all rights.
CREATE OR REPLACE FUNCTION cicada_grant() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    role name;
    readable record;
    routine regprocedure;
BEGIN
    PERFORM cicada_close_public();
    PERFORM cicada_close_temporary();
    PERFORM cicada_close_routines();
    PERFORM cicada_admit_joined();
    FOR role IN
        SELECT rolname FROM pg_roles r, cicada_schema
        WHERE rolname IN ('cicada_agent', 'cicada_reader')
            AND (rolname = ANY (roles) OR has_table_privilege(r.oid, 'cicada_schema', 'SELECT'))
        ORDER BY rolname
    LOOP
        UPDATE cicada_schema SET roles = roles || role::text WHERE role <> ALL (roles);
        EXECUTE format('GRANT SELECT ON cicada_schema TO %I', role);
        FOR readable IN
            SELECT attrelid::regclass AS name, string_agg(quote_ident(attname), ', ') AS columns
            FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
            WHERE relnamespace = 'public'::regnamespace AND attnum > 0 AND NOT attisdropped
                AND relname = ANY (ARRAY[
                    'servers', 'agents', 'schedules', 'schedule_log', 'schedule_log_historical',
                    'run_output', 'skipped_ticks', 'schedule_cursors', 'active_runs',
                    'schedule_dependencies', 'step_ticks', 'step_pairs', 'pair_outcomes',
                    'step_signals', 'unpaired_results', 'fleet_watch',
                    'schedule_definitions', 'schedules_as_json',
                    'cursor_readings', 'live_servers', 'change_history',
                    'gaps', 'open_gaps', 'failing_runs', 'missed_ticks', 'skip_reasons', 'unfit_servers',
                    'unattended_cursors',
                    'alerts', 'alert_states', 'alert_channels', 'alert_mutes',
                    'teams', 'calendars', 'calendar_days', 'freezes',
                    'limits', 'limit_holders', 'database_state', 'rewinds', 'rewind_nodes',
                    'schedule_sources', 'snapshots', 'schedule_backups', 'schedule_blocklist',
                    'workers', 'live_workers', 'waiting_runs', 'joined_servers', 'web_chores',
                    'retired_cursors', 'adopted_masks', 'former_servers', 'rolls', 'ping_keys'
                ])
                AND (relname <> 'ping_keys' OR attname = 'schedule_id')
                AND (role = 'cicada_agent' OR (relname, attname) NOT IN (
                    ('schedules', 'env'), ('active_runs', 'options'), ('agents', 'machine_key'),
                    ('former_servers', 'machine_key')
                ))
            GROUP BY attrelid
        LOOP
            EXECUTE format('GRANT SELECT (%s) ON %s TO %I', readable.columns, readable.name, role);
        END LOOP;
        CONTINUE WHEN role <> 'cicada_agent';
        -- For `register_server`. Tags say whose jobs a node gets, so they are not its own to set.
        GRANT INSERT (hostname, fqdn, ip4_address, is_enabled, timezone),
            UPDATE (fqdn, ip4_address, timezone) ON servers TO cicada_agent;
        GRANT USAGE ON SEQUENCE servers_server_id_seq TO cicada_agent;
        GRANT INSERT (server_id, machine_key), UPDATE (machine_key) ON agents TO cicada_agent;
        FOR routine IN
            SELECT oid FROM pg_proc
            WHERE pronamespace = 'public'::regnamespace AND proname = ANY (cicada_agent_routines())
        LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO cicada_agent', routine);
        END LOOP;
    END LOOP;
END $$;

-- Trigger functions run as the owner too, so the right to edit `schedules` is enough to edit a
-- schedule. Functions that can write are closed to everybody else.
CREATE OR REPLACE FUNCTION cicada_close_routines() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    routine record;
BEGIN
    FOR routine IN
        SELECT oid::regprocedure AS name,
            prorettype = 'trigger'::regtype OR proname = ANY (cicada_agent_routines()) AS is_entry,
            provolatile = 'v' AS can_write,
            prosecdef AS runs_as_owner
        FROM pg_proc JOIN cicada_routines ON (kind, name) = ('function', proname) AND NOT is_retired
        WHERE pronamespace = 'public'::regnamespace
            AND proname NOT IN ('cicada_stamp', 'cicada_tidy_schedule', 'cicada_derive_status')
    LOOP
        IF routine.is_entry OR routine.can_write THEN
            EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', routine.name);
        END IF;
        IF routine.is_entry AND NOT routine.runs_as_owner THEN
            EXECUTE format(
                'ALTER FUNCTION %s SECURITY DEFINER SET search_path = public, pg_temp', routine.name
            );
        END IF;
    END LOOP;
END $$;

-- Those routines look names up in `public`, so whoever may create a function there can have it run
-- as the owner. Before PostgreSQL 15 everybody may, and the database's owner can't change that.
CREATE OR REPLACE FUNCTION cicada_close_public() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    closing text := format(
        'GRANT CREATE ON SCHEMA public TO %s; REVOKE CREATE ON SCHEMA public FROM PUBLIC;',
        (SELECT relowner::regrole FROM pg_class WHERE oid = 'cicada_schema'::regclass)
    );
BEGIN
    IF NOT has_schema_privilege('public', 'public', 'CREATE') THEN
        RETURN;
    ELSIF (SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = 'public') THEN
        EXECUTE closing;
    ELSE
        RAISE WARNING 'Any login can create objects in public. As a superuser, run: %', closing;
    END IF;
END $$;

-- A session keeps the types that it found when it first called a routine. So a caller with a temporary type
-- of the same name could have that type's constraint run later, as the owner.
CREATE OR REPLACE FUNCTION cicada_sql_to_close_temporary() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format(
        'GRANT TEMPORARY ON DATABASE %1$I TO %2$s; REVOKE TEMPORARY ON DATABASE %1$I FROM PUBLIC;',
        current_database(), relowner::regrole
    )
    FROM pg_class
    WHERE oid = 'cicada_schema'::regclass AND has_database_privilege('public', current_database(), 'TEMPORARY')
$$;

CREATE OR REPLACE FUNCTION cicada_close_temporary() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    closing text := cicada_sql_to_close_temporary();
BEGIN
    IF closing IS NULL THEN
        RETURN;
    ELSIF (SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()) THEN
        EXECUTE closing;
    ELSE
        RAISE WARNING 'Any login can create temporary objects. As the database''s owner, run: %', closing;
    END IF;
END $$;

DO $$ BEGIN PERFORM cicada_grant(), cicada_record_parts(), cicada_fence_teams(); END $$;

-- record_routines
-- Record which routines are installed. Going back to an earlier text forgets the later digests, so
-- that the newer programs ask for `init_db` again.
UPDATE cicada_schema SET
    version = 33,
    release = '0.2.0',
    routine_digests = routine_digests[
        :coalesce(array_position(routine_digests, 'ffbd61a4138e7f65') - 1, cardinality(routine_digests))
    ] || 'ffbd61a4138e7f65'::text,
    catalog_checksum = (
-- catalog_checksum
-- Changes when a routine is edited or dropped, or one of its triggers is.
SELECT md5(string_agg(part, ' ' ORDER BY part COLLATE "C")) FROM (
    SELECT concat(proname, prosrc, ARRAY(SELECT tgname FROM pg_trigger WHERE tgfoid = p.oid ORDER BY 1))
    FROM pg_proc p JOIN cicada_routines ON (kind, name) = ('function', proname) AND NOT is_retired
    WHERE pronamespace = 'public'::regnamespace
    UNION ALL
    SELECT concat(relname, pg_get_viewdef(c.oid))
    FROM pg_class c JOIN cicada_routines ON (kind, name) = ('view', relname) AND NOT is_retired
    WHERE relnamespace = 'public'::regnamespace
) parts (part)
);

COMMIT;
