"""Symmetric block-arrow matrices, in time and memory that are linear in the number of blocks.

Each block of coordinates is tied to a common border, and to no other block. Eliminating the
blocks leaves a matrix on the border alone: its Schur complement.
"""

from functools import cached_property

import numpy as np

from hortega.core.arrays import Floats, Integers

# With fewer coordinates in blocks than this, a dense matrix is faster.
LEAST_IN_BLOCKS = 24


class Arrow:
    """The layout of such matrices, which its methods take and give as entries (..., cell).

    The entries are the border's square, and then each block's rows: across the border and then
    across the block. With no blocks, that is a dense matrix laid flat.

    Args:
        own: The coordinates of each block, (block, place). Short ones are padded with `size`.
    """

    def __init__(self, size: int, own: Integers | None = None) -> None:
        if own is None or own.size < LEAST_IN_BLOCKS:
            own = np.empty((0, 0), dtype=np.int64)
        self.size, self.own = size, own
        self.border = np.delete(np.arange(size), own[own < size]) if own.size else np.arange(size)
        self._corner = len(self.border) ** 2
        self._width = len(self.border) + own.shape[1]
        self.length = self._corner + own.size * self._width

    def without(self, count: int) -> Arrow:
        """The layout that leaves out the first coordinates, which must be in the border."""
        return Arrow(self.size - count, self.own - count)

    def cells(self, rows: Integers, columns: Integers) -> Integers:
        """Where the entries for some pairs of coordinates are, in the lower triangle."""
        first, place = self._addresses
        down, across = place[rows], place[columns]
        return np.where(down >= across, first[rows] + across, first[columns] + down)

    @cached_property
    def diagonal(self) -> Integers:
        """The cell of each coordinate with itself."""
        return np.asarray(np.add(*self._addresses)[:-1])

    def mirrored(self, entries: Floats) -> Floats:
        """The matrices of which only the lower triangles were filled in."""
        corner, edge, blocks = self._split(entries)
        return self._join(_mirrored(corner), edge, _mirrored(blocks))

    def dense(self, entries: Floats) -> Floats:
        """(..., coordinate, coordinate)."""
        corner, edge, blocks = self._split(entries)
        if not self.own.size:
            return corner
        border, own = self.border, self.own[..., None]
        full = np.zeros((*entries.shape[:-1], self.size + 1, self.size + 1))
        full[..., border[:, None], border], full[..., own, self.own[:, None]] = corner, blocks
        full[..., own, border] = full[..., border, own] = edge
        return full[..., :-1, :-1]

    def totals(self, slopes: Floats, members: Integers) -> Floats:
        """The sum over rows of slopes (sample, row, channel), as (sample, coordinate).

        The last channels are those of `members` (channel, row), which names each row's
        coordinate. Any before them are the first coordinates, in all rows.
        """
        common = slopes.shape[2] - len(members)
        found = _summed(members.T, slopes[:, :, common:], self.size)
        found[:, :common] += slopes[:, :, :common].sum(axis=1)
        return found

    def gram(self, slopes: Floats, members: Integers) -> Floats:
        """Likewise the sum of the outer products of slopes (sample, row, channel, vector)."""
        count, rows, channels, vectors = slopes.shape
        common = np.arange(channels - len(members))
        flat = (
            slopes[:, :, : len(common)].swapaxes(1, 2).reshape(count, len(common), rows * vectors)
        )
        square = flat @ flat.swapaxes(1, 2)
        if len(common) == self.size:
            return np.asarray(square.reshape(count, self.length))
        entries = np.zeros((count, self.length))
        entries[:, self.cells(common[:, None], common)] = square
        columns = np.hstack([np.broadcast_to(common, (rows, len(common))), members.T])
        for channel, own in enumerate(members, start=len(common)):
            products = np.einsum(
                "srv,srcv->src", slopes[:, :, channel], slopes[:, :, : channel + 1]
            )
            cells = self.cells(own[:, None], columns[:, : channel + 1])
            entries += _summed(cells, products, self.length)
        return self.mirrored(entries)

    def scaled(self, entries: Floats, factors: Floats) -> Floats:
        """With each row and each column multiplied by its factor (..., coordinate)."""
        corner, edge, blocks = self._split(entries)
        outer = factors.take(self.border, axis=-1)
        corner = corner * outer[..., None] * outer[..., None, :]
        if not self.own.size:
            return np.asarray(corner.reshape(entries.shape))
        inner = self._apart(factors)[1]
        edge = edge * inner[..., None] * outer[..., None, None, :]
        return self._join(corner, edge, blocks * inner[..., None] * inner[..., None, :])

    def solve(self, entries: Floats, shifts: Floats, vectors: Floats) -> Floats:
        """(matrix + diag(shifts))⁻¹ vector. The shifts have all of the leading axes."""
        corner, edge, blocks = self._split(entries)
        if not self.own.size:
            return np.asarray(np.linalg.solve(_shifted(corner, shifts), vectors[..., None])[..., 0])
        shifts = np.broadcast_to(shifts, (*shifts.shape[:-1], self.size))
        corner, blocks = map(
            _shifted, (corner, blocks + self._padding), self._apart(shifts), strict=True
        )
        outer, inner = self._apart(vectors)
        inverses = _inverse(blocks)
        response, alone = inverses @ edge, inverses @ inner[..., None]
        first = np.linalg.solve(
            corner - _contracted(edge, response), outer[..., None] - _contracted(edge, alone)
        )
        return self._together(
            np.asarray(first[..., 0]), (alone - response @ first[..., None, :, :])[..., 0]
        )

    def decoupled(self, entries: Floats) -> tuple[Floats, Floats, Floats]:
        """The Schur complement, the blocks, and their response (..., block, place, border).

        A block stays at its least if it moves by minus its response times the border's move.
        """
        corner, edge, blocks = self._split(entries)
        blocks = blocks + self._padding
        response = _inverse(blocks) @ edge
        return corner - _contracted(edge, response), blocks, response

    def log_determinant(self, entries: Floats) -> Floats:
        """NaN for a matrix that is found not to be positive definite."""
        corner, _, blocks = self._split(entries)
        if self.own.size and self.border.size:
            corner = self.decoupled(entries)[0]
        pieces = map(np.linalg.slogdet, (corner, blocks + self._padding))
        outer, inner = (np.where(signs > 0, logs, np.nan) for signs, logs in pieces)
        return np.asarray(outer + inner.sum(axis=-1))

    def inverse(self, entries: Floats) -> Floats:
        """Those entries of the inverse that the layout has cells for."""
        complement, blocks, response = self.decoupled(entries)
        corner = _inverse(complement)
        edge = -response @ corner[..., None, :, :]
        return self._join(corner, edge, _inverse(blocks) - edge @ response.swapaxes(-1, -2))

    def _apart(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The border's part of vectors, and the blocks' (..., block, place)."""
        inner = vectors.take(self.own, axis=-1, mode="clip")
        return vectors.take(self.border, axis=-1), np.where(self.own < self.size, inner, 0.0)

    def _together(self, outer: Floats, inner: Floats) -> Floats:
        vectors = np.empty((*outer.shape[:-1], self.size + 1))
        vectors[..., self.border], vectors[..., self.own] = outer, inner
        return vectors[..., :-1]

    def _split(self, entries: Floats) -> tuple[Floats, Floats, Floats]:
        lead, border = entries.shape[:-1], len(self.border)
        rows = entries[..., self._corner :].reshape(*lead, *self.own.shape, self._width)
        corner = entries[..., : self._corner].reshape(*lead, border, border)
        return corner, rows[..., :border], rows[..., border:]

    def _join(self, corner: Floats, edge: Floats, blocks: Floats) -> Floats:
        entries = np.empty((*corner.shape[:-2], self.length))
        for view, part in zip(self._split(entries), (corner, edge, blocks), strict=True):
            view[...] = part
        return entries

    @cached_property
    def _addresses(self) -> tuple[Integers, Integers]:
        """For each coordinate: the first cell of its row, and its place in any row."""
        first, place = np.empty((2, self.size + 1), dtype=np.int64)
        across = np.arange(len(self.border))
        first[self.border], place[self.border] = across * len(across), across
        first[self.own.ravel()] = np.arange(self.own.size) * self._width + self._corner
        place[self.own] = np.arange(len(across), self._width)
        return first, place

    @cached_property
    def _padding(self) -> Floats:
        """Ones on the diagonal where a block is short, so that it has an inverse."""
        return np.asarray((self.own == self.size)[..., None] * np.eye(self.own.shape[1]))


def _summed(cells: Integers, values: Floats, length: int) -> Floats:
    """For values (sample, *cells.shape): the total in each cell, (sample, length)."""
    places = np.arange(len(values))[:, None] * length + cells.ravel()
    found = np.bincount(places.ravel(), values.ravel(), len(values) * length)
    return found.reshape(len(values), length).astype(float, copy=False)


def _contracted(left: Floats, right: Floats) -> Floats:
    """The sum over blocks of leftᵀ right."""
    rows = left.shape[-3] * left.shape[-2]
    left, right = (x.reshape(*x.shape[:-3], rows, x.shape[-1]) for x in (left, right))
    return np.asarray(left.swapaxes(-1, -2) @ right)


def _shifted(squares: Floats, shifts: Floats) -> Floats:
    shifted = np.empty((*shifts.shape[:-1], *squares.shape[-2:]))
    shifted[...] = squares
    np.einsum("...ii->...i", shifted)[...] += shifts
    return shifted


def _mirrored(squares: Floats) -> Floats:
    return np.where(np.tri(squares.shape[-1], dtype=bool), squares, squares.swapaxes(-1, -2))


def _inverse(squares: Floats) -> Floats:
    """With NaN for a singular one, which must not stop the rest of its batch."""
    try:
        return np.asarray(np.linalg.inv(squares))
    except np.linalg.LinAlgError:
        sound = (np.abs(np.linalg.slogdet(squares)[0]) == 1)[..., None, None]
        safe = np.where(sound, squares, np.eye(squares.shape[-1]))
        return np.where(sound, np.linalg.inv(safe), np.nan)
