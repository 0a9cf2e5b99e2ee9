"""What a team's caller may ask for. Any other operation is for roles in the whole fleet.

These filter nothing themselves: their connection shows only the team's rows, as
`store/routines/teams/fence.sql` says.
"""

from cicada.config import Config

OPEN_TO_TEAMS = frozenset({
    # Schedules
    "list_schedule_ids", "list_schedules", "list_definitions", "find_schedules", "get_definition",
    "show_schedule", "schedule_version", "due_this_minute", "next_up", "preview_ticks",
    "complete_schedule_id", "pause_schedules", "resume_schedules", "abort_schedules",
    "restart_schedules", "kill_schedules", "upsert_schedule", "create_schedule", "edit_schedule",
    "save_schedules", "delete_schedule", "move_schedules", "list_changes", "revert_change",
    # Runs
    "list_runs", "get_run", "latest_run_id", "recent_results", "last_results", "recent_skips",
    "read_output", "follow_output", "follow_attempts", "list_lost_runs", "find_target",
    "preview_retry", "run_schedule", "retry_run", "abort_run", "backfill_schedule", "gap_of_run",
    "dismiss_run", "release_run", "follow_nodes", "run_command", "show_command", "abort_command",
    # Jobs that run elsewhere
    "ping_address",
    # Nodes, limits and teams, but only to read
    "list_servers", "get_server", "find_node", "deserted_by", "drain_progress", "list_limits",
    "get_limit", "list_teams", "get_team",
    # Freezes, and calendars to read
    "list_freezes", "create_freeze", "delete_freeze", "list_calendars", "show_calendar",
    "packed_calendar",
    # Health and alerts
    "list_troubles", "fleet_status", "explain_schedule", "show_pipeline",
    "fleet_activity", "expected_jobs", "list_alerts", "list_mutes", "mute_alerts", "unmute_alerts",
    # Load
    "forecast", "list_blocklist", "spread_schedules",
    # Files and crontabs
    "export_schedules", "apply_schedules", "database_time", "with_unstarted_ticks",
    "read_imported", "possible_doubles", "write_imported", "switch_imported",
    # Tokens
    "create_token", "list_tokens", "revoke_token",
})  # fmt: skip

# These defaults may be secrets, or name a node or a user that is not the team's.
_FLEETS_OWN_DEFAULTS = ("env", "env_file", "run_as", "server_id")


def config_for_team(config: Config, team: str) -> Config:
    """Without the fleet's channels, and with the team as a default of new schedules."""
    defaults = {k: each for k, each in config.defaults.items() if k not in _FLEETS_OWN_DEFAULTS}
    return config._replace(alerts={}, slack={}, defaults=defaults | {"team": team})
