"""From neighbours to weighted ballots."""
