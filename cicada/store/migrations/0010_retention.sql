-- `retention`: how far each sweep through history has come.

CREATE TABLE retention_sweeps (
    subject text PRIMARY KEY,
    -- What is older than this has been deleted, or had to be kept when the sweep passed it.
    reached timestamptz NOT NULL DEFAULT '-infinity',
    began_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 10);
INSERT INTO retention_sweeps (subject) VALUES ('output'), ('runs'), ('archive'), ('skips');

ALTER TABLE run_output ADD COLUMN stored_at timestamptz NOT NULL DEFAULT now();
CREATE INDEX run_output_by_age ON run_output (stored_at);
CREATE INDEX skipped_ticks_by_age ON skipped_ticks (first_tick);
