"""Records as JSON."""

import json
from dataclasses import asdict
from typing import Any

import click

from nearkin._workflow.output.records import Description, Evaluation, ModelDescription, Training
from nearkin._workflow.scoring.verdict import leak_sentences, verdict


def print_json(record: Description | ModelDescription | Evaluation) -> None:
    """Print a record without its rows and its model."""
    plain = _evaluation(record) if isinstance(record, Evaluation) else asdict(record)
    click.echo(json.dumps(plain, indent=2, default=lambda array: array.tolist()))


def _evaluation(record: Evaluation) -> dict[str, Any]:
    scores = record.scores
    test: dict[str, Any] = {
        **scores.values,
        "rows": len(record.test.y),
        "interval": next(iter(scores.intervals.values())),
        "headline": scores.headline,
        "headline_interval": scores.interval,
    }
    if scores.classes:
        test["classes"] = [asdict(scored) for scored in scores.classes]
    if scores.confusion is not None:
        test["confusion"] = scores.confusion
    if scores.thresholds:
        test["positive_class"] = scores.positive
        test["thresholds"] = [asdict(row) for row in scores.thresholds]
    baselines = {
        kind: {"name": baseline.name, "standing": baseline.standing, **baseline.values}
        for kind, baseline in record.baselines.items()
    }
    plain: dict[str, Any] = {
        "task": record.task,
        "targets": record.targets,
        "rows": record.data.rows,
        "n_columns": record.data.n_columns,
        "duplicate_rows": record.data.duplicate_rows,
        "params": record.params,
        "test": test,
        "baselines": baselines,
        "verdict": " ".join(verdict(record)),
        "notes": record.notes,
    }
    if isinstance(record, Training):
        leaks = [leak._asdict() for leak in record.leaks]
        repeats = next((leak for leak in leaks if leak["cause"] == "duplicates"), None)
        plain |= {
            "notes": [*(" ".join(leak_sentences(leak)) for leak in record.findings), *record.notes],
            "split": record.split,
            "set_aside": record.set_aside,
            "leak": repeats,
            "leaks": leaks,
            "doubts": [doubt._asdict() for doubt in record.doubts],
        }
    return plain
