"""The likelihood at many parameter values, and the coordinates that keep the data possible.

Loops run along a block of draws, so that even the search for the extreme residuals is vectorised.
An edge is an exact value, a level, or one end of an interval.
"""

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import inner, kernel

# The columns of the edges, before their covariates. One that is TOP must lie under an upper end
# point, and one that is BOTTOM over a lower one.
VALUE, POINT, WEIGHT, TOP, BOTTOM, COVARIATES = range(6)
# The rows of the parameters, before the slopes. As coordinates, MU holds log d and TAU holds u_lo.
XI, MU, TAU, SLOPES = range(4)
# The entries of the layout: edges that stand alone, then so many upper ends and as many lower.
ALONE, INTERVALS, LOCATION, SCALE, PROPORTIONAL = range(5)
LOGLIK, JACOBIAN, PRIOR = range(3)  # the rows of the results
LOWER, UPPER, SOFT = range(3)  # xi's range, and how softly its coordinate meets the ends
FAR = 1e150  # stands for an infinite bound, which the vector maths cannot take
# The second where the slopes leave the values no spread.
IMPOSSIBLE = -1e300
UNBOUNDED = 1e300
SCRATCH = 12
_MOST_STEPS = 50


@inner
def _combine(edge: Array, theta: Array, first: int, count: int, out: Array) -> None:
    """Write the sum of an edge's `count` covariates times their slopes to `out`."""
    for m in range(len(out)):
        out[m] = 0.0
    for j in range(first, first + count):
        x = edge[COVARIATES + j]
        slopes = theta[SLOPES + j]
        for m in range(len(out)):
            out[m] += x * slopes[m]


@inner
def _residuals(edges: Array, layout: Array, theta: Array, work: Array, scratch: Array) -> None:
    """Write each edge less its shift to work[0], and its scale to work[1]."""
    located = layout[LOCATION]
    scaled = layout[SCALE]
    grown = layout[PROPORTIONAL]
    other = scratch[0]
    for e in range(len(edges)):
        residual = work[0, e]
        scale = work[1, e]
        value = edges[e, VALUE]
        _combine(edges[e], theta, 0, located, residual)
        if grown:
            _combine(edges[e], theta, located + scaled, grown, other)
            for m in range(len(other)):
                residual[m] = value * simd.exp(-other[m]) - residual[m]
        else:
            for m in range(len(other)):
                residual[m] = value - residual[m]
        if scaled:
            _combine(edges[e], theta, located, scaled, scale)
            for m in range(len(other)):
                scale[m] = simd.exp(scale[m])


@inner
def _furthest(
    edges: Array, side: int, scaled: bool, work: Array, tau: Array, z: Array, scratch: Array
) -> None:
    """Find the residual and scale of the edge that binds on one side, at standard value z.

    Where z has the other sign no end point is near, and every edge takes the largest scale. The
    map from the two extremes to mu and tau is then one to one everywhere.
    """
    sign, first = (1.0, 4) if side == TOP else (-1.0, 6)
    best = scratch[0]
    residual = scratch[first]
    scale = scratch[first + 1]
    largest = scratch[3]
    for m in range(len(best)):
        best[m] = -1e308
        residual[m] = -sign * 1e308
        scale[m] = 1.0
    for e in range(len(edges)):
        r = work[0, e]
        s = work[1, e]
        if edges[e, side] and scaled:
            for m in range(len(best)):
                edge_scale = s[m] if sign * z[m] > 0 else largest[m]
                reach = sign * (r[m] - tau[m] * edge_scale * z[m])
                further = reach > best[m]
                best[m] = reach if further else best[m]
                residual[m] = r[m] if further else residual[m]
                scale[m] = edge_scale if further else scale[m]
        elif edges[e, side]:
            for m in range(len(best)):
                residual[m] = r[m] if sign * r[m] > sign * residual[m] else residual[m]


@inner
def _place(
    edges: Array, scaled: bool, theta: Array, work: Array, scratch: Array, out: Array
) -> None:
    """Turn the Gumbel variates of the two extremes into mu and tau, with the log Jacobian."""
    xi = theta[XI]
    mu = theta[MU]
    tau = theta[TAU]
    high = scratch[1]
    low = scratch[2]
    largest = scratch[3]
    top = scratch[4]
    top_scale = scratch[5]
    bottom = scratch[6]
    bottom_scale = scratch[7]
    for m in range(len(xi)):
        u_lo = tau[m]
        u_hi = tau[m] + simd.exp(mu[m])
        high[m] = simd.expm1(xi[m] * u_hi) / xi[m]
        low[m] = simd.expm1(xi[m] * u_lo) / xi[m]
        out[m] = xi[m] * (u_hi + u_lo) + mu[m]
        tau[m] = 0.0
        largest[m] = 0.0
    for e in range(len(edges) if scaled else 0):
        s = work[1, e]
        for m in range(len(xi)):
            largest[m] = s[m] if s[m] > largest[m] else largest[m]
    # Newton's method on a convex broken line, from the left, ends on its root.
    for step in range(_MOST_STEPS if scaled else 1):
        _furthest(edges, TOP, scaled, work, tau, high, scratch)
        _furthest(edges, BOTTOM, scaled, work, tau, low, scratch)
        moved = 0
        for m in range(len(xi)):
            width = top_scale[m] * high[m] - bottom_scale[m] * low[m]
            root = (top[m] - bottom[m]) / width
            out[m] = UNBOUNDED if step == 0 and -FAR < top[m] <= bottom[m] < FAR else out[m]
            out[m] = out[m] if 0 < width < FAR else IMPOSSIBLE
            moved += root > tau[m] * (1 + 1e-13) and width > 0
            tau[m] = root if root > tau[m] and width > 0 else tau[m]
        if not moved:
            break
    for m in range(len(xi)):
        mu[m] = bottom[m] - tau[m] * bottom_scale[m] * low[m]
        ratio = (
            tau[m]
            * top_scale[m]
            * bottom_scale[m]
            / (top_scale[m] * high[m] - bottom_scale[m] * low[m])
        )
        out[m] += simd.log(tau[m], tau[m] - 1) + simd.log(ratio, ratio - 1)


@inner
def _variates(e: int, scaled: bool, theta: Array, work: Array, scratch: Array, u: Array) -> None:
    """Write the Gumbel variates of edge e to `u`.

    scratch[3] gets 1 + xi z, which is positive inside the support.
    """
    mu = theta[MU]
    r = work[0, e]
    s = work[1, e]
    slope = scratch[1]
    inverse = scratch[2]
    w = scratch[3]
    for m in range(len(u)):
        x = (r[m] - mu[m]) * slope[m]
        x = x / s[m] if scaled else x
        w[m] = 1 + x
        u[m] = simd.log(1 + x, x) * inverse[m]


@inner
def _loglik(
    edges: Array, layout: Array, theta: Array, work: Array, scratch: Array, out: Array
) -> None:
    """Write the log-likelihood of each draw to `out`, or IMPOSSIBLE outside the support."""
    xi = theta[XI]
    tau = theta[TAU]
    scaled = layout[SCALE] > 0
    u = scratch[0]
    slope = scratch[1]
    inverse = scratch[2]
    w = scratch[3]
    least = scratch[4]
    other = scratch[5]
    alone = layout[ALONE]
    intervals = layout[INTERVALS]
    points = 0.0
    for m in range(len(u)):
        slope[m] = xi[m] / tau[m]
        inverse[m] = 1 / xi[m]
        least[m] = tau[m]
        out[m] = 0.0
    for e in range(alone):
        point = edges[e, POINT]
        weight = edges[e, WEIGHT]
        points += point
        _variates(e, scaled, theta, work, scratch, u)
        for m in range(len(u)):
            out[m] -= point * (1 + xi[m]) * u[m] + weight * simd.exp(-u[m])
            least[m] = w[m] if point > 0 and w[m] < least[m] else least[m]
    for e in range(alone, alone + intervals):
        _variates(e, scaled, theta, work, scratch, u)
        _variates(e + intervals, scaled, theta, work, scratch, other)
        # The term is (F(upper)^w - F(lower)^w) / w, whose limit at w = 0 is that of a peak.
        weight = max(edges[e, WEIGHT], 1e-9)
        for m in range(len(u)):
            under = weight * simd.exp(-u[m])
            share = -simd.expm1(under - weight * simd.exp(-other[m])) / weight
            out[m] += simd.log(share, share - 1) - under
            least[m] = share - 1e-280 if share - 1e-280 < least[m] else least[m]
    for j in range(layout[LOCATION], len(theta) - SLOPES):  # the points' own log scales
        total = 0.0
        for e in range(alone):
            total += edges[e, POINT] * edges[e, COVARIATES + j]
        for m in range(len(u)):
            out[m] -= total * theta[SLOPES + j, m]
    for m in range(len(u)):
        out[m] = out[m] - points * simd.log(tau[m], tau[m] - 1) if least[m] > 0 else IMPOSSIBLE


@inner
def _bound(xi: Array, ends: Array, out: Array) -> None:
    """Turn xi's coordinate into xi, with the log slope."""
    lower = ends[LOWER]
    soft = ends[SOFT]
    apart = (ends[UPPER] - ends[LOWER]) / ends[SOFT]
    for m in range(len(xi)):
        v = (xi[m] - lower) / soft
        # exp(-|v|) at each end, which cannot overflow.
        a = simd.exp(-abs(v))
        b = simd.exp(-abs(v - apart))
        inside = 0.0 if v < 0 else apart if v > apart else v
        xi[m] = lower + soft * (inside + simd.log((1 + a) / (1 + b), (a - b) / (1 + b)))
        slope = (
            abs(b - a) / ((1 + a) * (1 + b)) if v != inside else (1 - a * b) / ((1 + a) * (1 + b))
        )
        out[m] = simd.log(slope, slope - 1)


@inner
def _log_prior(
    theta: Array, flat: int, table: Array, buckets: Array, ends: Array, scratch: Array, out: Array
) -> None:
    """Write the log prior of each draw to `out`.

    `buckets` holds the knot before each of so many even steps along the prior's table.
    """
    xi = theta[XI]
    tau = theta[TAU]
    eta = scratch[0]
    knots = table[0]
    for m in range(len(xi)):
        eta[m] = simd.log(1 + xi[m] / 2, xi[m] / 2)
        out[m] = -eta[m] - simd.log(2 * tau[m], 2 * tau[m] - 1)
    for j in range(SLOPES + flat, len(theta)):
        for m in range(len(xi)):
            out[m] -= theta[j, m] * theta[j, m] / 2
    per_step = (len(buckets) - 1) / (knots[-1] - knots[0])
    for m in range(len(xi)):
        if not (knots[0] <= eta[m] < knots[-1] and xi[m] < ends[UPPER]):
            out[m] = IMPOSSIBLE
            continue
        k = buckets[int((eta[m] - knots[0]) * per_step)]
        while knots[k + 1] <= eta[m]:
            k += 1
        share = (eta[m] - knots[k]) / (knots[k + 1] - knots[k])
        out[m] += table[1, k] + share * (table[1, k + 1] - table[1, k])


@kernel
def evaluate(
    edges: Array,
    layout: Array,
    ends: Array,
    table: Array,
    buckets: Array,
    theta: Array,
    work: Array,
    scratch: Array,
    coordinates: bool,
    rows: Array,
    out: Array,
) -> None:
    """Write the log-likelihood, log Jacobian and log prior of each column of `rows` to `out`.

    `rows` become parameters, if they are coordinates. `theta` is room for one block of them.
    """
    width = theta.shape[1]
    count = rows.shape[1]
    loglik = scratch[8]
    jacobian = scratch[9]
    prior = scratch[10]
    slope = scratch[11]
    for start in range(0, count, width):
        size = min(width, count - start)
        for j in range(len(rows)):
            for m in range(width):
                theta[j, m] = rows[j, start + (m if m < size else 0)]
        if coordinates:
            _bound(theta[XI], ends, slope)
        for m in range(width):
            theta[XI, m] = theta[XI, m] if abs(theta[XI, m]) > 1e-14 else 1e-14
        _residuals(edges, layout, theta, work, scratch)
        if coordinates:
            _place(edges, layout[SCALE] > 0, theta, work, scratch, jacobian)
        _loglik(edges, layout, theta, work, scratch, loglik)
        _log_prior(theta, layout[LOCATION], table, buckets, ends, scratch, prior)
        for m in range(size):
            out[LOGLIK, start + m] = loglik[m]
            out[PRIOR, start + m] = prior[m]
            out[JACOBIAN, start + m] = jacobian[m] + slope[m] if coordinates else 0.0
        for j in range(SLOPES):
            for m in range(size):
                rows[j, start + m] = theta[j, m]
