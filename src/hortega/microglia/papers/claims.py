"""A claim of a paper beside the value computed for it. The verdict follows from a tolerance."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

AGREES, DIFFERS, NOT_CHECKABLE = "agrees", "differs", "not checkable"
UNEXPLAINED = "No cause is known. If the value comes from random draws, try another seed."


@dataclass(frozen=True)
class Claim:
    """A claim agrees if `computed` is from `low` to `high`. NaN marks one that cannot be checked.

    Attributes:
        claim: What is claimed and, if that is not a number, what is computed to test it.
        published: The paper's number, or its words.
        explanation: Why the two differ, if they do, or why there is nothing to compute.
    """

    claim: str
    published: float | str
    computed: float
    low: float = -math.inf
    high: float = math.inf
    explanation: str = UNEXPLAINED

    @property
    def verdict(self) -> str:
        if math.isnan(self.computed):
            return NOT_CHECKABLE
        return AGREES if self.low <= self.computed <= self.high else DIFFERS

    @property
    def tolerance(self) -> str:
        if self.verdict == NOT_CHECKABLE:
            return ""
        if self.low == self.high:
            return f"exactly {self.low:g}"
        if math.isinf(self.low):
            return f"at most {self.high:g}"
        return (
            f"at least {self.low:g}" if math.isinf(self.high) else f"{self.low:g} to {self.high:g}"
        )


def near(
    claim: str, published: float, computed: float, within: float, why: str = UNEXPLAINED
) -> Claim:
    """A claim of a number, which agrees if the computed one is `within` of it."""
    return Claim(claim, published, float(computed), published - within, published + within, why)


def tabulate(papers: Mapping[str, Iterable[Claim]]) -> pd.DataFrame:
    """One row for each claim. Only one that does not agree keeps its explanation."""
    return pd.DataFrame(
        {
            "paper": paper,
            "claim": claim.claim,
            "published": claim.published,
            "computed": float(claim.computed),
            "verdict": claim.verdict,
            "tolerance": claim.tolerance,
            "explanation": "" if claim.verdict == AGREES else claim.explanation,
        }
        for paper, claims in papers.items()
        for claim in claims
    )
