-- How programs read a schedule.

-- Null for a date that means "not set". Python can't hold all of those.
CREATE OR REPLACE FUNCTION cicada_date(instant timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN instant >= '1001-01-01+00' AND instant < '9999-01-01+00' THEN instant END
$$;

CREATE OR REPLACE VIEW schedule_definitions AS
SELECT
    auto_update_time, schedule_id, schedule_description, server_id, schedule_order, is_async,
    is_enabled, adhoc_execute, is_running, abort_running, interval_mask, smart_interval_mask,
    -- A start at the end of time, or an end at its start, still means "never".
    cicada_date(least(first_run_date, '9998-12-31+00')) AS first_run_date,
    cicada_date(greatest(last_run_date, '1001-01-01+00')) AS last_run_date,
    exec_command, parameters, adhoc_parameters, schedule_group_id
FROM schedules;
