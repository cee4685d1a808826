"""The commands as functions: files in, plain records out.

Nothing here prints. Each command has its own module and this one imports none of them, so a
command loads only the libraries it uses.
"""
