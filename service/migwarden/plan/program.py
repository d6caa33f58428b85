"""An integer program, and the calls to HiGHS that solve it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from migwarden.errors import UserError

# A factor for each variable, by its index.
Terms = Mapping[int, int]


@dataclass
class Budget:
    """The seconds that the solver has left."""

    seconds: float


@dataclass(frozen=True)
class Solution:
    values: Sequence[float]
    # No solution reaches more than this.
    bound: int

    def of(self, terms: Terms) -> int:
        return math.floor(sum(self.values[variable] * factor for variable, factor in terms.items()) + 1e-4)


class Program:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._most: list[int] = []
        self._is_integer: list[bool] = []
        self._rows: list[tuple[Terms, float, float]] = []

    def variable(self, most: int, *, is_integer: bool = True) -> int:
        self._most.append(most)
        self._is_integer.append(is_integer)
        return len(self._most) - 1

    def require(self, terms: Terms, *, least: float = -math.inf, most: float = math.inf) -> None:
        self._rows.append((terms, least, most))

    def maximize(self, terms: Terms, start: Solution | None = None, zero: Iterable[int] = ()) -> Solution:
        """It takes half the time that is left at the most, so that later aims get some.

        If it finds nothing in that time, the result is `start`, or else all variables at 0.
        """
        bounds = [(0, most) for most in self._most]
        for variable in zero:
            bounds[variable] = 0, 0
        values = start.values if start else [0.0] * len(bounds)
        return self._solve(terms, bounds, self._is_integer, values, max(self._budget.seconds / 2, 0))

    def in_whole_numbers(self, terms: Terms, found: Solution) -> list[int]:
        """The other variables are flows in a network. So with the integers fixed, this is quick and loses nothing."""
        bounds = [
            (round(value), round(value)) if is_integer else (0, most)
            for value, is_integer, most in zip(found.values, self._is_integer, self._most, strict=True)
        ]
        return list(map(round, self._solve(terms, bounds, [True] * len(bounds), found.values, math.inf).values))

    def _solve(
        self, terms: Terms, bounds: list[tuple[int, int]], integers: list[bool], start: Sequence[float], seconds: float
    ) -> Solution:
        if not any(terms.values()):
            return Solution(start, 0)
        try:
            import highspy
        except ModuleNotFoundError:
            raise UserError("Planning needs a solver. Install it with: pip install 'migwarden[plan]'") from None

        model = highspy.HighsLp()
        model.sense_, model.num_col_, model.num_row_ = highspy.ObjSense.kMaximize, len(bounds), len(self._rows)
        model.col_cost_ = [terms.get(variable, 0) for variable in range(len(bounds))]
        model.col_lower_, model.col_upper_ = [least for least, _ in bounds], [most for _, most in bounds]
        model.row_lower_, model.row_upper_ = [row[1] for row in self._rows], [row[2] for row in self._rows]
        types = highspy.HighsVarType
        model.integrality_ = [types.kInteger if is_integer else types.kContinuous for is_integer in integers]
        matrix = model.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_ = [0, *accumulate(len(row[0]) for row in self._rows)]
        matrix.index_ = [variable for row in self._rows for variable in row[0]]
        matrix.value_ = [factor for row in self._rows for factor in row[0].values()]

        solver = highspy.Highs()
        # Every aim is a whole number, so a gap below 1 is a proof.
        options = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": 0.99, "time_limit": seconds}
        for name, value in options.items():
            solver.setOptionValue(name, value)
        solver.passModel(model)
        given = highspy.HighsSolution()
        given.col_value = list(start)
        solver.setSolution(given)
        solver.run()
        self._budget.seconds -= solver.getRunTime()

        info = solver.getInfo()
        is_found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible.value
        found = Solution(solver.getSolution().col_value if is_found else start, 0)
        if solver.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            return Solution(found.values, found.of(terms))
        plain = sum(max(factor * end for end in bounds[variable]) for variable, factor in terms.items())
        proven = info.mip_dual_bound if info.mip_dual_bound >= found.of(terms) and any(integers) else plain
        return Solution(found.values, math.floor(min(plain, proven) + 1e-4))
