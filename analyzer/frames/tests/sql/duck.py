"""Answers a JSON list of queries from standard input with DuckDB, on the Parquet files here.

Each answer is its rows, or the text of its error. With `--plain`, DuckDB does not optimise.
"""

import json
import math
import re
import sys
from decimal import Decimal
from pathlib import Path

import duckdb

# Our other names for DuckDB's functions.
ALIASES = {
    "covar": "covar_samp",
    "octet_length": "strlen",
    "regexp_like": "regexp_matches",
    "stdev": "stddev",
    "var": "variance",
}


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Decimal | float):
        return float(value) if math.isfinite(value) else {"float": str(value)}
    return value


def connect():
    database = duckdb.connect(config={"threads": 1})
    for table in Path().glob("*.parquet"):
        database.execute(f"CREATE VIEW {table.stem} AS SELECT * FROM '{table}'")
    database.execute("CREATE MACRO log1p(x) AS ln(1 + x)")
    if "--plain" in sys.argv:
        database.execute("PRAGMA disable_optimizer")
    return database


database, answers = connect(), []
for sql in json.load(sys.stdin):
    sql = re.sub(r"\w+(?=\()", lambda name: ALIASES.get(name[0], name[0]), sql)
    try:
        answers.append(plain(database.execute(sql).fetchall()))
    except duckdb.Error as error:
        answers.append(str(error).splitlines()[0])
        if isinstance(error, duckdb.InternalException | duckdb.FatalException):
            database = connect()
json.dump(answers, sys.stdout)
