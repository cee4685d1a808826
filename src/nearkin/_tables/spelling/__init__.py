"""Numbers, dates and names as people write them."""
