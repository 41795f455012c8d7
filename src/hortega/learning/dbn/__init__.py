"""Dynamic Bayesian networks, and the proxy data from which they can be learned."""
