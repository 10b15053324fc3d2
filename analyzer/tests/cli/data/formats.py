"""Checks that the three formats in `tables` hold the same, and prints each table's columns."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.ipc
from polars.testing import assert_frame_equal

columns = {}
for path in Path("tables").glob("*.arrow"):
    table = pyarrow.ipc.open_file(path).read_all()
    table.validate(full=True)
    arrow = pl.from_arrow(table)
    columns[path.stem] = arrow.columns

    parquet = pl.scan_parquet(path.with_suffix("")).collect().select(arrow.columns)
    assert_frame_equal(parquet, arrow, check_row_order=False, check_exact=True)
    # pyarrow cannot read a partition of nulls beside others.
    if not list(path.with_suffix("").glob("rank=__*")):
        assert pd.read_parquet(path.with_suffix("")).shape == arrow.shape

    csv = pl.read_csv(path.with_suffix(".csv"), schema=arrow.schema)
    csv = csv.with_columns(pl.col(pl.String).str.strip_prefix("'"))
    assert_frame_equal(csv, arrow, check_exact=True)
print(json.dumps(columns))
