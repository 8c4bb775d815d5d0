"""The functions of the add-in @RISK: distributions with their properties, outputs and statistics.

The arguments and their order follow the vendor's function reference. A function that is not here is refused by name.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from itertools import accumulate

from quincunx.files.workbooks.functions.site import Site
from quincunx.files.workbooks.functions.table import Function, function
from quincunx.files.workbooks.source.cells import Untranslatable
from quincunx.files.workbooks.source.formulas import Call, Literal, Tree, subtrees
from quincunx.files.workbooks.symbolic.bounds import bounds
from quincunx.files.workbooks.symbolic.distributions import Correlation, Member, member
from quincunx.files.workbooks.symbolic.grids import Range, Value, as_grid
from quincunx.files.workbooks.symbolic.terms import (
    MARKED_NA,
    ONE,
    RANDOM,
    SCENARIO,
    STATISTIC,
    VARIES,
    ZERO,
    Term,
    apply,
    behind,
    both,
    defined,
    either,
    fixed,
    flags_of,
    is_na,
    total,
    vector,
)
from quincunx.files.workbooks.symbolic.values import Mixed, Scalar, Type, as_number, as_text, as_whole, select

_LABELS = {"RISKNAME", "RISKSTATIC", "RISKCATEGORY", "RISKUNITS", "RISKCOLLECT", "RISKSEED", "RISKISDATE"}
_LABELS |= {"RISKISDISCRETE", "RISKFIT", "RISKFITINFO", "RISKLIBRARY", "RISKCONVERGENCE", "RISKSIXSIGMA"}
"""Properties that do not change what is drawn."""
_PROPERTIES = _LABELS | {"RISKTRUNCATE", "RISKTRUNCATE2", "RISKTRUNCATEP", "RISKSHIFT", "RISKCORRMAT"}
_SYMMETRY = 1e-9

STATISTICS: set[str] = set()
"""The names of the functions whose first argument is a cell to summarise."""


class OtherSimulation(Untranslatable):
    """A statistic asks for a simulation other than the first. Its value is in that scenario's result."""


def _misplaced(*args: Tree) -> Value:
    raise Untranslatable("A property of @RISK, such as RiskTruncate, must be an argument of a distribution.")


function(" ".join(_PROPERTIES), "*l")(_misplaced)


def _split(args: Sequence[Tree]) -> tuple[list[Tree], dict[str, Sequence[Tree]]]:
    """A call's own arguments, and the arguments of each of its properties."""
    own: list[Tree] = []
    properties: dict[str, Sequence[Tree]] = {}
    for arg in args:
        if isinstance(arg, Call) and arg.name in _PROPERTIES:
            properties[arg.name] = arg.args
        elif isinstance(arg, Call) and arg.name in ("RISKLOCK", "RISKDEPC", "RISKINDEPC", "RISKCOPULA"):
            raise Untranslatable(f"{arg.written} is a function of @RISK that is not supported.")
        else:
            own.append(arg)
    while own and own[-1] == Literal(None):
        own.pop()
    return own, properties


def _limits(site: Site, args: Sequence[Tree]) -> dict[str, Term]:
    """The ends of a truncation. One that is left empty is open."""
    ends = zip(("lower", "upper"), map(site.scalar, args), strict=False)
    return {side: as_number(end) for side, end in ends if end is not None}


def _correlation(site: Site, args: Sequence[Tree]) -> Correlation:
    grid = as_grid(site.value(args[0])) if len(args) > 1 else None
    if not isinstance(grid, Range) or grid.shape[0] != grid.shape[1]:
        raise Untranslatable("RiskCorrmat needs a square range of cells and a position.")
    size, position = grid.shape[0], as_whole(as_number(site.scalar(args[1])), "A position in a correlation matrix")
    if not 1 <= position <= size:
        raise Untranslatable(f"RiskCorrmat's position is {position}, but its matrix has {size} rows.")
    # Only this input's row is read. Either half of the matrix may be blank, or hold zeros.
    row = []
    for k in range(size):
        halves = [grid.at(position - 1, k), grid.at(k, position - 1)]
        a, b = (fixed(value, "A correlation") if isinstance(value, Term) else 0.0 for value in halves)
        if a and b and abs(a - b) > _SYMMETRY:
            raise Untranslatable(
                f"RiskCorrmat's matrix is not symmetric: it has {a:g} and {b:g} for {position} and {k + 1}."
            )
        row.append(1.0 if k == position - 1 else a or b)
    instance = as_text(site.scalar(args[2])) if len(args) > 2 else ""
    return Correlation(grid.area, instance, position - 1, tuple(row))


def _drawn(site: Site, distribution: Member, properties: dict[str, Sequence[Tree]]) -> Term:
    """RiskTruncate applies before the shift, and RiskTruncate2 after it."""
    shift = total(as_number(site.scalar(tree)) for tree in properties.get("RISKSHIFT", ()))
    limits = _limits(site, properties.get("RISKTRUNCATE", ()))
    limits |= {side: end - shift for side, end in _limits(site, properties.get("RISKTRUNCATE2", ())).items()}
    limits |= {
        side: distribution.at("ppf", p) for side, p in _limits(site, properties.get("RISKTRUNCATEP", ())).items()
    }
    correlation = _correlation(site, properties["RISKCORRMAT"]) if "RISKCORRMAT" in properties else None
    return replace(distribution, parameters=distribution.parameters | limits).draw(correlation) + shift


def _distribution(name: str, kinds: str) -> Callable[[Callable[..., Member]], None]:
    """Enter a distribution in the table of functions. What is decorated takes its arguments, without properties."""

    def enter(build: Callable[..., Member]) -> None:
        @function(name, "*l", random=True)
        def with_properties(site: Site, *args: Tree) -> Value:
            own, properties = _split(args)

            @wraps(build)  # So that it takes the same arguments.
            def draw(*values: object) -> Term:
                return _drawn(site, build(*values), properties)

            return site.call(Function(name, kinds, draw), own)

    return enter


def _numbers(values: Value) -> list[Term]:
    grid = as_grid(values)
    return [as_number(value) for value in grid.elements() if value is not None]


def _points(xs: Value, ys: Value) -> tuple[list[Scalar], list[Term]]:
    """Two lists of one length, without the places that are blank in both."""
    a, b = (grid.elements(grid.shape) for grid in map(as_grid, (xs, ys)))
    if len(a) != len(b):
        raise Untranslatable(f"Its lists have {len(a)} and {len(b)} values, but must be equally long.")
    kept = [(ZERO if x is None else x, as_number(y)) for x, y in zip(a, b, strict=True) if (x, y) != (None, None)]
    return [x for x, _ in kept], [y for _, y in kept]


def _three_points(family: str) -> Callable[..., Member]:
    return lambda low, mode, high: member(family, min=low, mode=mode, max=high)


_distribution("RiskNormal", "nn")(lambda mean, std: member("normal", mean=mean, std=std))
_distribution("RiskUniform", "nn")(lambda low, high: member("uniform", min=low, max=high))
_distribution("RiskTriang", "nnn")(_three_points("triangular"))
_distribution("RiskPert", "nnn")(_three_points("pert"))
_distribution("RiskLognorm", "nn")(lambda mean, std: member("lognormal", mean=mean, std=std))
_distribution("RiskLognorm2", "nn")(lambda mu, sigma: member("lognormal", mu=mu, sigma=sigma))
_distribution("RiskGamma", "nn")(lambda shape, scale: member("gamma", a=shape, scale=scale))
_distribution("RiskErlang", "nn")(lambda shape, scale: member("gamma", a=shape, scale=scale))
_distribution("RiskWeibull", "nn")(lambda shape, scale: member("weibull_min", c=shape, scale=scale))
_distribution("RiskExpon", "n")(lambda mean: member("expon", scale=mean))
_distribution("RiskBeta", "nn")(lambda a, b: member("beta", a=a, b=b))
_distribution("RiskBetaGeneral", "nnnn")(lambda a, b, low, high: member("beta", a=a, b=b, loc=low, scale=high - low))
_distribution("RiskChiSq", "n")(lambda df: member("chi2", df=df))
_distribution("RiskStudent", "n")(lambda df: member("t", df=df))
_distribution("RiskExtValue", "nn")(lambda loc, scale: member("gumbel_r", loc=loc, scale=scale))
_distribution("RiskExtValueMin", "nn")(lambda loc, scale: member("gumbel_l", loc=loc, scale=scale))
_distribution("RiskBernoulli", "n")(lambda p: member("bernoulli", p=p))
_distribution("RiskBinomial", "nn")(lambda n, p: member("binom", n=n, p=p))
_distribution("RiskPoisson", "n")(lambda mean: member("poisson", mu=mean))
_distribution("RiskIntUniform", "nn")(lambda low, high: member("randint", low=low, high=high + 1))
_distribution("RiskDUniform", "a")(lambda values: member("categorical", values=vector(_numbers(values))))


@_distribution("RiskDiscrete", "aa")
def _discrete(values: Value, weights: Value) -> Member:
    xs, shares = _points(values, weights)
    return member("categorical", values=vector(map(as_number, xs)), weights=vector(shares))


def _cumulative(descending: bool, low: Term, high: Term, values: Value, probabilities: Value) -> Member:
    xs, ps = _points(values, probabilities)
    points = [(as_number(x), 1 - p if descending else p) for x, p in zip(xs, ps, strict=True)]
    # An end may be listed among the points too.
    points = [(x, p) for x, p in points if (x.value, p.value) not in ((low.value, 0), (high.value, 1))]
    return _piecewise([low, *(x for x, _ in points), high], [ZERO, *(p for _, p in points), ONE])


def _piecewise(xs: list[Term], ps: list[Term]) -> Member:
    if flags_of([*xs, *ps]) & RANDOM:
        raise Untranslatable("The points of a cumulative distribution or a histogram must not be random.")
    return member("cumulative", values=vector(xs), probabilities=vector(ps))


_distribution("RiskCumul", "nnaa")(partial(_cumulative, False))
_distribution("RiskCumulD", "nnaa")(partial(_cumulative, True))


@_distribution("RiskHistogrm", "nna")
def _histogram(low: Term, high: Term, weights: Value) -> Member:
    sums = list(accumulate(_numbers(weights)))
    edges = [low + (high - low) * (k / len(sums)) for k in range(len(sums))]
    return _piecewise([*edges, high], [ZERO, *(part / sums[-1] for part in sums[:-1]), ONE])


def _triangles(corners: Sequence[tuple[Term, Term, Term]], weights: Sequence[Term]) -> Member:
    triangles = (_three_points("triangular")(*three).draw() for three in corners)
    return member("mixture", components=vector(triangles), weights=vector(weights))


@_distribution("RiskGeneral", "nnaa")
def _general(low: Term, high: Term, values: Value, heights: Value) -> Member:
    """A density of straight lines is a mixture of triangles, each of which peaks at one point."""
    inner, ys = _points(values, heights)
    xs = [low, *map(as_number, inner), high]
    corners = [(xs[k], xs[k + 1], xs[k + 2]) for k in range(len(ys))]
    return _triangles(corners, [y * (right - left) for y, (left, _, right) in zip(ys, corners, strict=True)])


@_distribution("RiskDoubleTriang", "nnnn")
def _double_triangle(low: Term, mode: Term, high: Term, p: Term) -> Member:
    return _triangles([(low, mode, mode), (mode, mode, high)], [p, 1 - p])


def _percentile_key(probability: float) -> str:
    return f"p{100 * probability:.10f}".rstrip("0").rstrip(".")


@_distribution("RiskTrigen", "nnnnn")
def _triangle_by_percentiles(low: Term, mode: Term, high: Term, below: Term, above: Term) -> Member:
    """The percentiles are from 0 to 100."""
    return _by_figures("triangular", False, below / 100, low, "m. likely", mode, above / 100, high)


_FIGURES = {"mu": "mean", "sigma": "std", "min": "min", "max": "max", "m.likely": "mode"}
_FIGURE_SETS = {
    "normal": lambda names: names <= {"mean", "std"},
    "uniform": lambda names: names in (set(), {"min", "max"}),
    "triangular": lambda names: names in (set(), {"mode"}, {"min", "mode", "max"}),
    "pert": lambda names: names in ({"mode"}, {"min", "mode", "max"}),
}
"""For each family, whether the language takes these figures, with percentiles for the rest."""


def _by_figures(family: str, descending: bool, *args: Scalar) -> Member:
    """The arguments come in pairs: a parameter's name or a probability, and then its value."""
    given = {}
    for kind, value in zip(args[::2], args[1::2], strict=True):
        if isinstance(kind, str):
            key = _FIGURES.get(kind.casefold().replace(" ", ""), kind)
        else:
            p = fixed(as_number(kind), "A percentile's probability")
            p = 1 - p if descending else p
            key = {0: "min", 1: "max"}.get(p) or _percentile_key(p)  # type: ignore[call-overload]
        given[key] = as_number(value)
    names = {key for key in given if not key[1:2].isdigit()}
    if len(given) != len(args) // 2 or not _FIGURE_SETS[family](names):
        raise Untranslatable(
            f"A {family} distribution cannot be given by {', '.join(given)}. Give other figures with input=."
        )
    if family in ("triangular", "pert") and len(names) < 3 and flags_of(given.values()) & RANDOM:
        raise Untranslatable("Its percentiles must not be random.")
    return Member("triang" if family == "triangular" and not names else family, given)


def _alternates(family: str, descending: bool) -> Callable[..., Member]:
    if family in ("normal", "uniform"):
        return lambda a, x, b, y: _by_figures(family, descending, a, x, b, y)
    return lambda a, x, b, y, c, z: _by_figures(family, descending, a, x, b, y, c, z)


for _name, _family in {"Normal": "normal", "Uniform": "uniform", "Triang": "triangular", "Pert": "pert"}.items():
    for _suffix in ("Alt", "AltD"):
        _kinds = "vn" * (2 if _family in ("normal", "uniform") else 3)
        _distribution(f"Risk{_name}{_suffix}", _kinds)(_alternates(_family, _suffix == "AltD"))


def _own_parts(term: Term) -> Sequence[Term]:
    """The random arguments that are in the same formula."""
    return [arg for arg in term.args if arg.op != "cell" and arg.flags & RANDOM]


def _severity(site: Site, tree: Tree) -> Term:
    """A reference to a cell that holds a distribution stands for a fresh copy of that cell's formula."""
    value = site.value(tree)
    if isinstance(value, Range) and value.shape == (1, 1):
        formula = site.translation.formula(value.area.first)
        calls = [part.name for part in subtrees(formula.tree) if isinstance(part, Call)] if formula else []
        if formula and any(name.startswith("RISK") and name != "RISKOUTPUT" for name in calls):
            value.at(0, 0)  # So that it is checked, and any fault in it is reported there.
            return as_number(Site(site.translation, value.area.first).scalar(formula.tree))
    return as_number(site.single(value))


@function("RiskCompound", "ll*l", random=True)
def _compound(site: Site, *args: Tree) -> Term:
    own, properties = _split(args)
    if not 2 <= len(own) <= 4 or properties.keys() - _LABELS - {"RISKSHIFT"}:
        raise Untranslatable(
            "RiskCompound takes a frequency, a severity, a deductible and a limit, and is not truncated."
        )
    count, severity = apply("floor", as_number(site.scalar(own[0]))), _severity(site, own[1])
    deductible, limit = (site.scalar(tree) for tree in [*own[2:], Literal(None), Literal(None)][:2])
    if deductible is not None:
        severity = apply("max", severity - as_number(deductible), 0)
    if limit is not None:
        severity = apply("min", severity, as_number(limit))
    shift = total(as_number(site.scalar(tree)) for tree in properties.get("RISKSHIFT", ()))
    parts = behind([severity], _own_parts) if severity.op != "cell" else []
    if not any(part.op == "draw" for part in parts):
        return count * severity + shift
    if any(part.op == "draw" and part.data.correlation for part in parts):
        raise Untranslatable("The severity of a RiskCompound cannot be correlated.")
    # Each term draws afresh, so a draw cannot have a variable of its own, which a second use would need.
    uses = Counter(arg for part in parts for arg in _own_parts(part))
    if any(times > 1 and any(p.op == "draw" for p in behind([arg], _own_parts)) for arg, times in uses.items()):
        raise Untranslatable(
            "The severity of its RiskCompound is too involved. Use a distribution with plain arithmetic."
        )
    return Term("sum_of", (count, severity), None, count.flags | severity.flags) + shift


function("RiskOutput", "*l")(lambda *labels: ZERO)
function("RiskMakeInput", "l*l")(lambda site, formula, *properties: site.value(formula))


@function("RiskSimtable", "a*l", random=True)
def _by_simulation(site: Site, values: Value, *properties: Tree) -> Scalar:
    options = [value for value in as_grid(values).elements() if value is not None]
    if not options:
        raise Untranslatable("RiskSimtable has no values.")
    return select(site.translation.simulation(len(options)) - 1, options)


def statistic(name: str, *args: Term, given: Term = ONE) -> Term:
    """A query of the language, over the trials in which `given` holds."""
    conditional = given is not ONE
    flags = STATISTIC | flags_of(args) & SCENARIO
    return Term("statistic", (*args, given) if conditional else args, None, flags, (name, conditional))


def present(value: Scalar, as_risk: bool) -> tuple[Term, Term]:
    """A value's number, and the condition for the trials in which it counts.

    Trials with text or NA() are left out. Other errors are faults, which fail the simulation. But @RISK leaves out
    trials with any error, and its users rely on that for the logarithm of a result that can be 0.
    """
    if isinstance(value, Mixed) and any(isinstance(case, str) for case in value.cases):
        numeric = either(*(value.holds(case) for case in value.cases if isinstance(case, Type)))
        return value.number, both(defined(value.kind), numeric, defined(value.number))
    number = as_number(value)
    missing = is_na(number) if number.flags & MARKED_NA else ZERO
    is_partial = missing.flags & VARIES or missing.value or (as_risk and _may_take_log_of_zero(number))
    return number, defined(number) if is_partial else ONE


def _may_take_log_of_zero(number: Term) -> bool:
    """Whether a cell's own formula is the logarithm of another cell that can be 0 or less."""
    inner = number.args[0] if number.op == "cell" else number
    return inner.op in ("log", "log10") and inner.args[0].op == "cell" and bounds(inner.args[0])[0] <= 0


def _statistic(names: str, parameters: int) -> Callable[[Callable[..., Term]], None]:
    """What is decorated takes a function that makes queries, the cell's value, and its other parameters."""

    def enter(build: Callable[..., Term]) -> None:
        STATISTICS.update(names.upper().split())

        @function(names, "l*l")
        def summary(site: Site, *args: Tree) -> Term:
            own, properties = _split(args)
            if not 1 <= len(own) - parameters <= 2 or properties.keys() - _LABELS - {"RISKTRUNCATE"}:
                raise Untranslatable("This statistic of @RISK has other arguments than those that are supported.")
            subject, *numbers = map(site.scalar, own)
            if isinstance(subject, str):
                subject = site.translation.output_named(subject)
            if len(numbers) > parameters and as_whole(as_number(numbers.pop()), "A simulation's number") > 1:
                raise OtherSimulation("It asks for a later simulation, whose statistics are under `scenarios`.")
            x, given = present(subject, as_risk=True)
            for side, end in _limits(site, properties.get("RISKTRUNCATE", ())).items():
                given = both(given, apply("ge" if side == "lower" else "le", x, end))
            return build(partial(statistic, given=given), x, *map(as_number, numbers))

    return enter


def _quantile(query: Callable[..., Term], x: Term, p: Term) -> Term:
    if p.flags & (RANDOM | STATISTIC) or not 0 <= (p.value or 0) <= 1:
        raise Untranslatable("A percentile's probability must be a fixed number from 0 to 1.")
    return query("quantile", x, p)


_statistic("RiskMean", 0)(lambda query, x: query("E", x))
_statistic("RiskStdDev", 0)(lambda query, x: query("std", x))
_statistic("RiskVariance", 0)(lambda query, x: query("variance", x))
_statistic("RiskMin", 0)(lambda query, x: query("quantile", x, ZERO))
_statistic("RiskMax", 0)(lambda query, x: query("quantile", x, ONE))
_statistic("RiskRange", 0)(lambda query, x: query("quantile", x, ONE) - query("quantile", x, ZERO))
_statistic("RiskPercentile RiskPtoX", 1)(_quantile)
_statistic("RiskPercentileD RiskQtoX", 1)(lambda query, x, p: _quantile(query, x, 1 - p))
_statistic("RiskTarget RiskXtoP", 1)(lambda query, x, target: query("P", apply("le", x, target)))
_statistic("RiskTargetD RiskXtoQ", 1)(lambda query, x, target: query("P", apply("gt", x, target)))
