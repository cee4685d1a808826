"""What each metric's name means: ``table`` lists them, and a geometry says how to search one."""
