"""Runs a model's `objects` form in other libraries. Each gives the draws of the output."""

from collections.abc import Callable
from typing import Any

import numpy as np
import openturns as ot
import probabilit
import squigglepy as sq

Peer = Callable[[Callable[..., Any]], Any]

_SQUIGGLEPY = {
    "norm": lambda loc=0, scale=1: sq.norm(mean=loc, sd=scale),
    "lognorm": lambda s, scale: sq.lognorm(norm_mean=np.log(scale), norm_sd=s),
    "triang": lambda c, loc, scale: sq.triangular(loc, loc + c * scale, loc + scale),
    "beta": lambda a, b, loc=0, scale=1: sq.beta(a, b) * scale + loc,
    "uniform": lambda: sq.uniform(0, 1),
}
_OPENTURNS = {
    "norm": lambda loc=0, scale=1: ot.Normal(loc, scale),
    "lognorm": lambda s, scale: ot.LogNormal(np.log(scale), s),
    "triang": lambda c, loc, scale: ot.Triangular(loc, loc + c * scale, loc + scale),
    "beta": lambda a, b, loc=0, scale=1: ot.Beta(a, b, loc, loc + scale),
    "uniform": lambda: ot.Uniform(0, 1),
    "gamma": lambda a, scale: ot.Gamma(a, 1 / scale),
    "weibull_min": lambda c, scale: ot.WeibullMin(scale, c),
    "t": lambda df, scale: ot.Student(df, 0, scale),
}

# The last two raise KeyError for a family that their table lacks.
PEERS: dict[str, Callable[[Peer, int], np.ndarray]] = {
    "probabilit": lambda peer, n: peer(probabilit.Distribution).sample(n, random_state=1, method="sobol"),
    "squigglepy": lambda peer, n: peer(lambda name, **params: sq.sample(_SQUIGGLEPY[name](**params), n=n)),
    "OpenTURNS": lambda peer, n: peer(lambda name, **params: np.ravel(_OPENTURNS[name](**params).getSample(n))),
}
