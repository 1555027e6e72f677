"""Generated array programs give NumPy's values, dtypes, views and exceptions."""

from arrays.programs import programs
from arrays.snippets import check
from hypothesis import given, settings


@settings(max_examples=25)
@given(programs())
def test_optimised_programs_agree_with_numpy(program):
    snippet, arguments = program
    check(snippet, optimise=True, rtol=1e-6, **arguments)
