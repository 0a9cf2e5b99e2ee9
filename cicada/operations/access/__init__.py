"""Tokens for the web server, and their sessions."""
