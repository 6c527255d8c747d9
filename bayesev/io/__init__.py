"""Files and users' objects in, records out."""
