"""The class of decorated functions, under the name by which libraries test for it."""

from tilery.numba.core.dispatcher import Dispatcher
from tilery.numba.unsupported import Unsupported

CPUDispatcher = Dispatcher
cpu_target = Unsupported("numba.core.registry.cpu_target")
