-- What keeps limits and the schedules that name them in step, whether a command or plain SQL acts.

CREATE OR REPLACE FUNCTION cicada_refuse_for_limits(problem text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING CONSTRAINT = 'limits', MESSAGE = problem;
END $$;

CREATE OR REPLACE FUNCTION cicada_check_limits() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    needed text;
BEGIN
    IF NEW.run_offline = 1 THEN
        PERFORM cicada_refuse_for_limits('run_offline: it can''t go with limits, which need the database');
    ELSIF array_ndims(NEW.limits) > 1 OR cardinality(NEW.limits) > 20
        OR cardinality(NEW.limits) <> (SELECT count(DISTINCT each) FROM unnest(NEW.limits) AS each)
    THEN
        PERFORM cicada_refuse_for_limits('limits: it must be a list of at most 20 different names');
    END IF;
    FOREACH needed IN ARRAY NEW.limits LOOP
        -- As with a foreign key, the lock keeps the limit from being deleted, and holds up no start.
        PERFORM FROM limits WHERE name = needed FOR KEY SHARE;
        IF NOT FOUND THEN
            PERFORM cicada_refuse_for_limits(format('limits: no limit is named %L', needed));
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER check_limits AFTER INSERT OR UPDATE OF limits, run_offline ON schedules
    FOR EACH ROW WHEN (NEW.limits IS NOT NULL) EXECUTE FUNCTION cicada_check_limits();

-- A run that has started keeps the limits that it took.
CREATE OR REPLACE FUNCTION cicada_limits_edited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE active_runs SET limits = NEW.limits WHERE schedule_id = NEW.schedule_id AND started_at IS NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER limits_edited AFTER UPDATE OF limits ON schedules
    FOR EACH ROW WHEN (NEW.limits IS DISTINCT FROM OLD.limits) EXECUTE FUNCTION cicada_limits_edited();

CREATE OR REPLACE FUNCTION cicada_keep_limits_in_use() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    going text[] := CASE TG_OP WHEN 'TRUNCATE' THEN ARRAY(SELECT name FROM limits) ELSE ARRAY[OLD.name] END;
BEGIN
    PERFORM cicada_refuse_for_limits(format('The limit %L is in use by %L', name, schedule_id))
    FROM (
        SELECT name, schedule_id FROM (
            SELECT limits, schedule_id FROM schedules WHERE limits && going
            UNION ALL
            SELECT limits, schedule_id FROM active_runs WHERE limits && going AND started_at IS NOT NULL
        ) users, unnest(users.limits) AS name
        WHERE name = ANY (going) LIMIT 1
    ) one;
    RETURN NULL;
END $$;

CREATE TRIGGER keep_if_in_use AFTER DELETE ON limits
    FOR EACH ROW EXECUTE FUNCTION cicada_keep_limits_in_use();
CREATE TRIGGER keep_name_if_in_use AFTER UPDATE OF name ON limits
    FOR EACH ROW WHEN (NEW.name <> OLD.name) EXECUTE FUNCTION cicada_keep_limits_in_use();
CREATE TRIGGER keep_all_if_in_use BEFORE TRUNCATE ON limits
    EXECUTE FUNCTION cicada_keep_limits_in_use();

-- Wakes the nodes and workers whose turn has come. Its triggers are deferred, so that one look as
-- the transaction commits serves for all the rows that it changed.
CREATE OR REPLACE FUNCTION cicada_wake_next_in_line() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    with_turn varchar[];
BEGIN
    IF current_setting('cicada.has_woken_next', true) = 'on' THEN
        RETURN NULL;
    END IF;
    SET LOCAL cicada.has_woken_next = 'on';
    with_turn := cicada_runs_with_turn();
    PERFORM cicada_wake(server_id), cicada_wake_slot(schedule_id, slot)
    FROM active_runs WHERE run_id = ANY (with_turn);
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER wake_next_in_line AFTER DELETE OR UPDATE OF started_at, limits ON active_runs
    INITIALLY DEFERRED FOR EACH ROW WHEN (OLD.limits IS NOT NULL)
    EXECUTE FUNCTION cicada_wake_next_in_line();
CREATE CONSTRAINT TRIGGER wake_next_in_line AFTER UPDATE OF max_runs ON limits
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cicada_wake_next_in_line();
