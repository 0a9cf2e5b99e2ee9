"""The named queries in `queries/`."""

import os
from functools import cache

FOLDER = os.path.dirname(os.path.dirname(__file__))


def read_sql(relative_path: str) -> str:
    with open(os.path.join(FOLDER, relative_path), encoding="utf-8") as file:
        return file.read()


def sql_files(folder: str) -> list[str]:
    """The relative paths of the SQL files in a folder, in order."""
    names = sorted(os.listdir(f"{FOLDER}/{folder}"))
    return [f"{folder}/{name}" for name in names if name.endswith(".sql")]


def statement(name: str) -> str:
    """`runs.list_runs` is the query `list_runs` in `queries/runs.sql`."""
    file_name, _, query_name = name.partition(".")
    return _queries_in(file_name)[query_name]


@cache
def _queries_in(file_name: str) -> dict[str, str]:
    blocks = ("\n" + read_sql(f"queries/{file_name}.sql")).split("\n-- name: ")[1:]
    return {block.partition("\n")[0]: f"-- {block}" for block in blocks}
