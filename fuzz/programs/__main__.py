"""python -m fuzz.programs [--first SEED] [--count N] [--no-reduce] [--output FOLDER]"""

from fuzz import runner
from fuzz.programs.cases import judged

options = runner.parser("Compare random programs with CPython.").parse_args()
runner.run(options, "program", judged, lambda seed, finding: finding.is_fault)
