"""Syntax trees to a plan, and a plan to a PyTorch module."""
