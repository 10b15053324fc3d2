"""compare.py GANALYZE TRACE QUERIES ROUNDS SEED: prints how each answer compares with DuckDB's.

DuckDB reads the Parquet in `tables`. Each line of QUERIES runs ROUNDS times, with each `{a;b}` in
it replaced by `a` or `b` at random, and each `$NAME` by a line `NAME = ...` above it.
"""

import json
import math
import random
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb

ganalyze, trace, queries, rounds, seed = sys.argv[1:]
random.seed(seed)
for table in Path("tables").iterdir():
    if table.is_dir():
        duckdb.execute(f"CREATE VIEW {table.name} AS SELECT * FROM '{table}/**/*.parquet'")


def expand(text, parts):
    while "$" in text:
        text = re.sub(r"\$([A-Z]+)", lambda name: parts[name[1]], text)
    while "{" in text:
        text = re.sub(r"\{([^{}]*)\}", lambda options: random.choice(options[1].split(";")), text)
    return text


def plain(value):
    """JSON has no number that is not finite."""
    if isinstance(value, Decimal | float):
        return float(value) if math.isfinite(value) else None
    return value


def is_close(ours, theirs):
    if isinstance(theirs, float) and isinstance(ours, int | float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)
    return ours == theirs


def in_order(row):
    return [f"{value:.6g}" if isinstance(value, float) else str(value) for value in row]


def verdict(sql):
    command = [ganalyze, "query", trace, sql, "--format", "json"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode != 0:
        return f"refused: {answer.stderr}"
    ours = [list(row.values()) for row in json.loads(answer.stdout)["rows"]]
    theirs = [[plain(value) for value in row] for row in duckdb.execute(sql).fetchall()]
    _, is_ordered, order = re.sub("'[^']*'", "", sql).rpartition("ORDER BY")
    if not is_ordered or order.count(")") > order.count("("):
        ours, theirs = sorted(ours, key=in_order), sorted(theirs, key=in_order)
    if len(ours) != len(theirs):
        return f"wrong: {len(ours)} rows, and DuckDB has {len(theirs)}"
    for own, other in zip(ours, theirs, strict=True):
        if len(own) != len(other) or not all(map(is_close, own, other)):
            return f"wrong: {own}, and DuckDB has {other}"
    return "right"


parts, verdicts = {}, []
for line in Path(queries).read_text().splitlines():
    if part := re.fullmatch(r"([A-Z]+) = (.*)", line):
        parts[part[1]] = part[2]
    elif not line.startswith("--"):
        expanded = dict.fromkeys(expand(line, parts) for _ in range(int(rounds)))
        verdicts += [[sql, verdict(sql)] for sql in expanded]
json.dump(verdicts, sys.stdout)
