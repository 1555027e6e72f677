import pytest

from tilery.ir.scope import Scope


def test_inner_entries_shadow_and_are_undone_even_by_an_exception():
    scope = Scope()
    scope["a"] = 1
    with pytest.raises(KeyError), scope.nested():
        scope["a"], scope["b"] = 2, 3
        assert (scope["a"], scope.get("b")) == (2, 3)
        scope["c"]
    assert (scope["a"], scope.get("b"), "b" in scope) == (1, None, False)
