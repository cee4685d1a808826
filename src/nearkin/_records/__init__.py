"""The distance between raw records, and the jobs on top of it: link, outliers and fill.

`table` reads the columns. `pairing`, `kinds` and `fields` choose what is compared with what, and
how. `distance` measures, and `index` searches. `link` takes `candidates` to `matching` between two
tables, or to `grouping` within one.
"""
