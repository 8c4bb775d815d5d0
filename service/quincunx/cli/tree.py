"""A model as a tree: under each variable, those that it uses."""

from collections.abc import Iterator, Mapping
from typing import Any

import typer

from quincunx.presentation.notation import expression
from quincunx.presentation.rounding import plain
from quincunx.presentation.tables.declarations import axis_text, table_text
from quincunx.presentation.tables.simulation import input_figures
from quincunx.presentation.text import printable
from quincunx.schemas.results import Input, Validation

_DEEPEST_BRANCH = 10
_LONGEST_DEFINITION = 100


def show_model(validation: Validation, model: Mapping[str, Any]) -> None:
    declared = list(_declarations(model))
    for line in (*declared, *[""] * bool(declared), *_lines(validation, model["variables"])):
        typer.echo(line)
    cost = validation.cost
    typer.echo(
        f"\nValid. Outputs: {_source(', '.join(validation.outputs) or 'none')}.\nTrials: {cost.samples:,}. "
        f"Draws in a trial: {cost.dimensions:,}. Operations in a trial: about {cost.operations:,.0f}."
    )


def _declarations(model: Mapping[str, Any]) -> Iterator[str]:
    """A line for each axis, table and function, and for each change that is made after the definitions."""
    lines = [("axis", name, f": {axis_text(axis)}") for name, axis in model.get("axes", {}).items()]
    lines += [("table", name, f": {table_text(table)}") for name, table in model.get("tables", {}).items()]
    lines += [("function", head, f" = {_source(body)}") for head, body in model.get("functions", {}).items()]
    lines += [("set", key, f" = {_source(node)}") for layer in model.get("changes", ()) for key, node in layer.items()]
    return (f"{kind} {typer.style(printable(name), bold=True)}{printable(text)}" for kind, name, text in lines)


def _lines(validation: Validation, variables: Mapping[str, Any]) -> Iterator[str]:
    """The lines of the tree. Each variable is spelt out once. A branch that is too deep starts a new tree."""
    done: set[str] = set()
    for root in (*validation.outputs, *reversed(validation.graph)):
        stack = [] if root in done else [(root, "", "")]
        while stack:
            name, branch, indent = stack.pop()
            uses = validation.graph[name].uses
            if name in done or (uses and len(indent) > 4 * _DEEPEST_BRANCH):
                yield f"{branch}{name} (see {'above' if name in done else 'below'})"
                continue
            done.add(name)
            yield f"{branch}{typer.style(name, bold=True)} = {_source(variables[name])}"
            if resolved := _resolved(validation, name, variables[name]):
                yield f"{indent}{'│ ' if uses else '  '}{typer.style(resolved, dim=True)}"
            for k, used in enumerate(reversed(uses)):
                stack.append((used, indent + ("├── " if k else "└── "), indent + ("│   " if k else "    ")))


def _resolved(validation: Validation, name: str, node: Any) -> str:
    """What a variable's definition works out to: a distribution's figures, a vector's shape or a constant."""
    vertex = validation.graph[name]
    if vertex.axes:
        sizes = " and ".join(f"{axis} ({size:,})" for axis, size in zip(vertex.axes, vertex.shape, strict=False))
        return f"an array over {sizes}"
    if name in validation.inputs:
        return _described(validation.inputs[name])
    if vertex.shape:
        return f"a vector of {' by '.join(map(str, vertex.shape))}"
    return (
        "" if vertex.value is None or expression(node) == expression(vertex.value) else f"always {plain(vertex.value)}"
    )


def _described(found: Input) -> str:
    if not found.percentiles:
        return ""
    keys = [key for key in ("5", "50", "95") if key in found.percentiles] or list(found.percentiles)[:3]
    return ", ".join(f"{name} {text}" for name, text in input_figures(found, keys).items())


def _source(node: Any) -> str:
    text = " ".join(expression(node).split())
    unit = f"  [{node['unit']}]" if isinstance(node, dict) and node.get("unit") else ""
    return printable(text[:_LONGEST_DEFINITION] + "..." * (len(text) > _LONGEST_DEFINITION) + unit)
