"""One small reader for each agency's format. Each returns None for a file that is not its own."""
