"""What a fit returns: its description, its notes, and the tree that holds them."""
