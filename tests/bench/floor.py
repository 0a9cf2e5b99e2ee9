"""The least that any Python scheduler must do: import its libraries, connect, and spawn.

Given an instant as well, it waits for that before it spawns, and fails if the instant has passed.
"""

import json
import os
import sys
import time

import psycopg2
import yaml  # noqa: F401

connection = psycopg2.connect(**json.loads(sys.argv[1]))
if sys.argv[4:]:
    time.sleep(float(sys.argv[4]) - time.time())
for number in range(int(sys.argv[2])):
    os.posix_spawn("/bin/sh", ["sh", "-c", sys.argv[3] % number], os.environ)
