"""L D L' factors of many sparse matrices that share one structure, and solves with them.

Every array has a row for each matrix, and is changed in place. L has a unit diagonal, and `lower`
holds its other entries. SciPy's sparse LU takes longer to set up for one matrix than these kernels
take for the whole of a small hierarchy's solve.
"""

from bayesev.numerics.compilation import kernel
from bayesev.utils.arrays import Array


@kernel
def factorize(starts: Array, rows: Array, diagonal: Array, lower: Array, definite: Array) -> None:
    """Overwrite `diagonal` with D and `lower` with L, by right-looking sparse elimination.

    `definite` receives whether each matrix was positive definite. A pivot that is not positive is
    made so, which keeps a Newton step pointing uphill.
    """
    for matrix in range(len(diagonal)):
        pivots, entries = diagonal[matrix], lower[matrix]
        definite[matrix] = True
        for column in range(len(pivots)):
            if not pivots[column] > 0:
                definite[matrix] = False
                pivots[column] = -pivots[column] if pivots[column] < 0 else 1.0
            stop = starts[column + 1]
            for entry in range(starts[column], stop):
                row, multiple = rows[entry], entries[entry] / pivots[column]
                pivots[row] -= multiple * entries[entry]
                target = starts[row]
                for later in range(entry + 1, stop):
                    while rows[target] != rows[later]:
                        target += 1
                    entries[target] -= multiple * entries[later]
                entries[entry] = multiple


@kernel
def solve_lower(starts: Array, rows: Array, lower: Array, vectors: Array) -> None:
    """Multiply by the inverse of L."""
    for matrix in range(len(vectors)):
        vector, entries = vectors[matrix], lower[matrix]
        for column in range(len(vector)):
            for entry in range(starts[column], starts[column + 1]):
                vector[rows[entry]] -= entries[entry] * vector[column]


@kernel
def solve_upper(starts: Array, rows: Array, lower: Array, vectors: Array) -> None:
    """Multiply by the inverse of L'."""
    for matrix in range(len(vectors)):
        vector, entries = vectors[matrix], lower[matrix]
        for column in range(len(vector) - 1, -1, -1):
            for entry in range(starts[column], starts[column + 1]):
                vector[column] -= entries[entry] * vector[rows[entry]]


@kernel
def multiply_upper(starts: Array, rows: Array, lower: Array, vectors: Array) -> None:
    """Multiply by L'."""
    for matrix in range(len(vectors)):
        vector, entries = vectors[matrix], lower[matrix]
        for column in range(len(vector)):
            for entry in range(starts[column], starts[column + 1]):
                vector[column] += entries[entry] * vector[rows[entry]]
