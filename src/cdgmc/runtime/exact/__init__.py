"""Run a plan on one row in exact arithmetic."""
