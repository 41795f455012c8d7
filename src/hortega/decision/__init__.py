"""Which model to believe, and what to measure next."""
