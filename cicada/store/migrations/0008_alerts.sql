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
