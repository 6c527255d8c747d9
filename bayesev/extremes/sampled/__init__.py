"""The posterior by importance sampling, for covariates, bounds and priors on levels."""
