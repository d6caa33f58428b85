import shutil

import pytest

from tests import teams


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    return teams.write(tmp_path_factory.mktemp("console"))


@pytest.fixture
def folder(policy_path):
    """The one that the module's console serves, put back after each test."""
    yield policy_path.parent
    shutil.rmtree(policy_path.parent)
    teams.write(policy_path.parent)
