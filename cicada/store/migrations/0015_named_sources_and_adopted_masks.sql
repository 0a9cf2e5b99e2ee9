-- Whether a source was named with --source. Any other is spelled HOST:/PATH.
ALTER TABLE schedule_sources ADD COLUMN is_named boolean NOT NULL DEFAULT false;
UPDATE schedule_sources SET is_named = true WHERE source !~ '^[^:/@ ]*:/[^/]';

-- The masks that adoption rewrote. There is no foreign key, since scripts delete a schedule and
-- then make it again with the same text.
CREATE TABLE adopted_masks (
    schedule_id varchar(255) PRIMARY KEY,
    -- As Wise's Cicada had it. Null if the adoption kept no record of that.
    wise_mask text,
    -- What adoption left in its place.
    mask text NOT NULL
);

-- Release 0.1.0 kept no record, so the history has to tell: an adopted schedule's does not begin
-- with its creation or its renaming. Adoption leaves Wise's trigger function in the database.
INSERT INTO adopted_masks (schedule_id, mask)
SELECT schedule_id, coalesce(first_mask, interval_mask)
FROM schedules FULL JOIN (
    SELECT schedule_id,
        (array_agg(
            action = 'created' OR action = 'changed' AND before ? 'schedule_id' ORDER BY change_id
        ))[1] AS began_here,
        (array_agg(before ->> 'interval_mask' ORDER BY change_id)
            FILTER (WHERE before ? 'interval_mask'))[1] AS first_mask
    FROM changes WHERE schedule_id IS NOT NULL GROUP BY schedule_id
) history USING (schedule_id)
WHERE began_here IS NOT TRUE AND coalesce(first_mask, interval_mask) IS NOT NULL
    AND to_regproc('set_auto_update_time') IS NOT NULL
    AND (SELECT version FROM cicada_schema) >= 13;
