import pytest

from migwarden.sandbox.kind import KindSandbox


@pytest.fixture(scope="session")
def kind(tmp_path_factory):
    """One bare kind cluster for every file here. Each file deploys what it needs."""
    with KindSandbox(tmp_path_factory.mktemp("kind")) as started:
        yield started
