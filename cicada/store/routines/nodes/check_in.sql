-- How an agent tells the database who it is, and that it is alive.

-- The start of a new boot is the tick of the node's @reboot schedules.
CREATE OR REPLACE FUNCTION cicada_note_boot(node integer, boot text, uptime double precision)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := now() - make_interval(secs => uptime);
BEGIN
    -- A container has its host's uptime, so a boot never begins before the last one was seen.
    UPDATE agents SET
        boot_id = boot,
        booted_at = CASE WHEN began <= greatest(last_seen, booted_at) THEN now() ELSE began END
    WHERE server_id = node AND boot_id IS DISTINCT FROM boot;
    IF FOUND THEN
        UPDATE schedule_cursors SET due_at = cicada_edited_mark(), revision = DEFAULT
        WHERE (schedule_id, slot) IN (
            SELECT schedule_id, slot FROM schedule_cursors
            WHERE server_id = node AND due_at IS NULL AND ticks_from IS NOT NULL
            -- A locked cursor is being edited, and the edit marks it anyway.
            FOR NO KEY UPDATE SKIP LOCKED
        );
    END IF;
END $$;

-- Finds the node by its hostname, and records that it is alive. A node that was made by plain SQL
-- belongs to the first machine that checks in. Returns no row if the node is not registered.
CREATE OR REPLACE FUNCTION cicada_check_in(
    name text, key text, only_exec boolean, zone text, release text, boot text,
    uptime double precision
) RETURNS TABLE (node integer, is_ours boolean) LANGUAGE plpgsql AS $$
DECLARE
    known_zone text;
BEGIN
    SELECT server_id, timezone INTO node, known_zone FROM servers WHERE hostname = name;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    INSERT INTO agents (server_id, machine_key) VALUES (node, key) ON CONFLICT DO NOTHING;
    is_ours := cicada_holds_node(node, key);
    IF is_ours THEN
        PERFORM cicada_note_boot(node, boot, uptime);
        UPDATE agents SET
            last_seen = CASE WHEN only_exec THEN last_seen ELSE now() END,
            heard_at = now(), version = release
        WHERE server_id = node;
    END IF;
    IF is_ours AND zone IS NOT NULL AND zone IS DISTINCT FROM known_zone THEN
        BEGIN
            UPDATE servers SET timezone = zone WHERE server_id = node;
        EXCEPTION WHEN lock_not_available THEN
            NULL;  -- Somebody holds one of its rows. The next check-in tries again.
        END;
    END IF;
    RETURN NEXT;
END $$;

-- Records why the node can't write to its state folder, or with null that it can again. A node in
-- trouble opens the pool runs that were dealt to it to the other members.
CREATE OR REPLACE FUNCTION cicada_note_folder_trouble(node integer, key text, trouble text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given_up varchar;
BEGIN
    UPDATE agents SET folder_trouble = trouble WHERE server_id = node AND machine_key = key;
    IF NOT FOUND OR trouble IS NULL THEN
        RETURN;
    END IF;
    FOR given_up IN
        UPDATE active_runs SET open_at = now() WHERE run_id = ANY (ARRAY(
            SELECT run_id FROM active_runs
            WHERE server_id = node AND pool IS NOT NULL AND started_at IS NULL AND chain IS NULL
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING schedule_id
    LOOP
        PERFORM cicada_wake_for(given_up);
    END LOOP;
END $$;

-- Whether this machine still holds the node, which is false once it has been replaced. The lock
-- makes one node's claims and starts take turns, and makes a replacement wait for them.
CREATE OR REPLACE FUNCTION cicada_holds_node(node integer, key text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM agents WHERE server_id = node AND machine_key = key FOR NO KEY UPDATE;
    RETURN FOUND;
END $$;
