-- The graph that `run_after` makes: it has no cycle, and no upstream with a result for each node.

CREATE OR REPLACE FUNCTION cicada_refuse_upstream(upstream varchar) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = format(
        'run_after: nothing can wait for %L with run_on=all, which has a result for each node',
        upstream
    );
END $$;

CREATE OR REPLACE FUNCTION cicada_run_after_edited() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    culprit varchar;
BEGIN
    -- Two edits at once could each close half of a cycle. The number spells "after".
    PERFORM pg_advisory_xact_lock(418330928498);
    DELETE FROM schedule_dependencies WHERE schedule_id = NEW.schedule_id;
    INSERT INTO schedule_dependencies
    SELECT DISTINCT NEW.schedule_id, upstream FROM unnest(NEW.run_after) AS upstream;

    SELECT upstream_id INTO culprit FROM schedule_dependencies d, schedules s
    WHERE d.schedule_id = NEW.schedule_id AND s.schedule_id = d.upstream_id AND cicada_is_on_all(s);
    IF FOUND THEN
        PERFORM cicada_refuse_upstream(culprit);
    END IF;

    WITH RECURSIVE above (upstream_id, through) AS (
        SELECT upstream_id, upstream_id FROM schedule_dependencies
        WHERE schedule_id = NEW.schedule_id
        UNION
        SELECT d.upstream_id, above.through
        FROM above JOIN schedule_dependencies d ON d.schedule_id = above.upstream_id
    )
    SELECT through INTO culprit FROM above WHERE upstream_id = NEW.schedule_id LIMIT 1;
    IF FOUND THEN
        RAISE check_violation USING MESSAGE = format(
            'run_after: %L would wait for itself, by way of %L. That is a cycle',
            NEW.schedule_id, culprit
        );
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER run_after_given AFTER INSERT ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS NOT NULL) EXECUTE FUNCTION cicada_run_after_edited();

CREATE TRIGGER run_after_edited AFTER UPDATE OF run_after ON schedules
    FOR EACH ROW WHEN (NEW.run_after IS DISTINCT FROM OLD.run_after)
    EXECUTE FUNCTION cicada_run_after_edited();
