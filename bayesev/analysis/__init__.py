"""What is asked of a fit: levels, attribution, comparisons, populations and synthesis."""
