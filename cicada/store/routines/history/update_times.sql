-- Keeps auto_update_time current in the three tables that have it.

CREATE OR REPLACE FUNCTION cicada_stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.auto_update_time := now();
    RETURN NEW;
END $$;

CREATE TRIGGER stamp BEFORE UPDATE ON servers FOR EACH ROW EXECUTE FUNCTION cicada_stamp();
CREATE TRIGGER stamp BEFORE UPDATE ON schedules FOR EACH ROW EXECUTE FUNCTION cicada_stamp();
CREATE TRIGGER stamp BEFORE UPDATE ON schedule_log FOR EACH ROW EXECUTE FUNCTION cicada_stamp();
