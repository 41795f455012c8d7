import numpy as np
import pytest

from hortega.core.arrow import Arrow

SAMPLES, ROWS, COMMON = 3, 200, 2


@pytest.fixture(params=["blocks", "no border", "dense"])
def case(request):
    """Rows that touch two shared coordinates, a subject, its occasion and a crossed site."""
    rng = np.random.default_rng(0)
    common, sites = (0, 0) if request.param == "no border" else (COMMON, 3)
    subject = rng.integers(12, size=ROWS)
    occasion = rng.integers(1 + subject % 3)
    pairs, occasion = np.unique(3 * subject + occasion, return_inverse=True)
    size = common + 12 + sites + len(pairs)
    members = [common + subject, common + 12 + sites + occasion]
    members += [common + 12 + rng.integers(sites, size=ROWS)] if sites else []
    own = np.full((12, 4), size)
    own[:, 0], own[pairs // 3, 1 + pairs % 3] = (
        members[0].min() + np.arange(12),
        np.unique(members[1]),
    )
    arrow = Arrow(size, None if request.param == "dense" else own)

    slopes = rng.normal(size=(SAMPLES, ROWS, common + len(members), 2))
    full = np.zeros((SAMPLES, ROWS, size, 2))
    full[:, :, :common] = slopes[:, :, :common]
    for channel, columns in enumerate(members, start=common):
        full[:, np.arange(ROWS), columns] = slopes[:, :, channel]
    np.testing.assert_allclose(
        arrow.totals(slopes[..., 0], np.array(members)), full[..., 0].sum(axis=1)
    )
    entries = arrow.gram(slopes, np.array(members))
    entries[:, arrow.diagonal] += 1
    return arrow, entries, np.einsum("sriv,srjv->sij", full, full) + np.eye(size)


def test_sums_and_scaling_are_the_dense_ones(case):
    arrow, entries, dense = case
    np.testing.assert_allclose(arrow.dense(entries), dense, atol=1e-11)
    factors = np.random.default_rng(1).normal(size=dense.shape[:2])
    scaled = dense * factors[:, None] * factors[..., None]
    np.testing.assert_allclose(arrow.dense(arrow.scaled(entries, factors)), scaled, atol=1e-11)


def test_elimination_gives_the_dense_solution_determinant_and_inverse(case):
    arrow, entries, dense = case
    shifts, vectors = np.random.default_rng(1).random((2, *dense.shape[:2]))
    shifted = dense + shifts[..., None] * np.eye(arrow.size)
    solved = arrow.solve(entries, shifts, vectors)
    np.testing.assert_allclose((shifted @ solved[..., None])[..., 0], vectors, atol=1e-10)
    np.testing.assert_allclose(arrow.log_determinant(entries), np.linalg.slogdet(dense)[1])
    rows, columns = dense[0].nonzero()
    np.testing.assert_allclose(
        arrow.inverse(entries)[:, arrow.cells(rows, columns)],
        np.linalg.inv(dense)[:, rows, columns],
        atol=1e-12,
    )


def test_a_singular_matrix_spoils_no_other(case):
    arrow, entries, dense = case
    entries[0] = 0.0
    with np.errstate(all="ignore"):
        volumes, inverses = arrow.log_determinant(entries), arrow.inverse(entries)
    assert np.isnan(volumes[0])
    np.testing.assert_allclose(volumes[1:], np.linalg.slogdet(dense[1:])[1])
    assert np.isfinite(inverses[1:]).all()
