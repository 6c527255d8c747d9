"""What every layer uses: errors, notes, formatting, compilation, and the result tree."""
