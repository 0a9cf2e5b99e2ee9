-- Troubles that a schedule's history shows: failures, gaps and missed ticks.

CREATE OR REPLACE FUNCTION cicada_is_failure(status text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT status IN ('failed', 'timed_out', 'lost')
$$;

-- An abort, or an attempt that said "not yet", neither makes a schedule failing nor mends it.
CREATE OR REPLACE FUNCTION cicada_is_result(status text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT status = 'succeeded' OR cicada_is_failure(status)
$$;

-- The slot in which a run on this node counts. With run_on=all, one node's success does not mend
-- another's failure.
CREATE OR REPLACE FUNCTION cicada_slot_on(schedule varchar, node integer) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT slot FROM schedule_cursors WHERE schedule_id = schedule AND slot = node AND is_in_use), 0);
END $$;

-- Whether the run is of a past tick, while the schedule's newest tick stands failed. Such a run, as in a
-- backfill, does not do the failed tick's work, so it says nothing of whether the schedule is failing.
CREATE OR REPLACE FUNCTION cicada_is_behind_failure(schedule varchar, node integer, tick timestamptz)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    in_slot integer := cicada_slot_on(schedule, node);
BEGIN
    RETURN (
        SELECT cicada_is_failure(status) FROM schedule_log
        WHERE schedule_id = schedule AND scheduled_for > tick AND in_slot IN (0, server_id) AND cicada_is_result(status)
        ORDER BY scheduled_for DESC, attempt DESC LIMIT 1
    ) IS TRUE;
END $$;

-- Whether a run began so long after its tick that a later tick may have run before it.
CREATE OR REPLACE FUNCTION cicada_began_late(tick timestamptz, start_time timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (start_time - tick > interval '1 min') IS TRUE
$$;

-- Whether a schedule's latest run proves that it is not in `failing_runs`. That spares most schedules a
-- longer look at the log.
CREATE OR REPLACE FUNCTION cicada_rules_out_failure(run_on text, status text, tick timestamptz, start_time timestamptz)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT status = 'succeeded' AND run_on <> 'all' AND NOT cicada_began_late(tick, start_time)
$$;

-- Each schedule's latest result, if that is a failure. A disabled schedule drops out after a day.
-- With run_on=all each node has a latest result, which is looked for in the last two rounds.
-- The cast in the array, here and in `missed_ticks`, makes the view read the same after a dump and a restore.
CREATE OR REPLACE VIEW failing_runs AS
SELECT s.schedule_id, l.server_id, l.run_id, l.status, l.returncode, l.end_time
FROM schedules s
CROSS JOIN LATERAL (
    SELECT DISTINCT ON (server_id) * FROM (
        SELECT * FROM (
            SELECT server_id, schedule_log_id AS run_id, status, returncode, scheduled_for, start_time, end_time
            FROM schedule_log WHERE schedule_id = ANY (ARRAY[s.schedule_id::text])
            -- A job that each tick replaces has no result in all of its log.
            ORDER BY schedule_id DESC, start_time DESC LIMIT 10000
        ) latest
        WHERE cicada_is_result(status) AND end_time IS NOT NULL AND CASE
            -- Most runs start on time, and need no second look at the log.
            WHEN cicada_began_late(scheduled_for, start_time)
                THEN NOT cicada_is_behind_failure(s.schedule_id, server_id, scheduled_for)
            ELSE true
        END
        LIMIT CASE WHEN s.server_id IS NULL AND s.run_on = 'all' THEN (
            SELECT 2 * count(*) FROM schedule_cursors WHERE schedule_id = s.schedule_id AND is_in_use
        ) ELSE 1 END
    ) results
    ORDER BY server_id, start_time DESC
) l
WHERE NOT (
        SELECT cicada_rules_out_failure(s.run_on, status, scheduled_for, start_time) FROM schedule_log
        WHERE schedule_id = ANY (ARRAY[s.schedule_id::text]) ORDER BY schedule_id DESC, start_time DESC LIMIT 1
    )
    AND cicada_is_failure(l.status) AND (s.is_enabled <> 0 OR l.end_time > now() - interval '1 day')
    AND NOT EXISTS (SELECT FROM gaps WHERE run_id = l.run_id AND dismissed_at IS NOT NULL OFFSET 0);

-- A lost run that still has its slot may yet succeed.
CREATE OR REPLACE VIEW open_gaps AS
SELECT run_id, schedule_id, slot, server_id, tick, failed_at FROM gaps g
WHERE dismissed_at IS NULL AND EXISTS (SELECT FROM schedules WHERE schedule_id = g.schedule_id OFFSET 0)
    AND NOT EXISTS (SELECT FROM active_runs WHERE run_id = g.run_id OFFSET 0);

-- Whether this failed run is still a trouble, and so must stay in the log.
CREATE OR REPLACE FUNCTION cicada_is_unmended(id varchar, schedule varchar) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM open_gaps WHERE run_id = id)
        OR EXISTS (SELECT FROM failing_runs WHERE schedule_id = schedule AND run_id = id);
END $$;

CREATE OR REPLACE FUNCTION cicada_close_gap(schedule varchar, node integer, at_tick timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM gaps WHERE run_id = ANY (ARRAY(
        SELECT run_id FROM gaps
        WHERE schedule_id = schedule AND tick = at_tick AND slot IN (0, node) AND dismissed_at IS NULL
        FOR UPDATE SKIP LOCKED  -- If it is locked, somebody is dismissing it.
    ));
END $$;

-- Records that the last attempt at a tick has failed, if no later tick will do its work: each tick of
-- its schedule is to run, or this past tick was asked for.
CREATE OR REPLACE FUNCTION cicada_note_gap(
    id varchar, schedule varchar, node integer, at_tick timestamptz, is_asked_for boolean
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF at_tick IS NULL OR EXISTS (SELECT FROM gaps WHERE run_id = id) THEN
        RETURN;
    ELSIF is_asked_for OR (SELECT catch_up = 'all' FROM schedules WHERE schedule_id = schedule) THEN
        PERFORM cicada_close_gap(schedule, node, at_tick);
        INSERT INTO gaps (run_id, schedule_id, slot, server_id, tick)
        VALUES (id, schedule, cicada_slot_on(schedule, node), node, at_tick);
    END IF;
END $$;

-- Whether the run is of a past tick that was asked for. Running the latest tick again after it failed
-- does not count, since the next tick stands in for that as it would have for the first failure.
CREATE OR REPLACE FUNCTION cicada_is_backfill(run active_runs) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN run.origin = 'redo' AND NOT EXISTS (
        SELECT FROM schedule_log l JOIN schedule_cursors c USING (schedule_id)
        WHERE schedule_id = run.schedule_id AND l.scheduled_for = run.scheduled_for AND l.attempt = 1
            AND c.slot = run.slot AND c.last_tick = run.scheduled_for
            AND run.attempt > 1 + run.retries_used + run.reruns_used AND l.status <> 'succeeded'
            AND NOT EXISTS (SELECT FROM open_gaps WHERE schedule_id = run.schedule_id AND tick = run.scheduled_for)
    );
END $$;

-- The gaps of a schedule that is failing are part of that trouble.
CREATE OR REPLACE FUNCTION cicada_find_failures() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        WITH failing AS MATERIALIZED (
            SELECT f.*, CASE
                WHEN status <> 'lost' THEN 'failing'
                WHEN EXISTS (SELECT FROM active_runs WHERE run_id = f.run_id) THEN NULL
                WHEN (SELECT kind FROM unfit_servers WHERE server_id = f.server_id) = 'node_silent'
                    THEN 'node_silent'
                ELSE 'failing'
            END AS kind
            FROM failing_runs f
        )
        SELECT kind, CASE kind WHEN 'node_silent' THEN server_id::text ELSE schedule_id::text END, 'failing',
            schedule_id, server_id, run_id,
            -- Its alert remembers when the failures began.
            least(end_time, (
                SELECT min(a.since) FROM alert_states a
                WHERE a.schedule_id = failing.schedule_id AND topic = 'run' AND recovered_at IS NULL
            )),
            CASE status
                -- The output of a job that was killed for its memory does not say so.
                WHEN 'failed' THEN coalesce((
                    SELECT 'It was k' || substr(error_detail, 2) FROM schedule_log
                    WHERE failing.returncode = -9 AND schedule_log_id = run_id
                        AND error_detail ~ '^Killed, because it used [0-9,]+ MiB and its max_memory is [0-9,]+ MiB$'
                ), format('It failed with exit code %s', returncode))
                WHEN 'timed_out' THEN 'It timed out'
                ELSE 'Its run was lost'
            END,
            jsonb_build_object('run_id', run_id, 'status', status, 'returncode', returncode, 'end_time', end_time)
                || CASE WHEN schedule_id IN (SELECT schedule_id FROM ping_keys) THEN '{"is_external": true}' ELSE '{}' END::jsonb
        FROM failing
        UNION ALL
        SELECT CASE WHEN schedule_id IN (SELECT schedule_id FROM failing WHERE kind = 'failing') THEN 'failing'
                ELSE 'gap'
            END,
            schedule_id::text, 'gap', schedule_id, server_id, run_id, failed_at,
            'Its tick of ' || cicada_in_utc(tick) || ' is a gap', jsonb_build_object('run_id', run_id, 'tick', tick)
        FROM open_gaps;
END $$;

CREATE OR REPLACE FUNCTION cicada_missed_in_words(skip skipped_ticks) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format(
        '%s %s, up to the one at %s: %s',
        CASE skip.tick_count WHEN 1 THEN '1 tick' ELSE skip.tick_count || ' ticks' END,
        CASE WHEN skip.reason IN ('no_ping', 'uncertain') THEN 'had no known run' ELSE 'did not run' END,
        cicada_in_utc(skip.last_tick),
        CASE skip.reason
            WHEN 'late' THEN 'nothing claimed them in time'
            WHEN 'no_live_node' THEN 'it had no live node or worker'
            WHEN 'uncertain' THEN 'the database went back, and may have lost their runs'
            WHEN 'no_ping' THEN 'no ping came within the grace'
            ELSE skip.reason
        END
    )
$$;

-- The latest skipped ticks of enabled schedules, if nobody asked for that and there is no result since.
CREATE OR REPLACE VIEW missed_ticks AS
SELECT c.schedule_id, c.slot, c.server_id, c.pool, c.task_type, latest.skip
FROM schedule_cursors c
CROSS JOIN LATERAL (
    SELECT k AS skip, reason, last_tick, dismissed_through FROM skipped_ticks k
    WHERE schedule_id = ANY (ARRAY[c.schedule_id::text]) AND slot = c.slot
    ORDER BY schedule_id DESC, first_tick DESC LIMIT 1
) latest
WHERE c.is_in_use AND c.ticks_from IS NOT NULL AND CASE
    WHEN latest.dismissed_through >= latest.last_tick OR NOT cicada_is_missed(reason) THEN false
    ELSE NOT EXISTS (
        SELECT FROM schedule_log
        WHERE schedule_id = c.schedule_id AND start_time >= latest.last_tick AND c.slot IN (0, server_id)
            AND cicada_is_result(status)
    )
END;

-- An outage makes many schedules miss ticks at once, so those of one place are one trouble. A job that
-- runs elsewhere has no place, and is a trouble of its own.
CREATE OR REPLACE FUNCTION cicada_find_missed_ticks() RETURNS SETOF finding LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT CASE
                WHEN place IS NULL THEN 'no_ping'
                WHEN NOT cicada_is_stranded(schedule_id, server_id, pool, task_type) THEN 'missed'
            END,
            coalesce(place, schedule_id), 'missed', schedule_id, server_id, NULL::varchar,
            (skip).first_tick, cicada_missed_in_words(skip),
            jsonb_build_object('first_tick', (skip).first_tick, 'last_tick', (skip).last_tick, 'reason', (skip).reason)
        FROM missed_ticks, cicada_place_name(server_id, pool, task_type) AS place;
END $$;
