"""A rough fit before the real one, for the assumptions that a table alone cannot settle."""
