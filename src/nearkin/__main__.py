"""The ``nearkin`` program, also run as ``python -m nearkin``."""

import gc

from nearkin.cli import main

#: New objects between garbage collections. With Python's usual 700, imports keep triggering them.
_COLLECT_AFTER = 200_000


def run() -> None:
    gc.set_threshold(_COLLECT_AFTER)
    try:
        main(prog_name="nearkin")
    finally:
        gc.freeze()  # so that Python does not search every module for garbage as it exits


if __name__ == "__main__":
    run()
