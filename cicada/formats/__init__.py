"""Crontab and YAML files."""
