"""One small reader for each agency's format."""
