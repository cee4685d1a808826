"""The model file, which docs/model-file.md describes. Reading one needs no scikit-learn.

`archive` reads and writes the zip file, `values` turns what it holds to and from JSON, and
`records` names every stored field. `version1` converts older files, and `checks` refuses a model
whose parts do not fit together.
"""

from nearkin._persist.archive import FORMAT_VERSION, damage_in, is_model_file, read, write
from nearkin._persist.records import ModelFile

__all__ = ["FORMAT_VERSION", "ModelFile", "damage_in", "is_model_file", "read", "write"]
