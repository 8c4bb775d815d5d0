"""What to suggest for an unknown function. A hint must be near in meaning, or absent."""

from collections.abc import Iterable

from quincunx.distributions.families import FAMILIES
from quincunx.language.builtins.forms import FORMS
from quincunx.language.builtins.functions import FUNCTIONS
from quincunx.language.queries.statistics import STATISTICS
from quincunx.schemas.errors import suggestion

_OTHER_NAMES = {
    **{"mean": "avg", "average": "avg", "ln": "log", "where": "if", "power": "pow", "product": "prod"},
    **{"maximum": "max", "minimum": "min", "length": "len", "count": "len", "append": "concat", "sd": "stdev"},
    **{"lag": "previous", "prev": "previous", "shift": "previous", "ceiling": "ceil", "concatenate": "concat"},
    **{"gaussian": "normal", "exponential": "expon", "weibull": "weibull_min", "gumbel": "gumbel_r"},
    **{"student": "t", "student_t": "t", "binomial": "binom", "triangle": "triangular", "geometric": "geom"},
    **{"discrete": "categorical", "choice": "categorical", "negative_binomial": "nbinom", "rand": "uniform"},
}
"""What people call things, where no near spelling would lead to them."""
_UNLIKE_EXCEL = {
    "ROUND": " Unlike Excel's ROUND, it takes halves to the even neighbour.",
    "NPV": " Unlike Excel's NPV, it does not discount the first flow: write npv(rate, [0, a, b]).",
}


def function_hint(name: str, own: Iterable[str]) -> str:
    """`own` are the model's functions."""
    if name in STATISTICS:
        return " It is a statistic of the whole run, which only a query can use."
    near = suggestion(_OTHER_NAMES.get(name.lower(), name), [*own, *FORMS, *FUNCTIONS, *FAMILIES])
    return near + _UNLIKE_EXCEL.get(name.upper(), "")
