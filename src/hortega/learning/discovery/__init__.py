"""Equations found from data."""
