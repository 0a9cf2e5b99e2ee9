"""What people can ask of a fleet. Every front end goes through these."""
