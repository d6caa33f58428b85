import importlib
import pkgutil
from collections import Counter

from migwarden.admission import rules
from tests.cases import CASES


def test_every_file_holds_one_rule_and_the_list_has_it_once():
    files = [importlib.import_module(f"{rules.__name__}.{file.name}") for file in pkgutil.iter_modules(rules.__path__)]
    assert sorted(id(file.RULE) for file in files) == sorted(map(id, rules.RULES))


def test_a_rule_that_denies_has_codes_and_says_which_requests_it_could_deny():
    for rule in rules.RULES:
        assert bool(rule.check or rule.check_update or rule.check_claim) == bool(rule.codes) == bool(rule.could_deny)


def test_each_code_belongs_to_one_rule_and_the_table_of_cases_has_no_others():
    declared = [code for rule in rules.RULES for code in rule.codes]
    # A time limit is one more maximum of a workload type.
    assert [code for code, count in Counter(declared).items() if count > 1] == ["workload-max"]
    assert {code for case in CASES for code in case.denied if not code.startswith("kubernetes-")} <= set(declared)
