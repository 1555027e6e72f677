"""The class of decorated functions and their target, under the names that libraries use."""

from types import SimpleNamespace

from tilery.numba.core.dispatcher import Dispatcher
from tilery.numba.unsupported import Unsupported

CPUDispatcher = Dispatcher
cpu_target = SimpleNamespace(
    typing_context=Dispatcher.typingctx, target_context=Unsupported("cpu_target.target_context")
)
