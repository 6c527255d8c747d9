"""Compilation and vector maths."""
