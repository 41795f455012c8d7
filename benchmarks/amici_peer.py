"""A PEtab problem in AMICI, by its leanest route. Only the peer's own process imports this.

`python -m benchmarks.amici_peer PROBLEM.yaml FOLDER` compiles it, and prints its likelihood.
"""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import petab.v1 as petab
from amici.importers.petab.v1 import import_petab_problem
from amici.sim import sundials
from amici.sim.sundials.petab.v1 import simulate_petab
from amici.sim.sundials.petab.v1._conditions import create_parameterized_edatas
from amici.sim.sundials.petab.v1._parameter_mapping import create_parameter_mapping

# From a parameter's scale to its natural value: the factor of the logarithm, or 0 if linear.
LOG_OF_BASE = {"lin": 0.0, "log": 1.0, "log10": np.log(10)}


def load(path: Path, folder: Path):
    """The problem and its model, which is compiled unless the folder already holds it."""
    logging.disable()
    config = petab.load_yaml(path)
    config["problems"][0].pop("visualization_files", None)
    problem = petab.Problem.from_yaml(config, base_path=str(path.parent))
    if petab.lint.measurement_table_has_timepoint_specific_mappings(
        problem.measurement_df, allow_scalar_numeric_noise_parameters=True
    ):
        petab.flatten_timepoint_specific_output_overrides(problem)
    return problem, import_petab_problem(problem, folder, model_name=path.stem, verbose=False)


class Peer:
    """The data and the mapping of parameters are prepared once, so a call is nearly all C++.

    `simulate_petab` maps parameters by name at every call, which can take longer than the solve.
    """

    def __init__(self, path: Path, folder: Path) -> None:
        problem, self.model = load(path, folder)
        self.names = problem.x_free_ids
        self.nominal = dict(zip(self.names, problem.x_nominal_free, strict=True))
        scales = problem.parameter_df.loc[self.names, "parameterScale"]
        self.log_of_base = scales.map(LOG_OF_BASE).to_numpy(float)
        self.bounds = [get(fixed=False, scaled=True) for get in (problem.get_lb, problem.get_ub)]
        conditions = problem.get_simulation_conditions_from_measurement_df()
        mapping = create_parameter_mapping(problem, conditions, True, self.model)
        scaled = dict(zip(problem.x_ids, problem.x_nominal_scaled, strict=True))
        self.data = create_parameterized_edatas(
            self.model, problem, scaled, True, mapping, conditions, warn_unused=False
        )
        self.settles = any(
            len(data.fixed_parameters_pre_equilibration) or np.isinf(data.get_timepoints()).any()
            for data in self.data
        )
        ids, place = self.model.get_free_parameter_ids(), {n: i for i, n in enumerate(self.names)}
        self.links = []
        for data, condition in zip(self.data, mapping, strict=True):
            sources = np.array([place.get(condition.map_sim_var[name], -1) for name in ids])
            data.plist = (estimated := np.flatnonzero(sources >= 0)).tolist()
            self.links.append((np.array(data.free_parameters), estimated, sources[estimated]))
        self.pointers = sundials.ExpDataPtrVector(self.data)

    def configure(self, method: str, rtol: float, atol: float, newton: bool, steps: int) -> None:
        """Choose the gradient's `method`, or "none", and whether Newton finds steady states."""
        self.solver = solver = self.model.create_solver()
        solver.set_return_data_reporting_mode(sundials.RDataReporting.likelihood)
        solver.set_max_steps(steps)
        solver.set_relative_tolerance(rtol)
        solver.set_absolute_tolerance(atol)
        solver.set_relative_tolerance_quadratures(rtol)
        solver.set_absolute_tolerance_quadratures(max(atol, rtol * 1e-4))  # as in its defaults
        solver.set_newton_max_steps(50 if newton else 0)
        mode = "integrateIfNewtonFails" if newton else "integrationOnly"
        self.model.set_steady_state_computation_mode(sundials.SteadyStateComputationMode[mode])
        self.model.set_steady_state_sensitivity_mode(sundials.SteadyStateSensitivityMode[mode])
        self.differentiates = method != "none"
        solver.set_sensitivity_method(sundials.SensitivityMethod[method])
        solver.set_sensitivity_order(sundials.SensitivityOrder(int(self.differentiates)))

    def __call__(self, parameters: Mapping[str, float]) -> tuple[float, np.ndarray]:
        """The log-likelihood and its gradient in natural units. They are NaN if a solve fails."""
        values = np.array([parameters[name] for name in self.names])
        logged, slopes = self.log_of_base > 0, np.ones(len(values))
        slopes[logged] = values[logged] * self.log_of_base[logged]
        values[logged] = np.log(values[logged]) / self.log_of_base[logged]
        likelihood, gradient, _ = self.on_scales(values)
        return likelihood, gradient / slopes

    def on_scales(self, values: np.ndarray, fisher: bool = False) -> tuple:
        """The same on the parameters' own scales, with Fisher's information if it is wanted."""
        for data, (own, estimated, sources) in zip(self.data, self.links, strict=True):
            own[estimated] = values[sources]
            data.free_parameters = own
        results = sundials.run_simulations(self.model, self.solver, self.pointers)
        gradient, information = np.zeros(len(values)), np.zeros((len(values) * fisher,) * 2)
        if any(result.ptr.status != sundials.AMICI_SUCCESS for result in results):
            return np.nan, gradient + np.nan, information + np.nan
        if self.differentiates:
            for result, (_, _, sources) in zip(results, self.links, strict=True):
                np.add.at(gradient, sources, result.sllh[: len(sources)])
                if fisher:
                    np.add.at(information, np.ix_(sources, sources), result["FIM"])
        return sum(result.ptr.llh for result in results), gradient, information


if __name__ == "__main__":
    problem, model = load(*map(Path, sys.argv[1:]))
    print(simulate_petab(problem, amici_model=model)["llh"])
