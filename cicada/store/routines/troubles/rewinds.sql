-- A rewind is a trouble during its hold. It stays one for an hour, since people have edits to repeat, unless
-- nodes have vouched that nothing was lost and no tick is uncertain.

CREATE OR REPLACE FUNCTION cicada_rewind_in_words(rewind rewinds) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    unknown text[] := ARRAY(
        SELECT coalesce(cicada_node_name(server_id), 'server ' || server_id)
        FROM cicada_unknown_nodes(rewind) ORDER BY 1
    );
    names text := array_to_string(unknown[1:5], ', ')
        || CASE WHEN cardinality(unknown) > 5 THEN format(' and %s more', cardinality(unknown) - 5) ELSE '' END;
    ticks bigint := (
        SELECT sum(tick_count) FROM skipped_ticks WHERE reason = 'uncertain' AND skip_id > rewind.last_skip_id
    );
BEGIN
    RETURN concat_ws(
        '. ',
        CASE WHEN rewind.lost_until IS NULL
            THEN format('Any commits after %s are lost', cicada_in_utc(rewind.went_back_to))
            -- Nodes know only their own last commits. A person's edit may have come after those.
            ELSE format(
                'It lost %s to at least %s', cicada_in_utc(rewind.went_back_to), cicada_in_utc(rewind.lost_until)
            )
        END || ', and edits and pauses made in that span are gone',
        format('Nodes have put back %s %s', rewind.recovered_runs, CASE rewind.recovered_runs WHEN 1 THEN 'run' ELSE 'runs' END),
        CASE WHEN rewind.ended_at IS NULL
            THEN 'Starts wait for their reports, until ' || cicada_in_utc(rewind.held_until)
            WHEN unknown <> '{}' THEN format('What %s may have run is uncertain', names)
        END,
        CASE WHEN rewind.ended_at IS NOT NULL AND (SELECT min(task_type) FROM schedule_cursors) IS NOT NULL
            THEN 'Past ticks of tasks are uncertain'
        END,
        CASE WHEN (SELECT min(schedule_id) FROM ping_keys) IS NOT NULL
            THEN 'Pings from that span are gone, so their ticks are uncertain'
        END,
        ticks || CASE ticks WHEN 1 THEN ' tick is' ELSE ' ticks are' END || ' skipped as uncertain'
    );
END $$;

-- Whether the database is one that the fleet works from. A copy that is restored for testing has been reached
-- by no node that it knew before. Workers can't be told apart, so any of them counts, as does any web server
-- that waits for pings.
CREATE OR REPLACE FUNCTION cicada_is_in_service(rewind rewinds) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN rewind.lost_until IS NOT NULL
        OR EXISTS (SELECT FROM rewind_nodes WHERE has_reported AND mark > 0)
        OR EXISTS (SELECT FROM workers WHERE last_seen >= rewind.noticed_at)
        OR EXISTS (SELECT FROM web_chores WHERE done_at >= rewind.noticed_at)
            AND (SELECT min(schedule_id) FROM ping_keys) IS NOT NULL;
END $$;

-- The alert waits for the end of the hold, so that it has the whole story. A copy sends none.
CREATE OR REPLACE FUNCTION cicada_find_rewind(is_for_alert boolean) RETURNS SETOF finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    latest rewinds;
    is_harmless boolean;
BEGIN
    SELECT * INTO latest FROM rewinds ORDER BY rewind_id DESC LIMIT 1;
    IF NOT FOUND OR latest.ended_at < now() - interval '1 hour' THEN
        RETURN;
    ELSIF is_for_alert AND (latest.ended_at IS NULL OR NOT cicada_is_in_service(latest)) THEN
        RETURN;
    END IF;
    is_harmless := latest.ended_at IS NOT NULL AND latest.lost_until IS NULL
        AND EXISTS (SELECT FROM rewind_nodes WHERE mark > 0 AND unknown_until IS NULL)
        AND NOT EXISTS (SELECT FROM skipped_ticks WHERE reason = 'uncertain' AND skip_id > latest.last_skip_id);
    IF is_harmless THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT 'database_went_back', 'the database', 'uncertain', schedule_id, server_id, NULL::varchar,
            latest.noticed_at, NULL, jsonb_build_object(
                'first_tick', first_tick, 'last_tick', last_tick, 'is_partly_run', ran.ticks > 0,
                'is_external', schedule_id IN (SELECT schedule_id FROM ping_keys)
            )
        FROM skipped_ticks skip, LATERAL (
            SELECT count(DISTINCT l.scheduled_for) FROM schedule_log l
            WHERE l.schedule_id = skip.schedule_id AND skip.slot IN (0, l.server_id)
                AND l.scheduled_for BETWEEN skip.first_tick AND skip.last_tick
        ) ran (ticks)
        WHERE reason = 'uncertain' AND skip_id > latest.last_skip_id AND NOT is_for_alert
            AND ran.ticks < skip.tick_count;
    RETURN QUERY
        SELECT 'database_went_back', 'the database', NULL, NULL::varchar, NULL::integer, NULL::varchar,
            latest.noticed_at, cicada_rewind_in_words(latest), NULL::jsonb;
END $$;
