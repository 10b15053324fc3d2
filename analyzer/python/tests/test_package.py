"""Run by analyzer/tests/cli/data/python.rs, in a folder of traces that it writes."""

import os
import re
import shutil
import sqlite3
import tempfile
import unittest
import warnings
from contextlib import closing
from pathlib import Path
from unittest import mock

import gprec
import polars as pl

HOSTILE = '=cmd|"a,b"\n\'; DROP TABLE kernels; --'
DOCS = Path(__file__).parents[3] / "docs"
TESTDATA = DOCS.parent / "testdata"


def nsys_export(name, change=""):
    with closing(sqlite3.connect(name)) as database:
        database.create_function("unhex", 1, bytes.fromhex)
        database.executescript((TESTDATA / "nsys/two-ranks.sql").read_text() + change)
    return name


class Package(unittest.TestCase):
    def setUp(self):
        warnings.simplefilter("error", gprec.TraceWarning)
        self.trace = gprec.load("ranks")

    def test_dataframes_sum_to_the_report(self):
        report = self.trace.report()
        for table, rows in (("kernels", "kernels"), ("calls", "api")):
            dataframe = getattr(self.trace, table)
            self.assertIsInstance(dataframe, pl.DataFrame)
            self.assertEqual(dataframe.height, sum(row["calls"] for row in report[rows]))
            total_ns = sum(row["total_ns"] or 0 for row in report[rows])
            self.assertEqual(dataframe["duration_ns"].sum(), total_ns)

    def test_each_table_is_the_same_as_in_sql(self):
        tables = self.trace.sql("SHOW TABLES")["name"]
        self.assertEqual(len(tables), 14)
        for table in tables:
            dataframe, answer = getattr(self.trace, table), self.trace.sql(f"SELECT * FROM {table}")
            self.assertEqual(dataframe.schema, answer.schema)
            self.assertTrue(dataframe.equals(answer), table)
            for name, of in dataframe.schema.items():
                if of.is_integer():
                    self.assertEqual(
                        of,
                        pl.UInt64 if name in ("ip", "communicator", "address") else pl.Int64,
                        name,
                    )

    def test_names_stay_as_they_are(self):
        self.assertIn(HOSTILE, self.trace.kernels["name"])
        self.assertIn(HOSTILE, self.trace.kernels.to_pandas()["name"].tolist())
        quoted = HOSTILE.replace("'", "''")
        answer = self.trace.sql(
            f"-- one\nSELECT DISTINCT name FROM kernels WHERE name = '{quoted}'"
        )
        self.assertEqual(answer.rows(), [(HOSTILE,)])

    def test_paths_may_be_many_and_odd_and_outlast_a_chdir(self):
        shutil.copy("ranks/1.gpt", "-a b.gpt")
        trace = gprec.load(Path("ranks/0.gpt"), "-a b.gpt")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir("ranks")
        self.assertEqual(trace.processes["rank"].to_list(), [0, 1])

    def test_tables_are_never_of_two_recordings(self):
        shutil.copy("ranks/0.gpt", "again.gpt")
        trace = gprec.load("again.gpt")
        self.assertEqual(trace.processes["rank"].to_list(), [0])
        os.rename("again.gpt", "again.gpt.old")
        shutil.copy("ranks/1.gpt", "again.gpt")
        with self.assertRaisesRegex(gprec.Error, "again.gpt has changed"):
            _ = trace.kernels

    def test_bad_input_raises(self):
        with self.assertRaisesRegex(gprec.Error, "missing.gpt"):
            gprec.load("missing.gpt")
        with self.assertRaisesRegex(gprec.Error, "not a gprec trace"):
            gprec.load(__file__)
        with self.assertRaisesRegex(gprec.Error, "kernels has .*duration_ns"):
            self.trace.sql("SELECT duration FROM kernels")

    def test_another_tools_file_is_converted_once_and_leaves_nothing(self):
        with tempfile.TemporaryDirectory() as spare, mock.patch("tempfile.tempdir", spare):
            trace = gprec.load(nsys_export("once.sqlite"))
            os.remove("once.sqlite")
            self.assertIn("once.sqlite')", repr(trace))
            self.assertEqual(trace.kernels["duration_ns"].sum(), 4_800_006)
            self.assertEqual(trace.steps.height, 6)
            self.assertEqual(trace.collectives["bytes"].to_list(), [1 << 20] * 6)
            self.assertLessEqual(
                set(trace.kernels["stack"].drop_nulls()), set(trace.stacks["stack"])
            )
            del trace
            self.assertEqual(os.listdir(spare), [])

    def test_diff_takes_paths_and_traces_and_gives_the_gates_verdict(self):
        base = nsys_export("base.sqlite")
        twice = "".join(
            f"UPDATE {table} SET start = 2 * start, end = 2 * end;"
            for table in ["NVTX_EVENTS"]
            + [f"CUPTI_ACTIVITY_KIND_{kind}" for kind in ("KERNEL", "MEMCPY", "RUNTIME")]
        )
        slow = gprec.load(nsys_export("slow.sqlite", twice))
        self.assertTrue(gprec.diff(base, slow, fail_above=5)["failed"])
        self.assertFalse(gprec.diff(slow, Path(base), fail_above=5)["failed"])
        two = gprec.load("ranks/0.gpt", "ranks/1.gpt")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gprec.TraceWarning)
            self.assertTrue(gprec.diff(two, two)["kernels"])
        with self.assertRaisesRegex(gprec.Error, "missing.gpt"):
            gprec.diff(base, "missing.gpt")

    def test_a_cut_trace_warns_and_gives_the_rest(self):
        whole = Path("ranks/0.gpt").read_bytes()
        Path("cut.gpt").write_bytes(whole[: len(whole) // 2])
        with self.assertWarnsRegex(gprec.TraceWarning, "unfinished"):
            height = gprec.load("cut.gpt").kernels.height
        self.assertTrue(0 < height < gprec.load("ranks/0.gpt").kernels.height)

    def test_the_examples_of_the_manual_run(self):
        shutil.copy("ranks/0.gpt", "trace.gpt")
        names = {}
        for example in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.S):
            exec(example, names)
        hottest = max(names["trace"].report()["kernels"], key=lambda row: row["total_ns"] or 0)
        self.assertEqual(names["hot"]["name"][0], hottest["name"])


if __name__ == "__main__":
    unittest.main()
