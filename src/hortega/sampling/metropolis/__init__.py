"""The papers' samplers: random-walk Metropolis-Hastings and DRAM."""
