"""Try the candidates, and pick one."""
