"""Slow checks and quick ones keep out of each other's way."""

import asyncio
import time
from contextlib import closing
from functools import partial

import pytest

from quincunx.api.checker import QUICK_CPU_SECONDS, Checker
from quincunx.jobs.sandbox import Sandboxes
from quincunx.jobs.settings import ServiceLimits
from quincunx.schemas.errors import QuincunxError


def spin_until_exists(path):
    while not path.exists():
        pass
    return "slow"


def work_for_a_while(path):
    with path.open("a") as starts:
        starts.write("started")
    until = time.process_time() + 2 * QUICK_CPU_SECONDS
    while time.process_time() < until:
        pass


@pytest.fixture
def sandboxes():
    with closing(Sandboxes(memory_limit=2**29, keep=1, preload=[__name__])) as sandboxes:
        yield sandboxes


def test_a_check_that_proves_slow_goes_on_if_there_is_room(sandboxes, tmp_path):
    checker, starts = Checker(sandboxes, ServiceLimits(max_slow_checks=1)), tmp_path / "starts"

    async def twice():
        for _ in range(2):
            await checker.run("ann", 1, partial(work_for_a_while, starts), str)

    asyncio.run(twice())
    assert starts.read_text() == "started" * 2


def test_slow_checks_make_way_for_quick_ones_and_have_a_quota(sandboxes, tmp_path):
    checker, release = Checker(sandboxes, ServiceLimits(max_slow_checks=3, max_check_seconds=600)), tmp_path / "go"

    async def crowd():
        slow = [
            asyncio.ensure_future(checker.run("ann", 1, partial(spin_until_exists, release), str)) for _ in range(4)
        ]
        assert await checker.run("ann", 1, partial(str, "quick"), str) == "quick"
        [refused], waiting = await asyncio.wait(slow, return_when=asyncio.FIRST_COMPLETED)
        with pytest.raises(QuincunxError, match="max_slow_checks"):
            refused.result()
        release.touch()
        assert await asyncio.gather(*waiting) == ["slow"] * 3

    asyncio.run(crowd())
