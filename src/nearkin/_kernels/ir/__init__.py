"""Writing vector instructions from Python, as LLVM's intermediate representation (IR).

Numba alone would leave vectorising to LLVM's guesses. Here a function gets ``Value`` objects, and
each operator on them appends an instruction. ``@emits_ir`` lets kernels call such a function.
"""
