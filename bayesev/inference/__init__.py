"""Normal approximations, modes, importance sampling and the nested approximation, on arrays."""
