"""Forecasts of load, and the shifts and moves that lower it. Pure: no clock and no I/O."""
