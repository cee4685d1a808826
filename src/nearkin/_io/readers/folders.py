"""Tell which files of a folder are its data: the parts of a Parquet table, or pictures."""

from collections.abc import Iterator
from pathlib import Path

from nearkin._io.records import Log

_PARQUET = (".parquet", ".pq")
_PICTURES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def data_files(folder: Path, log: Log) -> tuple[str, list[Path]]:
    """Return a folder's format, and the files of that format by their paths within it."""
    if (folder / "_delta_log").is_dir():
        raise ValueError("a Delta table's files include deleted rows; export it as Parquet")
    files = sorted(path.relative_to(folder) for path in _visible_files(folder, set()))
    pictures = [file for file in files if file.suffix.lower() in _PICTURES]
    others = sorted(set(files).difference(pictures))
    finished = [file for file in others if not _is_staged(file)]
    parts = [file for file in finished if _is_parquet(folder / file)]
    if len(parts) > len(pictures):
        _note_aside(sorted({*finished, *pictures}.difference(parts)), "not Parquet", log)
        staged = [file for file in others if _is_staged(file) and file.suffix.lower() in _PARQUET]
        _note_aside(staged, 'unfinished, for the "_" that starts a name', log)
        return "parquet", parts
    if not pictures:
        raise ValueError("the folder holds no pictures or Parquet files; name a file in it instead")
    _note_aside(others, "not pictures", log)
    return "images", pictures


def _visible_files(folder: Path, above: set[Path]) -> Iterator[Path]:
    above = above | {folder.resolve()}
    for path in folder.iterdir():
        if path.name.startswith((".", "__MACOSX", "_temporary")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield from _visible_files(path, above)


def _is_staged(file: Path) -> bool:
    """Hive, Spark and Arrow keep logs and unfinished copies under names that start with "_"."""
    return any(name.startswith("_") and "=" not in name for name in file.parts)


def _is_parquet(path: Path) -> bool:
    """Whether a file is named as Parquet, or starts like it: Hive's parts have no suffix."""
    is_named = path.suffix.lower() in _PARQUET
    if is_named or not path.is_file():
        return is_named
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _note_aside(files: list[Path], reason: str, log: Log) -> None:
    if files:
        log.note(f'Set aside {len(files):,} of the files as {reason}, such as "{files[0]}".')


def picture_names(paths: list[Path], log: Log) -> tuple[list[str], list[str] | None]:
    """Return the name of each picture, and its class if they are in subfolders."""
    loose = [path for path in paths if len(path.parts) == 1]
    if loose and len(loose) < len(paths):
        raise ValueError(f'"{loose[0]}" is in no subfolder, so it has no class; move it')
    # The bytes of a name that is not in the system's encoding are shown as escapes.
    encoded = [path.as_posix().encode(errors="surrogateescape") for path in paths]
    names = [name.decode(errors="backslashreplace") for name in encoded]
    nested = [name for name in names if name.count("/") > 1]
    if nested:
        outer, inner, _ = nested[0].split("/", 2)
        log.note(
            f'The subfolders are nested: took "{outer}" for a class, and not "{inner}". If the '
            f'inner ones are the classes, name the folder "{outer}" itself.'
        )
    return names, None if loose else [name.split("/")[0] for name in names]
