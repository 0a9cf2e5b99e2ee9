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
