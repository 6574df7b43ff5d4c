"""Read a table column in its own type, and write corrected cells back in it."""
