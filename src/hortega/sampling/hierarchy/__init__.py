"""The sampler for models with random effects."""
