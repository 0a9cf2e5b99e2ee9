"""Making, changing, controlling and reading schedules."""
