"""The DTW recurrence, for one pair of sequences or for LANE_COUNT pairs in parallel.

Within a pair each cell depends on its neighbour, so SIMD applies only across pairs. In this file `i` is a row (a frame
of the query, of length `n`), `j` is a column (a frame of the other sequence, of length `m`) and `k` is a lane.
"""

import numpy as np

from libc.math cimport INFINITY, ceil, fabs, floor, sqrt

from kinetab.learn.dtw._cpu cimport void_for_each_cpu

cdef enum:
    VECTOR_WIDTH = 32
    MAX_MOVE_SPAN = 3  # the maximum number of rows or columns in one move
    SQUARED = 0
    EUCLIDEAN = 1

LANE_COUNT = VECTOR_WIDTH

cdef struct ScalarCell:
    double lane[1]

cdef struct VectorCell:
    double lane[VECTOR_WIDTH]

ctypedef fused Cell:
    ScalarCell
    VectorCell

cdef struct Move:
    int cells
    int up[MAX_MOVE_SPAN + 1]  # the cells whose costs are added, then the origin of the move
    int left[MAX_MOVE_SPAN + 1]
    double weight[MAX_MOVE_SPAN]

cdef struct Constraints:
    int metric
    Py_ssize_t band  # negative: none
    double itakura  # zero: none
    bint free_slope  # the moves are diagonal, horizontal and vertical, in this order
    int move_count
    Move moves[5]

cdef struct Row:
    const double* frame
    Py_ssize_t channels
    Py_ssize_t first, stop  # the columns that some lane may visit
    Py_ssize_t common_first, common_stop  # the columns that every lane may visit
    double firsts[VECTOR_WIDTH]
    double stops[VECTOR_WIDTH]


cdef inline double min_double(double a, double b) noexcept nogil:
    return a if a < b else b


cdef inline void get_column_range(
    const Constraints* constraints, Py_ssize_t i, Py_ssize_t n, Py_ssize_t m, Py_ssize_t* first, Py_ssize_t* stop
) noexcept nogil:
    """Set `first` and `stop` to the range of columns that a path may visit in row i."""
    cdef double slope = constraints.itakura
    first[0], stop[0] = 0, m
    if constraints.band >= 0:
        first[0] = max(0, i - constraints.band - max(0, n - m))
        stop[0] = min(m, i + constraints.band + max(0, m - n) + 1)
    if slope > 0:
        # Include every cell that the parallelogram overlaps, so that rounding never disconnects the corners.
        first[0] = max(first[0], <Py_ssize_t>floor(m * max(i / slope, n - slope * (n - i)) / n + 1e-9))
        stop[0] = min(stop[0], <Py_ssize_t>ceil(m * min(slope * (i + 1), n - (n - i - 1) / slope) / n - 1e-9))


cdef inline void fill_infinity(Cell* cells, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t j, k
    for j in range(first, stop):
        for k in range(<Py_ssize_t>(sizeof(Cell) // sizeof(double))):
            cells[j].lane[k] = INFINITY


cdef inline void compute_local_cost(int metric, const Row* row, Cell* columns, Py_ssize_t j, Cell* cost) noexcept nogil:
    cdef Py_ssize_t c, k, lanes = sizeof(Cell) // sizeof(double)
    cdef double value, difference, column = j
    cdef Cell* frame = columns + j * row.channels
    if metric == SQUARED or metric == EUCLIDEAN:
        value = row.frame[0]
        for k in range(lanes):
            difference = frame[0].lane[k] - value
            cost.lane[k] = difference * difference
        for c in range(1, row.channels):
            value = row.frame[c]
            for k in range(lanes):
                difference = frame[c].lane[k] - value
                cost.lane[k] += difference * difference
    else:
        for k in range(lanes):
            cost.lane[k] = 0
        for c in range(row.channels):
            value = row.frame[c]
            for k in range(lanes):
                cost.lane[k] += fabs(frame[c].lane[k] - value)
    if metric == EUCLIDEAN:
        for k in range(lanes):
            cost.lane[k] = sqrt(cost.lane[k])
    if Cell is VectorCell and not row.common_first <= j < row.common_stop:
        for k in range(lanes):
            cost.lane[k] = INFINITY if (column < row.firsts[k]) | (column >= row.stops[k]) else cost.lane[k]


cdef inline void update_squared_row(
    const Row* row, Py_ssize_t channels, Cell* columns, Cell* above, Cell* totals
) noexcept nogil:
    """Fuse squared costs and uniform weights in one pass, which stays in registers for a small constant `channels`."""
    cdef Py_ssize_t j, c, k
    cdef double cost, difference
    cdef double frame[3]
    for c in range(channels):
        frame[c] = row.frame[c]
    for j in range(row.first, row.stop):
        for k in range(<Py_ssize_t>(sizeof(Cell) // sizeof(double))):
            difference = columns[j * channels].lane[k] - frame[0]
            cost = difference * difference
            for c in range(1, channels):
                difference = columns[j * channels + c].lane[k] - frame[c]
                cost += difference * difference
            totals[j].lane[k] = cost + min_double(
                min_double(above[j - 1].lane[k], above[j].lane[k]), totals[j - 1].lane[k]
            )


cdef inline void update_free_row(
    const Constraints* constraints, const Row* row, Cell* columns, Cell* costs, Cell* above, Cell* totals
) noexcept nogil:
    cdef Py_ssize_t j, k, lanes = sizeof(Cell) // sizeof(double)
    cdef double diagonal = constraints.moves[0].weight[0], horizontal = constraints.moves[1].weight[0]
    cdef Cell cost
    cdef bint is_fused = Cell is VectorCell and constraints.metric == SQUARED and diagonal == horizontal
    if is_fused and row.common_first <= row.first and row.common_stop >= row.stop:
        if row.channels == 1:
            update_squared_row(row, 1, columns, above, totals)
            return
        if row.channels == 3:
            update_squared_row(row, 3, columns, above, totals)
            return
    for j in range(row.first, row.stop):
        compute_local_cost(constraints.metric, row, columns, j, &cost)
        if Cell is ScalarCell:
            costs[j] = cost  # for tracing the path back
        if diagonal == horizontal:
            for k in range(lanes):
                totals[j].lane[k] = cost.lane[k] + min_double(
                    min_double(above[j - 1].lane[k], above[j].lane[k]), totals[j - 1].lane[k]
                )
        else:
            for k in range(lanes):
                # The horizontal weight may be zero, which must not make a cell outside the window finite.
                totals[j].lane[k] = min_double(
                    min_double(above[j - 1].lane[k] + diagonal * cost.lane[k], above[j].lane[k] + cost.lane[k]),
                    totals[j - 1].lane[k] + (horizontal * cost.lane[k] if cost.lane[k] < INFINITY else INFINITY),
                )


cdef inline Cell compute_move_total(const Move* move, Cell** costs, Cell** totals, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t step, k
    cdef Cell total = totals[move.up[move.cells]][j - move.left[move.cells]]
    for step in range(move.cells):
        for k in range(<Py_ssize_t>(sizeof(Cell) // sizeof(double))):
            total.lane[k] += move.weight[step] * costs[move.up[step]][j - move.left[step]].lane[k]
    return total


cdef inline void update_constrained_row(
    const Constraints* constraints, const Row* row, Cell* columns, Cell** costs, Cell** totals
) noexcept nogil:
    cdef Py_ssize_t j, k, move
    cdef Cell total
    for j in range(row.first, row.stop):
        compute_local_cost(constraints.metric, row, columns, j, &costs[0][j])
        fill_infinity(totals[0], j, j + 1)
        for move in range(constraints.move_count):
            total = compute_move_total(&constraints.moves[move], costs, totals, j)
            for k in range(<Py_ssize_t>(sizeof(Cell) // sizeof(double))):
                totals[0][j].lane[k] = min_double(totals[0][j].lane[k], total.lane[k])


cdef inline void get_recent_rows(
    Cell* scratch, Py_ssize_t ring_rows, Py_ssize_t m, Py_ssize_t i, Cell** costs, Cell** totals
) noexcept nogil:
    """Point to row i and the rows above it in the ring buffer. Each row is padded on the left with infinite cells."""
    cdef Py_ssize_t up
    for up in range(MAX_MOVE_SPAN + 1):
        costs[up] = scratch + (i - up + MAX_MOVE_SPAN * ring_rows) % ring_rows * 2 * (m + MAX_MOVE_SPAN) + MAX_MOVE_SPAN
        totals[up] = costs[up] + m + MAX_MOVE_SPAN


cdef inline bint exceeds_limits(Cell** totals, int rows, Py_ssize_t m, const double* limits) noexcept nogil:
    """Return whether all lanes can be abandoned: every path crosses one of the last `rows`, and totals never fall."""
    cdef Py_ssize_t up, j, k, lanes = sizeof(Cell) // sizeof(double)
    cdef Cell minimum
    fill_infinity(&minimum, 0, 1)
    for up in range(rows):
        for j in range(m):
            for k in range(lanes):
                minimum.lane[k] = min_double(minimum.lane[k], totals[up][j].lane[k])
    for k in range(lanes):
        if minimum.lane[k] <= limits[k]:
            return False
    return True


cdef inline void fill_grid(
    const Constraints* constraints, const double* query, Py_ssize_t n, Cell* columns, const Py_ssize_t* lengths,
    Py_ssize_t channels, Cell* scratch, Py_ssize_t ring_rows, const double* limits, double* results,
) noexcept nogil:
    """Store the minimum total for each sequence, or infinity if all exceed `limits`. `lengths` must be ascending."""
    cdef Py_ssize_t lanes = sizeof(Cell) // sizeof(double), m = lengths[lanes - 1]
    cdef Py_ssize_t i, k, first, stop
    cdef Cell* costs[MAX_MOVE_SPAN + 1]
    cdef Cell* totals[MAX_MOVE_SPAN + 1]
    cdef bint ragged = lengths[0] != m and (constraints.band >= 0 or constraints.itakura > 0)
    cdef Py_ssize_t previous_firsts[MAX_MOVE_SPAN + 1]
    cdef int move_span = 1 if constraints.free_slope else MAX_MOVE_SPAN
    cdef Row row
    row.channels = channels
    fill_infinity(scratch, 0, ring_rows * 2 * (m + MAX_MOVE_SPAN))
    get_recent_rows(scratch, ring_rows, m, 0, costs, totals)
    for i in range(n):
        get_recent_rows(scratch, ring_rows, m, i, costs, totals)
        row.frame = query + i * channels
        get_column_range(constraints, i, n, m, &row.first, &row.stop)
        row.common_first, row.common_stop = row.first, row.stop
        for k in range(lanes if ragged else 0):
            get_column_range(constraints, i, n, lengths[k], &first, &stop)
            row.firsts[k], row.stops[k] = first, stop
            row.first, row.common_first = min(row.first, first), max(row.common_first, first)
            row.common_stop = min(row.common_stop, stop)
        if i >= ring_rows:
            # Column ranges only move right, so the stale values in a reused row all precede the current range.
            fill_infinity(costs[0], previous_firsts[(i - ring_rows) % (MAX_MOVE_SPAN + 1)], row.first)
            fill_infinity(totals[0], previous_firsts[(i - ring_rows) % (MAX_MOVE_SPAN + 1)], row.first)
        previous_firsts[i % (MAX_MOVE_SPAN + 1)] = row.first
        if i == 0:
            compute_local_cost(constraints.metric, &row, columns, 0, costs[0])
            for k in range(lanes):
                totals[0][0].lane[k] = constraints.moves[0].weight[0] * costs[0][0].lane[k]
            row.first = 1
        if constraints.free_slope:
            update_free_row(constraints, &row, columns, costs[0], totals[1], totals[0])
        else:
            update_constrained_row(constraints, &row, columns, costs, totals)
        if limits != NULL and i % 8 == 7 and exceeds_limits(totals, move_span, m, limits):
            for k in range(lanes):
                results[k] = INFINITY
            return
    for k in range(lanes):
        results[k] = totals[0][lengths[k] - 1].lane[k]


cdef void_for_each_cpu fill_grid_vectorised(
    const Constraints* constraints, const double* query, Py_ssize_t n, VectorCell* columns, const Py_ssize_t* lengths,
    Py_ssize_t channels, VectorCell* scratch, const double* limits, double* results,
) noexcept nogil:
    cdef Py_ssize_t ring_rows = 2 if constraints.free_slope else MAX_MOVE_SPAN + 1
    fill_grid(constraints, query, n, columns, lengths, channels, scratch, ring_rows, limits, results)


cdef class DtwGrid:
    """The compiled form of a `Warping`. Totals are returned without normalisation or square root."""

    cdef Constraints constraints

    def __init__(self, int metric, Py_ssize_t band, double itakura, moves):
        self.constraints.metric, self.constraints.band, self.constraints.itakura = metric, band, itakura
        self.constraints.move_count = len(moves)
        self.constraints.free_slope = all(len(weights) == 1 for _, weights in moves)
        for index, (cells, weights) in enumerate(moves):
            self.constraints.moves[index].cells = len(weights)
            for step, (up, left) in enumerate(cells):
                self.constraints.moves[index].up[step], self.constraints.moves[index].left[step] = up, left
            for step, weight in enumerate(weights):
                self.constraints.moves[index].weight[step] = weight

    cdef double _fill(self, const double[:, ::1] a, const double[:, ::1] b, double[:, ::1] scratch):
        cdef Py_ssize_t m = b.shape[0]
        cdef double total
        with nogil:
            fill_grid(
                &self.constraints, &a[0, 0], a.shape[0], <ScalarCell*>&b[0, 0], &m, a.shape[1],
                <ScalarCell*>&scratch[0, 0], scratch.shape[0], NULL, &total,
            )
        return total

    def compute_total(self, a, b):
        return self._fill(a, b, np.empty((MAX_MOVE_SPAN + 1, 2 * (len(b) + MAX_MOVE_SPAN))))

    def compute_path(self, a, b):
        """Return the minimum total and the cells of its path. The path is empty if the constraints allow none."""
        cdef Py_ssize_t m = len(b), i = len(a) - 1, j = m - 1, count = 0, step, index
        cdef double[:, ::1] scratch = np.empty((len(a) + MAX_MOVE_SPAN, 2 * (m + MAX_MOVE_SPAN)))
        cdef double total = self._fill(a, b, scratch), minimum, candidate
        cdef ScalarCell* costs[MAX_MOVE_SPAN + 1]
        cdef ScalarCell* totals[MAX_MOVE_SPAN + 1]
        cdef Move* best
        path = np.zeros((len(a) + m, 2), np.intp)
        cdef Py_ssize_t[:, ::1] cells = path
        if total == INFINITY:
            return total, path[:0]
        while i > 0 or j > 0:
            get_recent_rows(<ScalarCell*>&scratch[0, 0], scratch.shape[0], m, i, costs, totals)
            minimum, best = INFINITY, &self.constraints.moves[0]
            for index in range(self.constraints.move_count):
                candidate = compute_move_total(&self.constraints.moves[index], costs, totals, j).lane[0]
                if candidate < minimum:
                    minimum, best = candidate, &self.constraints.moves[index]
            for step in range(best.cells):
                cells[count, 0], cells[count, 1] = i - best.up[step], j - best.left[step]
                count += 1
            i, j = i - best.up[best.cells], j - best.left[best.cells]
        return total, path[count::-1].copy()

    def compute_totals(
        self, const double[:, ::1] query, const double[:, :, ::1] columns, const Py_ssize_t[:, ::1] lengths,
        Py_ssize_t batch_count, const double[::1] normalisers, Py_ssize_t neighbour_count,
        double[::1] scratch, double[::1] out,
    ):
        """Store in `out` the normalised totals against the first `batch_count` batches, concatenated in `columns`.

        With `neighbour_count`, a batch that cannot contain one of that many smallest totals is left infinite.
        """
        cdef Py_ssize_t batch, k, rank, offset = 0
        cdef double[::1] minimum = np.full(neighbour_count + 1, INFINITY)
        cdef double limits[VECTOR_WIDTH]
        cdef double* results
        with nogil:
            for batch in range(batch_count):
                results = &out[batch * VECTOR_WIDTH]
                for k in range(VECTOR_WIDTH if neighbour_count else 0):
                    limits[k] = minimum[neighbour_count - 1] * normalisers[batch * VECTOR_WIDTH + k] * (1 + 1e-12)
                fill_grid_vectorised(
                    &self.constraints, &query[0, 0], query.shape[0], <VectorCell*>&columns[offset, 0, 0],
                    &lengths[batch, 0], query.shape[1], <VectorCell*>&scratch[0],
                    &limits[0] if neighbour_count else NULL, results,
                )
                for k in range(VECTOR_WIDTH):
                    results[k] /= normalisers[batch * VECTOR_WIDTH + k]
                    rank = neighbour_count
                    while rank > 0 and minimum[rank - 1] > results[k]:
                        minimum[rank] = minimum[rank - 1]
                        rank -= 1
                    minimum[rank] = results[k]
                offset += lengths[batch, VECTOR_WIDTH - 1]


def get_scratch_size(Py_ssize_t max_length):
    return (MAX_MOVE_SPAN + 1) * 2 * (max_length + MAX_MOVE_SPAN) * VECTOR_WIDTH
