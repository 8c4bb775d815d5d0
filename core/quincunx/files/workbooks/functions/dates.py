"""Dates, which are serial numbers. The calendar is plain arithmetic, so a date may be random.

Years are counted from March here, which puts the leap day last. In the 1900 system, day 60 is 29 February 1900, a day
that never was.
"""

from collections.abc import Callable

from quincunx.files.workbooks.functions.arithmetic import truncated
from quincunx.files.workbooks.functions.site import Site
from quincunx.files.workbooks.functions.table import function
from quincunx.files.workbooks.source.cells import Untranslatable
from quincunx.files.workbooks.symbolic.terms import ONE, ZERO, Term, apply, both, choose, literal
from quincunx.files.workbooks.symbolic.values import NUM, VALUE, Logical, Scalar, as_number, as_whole, require

_DAY_ZERO = 693_899
"""The days from 1 March of the year 0 to 30 December 1899, from which serial numbers above 60 count."""
_FROM_1904 = 1462
_LAST_SERIAL = 2_958_465
"""31 December 9999."""


def _quotient(a: Term, b: float) -> Term:
    return apply("floor", a / b)


def _days_before(year: Term) -> Term:
    return 365 * year + _quotient(year, 4) - _quotient(year, 100) + _quotient(year, 400)


def _first_of_month(site: Site, year: Term, month: Term) -> Term:
    """The serial number of a month's first day. The month may be any whole number."""
    months = year * 12 + month - 3
    days = _days_before(_quotient(months, 12)) + _quotient(153 * apply("mod", months, 12) + 2, 5) - _DAY_ZERO
    return days - _FROM_1904 if site.translation.book.dates_from_1904 else days - apply("lt", days, 61)


def _calendar(site: Site, serial: Term) -> tuple[Term, Term, Term]:
    """The year, the month and the day."""
    whole = apply("floor", serial)
    if site.translation.book.dates_from_1904:
        days = whole + (_DAY_ZERO + _FROM_1904)
    else:  # Day 0 is "0 January", and day 60 is one past 28 February.
        days = apply("max", whole, 1) + apply("lt", whole, 60) + _DAY_ZERO
    guess = _quotient(days + 2, 365.2425)  # The right year, or the one after it.
    year = guess - apply("lt", days, _days_before(guess))
    months = _quotient(5 * (days - _days_before(year)) + 2, 153)
    year, month = year + apply("ge", months, 10), apply("mod", months + 2, 12) + 1
    return year, month, whole - _first_of_month(site, year, month) + 1


def _valid(site: Site, serial: Term, value: Callable[[], Scalar]) -> Scalar:
    last = _LAST_SERIAL - _FROM_1904 * site.translation.book.dates_from_1904
    return require(both(apply("ge", serial, 0), apply("lt", serial, last + 1)), value)


def _part(k: int) -> Callable[[Site, Term], Scalar]:
    return lambda site, serial: _valid(site, serial, lambda: _calendar(site, serial)[k])


function("YEAR", "n")(_part(0))
function("MONTH", "n")(_part(1))
function("DAY", "n")(_part(2))
function("DAYS", "nn")(lambda end, start: apply("floor", end) - apply("floor", start))


@function("DATE", "nnn")
def _date(site: Site, year: Term, month: Term, day: Term) -> Scalar:
    year, month, day = (apply("floor", part) for part in (year, month, day))
    serial = _first_of_month(site, year + 1900 * apply("lt", year, 1900), month) + (day - 1)
    return require(both(apply("ge", year, 0), apply("le", year, 9999)), lambda: _valid(site, serial, lambda: serial))


def _months_later(to_end: bool) -> Callable[..., Scalar]:
    def build(site: Site, start: Scalar, months: Scalar) -> Scalar:
        if isinstance(start, Logical) or isinstance(months, Logical):
            return VALUE
        serial = as_number(start)
        year, month, day = _calendar(site, serial)
        month = month + truncated(as_number(months))
        last = _first_of_month(site, year, month + 1) - 1
        later = last if to_end else apply("min", _first_of_month(site, year, month) + day - 1, last)
        return _valid(site, serial, lambda: _valid(site, later, lambda: later))

    return build


function("EDATE", "vv")(_months_later(to_end=False))
function("EOMONTH", "vv")(_months_later(to_end=True))


@function("WEEKDAY", "nn")
def _weekday(site: Site, serial: Term, numbering: Term = ONE) -> Scalar:
    # For each numbering, the serial number of a day that starts its week, and that day's number.
    starts = {1: (1, 1), 2: (2, 1), 3: (2, 0)} | {11 + k: (2 + k, 1) for k in range(7)}
    if not (found := starts.get(as_whole(numbering, "WEEKDAY's second argument"))):
        return NUM
    days = apply("floor", serial) + _FROM_1904 * site.translation.book.dates_from_1904
    return _valid(site, serial, lambda: apply("mod", days - found[0], 7) + found[1])


@function("YEARFRAC", "nnn")
def _years_between(site: Site, a: Term, b: Term, basis: Term = ZERO) -> Scalar:
    start, end = (apply("floor", apply(op, a, b)) for op in ("min", "max"))
    method = as_whole(basis, "YEARFRAC's basis")
    if method == 1:
        raise Untranslatable("YEARFRAC is supported with the bases 0, 2, 3 and 4, and not with 1.")
    if method not in (0, 4):
        return (end - start) / {2: 360, 3: 365}[method] if method in (2, 3) else NUM
    (year, month, day), (last_year, last_month, last_day) = _calendar(site, start), _calendar(site, end)
    if method == 4:
        day, last_day = apply("min", day, 30), apply("min", last_day, 30)
    else:  # The US rule, under which the end of February can count as the 30th.
        ends = ((start, year), (end, last_year))
        february = [apply("eq", serial + 1, _first_of_month(site, of, literal(3))) for serial, of in ends]
        last_day = choose(both(*february), 30, choose(apply("ge", day, 30), apply("min", last_day, 30), last_day))
        day = choose(february[0], 30, apply("min", day, 30))
    return ((last_year - year) * 360 + (last_month - month) * 30 + last_day - day) / 360
