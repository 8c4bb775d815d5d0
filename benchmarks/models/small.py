"""The benchmark's models: each as a request, and as the NumPy that a competent analyst would write.

A model takes `k`, a number near 1 that moves its parameters, shapes included, so that no cache helps.
The NumPy twin takes a generator and the number of trials, and returns the outputs to summarise. A weighted
output has two rows: values and weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

Twin = Callable[[np.random.Generator, int], list[np.ndarray]]
Z95 = 1.6448536269514722


class Case(NamedTuple):
    request: dict[str, Any]
    twin: Twin
    peer: Callable[[Callable[..., Any]], Any] | None = None
    """The model for a library whose distributions are objects. Takes a maker of scipy families."""


MODELS: dict[str, Callable[[float], Case]] = {}


def model(function: Callable[[float], Case]) -> Callable[[float], Case]:
    MODELS[function.__name__.replace("_", "-")] = function
    return function


def ask(
    variables: dict[str, Any], sampler: str = "sobol", queries: Any = None, outputs: Any = None, **rest: Any
) -> Any:
    request = {"model": {"variables": variables, **rest}, "queries": queries or {}, "settings": {"sampler": sampler}}
    return request | ({"outputs": outputs} if outputs else {})


def pert(low: float, mode: float, high: float) -> dict[str, float]:
    c = (mode - low) / (high - low)
    return {"a": 1 + 4 * c, "b": 5 - 4 * c, "loc": low, "scale": high - low}


def draw_pert(rng: np.random.Generator, n: int, *points: float) -> np.ndarray:
    p = pert(*points)
    return p["loc"] + p["scale"] * rng.beta(p["a"], p["b"], n)


def logs(mean: float, std: float) -> tuple[float, float]:
    variance = np.log1p((std / mean) ** 2)
    return np.log(mean) - variance / 2, np.sqrt(variance)


@model
def braking(k: float) -> Case:
    def distance(velocity: Any, mu: Any) -> Any:
        return (velocity / 3.6) ** 2 / (2 * 9.81 * mu)

    variables = {"v": f"triangular(95, {100 * k}, 105)", "mu": f"normal({0.7 * k}, 0.03)"}
    return Case(
        ask({**variables, "distance": "(v / 3.6)^2 / (2 * mu * 9.81)"}),
        lambda rng, n: [distance(rng.triangular(95, 100 * k, 105, n), rng.normal(0.7 * k, 0.03, n))],
        lambda d: distance(d("triang", c=10 * k - 9.5, loc=95, scale=10), d("norm", loc=0.7 * k, scale=0.03)),
    )


@model
def lease(k: float) -> Case:
    ranges = {"maintenance": (10, 20 * k), "labor": (-2, 8), "materials": (3, 9), "units": (15000, 35000)}
    normals = [((low + high) / 2, (high - low) / 2 / Z95) for low, high in ranges.values()]

    def savings(a: Any, b: Any, c: Any, units: Any) -> Any:
        return (a + b + c) * units

    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        saved = savings(*(rng.normal(*params, n) for params in normals))
        (saved < 400_000).mean()
        return [saved]

    variables = {name: f"normal(p5={low}, p95={high})" for name, (low, high) in ranges.items()}
    variables["savings"] = "(maintenance + labor + materials) * units"
    return Case(
        ask(variables, queries={"loss": "P(savings < 400000)"}),
        twin,
        lambda d: savings(*(d("norm", loc=mean, scale=std) for mean, std in normals)),
    )


@model
def savings(k: float) -> Case:
    mu, sigma = logs(1.07 * k, 0.05)

    def saved(growth: Callable[[], Any]) -> Any:
        balance = 0
        for _ in range(10):
            balance = balance * growth() + 1200
        return balance

    years = {f"year{t}": f"year{t - 1} * lognormal(mean={1.07 * k}, std=0.05) + 1200" for t in range(1, 11)}
    return Case(
        ask({"year0": 0, **years}),
        lambda rng, n: [saved(lambda: rng.lognormal(mu, sigma, n))],
        lambda d: saved(lambda: d("lognorm", s=sigma, scale=np.exp(mu))),
    )


@model
def birds(k: float) -> Case:
    variables = {"eggs": f"poisson({2 * k})", "survival": f"beta(a={2 * k}, b=2, loc=0.1, scale=0.2)"}

    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        adults = rng.binomial(rng.poisson(2 * k, n), 0.1 + 0.2 * rng.beta(2 * k, 2, n))
        (adults == 0).mean(), adults.var()
        return [adults]

    return Case(
        ask(
            {**variables, "adults": "binom(eggs, survival)"},
            queries={"none": "P(adults == 0)", "var": "variance(adults)"},
        ),
        twin,
        lambda d: d("binom", n=d("poisson", mu=2 * k), p=d("beta", a=2 * k, b=2, loc=0.1, scale=0.2)),
    )


@model
def ten_tasks(k: float) -> Case:
    tasks = {f"task{t}": (1 + t, (3 + 1.3 * t) * k, 12 + t) for t in range(10)}
    return Case(
        ask({**{name: f"pert{points}" for name, points in tasks.items()}, "total": " + ".join(tasks)}),
        lambda rng, n: [sum(draw_pert(rng, n, *points) for points in tasks.values())],
        lambda d: sum(d("beta", **pert(*points)) for points in tasks.values()),
    )


@model
def operational_loss(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        parts = []
        for counts in np.array_split(rng.poisson(100 * k, n), n // 4096 + 1):
            parts.append(np.add.reduceat(rng.lognormal(0, 2 * k, counts.sum()), np.cumsum(counts) - counts))
        return [np.concatenate(parts)]

    return Case(ask({"loss": f"sum_of(poisson({100 * k}), lognorm(s={2 * k}))"}), twin)


@model
def asian_option(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        price, total = np.full(n, 100.0), np.zeros(n)
        for _ in range(12):
            price *= rng.lognormal((0.05 - 0.125) / 12, 0.5 * k / 12**0.5, n)
            total += price
        return [np.exp(-0.05) * np.maximum(total / 12 - 100, 0)]

    path = f"iterate(12, 100, prev * exp((0.05 - 0.125) / 12 + {0.5 * k} * normal(0, sqrt(1 / 12))))"
    return Case(ask({"path": path, "payoff": "exp(-0.05) * max(avg(path) - 100, 0)"}), twin)


@model
def truncated(k: float) -> Case:
    def cut(rng: np.random.Generator, n: int, low: float, high: float) -> np.ndarray:
        return special.ndtri(rng.uniform(special.ndtr(low), special.ndtr(high), n))

    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        area, depth = 50 + 20 * cut(rng, n, -2 * k, 3), np.exp(2 + 0.5 * cut(rng, n, -np.inf, 2 * k))
        return [area * depth * (0.2 + 0.1 * cut(rng, n, -2, k))]

    variables = {
        "area": f"normal(50, 20, lower={50 - 40 * k}, upper=110)",
        "depth": f"lognormal(mu=2, sigma=0.5, upper={np.exp(2 + k)})",
        "porosity": f"normal(0.2, 0.1, lower=0, upper={0.2 + 0.1 * k})",
    }
    return Case(ask({**variables, "volume": "area * depth * porosity"}), twin)


@model
def wind_farm(k: float) -> Case:
    def energy(speed: Any, density: Any, uptime: Any) -> Any:
        return density * speed**3 * uptime

    variables = {"speed": f"weibull_min(c={2 * k}, scale=8)", "density": f"gamma(a={90 * k}, scale=0.0135)"}
    variables |= {"uptime": f"beta(a={40 * k}, b=2)", "energy": "density * speed^3 * uptime"}
    return Case(
        ask(variables, "halton"),
        lambda rng, n: [energy(8 * rng.weibull(2 * k, n), rng.gamma(90 * k, 0.0135, n), rng.beta(40 * k, 2, n))],
        lambda d: energy(
            d("weibull_min", c=2 * k, scale=8), d("gamma", a=90 * k, scale=0.0135), d("beta", a=40 * k, b=2)
        ),
    )


@model
def fat_tailed_portfolio(k: float) -> Case:
    dfs = [(5 + j) * k for j in range(5)]
    return Case(
        ask({"loss": " + ".join(f"t(df={df}, scale=0.02)" for df in dfs)}, "lhs", {"shortfall": "cvar(loss, 0.975)"}),
        lambda rng, n: [sum(0.02 * rng.standard_t(df, n) for df in dfs)],
        lambda d: sum(d("t", df=df, scale=0.02) for df in dfs),
    )


@model
def spare_parts(k: float) -> Case:
    return Case(
        ask({"demand": f"nbinom(n={6 * k}, p=0.2) + poisson({9 * k}) + binom(40, {0.1 * k})"}, "random"),
        lambda rng, n: [rng.negative_binomial(6 * k, 0.2, n) + rng.poisson(9 * k, n) + rng.binomial(40, 0.1 * k, n)],
        lambda d: d("nbinom", n=6 * k, p=0.2) + d("poisson", mu=9 * k) + d("binom", n=40, p=0.1 * k),
    )


@model
def regimes(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        which = rng.choice(3, n, p=[0.7, 0.2, 0.1])
        return [rng.normal(np.array([k, -2, 5])[which], np.array([1, 3, 0.5])[which]) * rng.uniform(0.9, 1.1, n)]

    parts = f"[normal({k}, 1), normal(-2, 3), normal(5, 0.5)]"
    return Case(ask({"y": f"mixture({parts}, weights=[0.7, 0.2, 0.1]) * uniform(0.9, 1.1)"}), twin)


@model
def hierarchy(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        return [rng.poisson(rng.gamma(rng.uniform(2, 6 * k, n), rng.lognormal(0, 0.3, n)))]

    return Case(ask({"cases": f"poisson(gamma(a=uniform(2, {6 * k}), scale=lognorm(s=0.3)))"}), twin)


@model
def uncertain_estimates(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        mode = rng.uniform(2, 4 * k, n)
        return [draw_pert(rng, n, 1, mode, 9) + rng.triangular(0, mode, 8)]

    return Case(ask({"mode": f"uniform(2, {4 * k})", "y": "pert(1, mode, 9) + triangular(0, mode, 8)"}, "lhs"), twin)


@model
def random_bounds(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        mean = rng.normal(k, 0.5, n)
        return [mean + special.ndtri(rng.uniform(special.ndtr(-mean), special.ndtr(3 - mean)))]

    return Case(ask({"y": f"normal(normal({k}, 0.5), 1, lower=0, upper=3)"}), twin)


@model
def thousand_inputs(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        total = np.zeros(n)
        for j in range(500):
            total += rng.triangular(j, j + 2 * k, j + 7, n)
            total += rng.normal(j * k, 2, n)
        return [total]

    items = {f"a{j}": f"triangular({j}, {j + 2 * k}, {j + 7})" for j in range(500)}
    items |= {f"b{j}": f"normal({j * k}, 2)" for j in range(500)}
    return Case(ask({**items, "total": " + ".join(items)}), twin)


@model
def deep_expression(k: float) -> Case:
    def nested(x: Any, y: Any) -> Any:
        value = x
        for j in range(100):
            value = (value * y + j / 100) / (1 + x * x)
        return value

    text = "x"
    for j in range(100):
        text = f"(({text}) * y + {j / 100}) / (1 + x * x)"
    return Case(
        ask({"x": f"normal({k}, 0.2)", "y": "uniform(0, 1)", "value": text}),
        lambda rng, n: [nested(rng.normal(k, 0.2, n), rng.random(n))],
        lambda d: nested(d("norm", loc=k, scale=0.2), d("uniform")),
    )


@model
def queue(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        wait = np.zeros(n)
        for _ in range(50):
            wait = np.maximum(wait + rng.gamma(2 * k, 0.4, n) - rng.exponential(1, n), 0)
        return [wait]

    return Case(
        ask({"wait": f"iterate(50, 0, max(prev + gamma(a={2 * k}, scale=0.4) - expon(), 0))[-1]"}, "random"), twin
    )


@model
def small_claims(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        owners = np.repeat(np.arange(n), rng.poisson(3 * k, n))
        return [np.bincount(owners, np.minimum(rng.gamma(1.5 * k, 100, owners.size), 500), n)]

    return Case(ask({"paid": f"sum_of(poisson({3 * k}), min(gamma(a={1.5 * k}, scale=100), 500))"}), twin)


@model
def correlated_costs(k: float) -> Case:
    matrix = np.full((8, 8), 0.5 * k) + np.eye(8) * (1 - 0.5 * k)
    names = [f"c{j}" for j in range(8)]

    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        scores = np.linalg.cholesky(matrix) @ rng.standard_normal((8, n))
        return [np.exp(0.3 * k * scores[:4]).sum(axis=0) + special.ndtr(scores[4:]).sum(axis=0)]

    variables = {name: f"lognorm(s={0.3 * k})" if j < 4 else "uniform(0, 1)" for j, name in enumerate(names)}
    group = {"variables": names, "matrix": matrix.round(12).tolist()}
    return Case(ask({**variables, "total": " + ".join(names)}, correlations=[group]), twin)


@model
def screening(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        strength, load = rng.lognormal(2, 0.15 * k, n), rng.gumbel(4, 0.7, n)
        kept = strength + rng.normal(0, 0.3, n) > 6.5
        return [(strength - load)[kept]]

    variables = {"strength": f"lognormal(mu=2, sigma={0.15 * k})", "margin": "strength - gumbel_r(loc=4, scale=0.7)"}
    return Case(ask(variables, given=["strength + normal(0, 0.3) > 6.5"]), twin)


@model
def measurement(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        rate = rng.gamma(4 * k, 1, n)
        weights = np.exp(-0.5 * (5 - rate) ** 2 - 0.125 * (4 - rate) ** 2)
        return [np.stack([rate, weights])]

    return Case(
        ask({"rate": f"gamma(a={4 * k})"}, given=["rate + normal(0, 1) == 5", "rate + normal(0, 2) == 4"]), twin
    )


@model
def forty_outputs(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        path = [np.full(n, 100.0)]
        for _ in range(40):
            path.append(path[-1] * rng.normal(1.01 * k, 0.03, n))
        return path[1:]

    return Case(ask({"path": f"iterate(40, 100, prev * normal({1.01 * k}, 0.03))"}, "halton"), twin)


@model
def rate_of_return(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        flows, discount = [-100, *(rng.normal(25 * k, 4, n) for _ in range(6))], np.ones(n)
        for _ in range(6):  # Newton's method.
            value, slope = 0.0, 0.0
            for flow in reversed(flows):
                value, slope = value * discount + flow, slope * discount + value
            discount -= value / slope
        return [1 / discount - 1]

    return Case(ask({"rate": f"irr([-100, {', '.join([f'normal({25 * k}, 4)'] * 6)}])"}), twin)


@model
def pipe_flow(k: float) -> Case:
    def twin(rng: np.random.Generator, n: int) -> list[np.ndarray]:
        rough, slow, x = rng.uniform(1e-4, 1e-3 * k, n) / 3.7, 2.51 / rng.lognormal(11, 0.4, n), np.full(n, 7.0)
        for _ in range(15):  # The Colebrook equation, by fixed-point iteration.
            x = -2 * np.log10(rough + slow * x)
        return [1 / x**2]

    variables = {"rough": f"uniform(1e-4, {1e-3 * k})", "reynolds": "lognormal(mu=11, sigma=0.4)"}
    root = "solve(x, x + 2 * log10(rough / 3.7 + 2.51 / reynolds * x), 1, 20)"
    return Case(ask({**variables, "friction": f"1 / {root}^2"}), twin)


def summarise(outputs: list[np.ndarray]) -> float:
    """What hand-written code must add to match a result. Returns the last output's mean."""
    levels = [1, 5, 10, 25, 50, 75, 90, 95, 99]
    for values in outputs:
        if values.ndim == 1:
            mean = values.mean()
            values.std(), np.percentile(values, levels), np.histogram(values, 50)
        else:
            values, weights = values
            mean = np.average(values, weights=weights)
            np.average((values - mean) ** 2, weights=weights), np.histogram(values, 50, weights=weights)
            np.percentile(values, levels, weights=weights, method="inverted_cdf")
    return float(mean)
