"""The types of what can be called."""

from __future__ import annotations

import typing
from abc import ABC, abstractmethod

from tilery.numba.core.types.abstract import Callable, DTypeSpec, Dummy, Opaque, Type, unliteral

if typing.TYPE_CHECKING:
    from tilery.numba.core.typing.templates import Signature


class Function(Callable, Opaque):
    """The type of one function of Python's or of a library's."""

    def __init__(self, function: object) -> None:
        self.typing_key = function
        super().__init__(f"Function({function})")


class Dispatcher(Callable, Dummy):
    """The type of one decorated function."""

    def __init__(self, dispatcher: typing.Any) -> None:
        self.dispatcher = dispatcher
        super().__init__(f"type({dispatcher})")

    @property
    def key(self) -> object:
        return id(self.dispatcher)  # Two dispatchers of one function have the same name.


class FunctionType(Type):
    """The type of any function that has this signature."""

    def __init__(self, signature: Signature) -> None:
        self.signature, self.nargs = signature, len(signature.args)
        params = ", ".join(str(unliteral(param)) for param in signature.args)
        super().__init__(f"FunctionType[{signature.return_type}({params})]")


class ExternalFunctionPointer(Callable):
    """The type of a function of ctypes."""

    def __init__(self, sig: Signature) -> None:
        self.sig = sig
        super().__init__(f"ExternalFunctionPointer({sig})")


class ExternalFunction(Callable, Opaque):
    """A C function that a loaded library defines. Compiled code calls this object itself."""

    def __init__(self, symbol: str, sig: Signature) -> None:
        self.symbol, self.sig = symbol, sig
        super().__init__(f"ExternalFunction({symbol}, {sig})")


class WrapperAddressProtocol(ABC):
    """An object that stands for a C function."""

    @abstractmethod
    def __wrapper_address__(self) -> int: ...

    @abstractmethod
    def signature(self) -> Signature: ...


class NumberClass(Callable, DTypeSpec, Opaque):
    """The type of `np.float32` and its like."""

    def __init__(self, instance_type: Type) -> None:
        self.instance_type = self.dtype = instance_type
        super().__init__(f"class({instance_type})")


class NamedTupleClass(Callable, Opaque):
    def __init__(self, instance_class: type) -> None:
        self.instance_class = instance_class
        super().__init__(f"class({instance_class})")

    @property
    def key(self) -> object:
        return self.instance_class
