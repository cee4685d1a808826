"""From rows to the codes that an index scores.

An ``Encoder`` chains a ``Normalizer`` (rows to float32 points), an optional ``Projection`` and a
quantizer, and adds up the errors of all three.
"""
