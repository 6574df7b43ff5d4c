"""Propose rules from a table."""
