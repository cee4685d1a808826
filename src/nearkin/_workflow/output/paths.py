"""Check where a command will write before it does any long work."""

import os
from collections.abc import Sequence
from pathlib import Path

#: A path, or "-" for standard input or output.
type Source = str | os.PathLike[str]


def source_name(source: Source) -> str:
    """Return the short name by which messages and reports call a file."""
    return "standard input" if source == "-" else Path(os.path.abspath(source)).name


def check_paths(inputs: Sequence[Source | None], outputs: Sequence[Source | None] = ()) -> None:
    """Raise unless each input exists, and each output can be written and destroys no input."""
    if list(inputs).count("-") > 1:
        raise ValueError("standard input can be read only once; give the other data as a file")
    sources = [Path(source) for source in inputs if source is not None and source != "-"]
    for source in sources:
        source.stat()
    claimed: set[Path] = set()
    for output in (Path(output) for output in outputs if output is not None):
        _check_writable(output)
        if output.is_file() and _is_an_input(output, sources, "-" in inputs):
            raise ValueError(f"{output} is an input and would be overwritten; choose another name")
        if output.resolve() in claimed:
            raise ValueError(f"{output} is named for two outputs; give each its own file")
        claimed.add(output.resolve())


def _is_an_input(output: Path, sources: list[Path], reads_stdin: bool) -> bool:
    if reads_stdin and os.path.samestat(output.stat(), os.fstat(0)):
        return True
    return any(
        output.samefile(source)
        or (output.parent.resolve().is_relative_to(source.resolve()) and _is_image(output))
        for source in sources
    )


def _is_image(path: Path) -> bool:
    from PIL import Image

    return path.suffix.lower() in Image.registered_extensions()


def _check_writable(output: Path) -> None:
    folder = output.resolve().parent
    if output == Path("-"):
        raise ValueError("a model or a report needs a file name, not -")
    if output.is_dir():
        raise ValueError(f"{output} is a folder; give the name of a file to write")
    if output.exists() and not output.is_file():
        return  # a device or a pipe
    if not folder.is_dir():
        raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {output}: the folder {output.parent} is read-only")
