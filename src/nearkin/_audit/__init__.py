"""Measure what would make a score better than new rows will bear out, and say how to split.

One test serves for keys and for orders: do a row's nearest neighbours share its key, or lie beside
it, far beyond chance; and does a quick model's score fall when they are barred? A column's name
never sets it aside or changes a split. It only hints at which of two measured scores new rows will
earn, and `hints` holds every word that does.
"""

from nearkin._audit.clues import Clue, clues_of
from nearkin._audit.policy import audit, policy_for_subject

__all__ = ["Clue", "audit", "clues_of", "policy_for_subject"]
