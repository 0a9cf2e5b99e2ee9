"""Commands about nodes, agents and workers."""
