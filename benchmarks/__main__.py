"""Times Quincunx on a warm default server, beside its peers, and prints Markdown tables.

python -m benchmarks [TABLE ...] [--model TEXT] [--no-avx512]
"""

import argparse
import os
import platform
import warnings

from benchmarks import processor
from benchmarks.tables import against_twins, batches, features, growth, overheads, simulations, workbooks
from benchmarks.timing import Interfaces
from tests.harness import Stack, lease

TABLES = {
    make.__name__: make
    for make in (
        *(against_twins.large, against_twins.large_20),
        *(against_twins.small, against_twins.small_20, against_twins.small_24, against_twins.agreement),
        *(simulations.libraries, simulations.accuracy, simulations.samplers, simulations.per_draw),
        *(features.interfaces, features.errors, features.downloads, features.start_up),
        *(growth.growth, overheads.overheads, batches.batches, batches.listings, workbooks.workbooks),
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; by default all")
parser.add_argument("--model", action="append", metavar="TEXT", help="only the models with this in their names")
parser.add_argument("--no-avx512", action="store_true", help="run the server and the peers with AVX2 at most")
arguments = parser.parse_args()
if unknown := set(arguments.tables) - set(TABLES):
    parser.error(f"there is no table {', '.join(sorted(unknown))}")
if arguments.no_avx512:
    processor.restart_without_avx512()

# An installed program has cached bytecode. Without it, each start of the CLI would compile the sources again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
warnings.simplefilter("ignore")  # The peers' own.
print(f"{processor.describe()}; Python {platform.python_version()}")
with Stack() as stack:
    through = Interfaces(stack.server(), arguments.model or ())
    for _ in range(20):
        through.http(lease())()
    for name in arguments.tables or TABLES:
        TABLES[name](through)
