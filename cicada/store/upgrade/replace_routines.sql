-- Runs the routines' script, a statement at a time, over those of an earlier release.
--
-- A routine is replaced in place wherever PostgreSQL allows it, since it then keeps its grants and
-- whatever depends on it, and an agent that is calling it notices nothing. One whose signature or
-- columns have changed is renamed and retired, and its grants and the user's views pass to the new.

DO $install$
DECLARE
    step record;
    old record;
    is_in_the_way boolean;
    command text;
    -- Each routine as it was. Replacing a function in place changes its xmin.
    earlier jsonb := (
        SELECT coalesce(jsonb_agg(routine), '[]') FROM (
            SELECT kind, name, p.oid, p.xmin::text AS written, prosecdef AS ran_as_owner,
                prosecdef OR provolatile = 'v' AS was_closed
            FROM cicada_routines JOIN pg_proc p ON (kind, name) = ('function', proname)
            WHERE pronamespace = 'public'::regnamespace
            UNION ALL
            SELECT kind, name, c.oid, NULL, false, false
            FROM cicada_routines JOIN pg_class c ON (kind, name) = ('view', relname)
            WHERE relnamespace = 'public'::regnamespace AND relkind = 'v'
        ) routine
    );
    earlier_ids oid[] := ARRAY(SELECT oid FROM jsonb_to_recordset(earlier) AS (oid oid));
    -- The user's views over those, read while the routines still have their names.
    users_views jsonb := (
        SELECT coalesce(jsonb_agg(users_view), '[]') FROM (
            SELECT array_agg(refobjid) AS needs, format(
                'CREATE OR REPLACE VIEW %s %s AS %s', c.oid::regclass,
                'WITH (' || array_to_string(c.reloptions, ', ') || ')', pg_get_viewdef(c.oid)
            ) AS definition
            FROM pg_depend
            JOIN pg_rewrite r ON (classid, objid) = ('pg_rewrite'::regclass, r.oid)
            JOIN pg_class c ON c.oid = ev_class AND relkind = 'v'
            WHERE refobjid = ANY (earlier_ids) AND c.oid <> ALL (earlier_ids)
            GROUP BY c.oid, c.reloptions
        ) users_view
    );
    renamed oid[] := '{}';
BEGIN
    FOR step IN
        SELECT * FROM json_to_recordset(current_setting('cicada.steps')::json)
            AS (sql text, makes text[])
    LOOP
        is_in_the_way := false;
        BEGIN
            EXECUTE step.sql;
        EXCEPTION WHEN invalid_function_definition OR invalid_table_definition THEN
            is_in_the_way := true;
        END;
        -- A function with other arguments is in nobody's way yet, but would make calls ambiguous.
        FOR old IN
            SELECT e.*, format('%s_%s', left(name, 50), e.oid) AS new_name
            FROM jsonb_to_recordset(earlier) AS e (kind text, name text, oid oid, written text)
            WHERE kind || ' ' || name = ANY (step.makes) AND e.oid <> ALL (renamed) AND CASE kind
                WHEN 'view' THEN is_in_the_way
                ELSE written = (SELECT p.xmin::text FROM pg_proc p WHERE p.oid = e.oid)
            END
        LOOP
            EXECUTE format('ALTER %s %s RENAME TO %I', old.kind, CASE old.kind
                WHEN 'view' THEN old.oid::regclass::text ELSE old.oid::regprocedure::text
            END, old.new_name);
            INSERT INTO cicada_routines VALUES (old.kind, old.new_name, true);
            renamed := renamed || old.oid;
        END LOOP;
        IF is_in_the_way THEN
            EXECUTE step.sql;
        END IF;
    END LOOP;

    FOR command IN
        WITH was AS (
            SELECT * FROM jsonb_to_recordset(earlier)
                AS (kind text, name text, oid oid, ran_as_owner boolean, was_closed boolean)
        ), functions AS (
            SELECT was.*, p.oid::regprocedure AS successor, prosecdef, provolatile
            FROM was JOIN pg_proc p ON (kind, name) = ('function', proname)
            WHERE pronamespace = 'public'::regnamespace
        ), lists (acl, columns, target) AS (
            SELECT p.proacl, NULL, 'FUNCTION ' || successor
            FROM functions f JOIN pg_proc p USING (oid) WHERE oid = ANY (renamed)
            UNION ALL
            SELECT relacl, NULL, quote_ident(name)
            FROM was JOIN pg_class USING (oid) WHERE kind = 'view' AND oid = ANY (renamed)
            UNION ALL
            SELECT a.attacl, format('(%I)', a.attname), quote_ident(name)
            FROM was JOIN pg_attribute a ON a.attrelid = was.oid
            JOIN pg_attribute new ON (new.attrelid, new.attname) = (to_regclass(name), a.attname)
            WHERE kind = 'view' AND oid = ANY (renamed)
        ), commands (place, sql) AS (
            SELECT 1, format(
                'GRANT %s %s ON %s TO %s %s', privilege_type, columns, target,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
            )
            FROM lists, aclexplode(acl) WHERE (grantee, privilege_type) <> (0, 'EXECUTE')
            -- The rights that an earlier release gave or took end with the reason for them.
            UNION ALL
            SELECT 2, format('REVOKE ALL ON FUNCTION %s FROM cicada_agent', successor)
            FROM functions
            WHERE ran_as_owner AND NOT prosecdef AND to_regrole('cicada_agent') IS NOT NULL
            UNION ALL
            SELECT 2, format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', successor)
            FROM functions WHERE was_closed AND NOT prosecdef AND provolatile <> 'v'
        )
        SELECT sql FROM commands ORDER BY place
    LOOP
        EXECUTE command;
    END LOOP;

    FOR command IN
        SELECT definition FROM jsonb_to_recordset(users_views) AS (needs oid[], definition text)
        WHERE needs && renamed
    LOOP
        BEGIN
            EXECUTE command;
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            NULL;  -- It is another role's, or needs a column that is gone. It keeps the old routine.
        END;
    END LOOP;
END $install$;
