"""Pages, an HTTP API and metrics. Like the CLI, it parses, calls and renders."""
