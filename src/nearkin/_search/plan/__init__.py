"""Decide how to search. No choice made here changes an exact answer.

``route`` turns a job into steps. All that it has learned from earlier jobs is in the ``cache``.
"""
