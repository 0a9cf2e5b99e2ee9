"""Moving a crontab's jobs into Cicada, and back."""
