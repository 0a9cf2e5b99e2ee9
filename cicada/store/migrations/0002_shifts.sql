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
