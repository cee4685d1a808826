"""The compiled loops.

An index (``scan``, ``tree``, ``sparse``) scores rows in low precision (``codes``) and proposes
those under a gate to a collector (``collectors``). Only the float64 distance (``metrics``)
decides. Kernels allocate nothing and check nothing: ``_search`` does both.

Norms, metrics, codes and collectors are named tuples. Their class picks the code that Numba
compiles, which keeps every kernel cacheable.
"""
