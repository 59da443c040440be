//! Rows to and from Parquet and CSV files.
