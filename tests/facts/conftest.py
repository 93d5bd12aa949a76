import pytest

from tests.support.fact_claims import METHODS, fuser_of


@pytest.fixture(scope="session", params=METHODS)
def fuser(request):
    return fuser_of(request.param)
