"""Whether a fit describes its data and, if it does not, why."""
