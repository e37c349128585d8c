"""Belief propagation on any graph. Rows of classes are padded to a multiple of four, so that they vectorise."""

from libc.stdint cimport int32_t

cdef enum:
    MAX_CLASSES = 256

ctypedef fused real:
    float
    double


cdef inline void multiply_rows(const real *a, const real *b, real *out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k, lane
    cdef real lanes[4]
    for k in range(0, width, 4):
        for lane in range(4):
            lanes[lane] = a[k + lane] * b[k + lane]
        for lane in range(4):
            out[k + lane] = lanes[lane]


cdef inline void divide_rows(const real *a, const real *b, real *out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k, lane
    cdef real lanes[4]
    for k in range(0, width, 4):
        for lane in range(4):
            lanes[lane] = a[k + lane] / b[k + lane]
        for lane in range(4):
            out[k + lane] = lanes[lane]


cdef inline void normalise_row(const real *row, real *out, Py_ssize_t width) noexcept nogil:
    """The floor keeps this row, and its product with two more rows, above zero and above the slow denormal range."""
    cdef Py_ssize_t k, lane
    cdef real lanes[4]
    cdef real scale, floor = 1e-15 if real is float else 1e-200
    for lane in range(4):
        lanes[lane] = 0
    for k in range(0, width, 4):
        for lane in range(4):
            lanes[lane] += row[k + lane]
    scale = <real>1 / ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]))
    for k in range(0, width, 4):
        for lane in range(4):
            lanes[lane] = row[k + lane] * scale + floor
        for lane in range(4):
            out[k + lane] = lanes[lane]


cdef inline void compute_message(
    const real *evidence, const real *factors, real *message, Py_ssize_t width, bint maximise
) noexcept nogil:
    cdef Py_ssize_t d, k, lane
    cdef real total[4]
    for k in range(0, width, 4):
        for lane in range(4):
            total[lane] = 0
        if maximise:
            for d in range(width):
                for lane in range(4):
                    total[lane] = max(total[lane], evidence[d] * factors[d * width + k + lane])
        else:
            for d in range(width):
                for lane in range(4):
                    total[lane] += evidence[d] * factors[d * width + k + lane]
        for lane in range(4):
            message[k + lane] = total[lane]


def run_sweep(
    const real[:, ::1] local, const int32_t[::1] bounds, const int32_t[::1] incoming,
    const int32_t[::1] factor_indices, const real[:, :, ::1] factors, real[:, ::1] messages, real[:, ::1] evidence,
    real[:, ::1] marginals, real damping, bint maximise,
):
    """Send every message once: to later nodes in a forward pass, then to earlier nodes in a backward pass.

    `incoming` lists message indices by receiver. `bounds` splits it into each node's messages from earlier nodes and
    from later nodes. The two halves of `messages` are the two directions of the edges. A message's `evidence` is its
    sender's belief without the message in the opposite direction.
    """
    cdef Py_ssize_t visit, node, index, first, last, skipped, product_count, k, reply
    cdef Py_ssize_t node_count = local.shape[0], width = local.shape[1], edge_count = messages.shape[0] // 2
    cdef real belief[MAX_CLASSES]
    cdef real undamped[MAX_CLASSES]
    cdef const real *product
    cdef real *message
    cdef real *output
    cdef bint is_forward
    with nogil:
        for visit in range(2 * node_count):
            is_forward = visit < node_count
            node = visit if is_forward else 2 * node_count - 1 - visit
            first, last = bounds[2 * node + is_forward], bounds[2 * node + is_forward + 1]
            # With only one message to send, skipping its reply is faster than dividing the product by that reply.
            skipped = first if last - first == 1 else -1
            product, product_count = &local[node, 0], 0
            for index in range(bounds[2 * node], bounds[2 * node + 2]):
                if index != skipped:
                    multiply_rows(product, &messages[incoming[index], 0], &belief[0], width)
                    product, product_count = &belief[0], product_count + 1
                    if product_count % 2 == 0:
                        normalise_row(product, &belief[0], width)
            for index in range(first, last):
                reply = incoming[index] + edge_count if incoming[index] < edge_count else incoming[index] - edge_count
                if index == skipped:
                    normalise_row(product, &evidence[reply, 0], width)
                else:
                    divide_rows(product, &messages[incoming[index], 0], &undamped[0], width)
                    normalise_row(&undamped[0], &evidence[reply, 0], width)
                message = &messages[reply, 0]
                output = &undamped[0] if damping else message
                compute_message(&evidence[reply, 0], &factors[factor_indices[reply], 0, 0], output, width, maximise)
                if damping:
                    for k in range(width):
                        message[k] += (1 - damping) * (undamped[k] - message[k])
            if not is_forward:
                if skipped >= 0:
                    multiply_rows(product, &messages[incoming[skipped], 0], &belief[0], width)
                    product = &belief[0]
                normalise_row(product, &marginals[node, 0], width)
