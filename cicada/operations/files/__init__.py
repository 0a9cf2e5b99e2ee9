"""Schedules that are kept in YAML files."""
