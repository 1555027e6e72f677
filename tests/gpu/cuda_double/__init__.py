"""A double of NVIDIA's driver: a `libcuda.so.1` that interprets PTX on the CPU.

`python -m tests.gpu.cuda_double` builds it, and prints the folder to put in LD_LIBRARY_PATH.
"""

import fcntl
import os
import subprocess
import sys
import tempfile
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

COMPILER = "clang++-19"
_HERE = Path(__file__).parent
# The library calls its own functions, even if a real driver is loaded too.
_FLAGS = "-std=c++17 -O2 -ffp-contract=off -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1"


def toolkit_file(name):
    """Return the path of a file in NVIDIA's packages, such as "bin/ptxas", or None."""
    package = find_spec("nvidia")
    folders = package.submodule_search_locations if package else ()
    return next((path for x in folders for path in Path(x).glob(f"*/{name}")), None)


def library():
    """Return the path of the double. It is built once for each version of its source."""
    sources = sorted([*_HERE.glob("*.cpp"), *_HERE.glob("*.h")])
    digest = blake2b(b"".join(path.read_bytes() for path in sources), digest_size=8).hexdigest()
    home = sys.prefix if os.access(sys.prefix, os.W_OK) else tempfile.gettempdir()
    path = Path(home, "cuda-double", digest, "libcuda.so.1")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            include, built = toolkit_file("include/cuda.h").parent, path.with_name("unfinished")
            units = (source for source in sources if source.suffix == ".cpp")
            command = [COMPILER, *_FLAGS.split(), "-isystem", include, *units, "-o", built]
            subprocess.run(command, check=True)
            built.rename(path)
    return path
