"""Learning equations from data: three methods side by side, and the terms that they share."""
