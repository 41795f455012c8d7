"""A paragraph on the methods that were used, fit for a paper, with its references."""

from collections.abc import Iterator

from hortega import __version__
from hortega.core.names import listed
from hortega.inference.fit import Fit
from hortega.report.parts import Items, Section
from hortega.workflow.steps import AnalysisRecord, Outcome

REFERENCES = {
    "Box and Cox 1964": "Box GEP, Cox DR (1964). An analysis of transformations. "
    "Journal of the Royal Statistical Society B 26, 211–252.",
    "Brunton et al. 2016": "Brunton SL, Proctor JL, Kutz JN (2016). Discovering governing "
    "equations from data by sparse identification of nonlinear dynamical systems. "
    "PNAS 113, 3932–3937.",
    "Chaloner and Verdinelli 1995": "Chaloner K, Verdinelli I (1995). Bayesian experimental "
    "design: a review. Statistical Science 10, 273–304.",
    "Del Moral et al. 2006": "Del Moral P, Doucet A, Jasra A (2006). Sequential Monte Carlo "
    "samplers. Journal of the Royal Statistical Society B 68, 411–436.",
    "Fasel et al. 2022": "Fasel U, Kutz JN, Brunton BW, Brunton SL (2022). Ensemble-SINDy. "
    "Proceedings of the Royal Society A 478, 20210904.",
    "Gelman et al. 1996": "Gelman A, Meng X-L, Stern H (1996). Posterior predictive assessment of "
    "model fitness via realized discrepancies. Statistica Sinica 6, 733–807.",
    "Kallioinen et al. 2023": "Kallioinen N, Paananen T, Bürkner P-C, Vehtari A (2023). Detecting "
    "and diagnosing prior and likelihood sensitivity with power-scaling. Statistics and Computing "
    "34, 57.",
    "Raue et al. 2009": "Raue A, et al. (2009). Structural and practical identifiability analysis "
    "of partially observed dynamical models by exploiting the profile likelihood. "
    "Bioinformatics 25, 1923–1929.",
    "Saltelli et al. 2010": "Saltelli A, et al. (2010). Variance based sensitivity analysis of "
    "model output. Computer Physics Communications 181, 259–270.",
    "Shahbaba et al. 2014": "Shahbaba B, Lan S, Johnson WO, Neal RM (2014). Split Hamiltonian "
    "Monte Carlo. Statistics and Computing 24, 339–349.",
    "Vehtari et al. 2017": "Vehtari A, Gelman A, Gabry J (2017). Practical Bayesian model "
    "evaluation using leave-one-out cross-validation and WAIC. Statistics and Computing 27, "
    "1413–1432.",
    "Vehtari et al. 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner P-C (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence "
    "of MCMC. Bayesian Analysis 16, 667–718.",
    "Yao et al. 2018": "Yao Y, Vehtari A, Simpson D, Gelman A (2018). Using stacking to average "
    "Bayesian predictive distributions. Bayesian Analysis 13, 917–1007.",
}


def methods(record: AnalysisRecord) -> Section:
    """What was done, and nothing that was not."""
    text = " ".join(dict.fromkeys(_sentences(record)))
    cited = [entry for key, entry in REFERENCES.items() if key in text]
    return Section("Methods", [text, *([Section("References", [Items(cited)])] if cited else [])])


def _sentences(record: AnalysisRecord) -> Iterator[str]:
    outcomes = list(record.outcomes.values())
    yield f"The data were analysed with Hortega {__version__}."
    if any(outcome.fit for outcome in outcomes):
        yield (
            "Posterior distributions were sampled, given the unaveraged values, by Markov chains "
            "started from tempered sequential Monte Carlo (Del Moral et al. 2006). Convergence was "
            "judged by rank-normalised R-hat and effective sample size (Vehtari et al. 2021)."
        )
    if any(outcome.fit and outcome.fit.model.random_effects for outcome in outcomes):
        yield "With random effects, the chains used Hamiltonian moves (Shahbaba et al. 2014)."
    for outcome in outcomes:
        yield from _making(outcome)
    if any(outcome.checks for outcome in outcomes):
        yield "Fit was assessed by posterior predictive checks (Gelman et al. 1996)."
    if record.foundations:
        yield "The influence of the priors was judged by power-scaling (Kallioinen et al. 2023)."
    if found := [outcome.identification for outcome in outcomes if outcome.identification]:
        profiles = " and by profile likelihood (Raue et al. 2009)"
        traced = any(one.settings["profiles"] for one in found)
        yield f"Identifiability was judged by the rank of the sensitivities{profiles * traced}."
    if any(outcome.sensitivity for outcome in outcomes):
        yield (
            "Sobol indices (Saltelli et al. 2010) of the states' time integrals were computed with "
            "each parameter uniform within 20% of its fitted or fixed value."
        )
    if record.comparison:
        method = record.comparison.settings["method"]
        refitted = "the last times" if method == "last" else f"each {method} in turn"
        how = (
            "Pareto-smoothed leave-one-out cross-validation (Vehtari et al. 2017)"
            if method == "loo"
            else f"leaving out {refitted} and repeating every choice made from the data"
        )
        yield f"Models were compared by {how}, and combined by stacking (Yao et al. 2018)."
    if record.lead and record.lead.forecasts:
        draws = next(iter(record.lead.forecasts.values()))[0].request.draws
        yield f"Forecasts are medians and central 95% intervals of {draws:,} draws."
    if record.design:
        yield (
            "Further measurements were ranked by their expected information, in a normal "
            "approximation (Chaloner and Verdinelli 1995)."
        )


def _making(outcome: Outcome) -> Iterator[str]:
    if search := outcome.discovery:
        yield (
            f"Differential equations were sought among polynomial terms of degree up to "
            f"{search.settings['degree']}: {search.fitted:,} candidates were solved, fitted to the "
            "unaveraged values and weighed by their approximate evidence, and forecasts average "
            "over them."
        )
    elif outcome.network:
        yield (
            f"The model '{outcome.name}' is a Gaussian dynamic Bayesian network whose terms were "
            "chosen by an ensemble of sparse regressions (Fasel et al. 2022)."
        )
    elif fit := outcome.fit:
        if "sindy" in (fit.original.selection or {}).get("method", ""):
            yield f"The terms of '{outcome.name}' were chosen by SINDy (Brunton et al. 2016)."
        yield from _noise(fit, outcome.name)


def _noise(fit: Fit, name: str) -> Iterator[str]:
    families = dict.fromkeys(fit.model.observations[v].family for v in fit.data.variables)
    boxcox = "Student's t on a Box-Cox scale (Box and Cox 1964)"
    noise = listed(boxcox if family == "boxcox" else family for family in families)
    effects = [f"{effect.parameter} by {effect.label}" for effect in fit.model.random_effects]
    yield (
        f"For '{name}', {fit.problem.space.shared:,} parameters were estimated from "
        f"{len(fit.data):,} values. The noise was {noise}"
        f"{f', with random effects on {listed(effects)}' if effects else ''}. The largest "
        f"R-hat was {fit.diagnosis.r_hat.max():.3f} and the smallest effective sample size "
        f"{int(fit.diagnosis.ess.min()):,}{'' if fit.converged else ', short of convergence'}."
    )
