"""Commands that forecast and spread load."""
