"""SBML and PEtab, in and out."""
