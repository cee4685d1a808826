"""``nearkin.read``: a file as the commands see it."""

import os
import warnings
from typing import Any

from nearkin._io import read as files
from nearkin._io.records import ReadOptions
from nearkin._tables import TableWarning


def read(path: str | os.PathLike[str], **options: Any) -> Any:
    """Read a table, an array or pictures, just as the commands do.

    The format, separator, header, decimal mark and kind of each column are guessed unless given.
    Rows and columns that are left out are reported as a `TableWarning`.

    Parameters
    ----------
    path : str or path-like
        A file in any format that the commands read, or a folder of Parquet files or of pictures.
    **options
        The commands' reading flags: `format`, `encoding`, `separator`, `quote`, `decimal`,
        `header`, `skip_rows`, `skip_footer`, `sheet`, `date_order`, `missing` and `text`. The last
        two take one value or a list, and `missing` also takes a dict by column.

    Returns
    -------
    pyarrow.Table or ndarray
        A table's columns are numbers, dates or strings. They carry how they were written, so a
        self-tuning model that is fitted on them remembers their units and stand-ins for missing.
        Arrays and pictures give an array, with each picture flattened to one row.

    Raises
    ------
    ValueError
        If the file cannot be read, or can be read in two ways.

    Examples
    --------
    >>> import nearkin, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "people.csv")
    ...     _ = path.write_text("name;height\\nAnn;1,62\\nBo;-99\\n")
    ...     nearkin.read(path, missing={"height": -99}).to_pydict()
    {'name': ['Ann', 'Bo'], 'height': [1.62, None]}
    """
    missing = options.pop("missing", ())
    if isinstance(missing, dict):
        missing = [f"{name}={word}" for name, words in missing.items() for word in listed(words)]
    if options.get("sheet") is not None:
        options["sheet"] = str(options["sheet"])
    text = listed(options.pop("text", ()))
    data = files.read(path, ReadOptions(**options, missing=listed(missing), text=text))
    for note in data.notes:
        warnings.warn(note, TableWarning, stacklevel=2)
    return data.values


def listed(values: Any) -> tuple[str, ...]:
    """Return one value, several or None as strings."""
    is_several = isinstance(values, list | tuple | set)
    return tuple(map(str, values if is_several else [] if values is None else [values]))
