"""A pipeline as a whole: its graph, and its rounds."""
