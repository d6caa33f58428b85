import pytest

from tests.cases import CASES, assert_on_cluster


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_api_server_gives_the_expected_result(request, case):
    assert_on_cluster(request.getfixturevalue(case.policy), case)
