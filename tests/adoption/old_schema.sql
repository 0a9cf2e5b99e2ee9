-- The tables of an older Wise's Cicada, from before smart_schedule.

CREATE EXTENSION "uuid-ossp";
CREATE FUNCTION set_auto_update_time() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN NEW.auto_update_time := localtimestamp; RETURN NEW; END';

CREATE TABLE servers (
    server_id serial PRIMARY KEY,
    auto_update_time timestamp NOT NULL DEFAULT localtimestamp,
    hostname varchar(255) NOT NULL CONSTRAINT servers_name_key UNIQUE,
    fqdn varchar(255) NOT NULL,
    ip4_address varchar(255) NOT NULL UNIQUE,
    is_enabled smallint NOT NULL DEFAULT 0
);
CREATE TABLE schedules (
    auto_update_time timestamp NOT NULL DEFAULT localtimestamp,
    schedule_id varchar(255) PRIMARY KEY DEFAULT uuid_generate_v1(),
    schedule_description varchar(1024),
    server_id integer NOT NULL REFERENCES servers,
    schedule_order integer NOT NULL DEFAULT 1,
    is_async smallint NOT NULL DEFAULT 1,
    is_enabled smallint NOT NULL DEFAULT 0,
    adhoc_execute smallint NOT NULL DEFAULT 0,
    is_running smallint NOT NULL DEFAULT 0,
    abort_running smallint NOT NULL DEFAULT 0,
    interval_mask varchar(32) NOT NULL,
    first_run_date timestamp(3) NOT NULL DEFAULT '1000-01-01',
    last_run_date timestamp(3) NOT NULL DEFAULT '9999-12-31 23:59:59.999',
    exec_command varchar(255) NOT NULL,
    parameters varchar(255),
    adhoc_parameters varchar(255),
    schedule_group_id integer
);
CREATE TABLE schedule_log (
    schedule_log_id varchar(64) PRIMARY KEY DEFAULT uuid_generate_v1(),
    auto_update_time timestamp NOT NULL DEFAULT localtimestamp,
    server_id integer NOT NULL REFERENCES servers,
    schedule_id varchar(255) NOT NULL,
    full_command varchar(1280) NOT NULL,
    start_time timestamp(3) NOT NULL,
    end_time timestamp(3),
    returncode integer,
    error_detail varchar(255) DEFAULT NULL
);
CREATE TABLE schedule_log_historical (LIKE schedule_log, PRIMARY KEY (schedule_log_id));

CREATE INDEX ON schedules (server_id);
CREATE INDEX ON schedules (is_enabled);
CREATE INDEX ON schedule_log (schedule_id);
CREATE INDEX ON schedule_log (schedule_id, start_time);
CREATE TRIGGER tr_servers BEFORE UPDATE ON servers
    FOR EACH ROW EXECUTE FUNCTION set_auto_update_time();
CREATE TRIGGER tr_schedules BEFORE UPDATE ON schedules
    FOR EACH ROW EXECUTE FUNCTION set_auto_update_time();
CREATE TRIGGER tr_schedule_log BEFORE UPDATE ON schedule_log
    FOR EACH ROW EXECUTE FUNCTION set_auto_update_time();
