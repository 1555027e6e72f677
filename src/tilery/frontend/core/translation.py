"""What is learnt about a program as a whole. It outlasts the attempts to translate it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from tilery.abi.signature import Reference, Sig
from tilery.errors import CompileError
from tilery.frontend.core.forms import Form
from tilery.frontend.core.variables import Variable
from tilery.ir.statements import Function
from tilery.location import Location


class Restart(Exception):
    """Something was learnt that changes code that has been emitted."""


@dataclass
class Translation:
    debug: bool = False
    sites: dict[tuple[int, Hashable], int] = field(default_factory=dict)
    loop_forms: dict[int, dict[Variable, Form]] = field(default_factory=dict)
    captures: dict[Reference, Sig] = field(default_factory=dict)
    # Of the elements of lists, and of the arguments and results of recursive functions.
    forms: dict[Hashable, Form] = field(default_factory=dict)
    same_form: dict[Hashable, Hashable] = field(default_factory=dict)
    knows_short_axes: bool = False  # the code relies on which of its arguments' axes have length 1
    warnings: dict[Location, str] = field(default_factory=dict)

    # Of the present attempt.
    function_names: dict[Hashable, str] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    forms_in_use: set[Hashable] = field(default_factory=set)
    given_lists: dict[Hashable, str] = field(default_factory=dict)  # arguments, which are copies
    exposed_lists: dict[Hashable, Location] = field(default_factory=dict)  # changed or returned

    def begin_attempt(self) -> None:
        self.function_names, self.functions, self.forms_in_use = {}, [], set()
        self.given_lists, self.exposed_lists = {}, {}

    def check_given_lists(self) -> None:
        """The caller must not be able to tell that the kernel has a copy."""
        names = {self._representative(key): name for key, name in self.given_lists.items()}
        for key, loc in self.exposed_lists.items():
            if name := names.get(self._representative(key)):
                raise CompileError(
                    f"this may change or return the list '{name}', which can only be read",
                    loc,
                    f"Pass an array, or work on a copy: list({name}).",
                )

    def _representative(self, key: Hashable) -> Hashable:
        while key in self.same_form:
            key = self.same_form[key]
        return key

    def form(self, key: Hashable) -> Form:
        key = self._representative(key)
        self.forms_in_use.add(key)
        return self.forms.get(key, Form({}))

    def widen(self, key: Hashable, form: Form) -> None:
        key = self._representative(key)
        old = self.forms.get(key, Form({}))
        self.forms[key] = old.join(form.general())
        if self.forms[key] != old and key in self.forms_in_use:
            raise Restart

    def unify(self, key: Hashable, other: Hashable) -> None:
        """From now on, two keys have one form."""
        key, other = self._representative(key), self._representative(other)
        if key == other:
            return
        self.same_form[other] = key
        dropped = self.forms.pop(other, Form({}))
        self.widen(key, dropped)
        if list(self.form(key).slots()) != list(dropped.slots()) or self.form(key) != dropped:
            raise Restart
