"""Records, and the steps that turn one into the observations that a likelihood takes."""
