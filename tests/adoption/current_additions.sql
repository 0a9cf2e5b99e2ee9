-- What Wise's Cicada 0.10.6 has beyond old_schema.sql.

ALTER TABLE schedules ADD COLUMN smart_interval_mask varchar(32);
CREATE TABLE snapshots (
    snapshot_id serial PRIMARY KEY,
    snapshot_timestamp timestamp NOT NULL DEFAULT localtimestamp,
    server_id integer,
    computed_usage real,
    reason varchar(255)
);
CREATE TABLE schedule_backups (
    schedule_id varchar(255) NOT NULL,
    snapshot_id integer NOT NULL REFERENCES snapshots ON DELETE CASCADE,
    server_id integer,
    interval_mask varchar(32),
    smart_interval_mask varchar(32),
    PRIMARY KEY (schedule_id, snapshot_id)
);
CREATE TABLE schedule_blocklist (
    schedule_id varchar(255) PRIMARY KEY,
    "timestamp" timestamp NOT NULL DEFAULT localtimestamp,
    reason varchar(255)
);
