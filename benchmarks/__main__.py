"""Times Quincunx on a warm default server, beside its peers, and prints Markdown tables.

python -m benchmarks [TABLE ...] [--model TEXT]
"""

import argparse
import warnings

from benchmarks.tables import against_twins, batches, features, overheads, simulations, workbooks
from benchmarks.timing import Interfaces
from tests.harness import Stack, lease

TABLES = {
    make.__name__: make
    for make in (
        *(simulations.models, simulations.libraries, simulations.accuracy, features.interfaces, features.errors),
        *(features.downloads, simulations.samplers, simulations.growth, simulations.per_draw, features.start_up),
        *(against_twins.agreement, against_twins.large, against_twins.large_20),
        *(overheads.overheads, batches.batches, batches.listings, workbooks.workbooks),
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; by default all")
parser.add_argument("--model", action="append", metavar="TEXT", help="only the models with this in their names")
arguments = parser.parse_args()
warnings.simplefilter("ignore")  # The peers' own.
with Stack() as stack:
    through = Interfaces(stack.server(), arguments.model or ())
    for _ in range(20):
        through.http(lease())()
    for name in arguments.tables or TABLES:
        TABLES[name](through)
