"""Forecasts of load, and plans that lower it. Pure: no clock and no I/O."""
