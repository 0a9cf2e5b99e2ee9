-- No tick starts twice, however a schedule's id comes back. A cursor that is deleted or renamed
-- leaves its position in `retired_cursors`, and a schedule that later has the id begins after it.

CREATE OR REPLACE FUNCTION cicada_retire(
    schedule varchar, reached timestamptz, early timestamptz[], holder integer
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF num_nonnulls(reached, early, holder) = 0 THEN
        RETURN;
    END IF;
    -- `first_run_at` can start a tick long before it is due. The ticks that a different mask has
    -- before that one have not been accounted for.
    IF reached > clock_timestamp() THEN
        early := early || reached;
        reached := clock_timestamp();
    END IF;
    INSERT INTO retired_cursors AS old (schedule_id, last_tick, ran_early, offline_on)
    VALUES (schedule, reached, cicada_after(early, reached), holder)
    ON CONFLICT (schedule_id) DO UPDATE SET
        last_tick = greatest(old.last_tick, reached),
        ran_early = cicada_after(old.ran_early || early, greatest(old.last_tick, reached)),
        offline_on = coalesce(holder, old.offline_on),
        retired_at = CASE WHEN holder IS NULL THEN old.retired_at ELSE clock_timestamp() END;
END $$;

-- A schedule's cursors are retired before its row changes, as the very same statement may bring the
-- id back. A cursor is also deleted by itself, with its node.
CREATE OR REPLACE FUNCTION cicada_cursor_retired() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        PERFORM cicada_retire(schedule_id, last_tick, ran_early, offline_on) FROM schedule_cursors;
    ELSIF TG_TABLE_NAME = 'schedule_cursors' THEN
        PERFORM cicada_retire(OLD.schedule_id, OLD.last_tick, OLD.ran_early, NULL);
    ELSE
        -- A node's offline copy follows a rename, so only a deletion leaves that node behind.
        PERFORM cicada_retire(
            schedule_id, last_tick, ran_early, CASE WHEN TG_OP = 'DELETE' THEN offline_on END
        )
        FROM (SELECT * FROM schedule_cursors WHERE schedule_id = OLD.schedule_id FOR UPDATE) locked;
    END IF;
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER retire_deleted BEFORE DELETE ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_cursor_retired();

CREATE TRIGGER retire_renamed BEFORE UPDATE OF schedule_id ON schedules
    FOR EACH ROW WHEN (NEW.schedule_id <> OLD.schedule_id) EXECUTE FUNCTION cicada_cursor_retired();

CREATE TRIGGER retire_deleted AFTER DELETE ON schedule_cursors
    FOR EACH ROW WHEN (OLD.slot <> 0) EXECUTE FUNCTION cicada_cursor_retired();

CREATE TRIGGER retire_truncated BEFORE TRUNCATE ON schedule_cursors
    EXECUTE FUNCTION cicada_cursor_retired();

-- Gives a schedule what an earlier one of its id left behind. A new schedule's cursor begins after
-- the retired position already: see `cicada_backlog_from` and `cicada_grace_minute`.
CREATE OR REPLACE FUNCTION cicada_inherit_cursor() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    retired retired_cursors;
BEGIN
    SELECT * INTO retired FROM retired_cursors WHERE schedule_id = NEW.schedule_id;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE schedule_cursors SET
        last_tick = greatest(last_tick, CASE WHEN TG_OP = 'UPDATE' THEN retired.last_tick END),
        ran_early = cicada_after(ran_early || retired.ran_early, last_tick),
        due_at = cicada_edited_mark(), revision = DEFAULT
    WHERE schedule_id = NEW.schedule_id;
    -- A schedule that is renamed may bring along a waiting tick that this id has had already.
    DELETE FROM active_runs
    WHERE schedule_id = NEW.schedule_id AND stage = 'tick' AND attempt = 1
        AND cicada_is_accounted_for(schedule_id, slot, scheduled_for);

    UPDATE retired_cursors SET offline_on = NULL
    WHERE schedule_id = NEW.schedule_id AND offline_on IS NOT NULL;
    -- A schedule that is deleted and made again elsewhere is as good as moved, so it waits for its
    -- old node. A node that has been heard from for a while since has dropped its copy.
    IF NEW.task_type IS NULL AND EXISTS (
        SELECT FROM agents
        WHERE server_id = retired.offline_on AND heard_at < retired.retired_at + interval '30 s'
    ) THEN
        UPDATE schedule_cursors SET offline_on = retired.offline_on
        WHERE schedule_id = NEW.schedule_id AND slot = 0 AND (TG_OP = 'INSERT' OR offline_on IS NULL);
        PERFORM cicada_retarget(NEW, NEW);
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so these follow `created` and `edited`.
CREATE TRIGGER inherit_when_created AFTER INSERT ON schedules
    FOR EACH ROW EXECUTE FUNCTION cicada_inherit_cursor();

CREATE TRIGGER inherit_when_renamed AFTER UPDATE OF schedule_id ON schedules
    FOR EACH ROW WHEN (NEW.schedule_id <> OLD.schedule_id) EXECUTE FUNCTION cicada_inherit_cursor();
