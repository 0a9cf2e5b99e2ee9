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
