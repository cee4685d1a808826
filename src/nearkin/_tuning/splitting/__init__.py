"""Which rows may be used to predict which."""
