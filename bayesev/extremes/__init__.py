"""The generalized extreme value law: density, priors, MLE, exact posterior and risk."""
