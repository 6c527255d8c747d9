"""The exact posterior as a table: its nodes, rows and draws, and the MLE."""
