"""Many sites whose shapes are pooled, from their exact tables."""
