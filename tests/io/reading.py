"""A file's columns, read whole and in batches."""

from nearkin._io.read import joined, read, read_batches
from nearkin._io.records import ReadOptions
from nearkin._tables import Column


def columns(path, **options):
    return read(path, ReadOptions(**options)).values.to_pydict()


def streamed(path, wanted=None):
    wanted = wanted or list(map(Column.from_field, read(path).values.schema))
    return joined(read_batches(path, ReadOptions(), wanted)).values.to_pydict()
