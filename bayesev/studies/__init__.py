"""Entry points that take a whole study, from a series or a table, to the one engine."""
