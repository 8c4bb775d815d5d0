"""Each fault is marked where it was typed."""

import pytest

from quincunx.jobs.admission import Submission, dry_run
from quincunx.jobs.forms import Body
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits
from quincunx.web.drafts import Draft, request_json
from quincunx.web.places import place_faults


@pytest.mark.parametrize(
    ("text", "line", "marked"),
    [
        ("model:\n  variables:\n    x: 1 + yy * 2", 3, "yy"),
        ("# 🎲\nmodel:\n  variables:\n    x: {expr: '1 + yy', unit: m}", 4, "yy"),
        ("model:\n  variables:\n    x: >\n      1 +\n      2 * yy\n", 5, "yy"),
        ('{\n\t"model": {"variables": {\n\t\t"x": "if(\\"a\\" == \\"b\\", 1, yy)"}}}', 3, "yy"),
        ("model:\n  variables: {x: 1}\nqueries:\n  a/b: P(yy > 1)", 4, "yy"),
        ("model:\n  variables: {x: 1}\noutputs: [x, yy]", 3, "yy"),
        ("model:\n  variables: {x: 1}\nsettings:\n  sample: 5", 4, "sample"),
        ("model:\n  variables: {x: 1}\nsettings:\n  samples: many", 4, "many"),
        ("model:\n  variables:\n    x: 1\n    x: 2", 4, "x"),
        ('{"model":\n {"variables": oops}}', 2, "oops"),
        ("", 0, ""),
    ],
)
def test_a_fault_is_marked_at_its_place(text, line, marked):
    limits = Limits()
    with pytest.raises(RequestError) as refusal:
        dry_run(Submission("simulation", Body(request_json(Draft(text, "", {}), limits))), limits)
    [fault] = place_faults(text, refusal.value.faults, limits)
    assert (fault.line, text[fault.start : fault.end]) == (line, marked)
