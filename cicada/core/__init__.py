"""Masks, ticks, policies, validation and errors. Pure: no clock, no I/O."""
