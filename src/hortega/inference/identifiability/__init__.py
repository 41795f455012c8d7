"""What the data can fix: the null space of the sensitivities, and profile likelihoods."""
