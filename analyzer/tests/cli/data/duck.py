"""Prints DuckDB's answers, as JSON, to the queries in the arguments, on the Parquet in `tables`."""

import json
import sys
from pathlib import Path

import duckdb

for table in Path("tables").iterdir():
    if table.is_dir():
        duckdb.execute(f"CREATE VIEW {table.name} AS SELECT * FROM '{table}/**/*.parquet'")
json.dump([duckdb.execute(sql).fetchall() for sql in sys.argv[1:]], sys.stdout, default=float)
