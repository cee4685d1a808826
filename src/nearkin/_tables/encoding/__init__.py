"""From cells to the numbers that are searched."""
