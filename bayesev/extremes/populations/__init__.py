"""Extremes of several causes, such as snowmelt and rain, each with a GEV of its own."""
