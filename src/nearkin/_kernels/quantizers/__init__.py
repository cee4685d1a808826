"""Low-precision forms of a row, how each scores a pair, and the bound that makes it safe.

A row first becomes a float32 point (``points``). A quantizer (``base``, ``integers``) turns points
into codes, which are stored in panels, and scores a panel against a few queries (``tiles``).
"""
