"""Score a model on rows whose answers are known, and say what the scores mean."""
