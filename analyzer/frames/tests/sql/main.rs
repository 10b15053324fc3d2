//! SQL is right, or it is refused. DuckDB says what is right, on the same tables as Parquet.

mod clauses;
mod generated;
mod generator;
mod grammar;
mod judge;
mod tables;
mod written;
