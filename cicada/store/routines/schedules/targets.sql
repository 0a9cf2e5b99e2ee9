-- Where a schedule runs: on its server, on any node of a pool, on each, or in a worker.

CREATE OR REPLACE FUNCTION cicada_is_on_all(schedule schedules) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT schedule.server_id IS NULL AND schedule.server_tags IS NOT NULL
        AND schedule.run_on = 'all'
$$;

-- Null too if SQL has also given it a node, which then reports it as invalid.
CREATE OR REPLACE FUNCTION cicada_task_type(schedule schedules) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN schedule.server_id IS NULL AND schedule.server_tags IS NULL
        THEN schedule.task_type
    END
$$;

-- Where a new run of the schedule goes.
CREATE OR REPLACE FUNCTION cicada_places(schedule varchar)
RETURNS TABLE (slot integer, server_id integer, pool text[]) LANGUAGE sql STABLE AS $$
    SELECT c.slot, c.server_id, c.pool FROM schedule_cursors c
    WHERE c.schedule_id = schedule AND c.is_in_use
        AND (c.slot = 0 OR (SELECT is_enabled = 1 FROM servers v WHERE v.server_id = c.server_id))
$$;

-- Gives the schedule its cursors, and takes along what waits. A run that is going stays where it
-- is, and keeps its slot.
CREATE OR REPLACE FUNCTION cicada_place(was schedules, becomes schedules) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id varchar := becomes.schedule_id;
    home schedule_cursors;
    is_on_all boolean;
    changed record;
BEGIN
    -- No tick starts twice: a node that may be running it from its own copy keeps it for now.
    UPDATE schedule_cursors SET
        offline_on = coalesce(
            offline_on, CASE WHEN becomes.run_offline = 1 THEN becomes.server_id END
        ),
        server_id = coalesce(offline_on, becomes.server_id),
        pool = CASE WHEN coalesce(offline_on, becomes.server_id) IS NULL
            THEN becomes.server_tags END,
        task_type = CASE WHEN offline_on IS NULL THEN cicada_task_type(becomes) END,
        due_at = '-infinity', revision = DEFAULT
    WHERE schedule_id = id AND slot = 0
    RETURNING * INTO home;
    is_on_all := cicada_is_on_all(becomes) AND home.offline_on IS NULL;

    IF is_on_all THEN
        PERFORM cicada_refuse_upstream(id) FROM schedule_dependencies WHERE upstream_id = id;
        INSERT INTO schedule_cursors (schedule_id, slot, server_id, is_in_use)
        SELECT id, server_id, server_id, false FROM servers WHERE tags @> becomes.server_tags
        ON CONFLICT DO NOTHING;
    END IF;
    FOR changed IN
        UPDATE schedule_cursors c SET
            is_in_use = NOT is_in_use,
            -- A slot that comes into use begins where the others are, not with all their past.
            -- One that has yet to account for an earlier spell stays where it is.
            last_tick = CASE WHEN is_in_use OR superseded <> '[]' THEN last_tick
                ELSE (SELECT max(last_tick) FROM schedule_cursors WHERE schedule_id = id)
            END,
            ran_early = home.ran_early
        WHERE schedule_id = id AND is_in_use <> CASE WHEN slot = 0 THEN NOT is_on_all
            ELSE is_on_all AND EXISTS (
                SELECT FROM servers WHERE server_id = c.slot AND tags @> becomes.server_tags
            )
        END
        RETURNING slot
    LOOP
        PERFORM cicada_retime(was, cicada_zone(was), becomes, changed.slot);
        PERFORM cicada_withdraw(
            ARRAY(
                SELECT run_id FROM active_runs
                WHERE schedule_id = id AND slot = changed.slot AND origin <> 'exec'
            ),
            'changed'
        );
    END LOOP;

    UPDATE active_runs SET
        server_id = home.server_id, pool = home.pool, open_at = now(), chain = NULL,
        task_type = home.task_type
    WHERE schedule_id = id AND slot = 0 AND started_at IS NULL AND origin <> 'exec'
        AND (server_id, pool, task_type)
            IS DISTINCT FROM (home.server_id, home.pool, home.task_type);
    UPDATE upstream_successes SET server_id = becomes.server_id WHERE schedule_id = id;
    PERFORM cicada_wake_for(id);
END $$;

CREATE OR REPLACE FUNCTION cicada_tags_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cicada_place(s, s) FROM schedules s
    WHERE s.server_id IS NULL AND s.run_on = 'all'
        AND (s.server_tags <@ NEW.tags) IS DISTINCT FROM (s.server_tags <@ OLD.tags);
    IF TG_OP = 'DELETE' THEN
        PERFORM cicada_show_lost(run_id, 'Its node was deleted. The job may still be running')
        FROM active_runs
        WHERE server_id = OLD.server_id AND started_at IS NOT NULL AND lease_until IS NULL;
        -- Every tick is accounted for: the rest of the pool records those that it left overdue.
        DELETE FROM schedule_cursors
        WHERE server_id = OLD.server_id AND slot <> 0 AND superseded = '[]';
        UPDATE schedule_cursors c SET server_id = NULL, pool = coalesce(s.server_tags, OLD.tags)
        FROM schedules s
        WHERE c.server_id = OLD.server_id AND slot <> 0 AND s.schedule_id = c.schedule_id;
        PERFORM cicada_release_offline(
            OLD.server_id,
            ARRAY(SELECT schedule_id FROM schedule_cursors WHERE offline_on = OLD.server_id)
        );
    END IF;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS tags_changed ON servers;
CREATE TRIGGER tags_changed AFTER INSERT OR DELETE OR UPDATE OF tags ON servers
    FOR EACH ROW EXECUTE FUNCTION cicada_tags_changed();

-- The pools that a node with these tags is in, among those that have a cursor or, `of_runs`, a
-- waiting run. A pool begins with one of the node's tags, so each takes one probe of an index.
CREATE OR REPLACE FUNCTION cicada_pools_within(node_tags text[], of_runs boolean)
RETURNS SETOF text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    tag text;
    found_pool text[];
    past text[];
BEGIN
    FOR tag IN SELECT DISTINCT unnest(node_tags) LOOP
        past := '{}';
        LOOP
            IF of_runs THEN
                SELECT pool INTO found_pool FROM active_runs
                WHERE pool >= ARRAY[tag] AND pool > past AND line IS NOT NULL ORDER BY pool LIMIT 1;
            ELSE
                SELECT pool INTO found_pool FROM schedule_cursors
                WHERE pool >= ARRAY[tag] AND pool > past ORDER BY pool LIMIT 1;
            END IF;
            EXIT WHEN (found_pool[array_lower(found_pool, 1)] = tag) IS NOT TRUE;
            IF found_pool <@ node_tags THEN
                RETURN NEXT found_pool;
            END IF;
            past := found_pool;
        END LOOP;
    END LOOP;
END $$;

-- A node with a full state folder leaves a pool's work to such a member, if there is one.
CREATE OR REPLACE FUNCTION cicada_has_fit_member(pool text[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM live_servers WHERE tags @> pool AND folder_trouble IS NULL);
END $$;

-- Deals new runs of pools out among their live nodes, in turn. The dealer comes first, since it is
-- known to be at work. Whatever a node has not started by open_at is anybody's.
CREATE OR REPLACE FUNCTION cicada_deal(dealer integer, run_ids varchar[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    batch record;
    nodes integer[];
BEGIN
    FOR batch IN
        SELECT pool, array_agg(run_id) AS ids, count(server_id) AS on_dealer FROM active_runs
        WHERE run_id = ANY (run_ids) GROUP BY pool
    LOOP
        nodes := ARRAY(
            SELECT server_id FROM live_servers v,
                LATERAL (SELECT (server_id = dealer)::integer * batch.on_dealer) AS own (share),
                LATERAL (
                    -- Past a hundred runs, one busy node is as good as another.
                    SELECT count(*) - own.share AS load FROM (
                        SELECT FROM active_runs WHERE server_id = v.server_id
                        LIMIT coalesce(max_jobs, 100) + own.share
                    ) counted
                ) work
            WHERE tags @> batch.pool AND folder_trouble IS NULL
            ORDER BY (load >= max_jobs) IS TRUE, server_id <> dealer, load
        );
        CONTINUE WHEN cardinality(nodes) = 0;
        UPDATE active_runs SET server_id = nodes[1 + (dealt.number - 1) % cardinality(nodes)]
        FROM unnest(batch.ids) WITH ORDINALITY AS dealt (id, number)
        WHERE run_id = ANY (ARRAY[dealt.id]);
        PERFORM cicada_wake(unnest(nodes[1:cardinality(batch.ids)]));
    END LOOP;
END $$;

-- The same for requests and dependants, if they are many. A few go to whoever is quickest, since
-- somebody may be waiting for them.
CREATE OR REPLACE FUNCTION cicada_deal_if_many(dealer integer, run_ids varchar[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(run_ids) >= 10 THEN
        UPDATE active_runs SET open_at = not_before + interval '10 s' WHERE run_id = ANY (run_ids);
        PERFORM cicada_deal(dealer, run_ids);
    END IF;
END $$;
