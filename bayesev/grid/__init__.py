"""The GEV posterior in every cell of an array."""
