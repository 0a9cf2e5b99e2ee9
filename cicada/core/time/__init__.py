"""Durations, instants and zones, as people write them."""
