-- What an agent reads each round. The work follows what is due or active on its node, not the
-- number of schedules.

-- Each cursor with its schedule's definition: all that `plan_ticks` needs to know.
CREATE OR REPLACE VIEW cursor_readings AS
SELECT schedule_id, slot, server_id, pool, offline_on, due_at, stay_seconds, grace_minute,
    holds_back, (
    SELECT row_to_json(reading) FROM (
        SELECT c.slot, c.revision, c.ticks_from, c.grace_minute, c.last_tick, c.ran_early,
            c.upstreams, c.unpaired, c.calendar::text,
            nullif(c.superseded, '[]') AS superseded, nullif(c.pauses, '[]') AS pauses,
            CASE WHEN c.offline_on IS NOT NULL THEN c.seed END AS seed,
            (SELECT definition FROM schedules_as_json WHERE schedule_id = c.schedule_id)
    ) reading
) AS reading, task_type
FROM schedule_cursors c;

-- A node's own cursors, and those of these pools. A condition on the result reaches both scans.
CREATE OR REPLACE FUNCTION cicada_cursors_of(node integer, pools json)
RETURNS SETOF schedule_cursors LANGUAGE sql STABLE AS $$
    SELECT * FROM schedule_cursors WHERE server_id = node
    UNION ALL
    SELECT c.* FROM json_to_recordset(pools) AS given (pool text[])
    JOIN schedule_cursors c ON c.pool = given.pool WHERE pools IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION cicada_has_tick_waiting(schedule varchar, in_slot integer)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM active_runs r
        WHERE schedule_id = schedule AND stage = 'tick' AND slot = in_slot AND NOT cicada_awaits_its_tick(r)
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_poll(
    node integer, key text, only_exec boolean, room integer,
    invoked_seconds_ago double precision, with_launched boolean, divisor integer,
    OUT is_ours boolean, OUT server_is_enabled boolean, OUT server_zone text,
    OUT booted_at double precision, OUT stop_requested_at double precision,
    OUT read_at double precision, OUT invoked_minute double precision,
    OUT due json, OUT is_due_in_part boolean, OUT crowded_pools json,
    OUT has_requests boolean, OUT stale_flags varchar[],
    OUT has_startable boolean, OUT started json, OUT has_work boolean,
    OUT offline_stamp text, OUT is_watch_due boolean, OUT has_suspects boolean,
    OUT next_due_at double precision, OUT clock double precision
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    pool_tags text[];
    pools json;
    next_pool_look_at timestamptz;
    is_pool_busy boolean;
    sharers integer;
    due_ids varchar[];
    due_slots integer[];
    due_count integer;
    head record;
    startable varchar[];
    has_waiting boolean := false;
    next_start_at timestamptz;
    is_unfit boolean;
    -- No more cursors are read at once, so that no claim outlasts its deadline.
    most_due CONSTANT integer := 5000;
    is_held boolean := cicada_is_held();
    is_fleet_busy boolean := EXISTS (SELECT FROM active_runs);
    minute timestamptz := date_trunc('minute', now() - make_interval(secs => invoked_seconds_ago));
BEGIN
    SELECT extract(epoch FROM a.booted_at), extract(epoch FROM a.stop_requested_at),
        a.folder_trouble IS NOT NULL
    INTO booted_at, stop_requested_at, is_unfit FROM agents a WHERE server_id = node AND machine_key = key;
    is_ours := FOUND;
    SELECT is_enabled = 1, timezone, CASE WHEN is_enabled = 1 AND tags <> '{}' THEN cicada_pool_tags(tags, teams) END
    INTO server_is_enabled, server_zone, pool_tags
    FROM servers WHERE server_id = node;
    read_at := extract(epoch FROM now());
    invoked_minute := extract(epoch FROM minute);

    IF pool_tags <> '{}' AND NOT (only_exec OR is_held) THEN
        SELECT * INTO pools, crowded_pools, is_pool_busy, next_pool_look_at, sharers
        FROM cicada_sort_pools(node, pool_tags, is_unfit);
    END IF;

    SELECT array_agg(schedule_id), array_agg(slot) INTO due_ids, due_slots FROM (
        SELECT * FROM cicada_cursors_of(node, pools) WHERE due_at <= now()
        UNION ALL
        SELECT * FROM cicada_cursors_of(node, pools)
        WHERE grace_minute = minute AND (due_at <= now()) IS NOT TRUE
    ) c
    WHERE NOT only_exec AND (NOT is_held OR c.offline_on = node)
        AND NOT (c.holds_back AND c.due_at > cicada_edited_mark() AND cicada_has_tick_waiting(c.schedule_id, c.slot));
    due_count := coalesce(cardinality(due_ids), 0);
    is_due_in_part := false;
    -- In a burst only a first part is read, so that the keeper has work while the rest is read and
    -- claimed. A part has at least 16 runs for each node. Smaller parts of a pool would be dealt out a
    -- run or two at a time, and each member would do its rounds for each part.
    IF due_count > most_due OR divisor > 1 AND due_count / divisor >= 16 * greatest(sharers, 1) THEN
        SELECT array_agg(schedule_id) AS ids, array_agg(slot) AS slots, bool_and(is_async <> 0) AS is_async
        INTO head FROM (
            SELECT c.*, s.is_async FROM unnest(due_ids, due_slots) AS c (schedule_id, slot), LATERAL (
                SELECT is_async, schedule_order FROM schedules WHERE schedule_id = c.schedule_id OFFSET 0
            ) s
            ORDER BY schedule_order, is_async DESC, schedule_id LIMIT least(due_count / divisor, most_due)
        ) first_part;
        -- A part that has sync schedules is avoided if possible, since only those that are claimed
        -- together form one chain.
        IF head.is_async OR due_count > most_due THEN
            is_due_in_part := true;
            due_ids := head.ids;
            due_slots := head.slots;
        END IF;
    END IF;
    IF due_ids IS NOT NULL THEN  -- This spares an idle pass the planning of the statement.
        SELECT json_agg((
            SELECT reading FROM cursor_readings r WHERE (r.schedule_id, r.slot) = (c.schedule_id, c.slot)
        )) INTO due FROM unnest(due_ids, due_slots) AS c (schedule_id, slot);
    END IF;
    offline_stamp := cicada_offline_stamp(node);
    SELECT
        watched_at < now() - CASE WHEN is_fleet_busy
            THEN interval '0.9 s' ELSE interval '30 s'
        END OR chores_done_at < now() - interval '30 s',  -- Workers watch too, but do no chores.
        w.has_suspects
    INTO is_watch_due, has_suspects FROM fleet_watch w WHERE is_only_row AND NOT only_exec;

    -- Flags stay up while their runs wait, so reading them all in each poll would cost n² for n flags.
    -- One that is raised, or whose job has just ended, is among the newest. The poll that follows
    -- each check-in reads the rest.
    has_requests := NOT (only_exec OR is_held) AND EXISTS (
        SELECT FROM cicada_unserved_flags(node, CASE WHEN NOT with_launched THEN 20 END)
    );
    -- In a busy fleet the watch sees to pools and tasks, or every node would look at all their runs.
    stale_flags := cicada_stale_flags(node, NOT is_fleet_busy);
    is_watch_due := is_watch_due OR NOT only_exec AND cicada_has_steps_to_follow();
    startable := cicada_startable(node, only_exec, least(room, 1));
    has_startable := cardinality(startable) > 0;

    SELECT json_agg(going) INTO started FROM (
        SELECT run_id, boot_id, is_launched, stop_cause, is_lost FROM active_runs
        WHERE server_id = node AND line IS NULL
            AND (with_launched OR NOT is_launched OR stop_cause IS NOT NULL OR is_lost)
    ) going;

    -- Runs that could start now are left out. One that has not started is locked by somebody, and
    -- the agent need not stay for it, unless it has a turn at a limit, which others wait behind.
    IF NOT has_startable THEN
        SELECT * INTO has_waiting, next_start_at FROM cicada_look_ahead(node, only_exec);
    ELSE
        has_waiting := (SELECT limits IS NOT NULL FROM active_runs WHERE run_id = startable[1]);
    END IF;
    has_work := EXISTS (
        SELECT FROM active_runs
        WHERE server_id = node AND line IS NULL AND (origin = 'exec' OR NOT only_exec)
    ) OR has_waiting OR is_held AND NOT only_exec OR is_pool_busy IS TRUE OR NOT only_exec AND EXISTS (
        SELECT FROM cicada_cursors_of(node, pools)
        WHERE due_at > now() AND due_at <= now() + interval '75 s'
            AND due_at <= now() + make_interval(secs => stay_seconds)
    );

    next_due_at := extract(epoch FROM least(
        (SELECT min(due_at) FROM schedule_cursors
            WHERE server_id = node AND due_at > now() AND NOT only_exec),
        next_pool_look_at, next_start_at
    ));
    clock := extract(epoch FROM clock_timestamp());
END $$;
