import pytest
from hypothesis import HealthCheck, settings

from migwarden.sandbox.embedded import EmbeddedSandbox

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """A bare embedded cluster, shared by the tests of one file."""
    with EmbeddedSandbox(tmp_path_factory.mktemp("sandbox")) as started:
        yield started
