-- Drops each retired routine that nothing needs. It never cascades, so the user loses nothing.

DO $$
DECLARE
    old record;
    has_dropped boolean := true;
BEGIN
    -- One may need another, so this goes round until no more can be dropped.
    WHILE has_dropped LOOP
        has_dropped := false;
        FOR old IN
            SELECT kind, oid::regprocedure::text AS target, prosecdef AS runs_as_owner
            FROM cicada_routines JOIN pg_proc ON (kind, name) = ('function', proname)
            WHERE is_retired AND pronamespace = 'public'::regnamespace
            UNION ALL
            SELECT kind, oid::regclass::text, false
            FROM cicada_routines JOIN pg_class c ON (kind, name) = ('view', relname)
            WHERE is_retired AND relnamespace = 'public'::regnamespace AND relkind = 'v'
                -- The user's triggers on a view would go with it.
                AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid)
        LOOP
            BEGIN
                EXECUTE format('DROP %s %s', old.kind, old.target);
                has_dropped := true;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                IF old.runs_as_owner THEN
                    EXECUTE format('ALTER FUNCTION %s SECURITY INVOKER', old.target);
                END IF;
            END;
        END LOOP;
    END LOOP;
    DELETE FROM cicada_routines WHERE is_retired AND (kind, name) NOT IN (
        SELECT 'function', proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
        UNION ALL
        SELECT 'view', viewname FROM pg_views WHERE schemaname = 'public'
    );
END $$;
