"""Making a database ready."""
