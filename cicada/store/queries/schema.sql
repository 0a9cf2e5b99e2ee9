-- name: schema_state
-- Which schema the database has.
SELECT version, oldest_program, fleet_id FROM cicada_schema

-- name: lock_schema
-- One migration at a time. The number spells "cicada".
SELECT pg_advisory_xact_lock(109304558412897)

-- name: existing_tables
-- Whether the database is empty, ours, or somebody else's.
SELECT to_regclass('public.cicada_schema') IS NOT NULL AS is_ours,
    to_regclass('public.schedules') IS NOT NULL AS has_schedules

-- name: clock
-- The time, by the only clock that counts.
SELECT clock_timestamp()
