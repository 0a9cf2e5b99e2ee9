"""Delivering alerts. The database decides what is said, and who says it."""
