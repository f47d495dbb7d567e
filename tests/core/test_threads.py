import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import ThreadpoolController

from rkhs_jax._core.threads import _libraries, one_blas_thread


def counts():
    return {library["num_threads"] for library in _libraries().select(user_api="blas").info()}


def test_the_limit_lasts_until_its_last_user_leaves_in_any_order():
    with ThreadpoolController().limit(limits=2, user_api="blas"):
        before = counts()
        if 2 not in before:
            pytest.skip("This BLAS has no threads to limit.")
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(ValueError, ValueError(), None)
        assert counts() == before
