"""The parent of a node's jobs: processes, output and the state folder."""
