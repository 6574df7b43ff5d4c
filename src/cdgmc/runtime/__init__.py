"""Applies plans to tables and CPU tensors."""
