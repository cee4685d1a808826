"""Records as short summaries, on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click
from rich.cells import cell_len

from nearkin._text import shortened
from nearkin._workflow.output.records import (
    ColumnSummary,
    Description,
    Evaluation,
    ModelDescription,
    TargetSummary,
    Training,
)
from nearkin._workflow.output.wording import count, listing
from nearkin._workflow.scoring.score_records import Scores
from nearkin._workflow.scoring.verdict import (
    SCORES,
    format_estimate,
    format_number,
    format_score,
    leak_sentences,
    verdict,
    vote_sentences,
    with_the_way_back,
)
from nearkin.cli.errors import printable

if TYPE_CHECKING:
    from nearkin._workflow.update import Update

#: With more classes the table of them, and sooner the confusion matrix, would fill the screen.
LISTED_CLASSES = 30
CONFUSED_CLASSES = 10
#: Longer names and values are cut short in tables.
CELL_WIDTH = 32


def print_description(record: Description | ModelDescription) -> None:
    """Print a file's size and a line for each column."""
    if isinstance(record, ModelDescription):
        _print_model(record)
        return
    _say(_size(record), bold=True)
    rows = [
        [_short(c.name), c.kind, f"{c.missing:,}", f"{c.distinct:,}", _values(c)]
        for c in record.columns
    ]
    _table(["column", "kind", "missing", "distinct", "values"], rows, left=(0, 1, 4))
    suspects = [column for column in record.columns if column.stand_in is not None]
    if suspects:
        click.echo()
    for column in suspects:
        _say(
            f"{column.stand_in:.0f} in {column.stand_in_rows:,} rows stands apart and may mean "
            f'missing; if so, pass --missing "{column.name}={column.stand_in:.0f}"'
        )


def _print_model(record: ModelDescription) -> None:
    size = f"{count(record.rows, 'row')} of {count(record.n_columns, 'column')}"
    _say(f"{record.source}: a {record.estimator} that holds {size}", bold=True)
    for target in record.targets:
        _say(f'Predicts "{target.name}": {_answers(target)}')
    repeats = ", which several rows may share" * record.ids_repeat
    _say(f"IDs: {listing(record.ids) or 'none'}{repeats}")
    _say(_settings(record.params))
    for name, figures in record.test_scores.items():
        _say(f"In training, its {SCORES[name][0]} was {format_estimate(name, *figures)}.")
    for name, reason in record.set_aside.items():
        _say(f'Not used: "{name}", {reason}')
    if record.metadata:
        _say(f"Metadata: {listing(record.metadata)}")
    if record.columns:
        rows = [[_short(c.name), c.kind, f"{c.weight:.1%}"] for c in record.columns]
        _table(["column", "kind", "weight"], rows, left=(0, 1))


def _answers(target: TargetSummary) -> str:
    if target.classes is None:
        return " to ".join(map(format_number, target.span or ()))
    commonest = sorted(target.classes.items(), key=lambda item: -item[1])[:CONFUSED_CLASSES]
    n_more = len(target.classes) - len(commonest)
    shown = ", ".join(f"{_short(label)} ({n_rows:,})" for label, n_rows in commonest)
    return shown + f" and {n_more:,} more" * (n_more > 0)


def _settings(params: Mapping[str, Any]) -> str:
    settings = {"k" if name == "n_neighbors" else name: value for name, value in params.items()}
    return "Model: " + ", ".join(f"{n}={v}" for n, v in settings.items() if v is not None)


def print_update(done: "Update", dry_run: bool) -> None:
    """Print how many rows went and came, and how the new ones scored."""
    n_rows = count(done.model.n_rows, "row")
    if not done.is_changed:
        _say(f"Nothing to change: the model keeps its {n_rows}.")
    elif dry_run:
        _say(f"Would remove {done.n_removed:,} and add {done.n_added:,}, which leaves {n_rows}.")
    else:
        _say(f"Removed {done.n_removed:,} and added {done.n_added:,}, which leaves {n_rows}.")
    if done.n_replaced:
        _say(f"New rows with the same ID replace {done.n_replaced:,} of those removed.")
    if done.n_skipped:
        _say(f"Skipped {count(done.n_skipped, 'row')} that the model already has.")
    if done.n_skipped and not done.is_changed:
        _say("To add such rows again, pass --append.")
    for sentence in done.sentences:
        _say(sentence)


def print_evaluation(record: Evaluation) -> None:
    """Print what was learned from, the verdict and the scores."""
    _say(_size(record.data), bold=True)
    task = "multi-label classification" if record.task == "multilabel" else record.task
    _say(f"Task: {task} of {', '.join(record.targets)}")
    if isinstance(record, Training):
        for name, reason in record.set_aside.items():
            _say(f'Not used: "{name}", {with_the_way_back(reason)}')
        _say(f"Test: {record.split}")
    _say(_settings(record.params))
    for sentence in vote_sentences(record.params):
        _say(sentence)
    click.echo()
    for sentence in verdict(record):
        _say(sentence, bold=True)
    for leak in record.findings if isinstance(record, Training) else ():
        click.echo()
        for sentence in leak_sentences(leak):
            _say(sentence)
    values = record.scores.values
    names = [SCORES[name][0] for name in values]
    _table(names, [[format_score(*score) for score in values.items()]], left=())
    _print_classes(record)
    if record.scores.headline != "accuracy" and record.scores.thresholds:
        _print_thresholds(record.scores)


def _print_thresholds(scores: Scores) -> None:
    rows = [
        [f"{row.threshold:g}", f"{row.flagged:.1%}", f"{row.precision:.3f}", f"{row.recall:.3f}"]
        for row in scores.thresholds
    ]
    _table(["threshold", "rows flagged", "precision", "recall"], rows, left=())
    _say(f'predict --threshold answers "{scores.positive}" from that probability up.')


def _print_classes(record: Evaluation) -> None:
    classes = record.scores.classes
    confusion = record.scores.confusion
    if not 0 < len(classes) <= LISTED_CLASSES:
        return
    header = ["class" if record.task == "classification" else "label"]
    header += ["precision", "recall", "F1", "rows"]
    rows = [
        [_short(c.label), *(f"{v:.3f}" for v in (c.precision, c.recall, c.f1)), f"{c.rows:,}"]
        for c in classes
    ]
    if confusion is not None and len(classes) <= CONFUSED_CLASSES:
        header += [" predicted:", *(_short(c.label, 12) for c in classes)]
        for row, counts in zip(rows, confusion, strict=True):
            row += ["", *map(str, counts)]
    _table(header, rows, left=(0,))


def _size(record: Description) -> str:
    shape = record.image_shape
    width = f"{' x '.join(map(str, shape))} images" if shape else count(record.n_columns, "column")
    repeats = f", {count(record.duplicate_rows, 'repeated row')}" if record.duplicate_rows else ""
    return f"{record.source}: {count(record.rows, 'row')}, {width}{repeats}"


def _values(column: ColumnSummary) -> str:
    if column.span:
        return " to ".join(column.span)
    numbers = [n for n in (column.minimum, column.maximum, column.median) if n is not None]
    if numbers:
        return "{} to {}, median {}".format(*map(format_number, numbers))
    shown = ", ".join(f"{_short(value, 16)} ({n:,})" for value, n in column.common[:3])
    return shown + (", ..." if column.distinct > 3 else "")


def _short(text: str, width: int = CELL_WIDTH) -> str:
    return shortened(text, width)


def _say(line: str, bold: bool = False) -> None:
    click.secho(printable(line), bold=bold or None)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int]) -> None:
    """Print aligned columns, which unlike a boxed table are never wrapped or cut to fit."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    click.echo()
    for line in lines:
        padding = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + padding[at] if at in left else padding[at] + cell for at, cell in enumerate(line)
        ]
        _say("  ".join(cells).rstrip(), bold=line is lines[0])
