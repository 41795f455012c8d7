"""The default sampler: tempering and scouts find the posterior, and frozen chains measure it."""
