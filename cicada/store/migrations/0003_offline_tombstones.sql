-- A `run_offline` schedule that was deleted, and the node that may still be running its copy.
CREATE TABLE offline_tombstones (
    schedule_id varchar(255) PRIMARY KEY,
    server_id integer NOT NULL,
    deleted_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
