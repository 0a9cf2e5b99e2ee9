-- The stored output of runs.

-- Adds to the output of runs that are going, and drops what has fallen between head and tail. It
-- touches only the rows that it changes, so the cost does not grow with what is stored. Locked rows
-- are passed over, since the run's result brings all of its output again.
CREATE OR REPLACE FUNCTION cicada_add_output(
    run_ids varchar[], offsets bigint[], chunks bytea[], head_bytes integer, tail_bytes integer
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    chunk record;
BEGIN
    FOR chunk IN
        SELECT *, start + length(data) AS stop
        FROM unnest(run_ids, offsets, chunks) AS c (id, start, data)
    LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM active_runs WHERE run_id = chunk.id);
        -- A new agent sends all the output again, cut into different chunks.
        PERFORM cicada_drop_output(chunk.id, chunk.start, chunk.stop);
        CONTINUE WHEN EXISTS (
            SELECT FROM run_output WHERE run_id = chunk.id AND byte_offset = chunk.start
        );
        -- Short lines share a row, so that a run has a few thousand rows at most.
        UPDATE run_output SET data = data || chunk.data
        WHERE run_id = chunk.id AND byte_offset = (
            SELECT byte_offset FROM run_output
            WHERE run_id = chunk.id AND byte_offset + length(data) = chunk.start
                AND byte_offset BETWEEN chunk.stop - 512 AND chunk.start AND chunk.start <> head_bytes
            LIMIT 1 FOR UPDATE SKIP LOCKED
        );
        IF NOT FOUND THEN
            INSERT INTO run_output VALUES (chunk.id, chunk.start, chunk.data) ON CONFLICT DO NOTHING;
        END IF;
        PERFORM cicada_drop_output(chunk.id, head_bytes, chunk.stop - tail_bytes);
    END LOOP;
END $$;

-- Deletes the rows of a run's output that lie wholly between two positions, unless they are locked.
CREATE OR REPLACE FUNCTION cicada_drop_output(id varchar, start bigint, stop bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM run_output WHERE run_id = id AND byte_offset = ANY (ARRAY(
        SELECT byte_offset FROM run_output
        WHERE run_id = id AND byte_offset >= start AND byte_offset < stop
            AND byte_offset + length(data) <= stop
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- False if somebody else has locked any of the run's output.
CREATE OR REPLACE FUNCTION cicada_lock_output(id varchar) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM run_output WHERE run_id = id) = (
        SELECT count(*) FROM (SELECT FROM run_output WHERE run_id = id FOR UPDATE SKIP LOCKED) ours
    );
END $$;

-- The last bytes that a run wrote, which may lie in several chunks.
CREATE OR REPLACE FUNCTION cicada_output_end(id varchar, size integer) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chunk record;
    ending bytea := '';
    begins_at bigint;
BEGIN
    FOR chunk IN
        SELECT byte_offset, data FROM run_output WHERE run_id = id ORDER BY byte_offset DESC
    LOOP
        EXIT WHEN length(ending) >= size OR chunk.byte_offset + length(chunk.data) < begins_at;
        ending := substr(
            chunk.data, 1, coalesce(begins_at - chunk.byte_offset, length(chunk.data))::integer
        ) || ending;
        begins_at := chunk.byte_offset;
    END LOOP;
    RETURN substr(ending, greatest(1, length(ending) - size + 1));
END $$;
