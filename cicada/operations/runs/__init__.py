"""Asking for runs, and reading them and their output."""
