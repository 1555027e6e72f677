"""python -m fuzz.kernels [--first SEED] [--count N] [--target T] [--no-reduce] [--output FOLDER]"""

from fuzz import runner
from fuzz.kernels.cases import case_of, is_fault
from tilery.targets import TARGETS


def main():
    parser = runner.parser("Compare random kernels with CPython.")
    parser.add_argument("--target", choices=TARGETS, default="cpu")
    options = parser.parse_args()

    def judged(seeds):
        cases = (case_of(seed, options.target) for seed in seeds)
        return ((case, case.finding()) for case in cases)

    runner.run(options, "kernel", judged, is_fault)


main()
