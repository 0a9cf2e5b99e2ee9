-- Shifts: what `smart_schedule` writes to smart_interval_mask.

-- A shift is worked out from one mask, so a new mask clears it. A future tick that was carried over
-- when the shift began is withdrawn too.
CREATE OR REPLACE FUNCTION cicada_mask_edited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.smart_interval_mask IS NOT DISTINCT FROM OLD.smart_interval_mask THEN
        NEW.smart_interval_mask := NULL;
    END IF;
    PERFORM cicada_withdraw(
        ARRAY(
            SELECT run_id FROM active_runs
            WHERE schedule_id = OLD.schedule_id AND origin = 'tick' AND attempt = 1
                AND scheduled_for > now() AND not_before > now()
        ),
        'changed'
    );
    RETURN NEW;
END $$;

CREATE TRIGGER mask_edited BEFORE UPDATE OF interval_mask ON schedules
    FOR EACH ROW WHEN (NEW.interval_mask IS DISTINCT FROM OLD.interval_mask)
    EXECUTE FUNCTION cicada_mask_edited();
