-- An agent's standing with the database.

-- Finds the node, and notes that it is alive. The first machine to come takes a node that was
-- made by SQL. No row: it is not registered. With no zone it is not a pass, but `exec_schedule`.
CREATE OR REPLACE FUNCTION cicada_check_in(name text, key text, zone text, release text)
RETURNS TABLE (node integer, is_ours boolean) LANGUAGE plpgsql AS $$
DECLARE
    known_zone text;
BEGIN
    SELECT server_id, timezone INTO node, known_zone FROM servers WHERE hostname = name;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    INSERT INTO agents AS a (server_id, machine_key, last_seen, version)
    VALUES (node, key, CASE WHEN zone IS NOT NULL THEN now() END, release)
    ON CONFLICT (server_id) DO UPDATE
    SET last_seen = coalesce(excluded.last_seen, a.last_seen), version = release
    WHERE a.machine_key = key;
    is_ours := FOUND;
    IF is_ours AND zone IS NOT NULL AND zone IS DISTINCT FROM known_zone THEN
        BEGIN
            UPDATE servers SET timezone = zone WHERE server_id = node;
        EXCEPTION WHEN lock_not_available THEN
            NULL;  -- Somebody holds one of its rows. The next check-in tries again.
        END;
    END IF;
    RETURN NEXT;
END $$;

-- False for a machine that has been replaced. It also puts one node's claims and starts in line,
-- and makes a replacement wait for them.
CREATE OR REPLACE FUNCTION cicada_holds_node(node integer, key text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM agents WHERE server_id = node AND machine_key = key FOR NO KEY UPDATE;
    RETURN FOUND;
END $$;
