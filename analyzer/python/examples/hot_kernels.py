"""The report's hot kernels, over all ranks, on Spark.

ganalyze export ranks/ --to parquet -o tables
spark-submit hot_kernels.py tables
"""

import argparse
import json

from pyspark.sql import DataFrame, SparkSession  # type: ignore[import-not-found, unused-ignore]
from pyspark.sql import functions as f


def hot_kernels(kernels: DataFrame) -> DataFrame:
    """Different kernels can share a name. A launch that has no times has a null duration."""
    totals = kernels.groupBy("name", "kernel_id").agg(
        f.count("*").alias("calls"),
        f.count("duration_ns").alias("timed"),
        f.count_distinct("rank").alias("ranks"),
        f.sum("duration_ns").alias("total_ns"),
        f.min("duration_ns").alias("min_ns"),
        f.percentile_approx("duration_ns", 0.5).alias("p50_ns"),
        f.percentile_approx("duration_ns", 0.99).alias("p99_ns"),
        f.max("duration_ns").alias("max_ns"),
    )
    return totals.orderBy(f.desc("total_ns"), "name", "kernel_id")


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the hot kernels, as lines of JSON.")
    parser.add_argument("tables", help="the folder or URL of `ganalyze export --to parquet`")
    parser.add_argument("--top", type=int, default=15, metavar="N", help="default: 15")
    arguments = parser.parse_args()
    with SparkSession.builder.appName("gprec hot kernels").getOrCreate() as spark:
        kernels = spark.read.parquet(f"{arguments.tables}/kernels")
        for row in hot_kernels(kernels).take(arguments.top):
            print(json.dumps(row.asDict()))


if __name__ == "__main__":
    main()
