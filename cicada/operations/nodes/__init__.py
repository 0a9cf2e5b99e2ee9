"""Registering, changing and draining nodes."""
