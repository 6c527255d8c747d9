"""How far a posterior is from a normal approximation, on arrays."""
