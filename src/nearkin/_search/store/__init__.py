"""The training rows. Nothing here changes once it is made, and nothing here searches."""
