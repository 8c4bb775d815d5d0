"""Work that is spread over threads gives what one thread gives."""

import threading

import pytest
from tests.modelling import run

from quincunx.engine.context import Context


def test_maps_can_nest_and_keep_their_order():
    context = Context(threads=4)
    found = context.map(lambda row: context.map(lambda column: (row, column), range(20)), range(20))
    assert found == [[(row, column) for column in range(20)] for row in range(20)]


def test_the_earliest_items_error_is_raised_even_if_it_comes_last():
    later_failed, started = threading.Event(), []

    def fail(item):
        started.append(item)
        if item == 0:
            assert later_failed.wait(60)
        later_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        Context(threads=2).map(fail, range(100))
    assert sorted(started) == [0, 1]


def test_drivers_and_the_tail_probe_do_not_depend_on_threads():
    variables = {"k": "normal(0, 1)", "y": "sum(repeat(2000, max(k + normal(0, 1) - 3 - i / 1000, 0)))"}
    one, two = (run(variables, samples=2048, threads=threads) for threads in (1, 2))
    assert one.outputs["y"].drivers
    assert one == two
