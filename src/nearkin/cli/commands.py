"""The commands."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click
from click import Choice, IntRange, argument, option

from nearkin import __version__
from nearkin._io.model_files import is_model_file
from nearkin._workflow.output.paths import check_paths
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.wording import count
from nearkin.cli import options
from nearkin.cli.errors import Commands, printable
from nearkin.cli.progress import showing_progress

if TYPE_CHECKING:
    from nearkin._io.write import Write
    from nearkin._workflow.output.records import Evaluation

#: How many neighbours ``--explain`` names unless told.
EXPLAINED = 3


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nearkin")
def main() -> None:
    """Fast, exact k-nearest neighbours, from the file you have to a model and a report.

    \b
    nearkin train data.csv --target Outcome --model m.nearkin --report r.html
    nearkin predict m.nearkin new.csv -o predictions.csv

    DATA is a CSV, TSV, Excel, Parquet, ARFF, JSON, libsvm, word2vec, .npy or IDX file,
    gzipped or not, a folder of Parquet files, a folder of images with a subfolder for each class,
    or - for standard input.

    COL is a column's name, its position
    (1 is the first, -1 the last), a list such as a,b or a range such as -6..-1.
    """


main.command_class = options.GroupedCommand


@main.command()
@options.model
@options.report
def demo(model: str | None, report: str | None) -> None:
    """Learn to read handwritten digits, end to end."""
    check_paths([], [model, report])
    with showing_progress() as progress:
        from nearkin._workflow.demo import demo

        record = demo(model, progress)
        _write_report(record, report, progress)
    _print(record, False, model, report)
    click.echo("Now try yours: nearkin train DATA --target COL --report report.html", err=True)


@main.command()
@argument("data", metavar="DATA|MODEL")
@options.as_json
@options.reading
def describe(data: str, as_json: bool, reading: dict[str, Any]) -> None:
    """Summarise DATA, and point out what may need cleaning; or tell what a MODEL holds."""
    check_paths([data])
    with showing_progress() as progress:
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.describe import describe
        from nearkin.cli.json_form import print_json
        from nearkin.cli.printing import print_description

        record = describe(data, ReadOptions(**reading), progress)
    (print_json if as_json else print_description)(record)


@main.command()
@argument("data")
@options.columns("--target", "targets", help="What to predict. Several make a multi-label task.")
@options.labels
@options.model
@options.report
@options.predictions
@options.as_json
@option("--task", type=Choice(["classification", "regression"]), help="Inferred unless given.")
@options.columns("--ignore", help="Do not learn from these.")
@options.columns("--keep", help="Learn from these, even if they look like IDs.")
@options.columns("--id", "ids", help="Name the neighbours by these, and do not learn from them.")
@options.columns("--group", help="Keep rows that share this, such as a patient, on one side.")
@option("--time", metavar="COL", help="Test on the latest rows by this date or number.")
@option("--image-shape", metavar="HxW", callback=options.parse_shape, help="If rows are images.")
@options.bundle(
    "testing",
    "Testing",
    {
        "--test": {"metavar": "DATA", "help": "Test on this in place of holding rows out."},
        "--test-labels": {"metavar": "FILE", "help": "The answers for --test."},
        "--test-size": {
            "type": options.SHARE,
            "metavar": "SHARE",
            "help": "The share of rows to hold out; 0.2 by default.",
        },
        "--seed": {"type": IntRange(0, 2**32 - 1), "metavar": "N", "help": "0 by default."},
    },
)
@options.tuning
@options.reading
def train(
    data: str,
    model: str | None,
    report: str | None,
    predictions: str | None,
    as_json: bool,
    testing: dict[str, Any],
    settings: dict[str, Any],
    reading: dict[str, Any],
    **roles: Any,
) -> None:
    """Tune a model on DATA, test it on unseen rows, and save it.

    Identical rows, and the rows of one subject, never fall on both sides of a split. Where time
    leaks, the test rows are the latest. The saved model is refitted on all rows.
    """
    _at_most_one(roles["targets"], roles["labels"], "--target or --labels")
    _at_most_one(testing.get("test"), testing.get("test_size"), "--test or --test-size")
    _at_most_one(roles["time"], settings.get("cv") == "random", "--time or --cv random")
    if "test_labels" in testing and "test" not in testing:
        raise click.UsageError("--test-labels needs --test.")
    settings = options.checked_search(settings)
    inputs = [data, roles["labels"], testing.get("test"), testing.get("test_labels")]
    check_paths(inputs, [model, report, predictions])
    with showing_progress() as progress:
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.train import TrainOptions, train

        plan = TrainOptions(settings, **testing)
        how = ReadOptions(**reading)
        record = train(data, model=model, plan=plan, options=how, progress=progress, **roles)
        _write_predictions(record, predictions)
        _write_report(record, report, progress)
    _print(record, as_json, model, report)
    _say_written("the predictions", predictions)
    if model is None:
        click.echo("The model was not saved; --model FILE saves it.", err=True)


@main.command()
@argument("model")
@argument("data")
@options.columns("--target", "targets", help="The answers, if not named as in training.")
@options.labels
@options.report
@options.predictions
@options.as_json
@options.reading
def evaluate(
    model: str,
    data: str,
    report: str | None,
    predictions: str | None,
    as_json: bool,
    reading: dict[str, Any],
    **answers: Any,
) -> None:
    """Score MODEL on DATA whose answers are known."""
    _at_most_one(answers["targets"], answers["labels"], "--target or --labels")
    check_paths([model, data, answers["labels"]], [report, predictions])
    with showing_progress() as progress:
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.evaluate import evaluate

        how = ReadOptions(**reading)
        record = evaluate(model, data, options=how, progress=progress, **answers)
        _write_predictions(record, predictions)
        _write_report(record, report, progress)
    _print(record, as_json, None, report)
    _say_written("the predictions", predictions)


@main.command()
@argument("model")
@argument("data")
@options.output
@options.columns("--id", "ids", help="Copy these to the output.")
@option("--probabilities", "--proba", is_flag=True, help="Add each class's probability.")
@option(
    "--threshold",
    type=options.SHARE,
    metavar="P",
    help="Predict the rarer of two classes from this probability up.",
)
@option(
    "--interval",
    "coverage",
    type=options.SHARE,
    metavar="SHARE",
    help="Add bounds that hold this share of true values, such as 0.9.",
)
@option("--unusual", is_flag=True, help="Mark the rows that are unlike the training data.")
@option(
    "--explain", is_flag=True, help="Add the nearest training rows and their share of the vote."
)
@option(
    "--neighbours",
    type=IntRange(1),
    metavar="N",
    help=f"How many rows to explain with; {EXPLAINED} by default.",
)
@options.columns("--show", help="Explain with these columns of the neighbours too.")
@options.reading
def predict(
    model: str,
    data: str,
    output: str | None,
    explain: bool,
    reading: dict[str, Any],
    **extras: Any,
) -> None:
    """Predict each row of DATA, in order, as CSV.

    Columns match by name, in any order. DATA may be of any length: it is streamed.
    """
    output = None if output == "-" else output
    check_paths([model, data], [output])
    explain = explain or bool(extras["show"])
    extras["neighbours"] = extras["neighbours"] or (EXPLAINED if explain else 0)
    extras["unusual"] |= explain
    with showing_progress(streams_to_stdout=output is None) as progress:
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.predict import Extras, predict

        how = ReadOptions(**reading)
        done = predict(
            model,
            data,
            output,
            extras=Extras(**extras),
            options=how,
            progress=progress,
        )
    _say_written(count(done.rows, "prediction"), output)


@main.command()
@argument("model")
@option("--add", metavar="DATA", help="Learn these rows, which have their answers.")
@options.labels
@option("--remove", multiple=True, metavar="COL=VALUE", help="Forget the rows with this value.")
@option("--replace", is_flag=True, help="Let a new row replace the model's row with its ID.")
@option("--append", is_flag=True, help="Add every new row, even if the model has it or its ID.")
@option("--new-classes", is_flag=True, help="Let the new rows bring labels that the model lacks.")
@option("-o", "--output", metavar="FILE", help="Write the model here, and leave MODEL as it is.")
@option("--dry-run", is_flag=True, help="Say what would change, and write nothing.")
@options.reading
def update(
    model: str,
    replace: bool,
    append: bool,
    output: str | None,
    dry_run: bool,
    reading: dict[str, Any],
    **asked: Any,
) -> None:
    """Add rows to MODEL or remove some, without training again.

    Rows that the model already has are skipped, so running this twice changes nothing. The others
    are scored before they are learned. The file is replaced whole or not at all, and other updates
    of it wait their turn.
    """
    about_new_rows = asked["labels"] or asked["new_classes"] or replace or append
    if not asked["add"] and (about_new_rows or not asked["remove"]):
        raise click.UsageError(
            "Give --add DATA, --remove COL=VALUE or both; --labels, --replace, --append and "
            "--new-classes need --add."
        )
    _at_most_one(replace, append, "--replace or --append")
    check_paths([model, asked["add"], asked["labels"]])
    if output and os.path.realpath(output) == os.path.realpath(model):
        output = None
    if not dry_run:
        check_paths([asked["add"], asked["labels"]], [output or model])
    if output and os.path.isfile(output) and os.path.getsize(output) and not is_model_file(output):
        raise click.UsageError(f"{output} is not a model, and would be lost; choose another name.")
    with showing_progress() as progress:
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.update import Change, update
        from nearkin.cli.printing import print_update

        change = Change(
            if_known="replace" if replace else "append" if append else "refuse", **asked
        )
        how = ReadOptions(**reading)
        done = update(model, change, output, dry_run=dry_run, options=how, progress=progress)
    print_update(done, dry_run)
    if not dry_run and (done.is_changed or output):
        _say_written("the model", output or model)


@main.command()
@argument("source", metavar="MODEL|DATA")
@argument("queries", required=False)
@option("--row", "rows", type=int, multiple=True, metavar="N", help="Ask about row N, from 0.")
@option("--like", multiple=True, metavar="NAME", help="Ask about the row with this name.")
@option("--all", "every_row", is_flag=True, help="Ask about every row.")
@option("-k", type=IntRange(1), default=5, metavar="K", help="How many to find; 5 by default.")
@option("--within", type=float, metavar="DISTANCE", help="List no row farther away than this.")
@option("--where", multiple=True, metavar="COL=VALUE", help="Find only rows with this value.")
@options.columns("--same", help="Find only rows with the query's own value of these.")
@options.output
@options.columns("--id", "ids", help="The columns that name the rows; they are not compared.")
@option("--names", metavar="FILE", help="A name for each row, one a line.")
@options.comparing(two_tables=True)
@options.distance
@options.reading
def similar(
    source: str,
    queries: str | None,
    output: str | None,
    ids: tuple[str, ...],
    names: str | None,
    comparing: dict[str, Any],
    settings: dict[str, Any],
    reading: dict[str, Any],
    **asked: Any,
) -> None:
    """Find the rows most like others, with no target.

    Searches the rows of a MODEL or of DATA for each row of the file QUERIES, or for one of their
    own, and lists what it finds as CSV.
    """
    if bool(queries) + bool(asked["rows"] or asked["like"]) + asked["every_row"] != 1:
        raise click.UsageError("Give either a file of queries, --all, or --row N or --like NAME.")
    scaling = settings.pop("scaling", None)
    settings = options.checked_search(settings)
    with _writing_table([source, queries, names], output, "the neighbours") as (progress, write):
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.loading.catalogue import Likeness
        from nearkin._workflow.similar import Request, neighbour_tables

        likeness = Likeness(settings, scaling, options.choices_of(comparing), ids, names)
        how = ReadOptions(**reading)
        request = Request(**asked)
        for table in neighbour_tables(source, queries, request, likeness, how, progress):
            write(table)


@main.command()
@argument("left", metavar="A")
@argument("right", metavar="[B]", required=False)
@option(
    "--many",
    type=Choice(["left", "right", "both"]),
    help="Let several rows of A (left), of B (right) or of both have the same partner.",
)
@options.output
@options.comparing(two_tables=True)
@options.reading
def link(
    left: str,
    right: str | None,
    many: str | None,
    output: str | None,
    comparing: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Find the rows that are the same thing, in two tables or within one.

    Lists the pairs as CSV, each with its probability. A row of A has one partner in B, or none.
    Without B, the duplicates within A are put into groups.
    """
    with _writing_table([left, right], output, "the links") as (progress, write):
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.link import link

        choices = options.choices_of(comparing)
        write(link(left, right, many, choices, ReadOptions(**reading), progress))


@main.command()
@argument("data")
@options.output
@options.comparing(two_tables=False)
@options.reading
def outliers(
    data: str, output: str | None, comparing: dict[str, Any], reading: dict[str, Any]
) -> None:
    """List the rows of DATA, oddest first, each with the column most to blame."""
    with _writing_table([data], output, "the scores") as (progress, write):
        from nearkin._io.records import ReadOptions
        from nearkin._workflow.outliers import outliers

        write(outliers(data, options.choices_of(comparing), ReadOptions(**reading), progress))


@main.command()
@argument("data")
@options.output
@options.comparing(two_tables=False)
@options.reading
def fill(data: str, output: str | None, comparing: dict[str, Any], reading: dict[str, Any]) -> None:
    """Fill the gaps in the numbers and categories of DATA from the most similar rows."""
    with _writing_table([data], output, "the table") as (progress, write):
        from nearkin._io.records import ReadOptions
        from nearkin._io.write import is_parquet
        from nearkin._workflow.comparing import open_table, sparing
        from nearkin._workflow.fill import fill_sources, filled_table

        choices = options.choices_of(comparing)
        opened = open_table(data, sparing(ReadOptions(**reading), choices), progress)
        sources = fill_sources(opened, choices)
        filled = filled_table(opened, sources, as_written=not is_parquet(output or "-"))
        write(filled, opened.read_as)


@contextmanager
def _writing_table(
    inputs: list[str | None], output: str | None, what: str
) -> Iterator[tuple[Progress, "Write"]]:
    """Check the paths, and give a `Progress` and a function that writes the output."""
    output = None if output == "-" else output
    check_paths(inputs, [output])
    with showing_progress(streams_to_stdout=output is None) as progress:
        from nearkin._io.write import table_writer

        with table_writer(output) as write:
            yield progress, write
    _say_written(what, output)


def _at_most_one(first: object, second: object, choice: str) -> None:
    if first and second:
        raise click.UsageError(f"Give {choice}, not both.")


def _write_report(record: "Evaluation", path: str | None, progress: Progress) -> None:
    if path is not None:
        progress.update("Drawing the report")
        from nearkin._report import write_report

        write_report(record, path)


def _write_predictions(record: "Evaluation", path: str | None) -> None:
    if path is not None:
        from nearkin._workflow.output.answers import write_test_predictions

        write_test_predictions(record, path)


def _print(record: "Evaluation", as_json: bool, model: str | None, report: str | None) -> None:
    from nearkin.cli.json_form import print_json
    from nearkin.cli.printing import print_evaluation

    if as_json:
        print_json(record)
    else:
        print_evaluation(record)
        click.echo(err=True)
    _say_written("the model", model)
    _say_written("the report", report)


def _say_written(what: str, path: str | None) -> None:
    if path is not None:
        click.echo(printable(f"Wrote {what} to {path}"), err=True)
