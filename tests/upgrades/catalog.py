"""A database's schema and rights, as sets that can be compared."""

from tests.support.postgres import query

_SCHEMA = """
    SELECT concat_ws(' ', table_name,
        row_number() OVER (PARTITION BY table_name ORDER BY ordinal_position), column_name,
        udt_name, character_maximum_length, is_nullable, column_default, is_identity)
    FROM information_schema.columns WHERE table_schema = 'public'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION ALL SELECT viewname || definition FROM pg_views WHERE schemaname = 'public'
    UNION ALL SELECT concat_ws(' ', relname, relkind, ARRAY(SELECT unnest(reloptions) ORDER BY 1))
        FROM pg_class WHERE relnamespace = 'public'::regnamespace
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
        WHERE connamespace = 'public'::regnamespace
    UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace
    UNION ALL SELECT concat_ws(' ', version, oldest_program, release) FROM cicada_schema
    UNION ALL SELECT r::text FROM cicada_routines r
"""

_RIGHTS = """
    SELECT concat_ws(' ', target, grantor::regrole, grantee::regrole, privilege_type, is_grantable)
    FROM (
        SELECT oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner))
        FROM pg_proc WHERE pronamespace = 'public'::regnamespace
        UNION ALL
        SELECT relname, coalesce(
            relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner)
        ) FROM pg_class WHERE relnamespace = 'public'::regnamespace
        UNION ALL
        SELECT relname || '.' || attname, attacl
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = 'public'::regnamespace AND NOT attisdropped
    ) lists (target, acl), aclexplode(acl)
    UNION ALL SELECT 'public is open' WHERE has_schema_privilege('public', 'public', 'CREATE')
"""


def schema_in(settings):
    return {line for (line,) in query(settings, _SCHEMA)}


def rights_in(settings):
    return {line for (line,) in query(settings, _RIGHTS)}


def open_public(admin_settings):
    """Makes `public` as PostgreSQL 13 and 14 do: the superuser's, and open to every login."""
    query(
        admin_settings,
        "ALTER SCHEMA public OWNER TO CURRENT_USER; REVOKE ALL ON SCHEMA public FROM cicada;"
        " GRANT ALL ON SCHEMA public TO PUBLIC",
    )
