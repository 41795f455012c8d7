"""The libraries of the `sbml` extra, which are slow to import and may be missing."""

import sys
from importlib import import_module
from typing import Any

from hortega.core.errors import InputError

# Importing any part of petab imports these, and with them pyplot and scipy.stats. That takes
# longer than reading a problem and compiling it.
_UNUSED_PETAB = ("petab.v1.visualize", "petab.v1.distributions")


def extra(module: str) -> Any:
    """Import a module of the extra, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"SBML and PEtab need a library that is not installed ({error.name or module}). "
            'Add it with: pip install "hortega[sbml]"'
        ) from error


def petab_v1() -> Any:
    """The library for version 1 of PEtab, without its plots and priors if it is not yet loaded."""
    if "petab" in sys.modules or "petab.v1" in sys.modules:
        return extra("petab.v1")
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(_UNUSED_PETAB))  # None stands for a module that is missing
    try:
        return extra("petab.v1")
    finally:
        # So the user's own `import petab` runs again, and brings the rest.
        ours = [n for n in modules if n.split(".")[0] == "petab" and not n.startswith("petab.v1")]
        for name in (*ours, *_UNUSED_PETAB):
            modules.pop(name, None)
