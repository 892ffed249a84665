"""Fixtures that run a query on a DataFrame in SQLite, DuckDB and a PostgreSQL of their own."""

import contextlib
import decimal
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

NAME = 'my "rows"; --'
TYPES = {
    "boolean": "boolean",
    "integer": "bigint",
    "floating": "double precision",
    "decimal": "decimal(6, 2)",
    "datetime64": "timestamp",
    "date": "date",
}


def in_sqlite(X, query):
    X = X.map(lambda cell: str(cell) if isinstance(cell, decimal.Decimal) else cell)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(NAME, database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(X, query):
    import duckdb

    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.register(NAME, X)
        return database.sql(query).df()


@pytest.fixture(scope="session")
def postgres():
    """A connection to a new server, which listens only on a socket in its own folder."""
    import psycopg

    debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    if not (program := shutil.which("pg_ctl") or shutil.which("pg_ctl", path=debian)):
        pytest.skip("PostgreSQL's server is not installed: `apt install postgresql`")
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [program, "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder)

        control("init", "-o", "--username=test --auth=trust --encoding=UTF8 --no-sync --no-locale")
        control("start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -c jit=off")
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                yield connection
        finally:
            control("stop", "-m", "immediate")


def in_postgres(connection, X, query):
    def quoted(name):
        return '"{}"'.format(str(name).replace('"', '""'))

    def kind(column):
        found = TYPES.get(pd.api.types.infer_dtype(column), "text")
        return "real" if column.dtype == "float32" else found

    columns = ", ".join(f"{quoted(name)} {kind(column)}" for name, column in X.items())
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {quoted(NAME)} ({columns})")
        with cursor.copy(f"COPY {quoted(NAME)} FROM STDIN") as copy:
            for row in X.astype(object).where(X.notna(), None).itertuples(index=False):
                copy.write_row(row)
        rows = cursor.execute(query).fetchall()
        names = [one.name for one in cursor.description]
        return pd.DataFrame.from_records(rows, columns=names, coerce_float=True)


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def run(request):
    if request.param == "postgres":
        connection = request.getfixturevalue("postgres")
        return lambda X, query: in_postgres(connection, X, query)
    return in_sqlite if request.param == "sqlite" else in_duckdb
