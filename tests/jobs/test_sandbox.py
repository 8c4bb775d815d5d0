"""Whatever a function does in its process, the caller gets a clear outcome and the next call works."""

import os
import signal
import time
from contextlib import closing

import pytest

from quincunx.jobs.sandbox import Sandboxes
from quincunx.processes.child import Bug, Died
from quincunx.schemas.errors import RunError


def echo(_, value):
    return value


def crash(_):
    os.kill(os.getpid(), signal.SIGKILL)


def divide_by_zero(_):
    return 1 / 0


def hoard(_):
    held = b"x" * 2**29
    time.sleep(600)
    return len(held)


def ask_too_much(_):
    return bytearray(2**60)


@pytest.fixture
def sandboxes():
    with closing(Sandboxes(memory_limit=2**29, keep=1, preload=[__name__])) as sandboxes:
        yield sandboxes


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (crash, Died, None),
        (divide_by_zero, Bug, "ZeroDivisionError"),
        (hoard, RunError, "max_memory_bytes"),
        (ask_too_much, RunError, "memory"),
    ],
)
def test_a_function_that_goes_wrong_harms_no_other(sandboxes, function, error, words):
    with sandboxes.borrow() as sandbox, pytest.raises(error, match=words):
        sandbox.call(function)
    with sandboxes.borrow() as sandbox:
        assert sandbox.call(echo, 5) == 5
