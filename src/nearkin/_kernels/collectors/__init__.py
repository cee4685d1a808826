"""What becomes of the rows that an index finds within a query's threshold.

``base`` has the interface, which ``nearest`` and ``radius`` implement. The rest are their tools.
"""
