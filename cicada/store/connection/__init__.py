"""Reaching PostgreSQL, and sending it named statements."""
