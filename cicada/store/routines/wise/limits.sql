-- The masks and fields that the agent of Wise's Cicada can't honour as ours does.

-- The values of a cron field in plain numbers, or null if it is more than that.
CREATE OR REPLACE FUNCTION cicada_cron_values(field text, lowest integer, highest integer)
RETURNS integer[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    term text;
    parts integer[];
    first integer;
    last integer;
    result integer[] := '{}';
BEGIN
    FOREACH term IN ARRAY string_to_array(field, ',') LOOP
        parts := regexp_match(term, '^(?:\*|([0-9]{1,4})(?:-([0-9]{1,4}))?)(?:/([0-9]{1,4}))?$');
        first := coalesce(parts[1], lowest);
        last := coalesce(parts[2], CASE WHEN parts[3] IS NULL THEN parts[1] END, highest);
        IF parts IS NULL OR first < lowest OR first > last OR last > highest OR parts[3] = 0 THEN
            RETURN NULL;
        END IF;
        result := result || ARRAY(SELECT generate_series(first, last, coalesce(parts[3], 1)));
    END LOOP;
    RETURN result;
END $$;

-- The cron field with each name of a month or a weekday replaced by its number.
CREATE OR REPLACE FUNCTION cicada_numbered(field text, names text, lowest integer) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR nth IN 0 .. length(names) / 4 LOOP
        field := regexp_replace(
            field, '(?<![0-9a-z/#])' || substr(names, 4 * nth + 1, 3) || '\M',
            (lowest + nth)::text, 'g'
        );
    END LOOP;
    RETURN field;
END $$;

-- Whether both agents fire this mask, and at the same times. core/masks/wise.py has the rules of
-- Wise's agent.
CREATE OR REPLACE FUNCTION cicada_is_shared_mask(mask text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    fields text[] := regexp_split_to_array(btrim(lower(mask), E' \t\r\n'), '[ \t\r\n]+');
    day text := fields[3];
    weekday text := cicada_numbered(fields[5], 'sun mon tue wed thu fri sat', 0);
    -- Wise's agent finds the last day of a short month only if `L` stands alone.
    days integer[] := cicada_cron_values(
        CASE day WHEN 'l' THEN '1' ELSE regexp_replace(day, '(?<![^,])l(?![^,])', '31', 'g') END,
        1, 31
    );
    months integer[] := cicada_cron_values(
        cicada_numbered(fields[4], 'jan feb mar apr may jun jul aug sep oct nov dec', 1), 1, 12
    );
BEGIN
    RETURN (lower(mask) ~ '^@(hourly|daily|midnight|weekly|monthly|yearly|annually)$' OR (
        cardinality(fields) = 5
        AND cicada_cron_values(fields[1], 0, 59) IS NOT NULL
        AND cicada_cron_values(fields[2], 0, 23) IS NOT NULL
        -- A date that never comes breaks every pass of its node.
        AND EXISTS (
            SELECT FROM unnest(months) AS month
            WHERE (ARRAY[31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])[month] >= ANY (days)
        )
        -- Wise's agent takes any list of 31 days for every day, even if one of them is `L`.
        AND (day NOT LIKE '%l%' OR (SELECT count(DISTINCT each) < 30 FROM unnest(days) AS each))
        AND (day = '*' OR weekday = '*' OR day || weekday NOT LIKE '%*%')
        AND (
            day = '*' AND weekday || ',' ~ '^([0-7]#[1-5],|l[0-7],)+$'
            OR cicada_cron_values(weekday, 0, 7) IS NOT NULL
        )
        -- To Wise's agent, `1/2` runs on to day 7, which is Sunday.
        AND NOT EXISTS (
            SELECT FROM regexp_matches(weekday, '(?:^|,)(0*[1-7]/[0-9]+)', 'g') AS term
            WHERE 7 = ANY (cicada_cron_values(term[1], 0, 7))
        )
    )) IS TRUE;
END $$;

-- Those of the schedule's settings without which a run would do the wrong thing, or start at the
-- wrong time.
CREATE OR REPLACE FUNCTION cicada_vital_fields(s schedules) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        {{vital_fields}},
        'a pause', CASE WHEN (s.paused_until <= now()) IS NOT TRUE THEN s.paused_at END
    ))
$$;

-- All of the schedule's settings that Wise's agent can't honour, by name.
CREATE OR REPLACE FUNCTION cicada_unsupported_by_wise(s schedules) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT cicada_vital_fields(s) || jsonb_strip_nulls(jsonb_build_object(
        {{fields_ignored_by_wise}}
    )) || coalesce((
        SELECT jsonb_object_agg(format('the mask %L', mask), true)
        FROM unnest(ARRAY[coalesce(s.interval_mask, '@manual'), s.smart_interval_mask]) AS mask
        WHERE mask IS NOT NULL AND NOT cicada_is_shared_mask(mask)
    ), '{}')
$$;
