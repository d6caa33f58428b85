import pytest

from tests.cases import CASES, assert_on_cluster, install

pytestmark = pytest.mark.kind


@pytest.fixture(scope="module")
def installed(kind, request):
    install(kind, request.param, replicas=2)
    return kind


@pytest.mark.parametrize(
    ("installed", "case"), [(case.policy, case) for case in CASES], ids=str, indirect=["installed"], scope="module"
)
def test_kind_gives_the_expected_result(installed, case):
    assert_on_cluster(installed, case)
