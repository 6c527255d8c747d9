"""The page of a region, or of IDF curves."""
