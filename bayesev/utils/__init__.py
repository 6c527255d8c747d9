"""Errors, arrays, the formatting of numbers and options, progress, and safe writing."""
