"""DTW distances between two sequences or two collections."""

from collections.abc import Callable, Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from joblib import Parallel, delayed

from kinetab.errors import KinetabError
from kinetab.learn.dtw._grid import LANE_COUNT, get_scratch_size
from kinetab.learn.dtw.warping import Warping
from kinetab.learn.sequences import FrameArray, validate_sequence, validate_sequences
from kinetab.progress import show_progress

DEFAULT_WARPING = Warping()
MAX_PATH_CELLS = 100_000_000  # 16 bytes each
MAX_MATRIX_ENTRIES = 500_000_000  # 8 bytes each


def distance(a: ArrayLike, b: ArrayLike, warping: Warping = DEFAULT_WARPING) -> float:
    """Return the cost of the best alignment, or infinity if the slope constraint allows none."""
    first, second = _validate_pair(a, b)
    return _total_to_distance(warping.create_grid().compute_total(first, second), first, second, warping)


def warping_path(a: ArrayLike, b: ArrayLike, warping: Warping = DEFAULT_WARPING) -> tuple[float, NDArray[np.intp]]:
    """Return the distance and the best alignment, as rows of (index in `a`, index in `b`)."""
    first, second = _validate_pair(a, b)
    if len(first) * len(second) > MAX_PATH_CELLS:
        raise KinetabError(
            f"a path between {len(first)} and {len(second)} frames needs more than {MAX_PATH_CELLS:,} cells; "
            "resample the sequences"
        )
    total, path = warping.create_grid().compute_path(first, second)
    if not len(path):
        raise KinetabError(f"no path joins {len(first)} frames to {len(second)} under {warping}; relax the slope")
    return _total_to_distance(total, first, second, warping), path


def distance_matrix(
    rows: Iterable[ArrayLike],
    columns: Iterable[ArrayLike] | None = None,
    warping: Warping = DEFAULT_WARPING,
    *,
    n_jobs: int = 1,
) -> NDArray[np.float64]:
    """Return the distance from each of `rows` to each of `columns` (default: `rows`). `n_jobs=-1` uses every core."""
    queries = validate_sequences(rows)
    references = queries if columns is None else validate_sequences(columns, channels=queries[0].shape[1])
    if len(queries) * len(references) > MAX_MATRIX_ENTRIES:
        raise KinetabError(f"a matrix holds at most {MAX_MATRIX_ENTRIES:,} distances; compute it in blocks of rows")
    batches = _InterleavedBatches(references, warping)
    is_symmetric = columns is None and warping.symmetric
    matrix = np.zeros((len(queries), len(references)))

    def fill_row(index: int) -> None:
        if is_symmetric:
            # Compute only the lower triangle in sorted order, so that few rows use the partly filled last batch.
            row, earlier = batches.order[index], batches.order[:index]
            matrix[row, earlier] = matrix[earlier, row] = batches.compute_distances(queries[row], index)
        else:
            matrix[index, batches.order] = batches.compute_distances(queries[index], len(references))

    _run_for_each_index(fill_row, len(queries), n_jobs)
    return matrix


def nearest(
    queries: Iterable[ArrayLike],
    references: Iterable[ArrayLike],
    k: int = 1,
    warping: Warping = DEFAULT_WARPING,
    *,
    n_jobs: int = 1,
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return the distances and indices of each query's `k` nearest references. Ties go to the lower index.

    Alignments are abandoned once they cannot be among the k best, which never changes the result.
    """
    reference_sequences = validate_sequences(references)
    query_sequences = validate_sequences(queries, channels=reference_sequences[0].shape[1])
    if not (isinstance(k, Integral) and 1 <= k <= len(reference_sequences)):
        raise KinetabError(f"k must be from 1 to the number of references, {len(reference_sequences)}, not {k!r}")
    batches = _InterleavedBatches(reference_sequences, warping)
    distances, indices = np.empty((len(query_sequences), k)), np.empty((len(query_sequences), k), np.intp)

    def find_neighbours(index: int) -> None:
        row = batches.compute_distances(query_sequences[index], len(reference_sequences), k)
        best = np.lexsort((batches.order, row))[:k]
        distances[index], indices[index] = row[best], batches.order[best]

    _run_for_each_index(find_neighbours, len(query_sequences), n_jobs)
    return distances, indices


class _InterleavedBatches:
    """Sequences sorted by length and interleaved in batches of LANE_COUNT, one per SIMD lane."""

    def __init__(self, sequences: list[FrameArray], warping: Warping) -> None:
        self.warping, self.recurrence = warping, warping.create_grid()
        lengths = np.array([len(sequence) for sequence in sequences], np.intp)
        self.order = np.argsort(lengths, kind="stable")
        self.lengths = np.pad(lengths[self.order], (0, -len(lengths) % LANE_COUNT), "edge").reshape(-1, LANE_COUNT)
        starts = np.r_[0, np.cumsum(self.lengths[:, -1])]
        self.columns = _allocate_aligned(starts[-1] * sequences[0].shape[1] * LANE_COUNT).reshape(
            starts[-1], -1, LANE_COUNT
        )
        self.columns[:] = 0
        for rank, index in enumerate(self.order):
            start = starts[rank // LANE_COUNT]
            self.columns[start : start + lengths[index], :, rank % LANE_COUNT] = sequences[index]

    def compute_distances(self, query: FrameArray, count: int, neighbour_count: int = 0) -> NDArray[np.float64]:
        """Return the distances to the first `count` sequences in sorted order.

        With `neighbour_count`, a distance that is not among that many smallest may be returned as infinity.
        """
        totals = np.zeros(self.lengths.size)
        normalisers = self.warping.compute_normalisers(len(query), self.lengths.ravel())
        scratch = _allocate_aligned(get_scratch_size(int(self.lengths[-1, -1])))
        # The unused lanes of the last batch come last, so they never tighten the bound for a real sequence.
        self.recurrence.compute_totals(
            query, self.columns, self.lengths, -(-count // LANE_COUNT), normalisers, neighbour_count, scratch, totals
        )
        return self.warping.apply_root(totals[:count])


def _allocate_aligned(size: int) -> NDArray[np.float64]:
    """Return an array that starts on a cache line. A vector load that spans two lines costs twice as much."""
    block = np.empty(size + 8)
    return block[-block.ctypes.data % 64 // 8 :][:size]


def _run_for_each_index(function: Callable[[int], None], count: int, n_jobs: int) -> None:
    with show_progress("DTW distances", count) as advance:
        if n_jobs == 1:
            results: Iterable[None] = map(function, range(count))
        else:
            results = Parallel(n_jobs, backend="threading", return_as="generator")(map(delayed(function), range(count)))
        for _ in results:
            advance(1)


def _validate_pair(a: ArrayLike, b: ArrayLike) -> tuple[FrameArray, FrameArray]:
    first = validate_sequence(a, "the first sequence")
    return first, validate_sequence(b, "the second sequence", first.shape[1])


def _total_to_distance(total: float, a: FrameArray, b: FrameArray, warping: Warping) -> float:
    return float(warping.apply_root(total / warping.compute_normalisers(len(a), len(b))))
