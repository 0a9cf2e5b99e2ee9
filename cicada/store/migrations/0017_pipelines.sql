-- Pipelines: masks decide which ticks of a step and of its upstreams belong together.

ALTER TABLE schedules ADD run_when text NOT NULL DEFAULT 'succeeded', ADD retry_for interval,
    ADD limits text[];

ALTER TABLE schedule_cursors
    -- For a step: each upstream's id, and where that upstream's ticks come from. Triggers keep it.
    ADD upstreams jsonb,
    -- Those of them whose ticks can't be paired. Null until an agent has read their masks.
    ADD unpaired text[],
    -- The step has more overdue ticks than its last plan could open.
    ADD is_behind boolean NOT NULL DEFAULT false;

ALTER TABLE active_runs
    -- For a step: the result of each upstream's paired run, by upstream.
    ADD inputs jsonb,
    -- The instant and the zone that give $CICADA_DATE. By default, its tick and its schedule's zone.
    ADD dated_at timestamptz,
    ADD date_zone text,
    -- No step is to follow it.
    ADD is_alone boolean NOT NULL DEFAULT false,
    -- It has no tick, and runs after a failure further up.
    ADD follows_failure boolean NOT NULL DEFAULT false;

ALTER TABLE schedule_log ADD result jsonb, ADD inputs jsonb, ADD dated_at timestamptz,
    ADD date_zone text, ADD is_alone boolean NOT NULL DEFAULT false;
ALTER TABLE schedule_log_historical ADD result jsonb, ADD inputs jsonb, ADD dated_at timestamptz,
    ADD date_zone text, ADD is_alone boolean NOT NULL DEFAULT false;

-- The runs that follow one request all carry its instant, by which `show_pipeline` finds them.
CREATE INDEX schedule_log_by_request ON schedule_log (schedule_id, coalesce(dated_at, start_time))
    WHERE scheduled_for IS NULL;

-- The ticks of steps, from when they come due. A tick is *open* until its pairs have ended. It stays
-- here afterwards, so that it can be taken up or done again.
CREATE TABLE step_ticks (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    slot integer NOT NULL,
    tick timestamptz NOT NULL,
    tick_before timestamptz,
    dated_at timestamptz NOT NULL,
    date_zone text,
    -- While it is open: when to look at it next, should no signal come first.
    look_at timestamptz DEFAULT now(),
    opened_at timestamptz NOT NULL DEFAULT now(),
    -- It has been found to wait for an upstream, so an older tick need not wait to see if it is ready.
    is_seen_waiting boolean NOT NULL DEFAULT false,
    -- 'run' if it was given a run, or else why it was skipped. Null until it is first judged.
    verdict text,
    -- It is open because a tick further up is being done again, and runs only if that has a result.
    is_reopened boolean NOT NULL DEFAULT false,
    -- A paired run failed, here or further up.
    has_failure boolean NOT NULL DEFAULT false,
    -- When the latest of the runs that it was judged by ended, here or further up.
    news_at timestamptz,
    PRIMARY KEY (schedule_id, slot, tick)
);
CREATE INDEX step_ticks_to_look_at ON step_ticks (look_at) WHERE look_at IS NOT NULL;
CREATE INDEX step_ticks_open ON step_ticks (schedule_id, look_at, tick) WHERE look_at IS NOT NULL;
CREATE INDEX step_ticks_by_age ON step_ticks (opened_at);

CREATE TABLE step_pairs (
    schedule_id varchar(255) NOT NULL,
    slot integer NOT NULL,
    tick timestamptz NOT NULL,
    upstream_id varchar(255) NOT NULL,
    upstream_tick timestamptz NOT NULL,
    -- That upstream's next paired tick. Any success before it can mend this one.
    mend_until timestamptz,
    -- The upstream has no ticks, so any run since the step last started counts.
    is_tickless boolean NOT NULL DEFAULT false,
    PRIMARY KEY (schedule_id, slot, tick, upstream_id),
    FOREIGN KEY (schedule_id, slot, tick) REFERENCES step_ticks ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX step_pairs_by_upstream ON step_pairs (upstream_id, schedule_id, upstream_tick);

-- News of an upstream that a step has yet to act on. Whoever reports a run only adds to this, so
-- that no result waits for another schedule's lock.
CREATE TABLE step_signals (
    signal_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schedule_id varchar(255) NOT NULL,
    upstream_id varchar(255) NOT NULL,
    -- The upstream's ticks that it concerns. Null for a run with no tick.
    first_tick timestamptz,
    last_tick timestamptz,
    -- 'succeeded', 'failed' or 'not_needed'. Null if it only says to look at those ticks again.
    outcome text,
    has_failure boolean NOT NULL DEFAULT false,
    run_id varchar(64),
    is_redo boolean NOT NULL DEFAULT false,
    dated_at timestamptz,
    date_zone text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    look_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX step_signals_to_look_at ON step_signals (look_at);
CREATE INDEX step_signals_by_schedule ON step_signals (schedule_id, look_at, signal_id);

-- Each upstream's latest result that has no tick of the step to be paired with. The step runs once
-- it has one of these from every upstream.
CREATE TABLE unpaired_results (
    schedule_id varchar(255) NOT NULL REFERENCES schedules ON DELETE CASCADE ON UPDATE CASCADE,
    upstream_id varchar(255) NOT NULL,
    tick timestamptz,
    outcome text NOT NULL,
    has_failure boolean NOT NULL,
    run_id varchar(64),
    created_at timestamptz NOT NULL,
    PRIMARY KEY (schedule_id, upstream_id)
);

DO $$
DECLARE
    hot regclass;
BEGIN
    FOREACH hot IN ARRAY '{step_signals, step_ticks}'::regclass[] LOOP
        EXECUTE format(
            'ALTER TABLE %s SET (
                autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 500,
                autovacuum_vacuum_cost_delay = 0, vacuum_index_cleanup = on, vacuum_truncate = off
            )',
            hot
        );
    END LOOP;
END $$;

INSERT INTO retention_sweeps (subject) VALUES ('steps');

-- What was waiting to be followed carries over. A step's cursor goes on after the last tick that it
-- has followed or passed over, and begins no later than the oldest success that waits.
UPDATE schedule_cursors c SET
    last_tick = greatest(
        c.last_tick,
        (SELECT max(scheduled_for) FROM schedule_log
            WHERE schedule_id = c.schedule_id AND c.slot IN (0, server_id)),
        (SELECT max(scheduled_for) FROM active_runs WHERE (schedule_id, slot) = (c.schedule_id, c.slot)),
        (SELECT max(last_tick) FROM skipped_ticks WHERE (schedule_id, slot) = (c.schedule_id, c.slot))
    ),
    ticks_from = CASE WHEN c.ticks_from IS NOT NULL THEN least(
        now(), (SELECT min(tick) FROM upstream_successes WHERE schedule_id = c.schedule_id AND NOT is_redo)
    ) END,
    superseded = '[]', grace_minute = NULL, next_tick = NULL, due_at = '-infinity', revision = DEFAULT
FROM schedules s WHERE s.schedule_id = c.schedule_id AND s.run_after IS NOT NULL;

INSERT INTO step_signals (schedule_id, upstream_id, first_tick, last_tick, outcome, dated_at)
SELECT schedule_id, upstream_id, tick, tick, 'succeeded', coalesce(tick, now())
FROM upstream_successes WHERE NOT is_redo ORDER BY success_id;

-- A tick that was done again was followed at that very tick, all the way down.
WITH RECURSIVE owed (schedule_id, tick, is_ready) AS (
    SELECT schedule_id, tick, true FROM upstream_successes WHERE is_redo
    UNION
    SELECT d.schedule_id, r.scheduled_for, false FROM active_runs r
    JOIN schedule_dependencies d ON d.upstream_id = r.schedule_id
    WHERE r.origin = 'redo' AND r.scheduled_for IS NOT NULL
    UNION
    SELECT d.schedule_id, tick, false FROM owed
    JOIN schedules s USING (schedule_id)
    JOIN schedule_dependencies d ON d.upstream_id = owed.schedule_id
    WHERE s.is_enabled <> 0
)
INSERT INTO step_ticks (schedule_id, slot, tick, dated_at, date_zone, is_reopened, opened_at)
SELECT schedule_id, slot, tick, tick, coalesce(s.timezone, v.timezone), true,
    -- A success that waits is news already, however long ago it was.
    CASE WHEN bool_or(is_ready) THEN tick ELSE now() END
FROM owed JOIN schedules s USING (schedule_id) LEFT JOIN servers v USING (server_id)
JOIN schedule_cursors c USING (schedule_id)
WHERE s.is_enabled <> 0 AND c.is_in_use
GROUP BY schedule_id, slot, tick, s.timezone, v.timezone;

INSERT INTO step_pairs (schedule_id, slot, tick, upstream_id, upstream_tick, mend_until)
SELECT schedule_id, slot, tick, upstream_id, tick, tick
FROM step_ticks JOIN schedule_dependencies USING (schedule_id);

DROP TABLE upstream_successes;
