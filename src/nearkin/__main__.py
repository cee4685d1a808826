"""The ``nearkin`` program, also run as ``python -m nearkin``."""

import gc
import io
import signal
import sys

from nearkin.cli import main

#: New objects between garbage collections. With Python's usual 700, imports keep triggering them.
_COLLECT_AFTER = 200_000


class _WithoutPandas:
    """Arrow and scikit-learn import pandas if they can. No command uses it, and it is slow."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def run() -> None:
    sys.meta_path.insert(0, _WithoutPandas)
    gc.set_threshold(_COLLECT_AFTER)
    # Unwinding deletes the drafts of unfinished files, which dying at once would leave behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main(prog_name="nearkin")
    finally:
        gc.freeze()  # so that Python does not search every module for garbage as it exits


if __name__ == "__main__":
    run()
