-- Working inside somebody else's transaction, and leaving it as it was.

-- name: enter
-- Returns the settings that our statements change.
SAVEPOINT cicada;
SELECT current_setting('search_path') AS search_path,
    current_setting('cicada.grace', true) AS grace, current_setting('cicada.actor', true) AS actor

-- name: leave
-- Keep our work, and give the settings back.
RELEASE SAVEPOINT cicada;
SELECT set_config('search_path', %(search_path)s, true),
    set_config('cicada.grace', %(grace)s, true), set_config('cicada.actor', %(actor)s, true)

-- name: undo
-- Undo our work alone.
ROLLBACK TO SAVEPOINT cicada;
RELEASE SAVEPOINT cicada
