"""Methods that fit a surface to the counts."""
