"""A schedule's fields: their declaration, their kinds of value, and what makes them valid."""
