"""Identical rows that vote once between them."""
