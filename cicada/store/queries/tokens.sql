-- name: add_token
-- Add a token. No row if the name is taken.
INSERT INTO tokens (name, role, token_hash, created_by, expires_at)
VALUES (%(name)s, %(role)s, %(token_hash)s, %(by)s, now() + %(lifetime)s::interval)
ON CONFLICT DO NOTHING RETURNING true

-- name: list_tokens
-- Every token, revoked ones too, since the history of changes names them.
SELECT name, role, created_at, created_by, expires_at, last_used_at, revoked_at
FROM tokens ORDER BY token_id

-- name: revoke_token
-- Revoke a token. Its sessions end with it.
UPDATE tokens SET revoked_at = now() WHERE lower(name) = lower(%(name)s) AND revoked_at IS NULL
RETURNING true

-- name: find_holder
-- The token in force that has this hash or this session. Its use is noted once a minute.
WITH found AS (
    SELECT token_id, name, role FROM tokens
    WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now()) AND (
        token_hash = %(token_hash)s OR token_id = (
            SELECT token_id FROM web_sessions
            WHERE session_hash = %(session_hash)s AND expires_at > now()
        )
    )
), noted AS (
    UPDATE tokens SET last_used_at = now() WHERE token_id IN (
        SELECT token_id FROM tokens JOIN found USING (token_id)
        WHERE last_used_at IS NULL OR last_used_at < now() - interval '1 minute'
        FOR NO KEY UPDATE OF tokens SKIP LOCKED
    )
)
SELECT name, role FROM found

-- name: add_session
-- Add a session, and clear away those that have run out.
DELETE FROM web_sessions WHERE expires_at < now();
INSERT INTO web_sessions (session_hash, token_id, expires_at)
SELECT %(session_hash)s, token_id, now() + %(lifetime)s
FROM tokens WHERE token_hash = %(token_hash)s

-- name: end_session
-- Signing out.
DELETE FROM web_sessions WHERE session_hash = %(session_hash)s
