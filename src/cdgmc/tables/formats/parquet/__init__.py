"""Parquet files and folders."""
