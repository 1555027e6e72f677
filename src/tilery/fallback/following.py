"""Follows a residual function's calls into the user's own functions, which have no decorator.

    y = helper(x)     ->     y = site.follow(helper)(x) if site.is_open and ... else helper(x)

`follow` returns something that does the same: at first the helper's own residual function, and once
it is hot its kernel. No global and no class is changed, and no frame is added.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from tilery.abi.introspection import class_member
from tilery.fallback import costs
from tilery.fallback.backoff import Backoff
from tilery.fallback.function_info import is_own
from tilery.fallback.ledger import Heat, Ledger
from tilery.fallback.own_frames import without_own_frames
from tilery.fallback.scope import Offer, Scope

if TYPE_CHECKING:
    from tilery.fallback.splitting_kernel import SplittingKernel

FOLLOW = 40  # Following one call costs this much.
MAX_HELPERS = 1024
_MIN_CALLS = 8  # Where there are fewer, to compile the whole gains nothing over its loops.
_SAMPLED_CALLS, _MAX_SKIPS = 32, 32
_WINDOW = 4096  # A helper is given up if so many calls have not repaid the following.


class Follower:
    """Knows the helpers of one decorated function. `split` makes the kernel of each."""

    def __init__(
        self, root: FunctionType, ledger: Ledger, split: Callable[[FunctionType], SplittingKernel]
    ) -> None:
        self._root, self.ledger, self._split = root, ledger, split
        self.helpers: dict[int, Helper] = {}  # The key is the address of the code.

    def helper(self, function: FunctionType) -> Helper | None:
        """Return what stands for the function and the other closures with its code, if anything."""
        key = id(function.__code__)
        if key not in self.helpers:
            if len(self.helpers) >= MAX_HELPERS or not is_own(function, self._root):
                return None
            try:
                self.helpers[key] = Helper(function, self._split)
            except RecursionError:  # The program itself is near the limit.
                return None
        return self.helpers[key]


class Helper:
    def __init__(
        self, function: FunctionType, split: Callable[[FunctionType], SplittingKernel]
    ) -> None:
        self._code, self._globals = function.__code__, function.__globals__
        # A closure may be one of many, and what it holds must not be kept alive.
        self._is_one_of_many = "<" in self._code.co_qualname and bool(
            function.__closure__ or function.__defaults__ or function.__kwdefaults__
        )
        if self._is_one_of_many:
            cells = tuple(CellType() for _ in self._code.co_freevars)
            function = FunctionType(self._code, self._globals, closure=cells)
        self.kernel = split(function)
        self.calls = 0
        self.skips = 0  # Of so many calls and one more, only that one is followed.
        self._residual = self.kernel.split()
        self._work = costs.work_of_function(function)
        self._may_go_whole = not self._is_one_of_many and self.kernel.may_compile_whole()
        self._is_whole = False
        self._heat = Heat(self.kernel.scope.ledger)
        self.is_idle = not (self._may_go_whole or self.kernel.scope.offers)
        self._next_review = _MIN_CALLS
        self._reviewed = self._window_start = self._gain_before = self._successes = 0

    def target(self, function: FunctionType) -> Any:
        """Return what to call in place of the function, or None if that would gain nothing."""
        self.calls += 1
        if self.calls >= self._next_review:
            self._review()
        elif self.skips and self._successes != self.kernel.scope.ledger.successes:
            self.skips = 0
        if self.is_idle or function.__globals__ is not self._globals:
            return None
        residual = self._residual
        if function is not self.kernel.py_func:
            closure = function.__closure__
            residual = FunctionType(
                residual.__code__, self._globals, function.__name__, None, closure
            )
            residual.__qualname__ = function.__qualname__
        elif self._is_whole:
            return self.kernel
        residual.__defaults__ = function.__defaults__
        residual.__kwdefaults__ = function.__kwdefaults__
        return residual

    def _review(self) -> None:
        """Choose between the kernel, the residual function and the function itself."""
        calls, scope = self.calls, self.kernel.scope
        self._next_review = calls + min(calls // 4 + 1, _WINDOW)
        if self._is_whole:
            scope.gain += (calls - self._reviewed) * max(self._work.expected, 2 * FOLLOW)
            self._is_whole = self.kernel.runs_whole
            self._window_start, self._gain_before = calls, self._gain()
        elif self._may_go_whole:
            work = (calls - self._reviewed) * (self._work.least + costs.ENTRY) + scope.cold_work
            scope.cold_work, work = 0, work * (1 + self.skips)
            if self._heat.add(work, is_spread=True):
                self._is_whole, self._may_go_whole = True, False
        elif (count := calls - self._window_start) >= _WINDOW:
            gain = self._gain()
            self.is_idle |= gain - self._gain_before < count * FOLLOW
            self._window_start, self._gain_before = calls, gain
        self._reviewed = calls
        self.skips = self._affordable_skips()

    def _affordable_skips(self) -> int:
        """Return how seldom to follow a brief helper, while nothing under it is compiled."""
        ledger = self.kernel.scope.ledger
        self._successes = ledger.successes
        if self.calls < _SAMPLED_CALLS or self._is_whole or ledger.calls < 2:
            return 0
        kernels = [helper.kernel for helper in self._reached()]
        if any(x.runs_whole or any(region.kernels for region in x.regions) for x in kernels):
            return 0
        work = self._work.least + self._gain() // self.calls
        # Each call of the decorated function must follow some, since its inputs may be larger.
        most = min(self.calls // (4 * ledger.calls) + 1, self.calls // ledger.calls - 1, _MAX_SKIPS)
        return max(min(2 * FOLLOW * costs.TOLERANCE // max(work, 1), most), 0)

    def _reached(self) -> list[Helper]:
        """Return this helper and those that it has called."""
        reached = [self]
        for helper in reached:
            sites = (x for x in helper.kernel.scope.offers if isinstance(x, CallSite))
            reached += dict.fromkeys(x for site in sites for x in site.helpers if x not in reached)
        return reached

    def _gain(self) -> int:
        return sum(helper.kernel.scope.gain for helper in self._reached())


class CallSite(Offer):
    def __init__(self, scope: Scope, follower: Follower, line: int) -> None:
        super().__init__(scope)
        self.line = line
        self.backoff = Backoff()
        self.helpers: list[Helper] = []
        self._follower = follower
        self._known: dict[int, Helper] = {}

    def follow(self, callee: Any) -> Any:
        """Return the callee, or something quicker that does the same."""
        cls = type(callee)
        if cls is FunctionType:
            target = self._target(callee)
        elif cls is MethodType:
            target = self._target(callee.__func__)
            target = target and MethodType(target, callee.__self__)
        elif cls is type:
            is_plain = class_member(callee, "__new__") is vars(object)["__new__"]
            target = is_plain and self._target(class_member(callee, "__init__"))
            target = target and partial(_construct, callee, target)
        else:
            target = self._target(class_member(cls, "__call__"))
            target = target and MethodType(target, callee)
        if target:
            self.misses = 0
            return target
        self.miss()
        return callee

    def hand_over(self, callback: Any) -> Any:
        """Like `follow`, for a function that a library will call, and may inspect."""
        is_method = type(callback) is MethodType
        function = callback.__func__ if is_method else callback
        # An attribute such as `__wrapped__` may decide what the library does.
        if type(function) is not FunctionType or vars(function):
            return callback
        return self.follow(callback)

    def _target(self, function: Any) -> Any:
        if type(function) is not FunctionType:
            return None
        if not (helper := self._known.get(id(function.__code__))):
            if not (helper := self._follower.helper(function)):
                return None
            self._known[id(function.__code__)] = helper
            self.helpers.append(helper)
        if helper.skips and not helper.is_idle:
            self.backoff.skip(helper.skips)
        return helper.target(function)


def _construct(cls: type, init: Callable[..., object], /, *args: object, **keywords: object) -> Any:
    """Make an instance as `type.__call__` does."""
    __tracebackhide__ = True
    try:
        instance: object = object.__new__(cls)
        if (result := init(instance, *args, **keywords)) is not None:
            raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    except BaseException as error:
        error.__traceback__ = without_own_frames(error.__traceback__)
        raise
    return instance
