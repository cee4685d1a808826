"""Exact search on an NVIDIA GPU.

What is named here works without PyTorch, which is imported only when the GPU is first used.
"""

from nearkin._search.cuda.segment import CudaSegment, require_gpu, why_not_served

__all__ = ["CudaSegment", "require_gpu", "why_not_served"]
