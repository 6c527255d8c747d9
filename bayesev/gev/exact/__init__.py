"""The posterior of a stationary record, integrated in a table."""
