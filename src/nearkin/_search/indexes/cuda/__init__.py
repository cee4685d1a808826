"""Exact search on an NVIDIA GPU. All but ``support`` import PyTorch, and so load only when used."""
