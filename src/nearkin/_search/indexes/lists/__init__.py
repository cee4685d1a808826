"""Approximate search: the exact search of only those rows that lie in lists near the query.

`clustering` groups the rows into lists, `index` searches some of the lists, and `calibration`
finds how many it takes to reach a recall. `trained` holds all three for one segment, and `upkeep`
carries that through changes to the rows. `audit` is the index that a plan uses.
"""
