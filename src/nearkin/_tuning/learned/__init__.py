"""Learn the spaces in which distances are measured."""
