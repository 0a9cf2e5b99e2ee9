-- Ticks past last_tick that have run already: offline, on a node whose clock was ahead. In order.
ALTER TABLE schedule_cursors ADD ran_early timestamptz[];

DROP FUNCTION IF EXISTS cicada_unskip;
