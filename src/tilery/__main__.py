"""`python -m tilery` is the `tilery` command."""

import sys

from tilery.tools.cli import main

sys.exit(main())
