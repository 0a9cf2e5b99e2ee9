"""Forecasting load, and spreading it over nodes and minutes."""
