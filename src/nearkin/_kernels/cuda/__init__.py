"""Triton kernels for an NVIDIA GPU. Importing any module of this package needs PyTorch."""
