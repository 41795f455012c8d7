"""The sampler for models without random effects."""
