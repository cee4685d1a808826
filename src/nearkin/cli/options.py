"""The options that several commands share."""

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from click import Choice, FloatRange, IntRange, option

from nearkin._io.formats import FORMATS

if TYPE_CHECKING:
    from nearkin._records.fields import Choices

type Command = Callable[..., Any]
type Decorator = Callable[[Command], Command]

SHARE = FloatRange(0, 1, min_open=True, max_open=True)


class GroupedOption(click.Option):
    """An option that ``--help`` lists under a heading of its own."""

    def __init__(self, *args: Any, heading: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


class GroupedCommand(click.Command):
    """A command whose help keeps each group of options together."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(getattr(param, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def bundle(argument: str, heading: str, options: dict[str, dict[str, Any]]) -> Decorator:
    """Add options to a command, which gets those that were given as one dictionary."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**values: Any) -> Any:
            given = {name: values.pop(name) for name in names}
            given = {name: value for name, value in given.items() if value not in (None, ())}
            return command(**values, **{argument: given})

        names = [GroupedOption(flags.split(), heading=heading).name for flags in options]
        for flags, details in reversed(options.items()):
            option(*flags.split(), cls=GroupedOption, heading=heading, **details)(gather)
        return gather

    return decorate


def columns(*flags: str, help: str) -> Decorator:
    """Return an option that names columns."""
    return option(*flags, multiple=True, metavar="COL", help=help)


def parse_folds(ctx: click.Context, param: click.Parameter, value: str | None) -> Any:
    """Read the value of ``--cv``."""
    if value in (None, "auto", "random", "loo", "time"):
        return value
    if value and value.isdecimal() and int(value) > 1:
        return int(value)
    raise click.BadParameter("give 2 or more folds, random, loo or time.")


def parse_shape(ctx: click.Context, param: click.Parameter, value: str | None) -> Any:
    """Read the value of ``--image-shape``."""
    if value is not None and not re.fullmatch(r"[0-9]+x[0-9]+(x[34])?", value):
        raise click.BadParameter("give height and width, such as 28x28, or 32x32x3 for colour.")
    return value and tuple(map(int, value.split("x")))


as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
output = option("-o", "--output", metavar="FILE", help="Write a .csv, .tsv, .csv.gz or .parquet.")
labels = option("--labels", metavar="FILE", help="The answers, one a row, in a file of their own.")
model = option("--model", metavar="FILE", help="Save the model here, such as model.nearkin.")
predictions = option("--predictions", metavar="FILE", help="Write the test rows' predictions here.")
report = option("--report", metavar="FILE", help="Write a report here, such as report.html.")

reading = bundle(
    "reading",
    "Reading (each is guessed unless given)",
    {
        "--missing": {
            "multiple": True,
            "metavar": "[COL=]VALUE",
            "help": "A value that stands for missing, such as Glucose=0.",
        },
        "--text": {"multiple": True, "metavar": "COL", "help": "Read these numbers as text."},
        "--format": {"type": Choice(FORMATS), "metavar": "NAME", "help": ", ".join(FORMATS) + "."},
        "--encoding": {"metavar": "NAME", "help": "Such as utf-8 or cp1252."},
        "--separator": {"metavar": "CHAR", "help": "One character, tab or space."},
        "--quote": {"metavar": "CHAR", "help": "One character, or none."},
        "--decimal": {"type": Choice([".", ","]), "help": "The decimal mark."},
        "--header/--no-header": {"default": None, "help": "Whether the columns have names."},
        "--skip-rows": {"type": IntRange(0), "metavar": "N", "help": "Rows above the table."},
        "--skip-footer": {"type": IntRange(0), "metavar": "N", "help": "Rows below the table."},
        "--sheet": {"metavar": "NAME", "help": "A sheet's name, or its position from 1."},
        "--date-order": {"type": Choice(["dmy", "mdy"]), "help": "How to read 01/02/2024."},
    },
)

_SEARCH: dict[str, dict[str, Any]] = {
    "--p": {"type": FloatRange(0, min_open=True), "metavar": "P", "help": "Minkowski's power."},
    "--algorithm": {
        "type": Choice(["auto", "brute", "kd_tree", "ball_tree", "approximate"]),
        "metavar": "NAME",
        "help": "auto, which is exact, or approximate.",
    },
    "--recall": {
        "type": FloatRange(0, 1, min_open=True),
        "metavar": "SHARE",
        "help": "The share of true neighbours that an approximate search finds; 0.95 by default.",
    },
}
_METRIC = {"metavar": "NAME", "help": "Such as euclidean, manhattan or cosine."}
_SCALING = {"metavar": "NAME", "help": "Such as none, standard, minmax or rank."}

_COMPARING: dict[str, dict[str, Any]] = {
    "--kind kinds": {
        "metavar": "COL=KIND",
        "help": "text (by spelling: also names and codes), category, number, date, latitude or "
        "longitude.",
    },
    "--weight weights": {"metavar": "COL=WEIGHT", "help": "What a column counts for."},
    "--ignore": {"metavar": "COL", "help": "Do not compare these."},
    "--keep": {"metavar": "COL", "help": "Compare these, even if they look like IDs."},
}
_PAIR = {"metavar": "COL=COL", "help": "A column of the first table, and its like in the second."}


def comparing(*, two_tables: bool) -> Decorator:
    """Return the options that say how columns are compared. `choices_of` reads them."""
    options = _COMPARING | ({"--pair pairs": _PAIR} if two_tables else {})
    repeatable = {flags: {"multiple": True, **details} for flags, details in options.items()}
    return bundle("comparing", "Columns (each is guessed unless given)", repeatable)


def choices_of(given: dict[str, Any]) -> "Choices":
    """Read the options of `comparing`."""
    from nearkin._records.fields import Choices

    kinds = {name: word for word in ("keep", "ignore") for name in given.get(word, ())}
    kinds |= _assignments("--kind", given.get("kinds", ()))
    try:
        weights = _assignments("--weight", given.get("weights", ()))
        numbers = {name: float(weight) for name, weight in weights.items()}
    except ValueError:
        raise click.UsageError("--weight takes a number, as in price=0.5.") from None
    return Choices(kinds, numbers, _assignments("--pair", given.get("pairs", ())))


def _assignments(flag: str, entries: tuple[str, ...]) -> dict[str, str]:
    parts = [entry.rpartition("=") for entry in entries]
    if not all(name and value for name, _, value in parts):
        raise click.UsageError(f"{flag} takes a column, an equals sign and a value.")
    return {name.strip(): value.strip() for name, _, value in parts}


distance = bundle("settings", "Distance", {"--metric": _METRIC, "--scaling": _SCALING, **_SEARCH})

tuning = bundle(
    "settings",
    "Tuning (give a setting once to fix it, or several times to choose among them)",
    {
        "-k --neighbours n_neighbors": {
            "multiple": True,
            "type": IntRange(1),
            "metavar": "K",
            "help": "How many neighbours vote.",
        },
        "--metric": {"multiple": True, **_METRIC},
        "--weights": {
            "multiple": True,
            "metavar": "NAME",
            "help": "Such as uniform, distance, triangular or local_linear.",
        },
        "--scaling": {"multiple": True, **_SCALING},
        "--column-weights feature_weights": {
            "multiple": True,
            "metavar": "NAME",
            "help": "none or learned.",
        },
        "--cv": {
            "callback": parse_folds,
            "metavar": "FOLDS",
            "help": "A number, loo, time to test on the latest rows, or random if new rows will be "
            "of known subjects or dates.",
        },
        "--balanced class_weight": {
            "flag_value": "balanced",
            "default": None,
            "help": "Give rare classes as much say as common ones.",
        },
        "--duplicates": {
            "type": Choice(["together", "natural"]),
            "help": "natural lets identical rows fall on both sides of a split.",
        },
        **_SEARCH,
    },
)


def checked_search(settings: dict[str, Any]) -> dict[str, Any]:
    """Refuse settings that would be silently ignored, and unwrap those given once."""
    if "recall" in settings and settings.get("algorithm") != "approximate":
        raise click.UsageError("--recall needs --algorithm approximate.")
    lists = {name: list(value) for name, value in settings.items() if isinstance(value, tuple)}
    metrics = lists.get("metric", [settings.get("metric", "minkowski")])
    if "p" in settings and "minkowski" not in metrics:
        raise click.UsageError("--p is the power of --metric minkowski; drop one of them.")
    return settings | {name: items if items[1:] else items[0] for name, items in lists.items()}
