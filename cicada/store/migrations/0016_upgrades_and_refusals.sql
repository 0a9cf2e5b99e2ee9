-- What `init_db` remembers of the routines and the roles, and what channels did with alerts.

ALTER TABLE cicada_schema
    -- The release that installed the routines.
    ADD release text,
    -- A digest of each text of the routines that has been installed. The last is the present one.
    ADD routine_digests text[] NOT NULL DEFAULT '{}',
    -- A checksum of the catalog just after that, which shows a routine that was edited or dropped.
    ADD catalog_checksum text,
    -- The roles that `setup/roles.sql` let in. A dump without rights still has this.
    ADD roles text[] NOT NULL DEFAULT '{}';

-- The functions and views that are Cicada's. Any others are the user's, whatever their names.
CREATE TABLE cicada_routines (
    kind text NOT NULL CHECK (kind IN ('function', 'view')),
    name text NOT NULL,
    -- The release no longer has it. It is dropped as soon as nothing of the user's needs it.
    is_retired boolean NOT NULL DEFAULT false,
    PRIMARY KEY (kind, name)
);

-- The labels of the channels that would not take it, and got a short notice in its place.
ALTER TABLE alerts ADD refused_by text[] NOT NULL DEFAULT '{}';

-- An alert's subject now names its database, but an incident that is open at a pager has to be
-- resolved under the subject that opened it. This is the oid of `alert_states` at the upgrade. A
-- restored copy has another, and so leaves those incidents to the original.
ALTER TABLE alert_states ADD has_bare_subject_in oid;
UPDATE alert_states SET has_bare_subject_in = 'alert_states'::regclass
WHERE tellings > 0 AND NOT is_closed;
