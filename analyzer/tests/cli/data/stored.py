"""Prints what the Python package makes of the tables that the traces in this folder store."""

import json

import gprec

trace = gprec.load(".")
assert trace.bees is trace.table("bees")
assert trace.bees.equals(trace.sql("SELECT * FROM bees"))
assert not hasattr(trace, "wasps")
found = {
    "stored": sorted(name for name in trace.tables() if not hasattr(gprec.Trace, name)),
    "wings": trace.bees["wings"].sum(),
    "hives": trace.hives["name"].to_list(),
}
print(json.dumps(found))
