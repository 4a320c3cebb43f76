"""`adasgd()` beside Adam on problems that are drawn at random."""
