"""Text to a table of numbers and dates."""
