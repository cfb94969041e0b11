"""Operators, each written once against the array-module protocol. Importing this package registers ONNX's own."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
