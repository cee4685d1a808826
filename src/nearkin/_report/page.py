"""Fill the templates and write the page."""

import os
from typing import Any

import jinja2
from markupsafe import Markup

from nearkin import __version__
from nearkin._drawing.style import shorten
from nearkin._io.atomic import atomic_write
from nearkin._report import cases, figures, summary
from nearkin._workflow.output.records import Evaluation, Training
from nearkin._workflow.scoring.verdict import SCORES, format_score

# Longer names and sentences are cut, so that no cell of a data file can swell the page.
NAME_LENGTH = 40
SENTENCE_LENGTH = 600


def write_report(record: Evaluation, path: str | os.PathLike[str]) -> None:
    """Write the report of a `Training` or an `Evaluation`, whole or not at all."""
    mistakes = cases.worst_mistakes(record)
    training = record if isinstance(record, Training) else None
    template = _environment().get_template("report.html")
    page = template.render(
        record=record,
        training=training,
        summary=summary.summarise(record),
        mistakes=mistakes,
        suspects=training and cases.suspect_labels(training),
        figures=figures.draw(record, mistakes),
        version=__version__,
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nearkin._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_bounded,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        name=lambda text, length=NAME_LENGTH: shorten(text, length),
        value=summary.format_value,
        thousands="{:,}".format,
        percent=lambda share: f"{share:.1%}",
        score=lambda value, name: format_score(name, value),
        score_name=lambda key: SCORES[key][0],
        sentence=lambda text: text[:1].upper() + text[1:],
    )
    return environment


def _bounded(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return shorten(value, SENTENCE_LENGTH) if is_text else value
