-- Trigger functions run as the schema's owner, so the right to edit `schedules` is enough to edit
-- a schedule. Nobody but the owner may call anything else.
DO $$
DECLARE
    routine record;
BEGIN
    FOR routine IN
        SELECT oid::regprocedure AS name, prorettype = 'trigger'::regtype AS is_trigger
        FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND proname LIKE 'cicada\_%'
            AND proname NOT IN (
                'cicada_date', 'cicada_seconds', 'cicada_is_paused', 'cicada_stamp',
                'cicada_tidy_schedule', 'cicada_derive_status'
            )
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', routine.name);
        IF routine.is_trigger THEN
            EXECUTE format(
                'ALTER FUNCTION %s SECURITY DEFINER SET search_path = public, pg_temp', routine.name
            );
        END IF;
    END LOOP;
END $$;
