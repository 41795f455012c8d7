"""Both papers worked through: the numbers, the claims that they test, and the pages."""
