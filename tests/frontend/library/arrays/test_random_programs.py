"""Generated array programs give NumPy's values, dtypes, views and exceptions."""

from hypothesis import given, settings

from tests.frontend.library.arrays.programs import programs
from tests.frontend.library.arrays.snippets import check


@settings(max_examples=25)
@given(programs())
def test_optimised_programs_agree_with_numpy(program):
    snippet, arguments = program
    check(snippet, rtol=1e-6, **arguments)
