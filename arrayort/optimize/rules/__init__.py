"""The rewrite rules. Importing this package registers them all.

A simplification gives exactly the same results. A fusion may round differently. A repair changes results on purpose,
where exported models rely on ONNX Runtime's rounding, and so applies at every level.
"""

import importlib
import pkgutil

from arrayort.optimize.rewriting import RuleSet

simplification = RuleSet()
fusion = RuleSet()
repair = RuleSet()

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
