"""The least that any Python scheduler must do: import its libraries, connect, and spawn."""

import json
import os
import sys

import croniter  # noqa: F401
import psycopg2
import yaml  # noqa: F401

connection = psycopg2.connect(**json.loads(sys.argv[1]))
for number in range(int(sys.argv[2])):
    os.posix_spawn("/bin/sh", ["sh", "-c", sys.argv[3] % number], os.environ)
