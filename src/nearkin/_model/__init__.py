"""The fitted model that every interface uses. It is immutable, and needs no scikit-learn.

A prediction takes three steps. A `ReferenceSet` finds a query's neighbours, a `Vote` gives each
neighbour a weighted ballot, and the targets (`Classes` or `Numbers`) count the ballots.

The reference set holds `Rows`: the one table of the training rows' IDs, targets and the like.

`Model` runs those steps in batches. A `PlainModel` searches its rows as they were given.
`tuned.TunedModel` first maps a table into a learned space, and calibrates its answers; it is not
imported here because it loads Arrow.
"""

from nearkin._model.explanation import Explanation
from nearkin._model.model import Model
from nearkin._model.origin import Origin
from nearkin._model.plain import PlainModel
from nearkin._model.references import ReferenceSet
from nearkin._model.table.ids import Ids
from nearkin._model.table.rows import Rows
from nearkin._model.table.targets import Classes, Numbers, Targets
from nearkin._model.voting.ballots import Ballots
from nearkin._model.voting.votes import Vote
from nearkin._model.voting.weights import WEIGHTS, Weights

__all__ = [
    "WEIGHTS",
    "Ballots",
    "Classes",
    "Explanation",
    "Ids",
    "Model",
    "Numbers",
    "Origin",
    "PlainModel",
    "ReferenceSet",
    "Rows",
    "Targets",
    "Vote",
    "Weights",
]
