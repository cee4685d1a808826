"""Files in and out: table readers and writers, and the model file.

Every tabular format becomes a grid of text cells first, so one piece of code finds the header,
sets rows aside and reads numbers and dates, for whole files and for streams alike. Import from the
modules themselves: this package loads nothing by itself.
"""
