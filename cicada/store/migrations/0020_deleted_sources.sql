-- For the deletion of a schedule: its row in `schedule_sources`, which a revert brings back.
ALTER TABLE changes ADD origin jsonb;
