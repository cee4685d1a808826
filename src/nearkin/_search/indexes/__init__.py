"""The structures that find a query's candidates: a scan, a kd-tree and an inverted index."""
