"""Reading users' files, writing results, and the Parquet tables that pass between steps."""
