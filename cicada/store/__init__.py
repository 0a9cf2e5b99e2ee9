"""All SQL: named queries, routines and migrations."""
