"""Forecasts, and the quantities and scenarios drawn from them."""
