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
