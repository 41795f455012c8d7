"""The libraries of the `sbml` extra, which are slow to import and may be missing."""

from importlib import import_module
from typing import Any

from hortega.core.errors import InputError


def extra(module: str) -> Any:
    """Import a module of the extra, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"SBML and PEtab need a library that is not installed ({error.name or module}). "
            'Add it with: pip install "hortega[sbml]"'
        ) from error
