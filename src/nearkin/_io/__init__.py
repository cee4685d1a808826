"""Table files in and out.

Every tabular format becomes a `Sheet` of Arrow columns, whose values `_tables` then reads as it
does those of a data frame. Import from the modules themselves: this package loads nothing.
"""
