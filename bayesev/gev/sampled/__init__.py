"""The posterior with covariates, bounds or further priors, by importance sampling."""
