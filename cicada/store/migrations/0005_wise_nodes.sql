-- A node is Wise's from adoption until our first pass there, and again once its agent logs a run.
ALTER TABLE servers ADD COLUMN is_wise boolean NOT NULL DEFAULT false;
