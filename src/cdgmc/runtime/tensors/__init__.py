"""Run a plan in PyTorch operations, on any device.

Every generated module gets a copy of these files and of those that they import. So they use only
torch and the standard library, and their top-level names must not clash.
"""
