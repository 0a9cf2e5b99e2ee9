"""Masks, which say when a schedule is due: cron fields, intervals and plain English."""
