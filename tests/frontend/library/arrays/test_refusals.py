"""What cannot be compiled is refused at the user's line, with a way out. Nothing is ignored."""

import pytest

from tests.frontend.library.arrays.snippets import check
from tilery import CompileError


@pytest.mark.parametrize(
    ("snippet", "words"),
    [
        ("np.bmat(v)", "bmat.*cannot be compiled(?s:.*)docs/user/numpy.md"),
        ("m.flags.owndata", r"owndata cannot be compiled"),
        ("np.fromiter(m, float)", "items that are not numbers"),
        ("np.copy(v, subok=True)", r"'subok'(?s:.*)np\.copy\(a, order\)"),
        ("np.pad(v, 1, lambda *ignored: None)", "'mode'"),
        ("np.linalg.qr(m, 'full')", "deprecated mode"),
        ("m.sum(1, out=counts[:3])", r"out\[\.\.\.\] ="),
        ("np.expand_dims(v, k)", "'axis' must be an integer that is known at compile time"),
        ("m.astype(object)", "dtype object"),
        ("np.array(['a'])", "array of str"),
        ("np.put_along_axis(v, picks, 1, None)", "axis=None"),
        ("np.diff([1, k], 0)", "n=0"),
        ("np.tri(x)", "size and axis as an int"),
        ("np.asarray(m, order='A')", "order='A'"),
    ],
)
def test_the_error_names_the_cause(snippet, words):
    with pytest.raises(CompileError, match=words) as caught:
        check(snippet)
    assert str(caught.value).startswith("<generated")
