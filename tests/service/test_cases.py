import pytest

from tests.cases import CASES, assert_on_cluster, install


@pytest.fixture(scope="module")
def installed(sandbox, request):
    install(sandbox, request.param)
    return sandbox


@pytest.mark.parametrize(
    ("installed", "case"), [(case.policy, case) for case in CASES], ids=str, indirect=["installed"], scope="module"
)
def test_the_api_server_gives_the_expected_result(installed, case):
    assert_on_cluster(installed, case)
