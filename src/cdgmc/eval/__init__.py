"""Measures of a synthetic table, and their report. They know no generator."""
