"""This machine as a node: its identity, its zone and its part of the state folder."""
