-- What `apply_schedules` remembers of a schedule.

CREATE TABLE schedule_sources (
    schedule_id varchar(255) PRIMARY KEY REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    -- The source that made it, and so may prune it.
    source text,
    -- For each date given in words, such as "tomorrow": those words, and the instant they meant.
    worded_dates jsonb NOT NULL DEFAULT '{}'
);
CREATE INDEX schedule_sources_by_source ON schedule_sources (source);
