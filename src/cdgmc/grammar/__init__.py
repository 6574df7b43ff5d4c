"""Rule text to syntax trees with source spans."""
