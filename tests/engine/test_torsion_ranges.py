"""Overlap of TorsionRanges, and state membership on a shared boundary."""

from dataclasses import replace

import numpy as np
import openmmdoob as doob
import pytest
from cases import create_peptide
from hypothesis import assume, given
from hypothesis import strategies as st
from openmm import unit

PHI_ATOMS = (4, 6, 8, 14)
BOUNDS = st.tuples(*[st.integers(-12, 12).map(lambda multiple: 30 * multiple)] * 2)


def compute_sectors(low, high):
    """Returns the lower bounds of the open 1° sectors between `low` and `high`, in degrees."""
    width = 360 if high - low >= 360 else (high - low) % 360
    return {(low + offset) % 360 for offset in range(width)}


@given(
    first_bounds=BOUNDS, second_bounds=BOUNDS, in_radians=st.booleans(), is_reversed=st.booleans()
)
def test_ranges_are_disjoint_unless_their_interiors_intersect(
    first_bounds, second_bounds, in_radians, is_reversed
):
    assume(compute_sectors(*first_bounds) and compute_sectors(*second_bounds))
    assume(not in_radians or len(compute_sectors(*second_bounds)) < 360)
    bounds = np.radians(second_bounds) * unit.radian if in_radians else second_bounds
    first_state = doob.TorsionRanges({PHI_ATOMS: first_bounds})
    second_state = doob.TorsionRanges({PHI_ATOMS[::-1] if is_reversed else PHI_ATOMS: bounds})
    expected = compute_sectors(*first_bounds).isdisjoint(compute_sectors(*second_bounds))
    assert first_state.is_disjoint_from(second_state) == expected
    assert second_state.is_disjoint_from(first_state) == expected


@pytest.fixture(scope="module")
def transition():
    start_state = doob.TorsionRanges({PHI_ATOMS: (120, 0)})
    end_state = doob.TorsionRanges({PHI_ATOMS: (0, 120)})
    return doob.Transition(*create_peptide(), start_state=start_state, end_state=end_state)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [((-120, 0), True), ((240, 120), True), ((-120.001, 0), False), ((-120, 120.001), False)],
)
def test_ranges_with_a_shared_boundary_are_disjoint(bounds, expected):
    state = doob.TorsionRanges({PHI_ATOMS: (120, -120)})
    assert state.is_disjoint_from(doob.TorsionRanges({PHI_ATOMS: bounds})) == expected


def test_shared_boundary_belongs_only_to_the_start_state(transition):
    endpoints = transition.endpoints
    structures = np.array([endpoints.start] * 3)
    for structure, z_offset in zip(structures, (0, 1e-3, -1e-3), strict=True):
        structure[list(PHI_ATOMS)] = [[0, 1, 0], [0, 0, 0], [1, 0, 0], [1, 1, z_offset]]
    assert endpoints.is_in_start_state(structures).tolist() == [True, False, True]
    assert endpoints.is_in_end_state(structures).tolist() == [False, True, False]
    nonadjacent_endpoints = replace(
        endpoints, start_state=doob.TorsionRanges({PHI_ATOMS: (-170, -10)})
    )
    assert nonadjacent_endpoints.is_in_end_state(structures).tolist() == [True, True, False]
