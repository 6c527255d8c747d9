"""The answer of any result, as text, as JSON and as one self-contained HTML page."""
