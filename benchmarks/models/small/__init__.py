"""The models of a few variables, by name. Each exercises one part of the engine."""

from benchmarks.models.case import Model
from benchmarks.models.small import dependence, families, formulas, sequences

SMALL_MODELS: dict[str, Model] = {
    model.__name__.replace("_", "-"): model
    for module in (formulas, families, dependence, sequences)
    for model in module.MODELS
}
