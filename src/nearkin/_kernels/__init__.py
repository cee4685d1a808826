"""The compiled loops. They allocate nothing and check nothing: ``_search`` does both.

An index (``scan``, ``tree``, ``sparse``) scores rows in low precision (``quantizers``) and hands
those whose score is within a threshold to a collector (``collectors``). The collector refines
them: it computes the float64 distance (``metrics``), which alone decides.

Norms, metrics, quantizers, row stores and collectors are named tuples. A tuple's class picks the
code that Numba compiles, which keeps every kernel cacheable. Their methods are of three kinds:

- ``@compiled`` methods are called by kernels, on numbers and arrays;
- ``emit_...`` methods run while a kernel compiles, and build vector instructions (see ``ir``);
- the rest are plain Python, called by ``_search``.
"""
