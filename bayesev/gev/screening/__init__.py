"""The one policy on suspects, ties, bounds and trends, which every GEV fit applies."""
