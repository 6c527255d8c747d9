"""The page of many sites, of places between them, or of one gauge's durations."""
