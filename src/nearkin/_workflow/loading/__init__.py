"""Make files and models ready for a command."""
