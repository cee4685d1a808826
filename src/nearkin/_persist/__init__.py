"""The model file, which docs/model-file.md describes. Reading one needs no scikit-learn.

`archive` reads and writes the zip file, `values` turns what it holds to and from JSON, and
`records` names every stored field. `version1` and `version2` convert older files, `checks` refuses
a model whose parts do not fit together, and `locking` makes writers take turns.
"""

from nearkin._io.model_files import is_model_file
from nearkin._persist.archive import FORMAT_VERSION, damage_in, read, write
from nearkin._persist.locking import locked
from nearkin._persist.records import ModelFile

__all__ = ["FORMAT_VERSION", "ModelFile", "damage_in", "is_model_file", "locked", "read", "write"]
