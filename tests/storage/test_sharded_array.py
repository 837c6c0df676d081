"""ShardedArray, with a NumPy array as the oracle."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from openmmdoob.storage.runs.sharded_array import ShardedArray

DENSE = np.random.default_rng(0).normal(size=(7, 4, 2, 3)).astype(np.float32)
# The gap in the shard indices is that of an unfinished run.
SHARDS = {0: DENSE[:3], 2: DENSE[3:4], 3: DENSE[4:]}
ROW_INDICES = st.lists(st.integers(-7, 6), min_size=2, max_size=2)


@given(
    key=numpy_strategies.basic_indices(DENSE.shape, allow_newaxis=True)
    | numpy_strategies.integer_array_indices(DENSE.shape)
    | numpy_strategies.arrays(bool, 7)
    | st.tuples(
        st.slices(7) | ROW_INDICES | st.integers(0, 6), st.just(1), st.slices(2), st.just([0, 2])
    )
    | st.tuples(ROW_INDICES, st.slices(4), st.just(1))
)
@example(([6, 0, -2, 0], [1, -1, 0, 2]))
@example((5, [1, 0]))
def test_indexing_and_arithmetic_match_numpy(key):
    row_counts = {index: len(shard) for index, shard in SHARDS.items()}
    array = ShardedArray(SHARDS.__getitem__, row_counts, DENSE.shape[1:])
    np.testing.assert_array_equal(array[key], DENSE[key], strict=True)
    np.testing.assert_array_equal(10 * array, 10 * DENSE)
