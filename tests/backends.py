"""The two ways to get a layer from rule text."""

import types

import cdgmc


def load_module(text):
    module = types.ModuleType("layer")
    exec(compile(cdgmc.compile(text).to_python(), "layer.py", "exec"), module.__dict__)
    return module


def module_layer(text, columns=None):
    return load_module(text).ConstraintLayer(columns)


def fused_layer(text, columns=None):
    return cdgmc.compile(text).layer(columns)
