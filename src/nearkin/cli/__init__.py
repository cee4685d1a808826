"""The command line: options in, printing out. The work is done in ``nearkin._workflow``.

Each command imports what it needs when it runs, so that ``--help`` is instant.
"""

from nearkin.cli.commands import main

__all__ = ["main"]
