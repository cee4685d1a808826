"""What the commands return, write and tell."""
