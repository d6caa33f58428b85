"""A department's projects may not be granted more than its budget, at any moment."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from migwarden.gpus import amounts, kinds
from migwarden.policy import budgets, loans, values
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver
from migwarden.problems import Problem


def problems(resolver: Resolver, now: datetime) -> Iterator[Problem]:
    members: dict[str, list[Effective]] = defaultdict(list)
    for name in resolver.policy.projects:
        project = resolver.project(name)
        if project.department is None or project.budgeted is None:
            continue
        members[project.department].append(project)
        if project.gpus is None:
            message = "this project's GPUs are unbounded, but its department has a budget; set its gpus, if only to {}"
            budget = ("departments", project.department, "gpuBudget")
            yield Problem(message, ("projects", name), other=budget, absent=("gpus",))
    for department, projects in members.items():
        yield from _of_department(department, projects, resolver, now)


def _of_department(name: str, projects: list[Effective], resolver: Resolver, now: datetime) -> Iterator[Problem]:
    budget, place = budgets.budget_of(resolver, name) or {}, ("departments", name, "gpuBudget")
    keys = {kinds.budget_name(key): key for key in resolver.policy.departments[name].gpu_budget or ()}
    taken = {project.project: budgets.taken(project, budget, resolver, None) for project in projects}
    total: Counter[str] = Counter()
    for own in taken.values():
        total.update(own)
    over = sorted(resource for resource, count in total.items() if count > budget.get(resource, 0))
    for resource in over:
        key = keys.get(resource) or kinds.Kind(resource).short_name
        message = (
            f"its projects are granted {_against(total, budget, resource)}; "
            f'grant less, or write "{key}: {total[resource]}" here'
        )
        yield Problem(message, (*place, key), absent=("gpuBudget", key))

    changing: dict[datetime, list[Effective]] = defaultdict(list)
    for project in projects:
        for moment in (now, *loans.changes_after(project.loans, now)) if project.loans else ():
            changing[moment].append(project)
    received = [loan for project in projects for loan in project.loans if loan.is_received]
    for moment in sorted(changing):
        for project in changing[moment]:
            total.subtract(taken[project.project])
            taken[project.project] = budgets.taken(project, budget, resolver, moment)
            total.update(taken[project.project])
        for resource in sorted(key for key, n in total.items() if n > budget.get(key, 0) and key not in over):
            over.append(resource)
            # A loan from outside, or else the one that began last.
            loan = max(
                (loan for loan in received if loan.runs_at(moment)),
                key=lambda loan: (kinds.Kind(resource) in loan.change, loan.written.lender not in taken, loan.start),
            )
            message = (
                f'on {values.spell_moment(moment)[:10]}, the projects of the department "{name}" would be granted '
                f"{_against(total, budget, resource)}"
            )
            yield Problem(message, ("loans", loan.index), other=place, absent=("gpuBudget", keys.get(resource, "")))


def _against(total: Counter[str], budget: dict[str, int], resource: str) -> str:
    return f"{amounts.spell(total[resource], kinds.Kind(resource))}, over the budget of {budget.get(resource, 0)}"
