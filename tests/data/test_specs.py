import numpy as np
import pytest

from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError


def test_spellings_of_one_spec_are_equal_and_normalised():
    specs = [ArraySpec([3], "float32"), ArraySpec(3, np.float32), ArraySpec(np.array([3]), ">f4")]
    assert len(set(specs)) == 1
    for spec in specs:
        assert spec.shape == (3,) and type(spec.shape[0]) is int
        assert isinstance(spec.dtype, np.dtype) and spec.dtype == np.float32
    assert ArraySpec((), bool).shape == ()


@pytest.mark.parametrize("shape", [(-1, 4), (None, 4), (0,), (2.0,), (True,), "84", "", None, [[1]]])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(InputError, match="shape"):
        ArraySpec(shape, "float32")


@pytest.mark.parametrize("dtype", [None, "float33", object, str, complex, "f4,f4", 3])
def test_a_bad_dtype_is_refused(dtype):
    with pytest.raises(InputError, match="dtype"):
        ArraySpec((), dtype)
