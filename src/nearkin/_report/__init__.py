"""One self-contained HTML page about a training run or an evaluation.

There are three steps. `summary` and `cases` choose what to say, `figures` draws with
`nearkin.plot`, and `page` fills the templates. Every list, picture and piece of text has a cap,
so the page stays small whatever the data.
"""

from nearkin._report.page import write_report

__all__ = ["write_report"]
