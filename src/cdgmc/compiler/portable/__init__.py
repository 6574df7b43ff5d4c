"""The code that runs a plan anywhere.

`emit` copies these files into every generated module, and the runtime imports them. So they use
only torch, the standard library and each other, and their top-level names must not clash.
"""
