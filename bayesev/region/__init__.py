"""Many sites that learn from each other, and the durations of an IDF curve."""
