import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module")
def serial_blas():
    """For modules with many references: BLAS threads crawl on a busy machine."""
    with threadpool_limits(1, user_api="blas"):
        yield
