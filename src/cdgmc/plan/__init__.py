"""The plan, and the values that a column can store: plain data."""
