"""One sandbox for each policy of the table, shared by this folder. A test that changes a whole cluster puts it back."""

import pytest

from migwarden.sandbox.embedded import EmbeddedSandbox
from tests.cases import install


def installed(policy, replicas):
    @pytest.fixture(scope="package", name=policy)
    def fixture(tmp_path_factory):
        with EmbeddedSandbox(tmp_path_factory.mktemp(policy)) as sandbox:
            install(sandbox, policy, replicas)
            yield sandbox

    return fixture


tiers = installed("tiers", replicas=2)
research = installed("research", replicas=1)
rules = installed("rules", replicas=1)
