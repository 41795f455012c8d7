"""Which parameters move the outputs."""
