"""A model and its data as one likelihood, with its priors and its derivatives."""
