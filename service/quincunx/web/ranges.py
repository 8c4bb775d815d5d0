"""What the editor shows of a model that has no fault: each input's range, and the size of the run."""

import json
import re
from typing import NamedTuple

from quincunx.jobs.tables.places import members
from quincunx.presentation.figures import nearest_percentiles
from quincunx.presentation.rounding import MISSING
from quincunx.presentation.tables.simulation import input_figures
from quincunx.presentation.tables.table import Column, Table, numbers
from quincunx.schemas.results import Validation

_MOST_INPUTS = 60


class Ranges(NamedTuple):
    """A table of each input's percentiles and mean, and a line on what the run would do."""

    table: Table
    summary: str


def ranges(request: bytes, dry_run: str) -> Ranges:
    """The ranges of a request's inputs, from the answer of its dry run. It runs in a child process."""
    validation = Validation.model_validate_json(dry_run)
    written = {name: k for k, name in enumerate(members(json.loads(request), "model", "variables"))}
    inputs = sorted(validation.inputs.items(), key=lambda item: written.get(re.split(r"[#\[]", item[0])[0], 0))
    keys = nearest_percentiles({key for found in validation.inputs.values() for key in found.percentiles}, (5, 50, 95))
    rows, notes = [], []
    for name, found in inputs[:_MOST_INPUTS]:
        figures = input_figures(found, keys)
        rows.append([name, *(figures[f"P{key}"] for key in keys), figures["mean"]])
    if len(validation.inputs) > len(rows):
        notes.append(f"The first {len(rows)} of {len(validation.inputs):,} inputs.")
    if any("#" in row[0] for row in rows):
        notes.append("x#1 is the first distribution in the formula of x.")
    if any(MISSING in row for row in rows):
        notes.append("A dash stands for a figure that is not known before the run, or does not exist.")
    columns = [Column("Input"), *numbers(*(f"P{key}" for key in keys), "Mean")]
    outputs = ", ".join(validation.outputs[:5]) + ", …" * (len(validation.outputs) > 5)
    summary = f"{validation.cost.samples:,} trials" + f" of {outputs}" * bool(outputs)
    return Ranges(Table(columns, rows, notes=notes), summary)
