-- An agent's statements. Each write commits itself and returns little, so an agent that freezes
-- while it reads the answer holds no lock.

-- name: check_in
-- Find this machine's node and note that it is alive.
SELECT *, EXISTS (
    SELECT FROM schedule_cursors WHERE server_id = node AND due_at <= now() OFFSET 199
) AS has_burst, (SELECT folder_trouble FROM agents WHERE server_id = node)
FROM cicada_check_in(
    %(name)s, %(key)s, %(only_exec)s, %(zone)s, %(version)s, %(boot_id)s, %(uptime)s
), cicada_compare_marks(node, %(key)s, %(known)s, %(since)s)

-- name: note_folder_trouble
-- Say why the state folder can't be used, or with null that it can.
SELECT cicada_note_folder_trouble(%(node)s, %(key)s, %(trouble)s)

-- name: leave
-- Take an ephemeral node out of the fleet.
SELECT cicada_leave(%(node)s, %(key)s)

-- name: listen
-- Hear of changes at once. This is not used through a pooler, which gives the session to another
-- client next.
SELECT cicada_listen(%(node)s) WHERE pg_backend_pid() = %(backend_pid)s

-- name: poll
-- All that the agent needs for one round.
SELECT *, cicada_has_leases() AS has_leases
FROM cicada_poll(
    %(node)s, %(key)s, %(only_exec)s, %(room)s, %(invoked_seconds_ago)s, %(with_launched)s,
    %(divisor)s
)

-- name: become_reader
-- Ask to be the one member that reads what is due in these pools.
SELECT cicada_become_reader(%(node)s, %(pools)s)

-- name: claim_and_start
-- Apply the plans, then start whatever may start.
SELECT
    CASE WHEN %(only_exec)s THEN 0
        ELSE cicada_claim(%(node)s, %(key)s, %(plans)s, %(whole_chain)s, %(chain_tick)s)
    END AS claimed,
    CASE WHEN %(room)s > 0
        THEN cicada_start(%(node)s, %(key)s, %(boot_id)s, %(only_exec)s, %(room)s, %(lease)s)
        ELSE 0
    END AS started,
    current_setting('cicada.mark', true) AS mark

-- name: start
-- Start whatever may start, when there is nothing to claim.
SELECT cicada_start(%(node)s, %(key)s, %(boot_id)s, %(only_exec)s, %(room)s, %(lease)s)

-- name: unlaunched_runs
-- Runs that have their slot and that the keeper may not have yet.
SELECT cicada_unlaunched_runs(%(node)s, %(boot_id)s, %(handed)s::varchar[]) AS runs,
    current_setting('cicada.mark', true) AS mark

-- name: confirm
-- Note that the keeper has these runs, and when each really began.
SELECT cicada_confirm(%(launches)s)

-- name: add_output
-- Upload what running jobs have written.
SELECT cicada_add_output(
    %(run_ids)s::varchar[], %(offsets)s::bigint[], %(chunks)s::bytea[], %(head)s, %(tail)s
)

-- name: finish
-- Log results with their output.
SELECT cicada_finish(
    %(node)s, %(results)s, %(run_ids)s::varchar[], %(offsets)s::bigint[], %(chunks)s::bytea[]
) AS put_off, current_setting('cicada.mark', true) AS mark

-- name: close_lost
-- Close runs of which the node has no trace.
SELECT cicada_close_lost(%(run_ids)s::varchar[], %(detail)s, true) AS closed,
    current_setting('cicada.mark', true) AS mark

-- name: reset_flags
-- Lower is_running and abort_running where no run warrants them.
SELECT cicada_reset_flags(%(schedule_ids)s::varchar[])

-- name: renew
-- Extend the leases of these runs.
SELECT cicada_renew(%(node)s, %(key)s, %(run_ids)s::varchar[], %(lease)s)

-- name: readopt
-- Tell of jobs that are going and that the database has no active run for.
SELECT cicada_readopt(%(node)s, %(runs)s)

-- name: watch
-- Take a turn at looking after the fleet.
SELECT * FROM cicada_watch(%(saw_outage)s)

-- name: deserted_cursors
-- A sample of what is overdue in pools that have no live node, and of the tasks that nobody serves.
SELECT coalesce(json_agg(reading), '[]') FROM (
    (
        SELECT (SELECT reading FROM cursor_readings WHERE (schedule_id, slot) = (c.schedule_id, c.slot))
        FROM (
            SELECT schedule_id, slot FROM schedule_cursors c
            WHERE pool IS NOT NULL AND due_at <= now()
                AND NOT EXISTS (SELECT FROM live_servers WHERE tags @> c.pool)
            ORDER BY random() LIMIT 2000
        ) c
    )
    UNION ALL
    SELECT (SELECT reading FROM cursor_readings WHERE schedule_id = sample.schedule_id AND slot = 0)
    FROM (
        SELECT schedule_id, task_type FROM schedule_cursors
        WHERE task_type IS NOT NULL AND due_at <= now() ORDER BY random() LIMIT 500
    ) sample
    WHERE NOT cicada_is_served(
        task_type, (SELECT tags FROM schedules WHERE schedule_id = sample.schedule_id)
    )
) deserted

-- name: offline_copy
-- What this node is to keep on disk.
SELECT cicada_offline_copy(%(node)s)

-- name: release_offline
-- Say that the node no longer has a copy of these schedules.
SELECT cicada_release_offline(%(node)s, %(schedule_ids)s::varchar[])

-- name: upload
-- Account for what the node did with one schedule while it was offline.
SELECT cicada_upload(
    %(node)s, %(key)s, %(schedule_id)s, %(revision)s, %(reached)s, %(skips)s, %(runs)s, %(cuts)s
) AS is_done, current_setting('cicada.mark', true) AS mark
