"""Cron for a fleet, on PostgreSQL."""

__version__ = "0.1.0"
