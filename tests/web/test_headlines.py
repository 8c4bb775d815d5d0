"""The first answer of a job, as the list of jobs shows it."""

import json

import pytest
from tests.analysis.test_constraints import DESIGN
from tests.report.jobs import finished, model

from quincunx.web.headlines import headline


@pytest.mark.parametrize(("most", "words"), [(200, "To minimize E(cost)"), (60, "No feasible way to minimize E(cost)")])
def test_an_optimums_headline_says_whether_it_is_feasible(most, words):
    optimize = {"minimize": "E(cost)", "over": {"capacity": [50, most]}, "subject_to": ["P(load > capacity) <= 0.2"]}
    job = finished(model(DESIGN, outputs=["cost"], optimize=optimize))
    question, answer = headline("simulation", json.dumps(job["request"]), json.dumps(job["result"]))
    assert question.startswith(words)
    assert answer.startswith("capacity = ")
