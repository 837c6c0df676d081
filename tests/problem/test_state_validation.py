"""Membership of the start and end states, and the measured values in errors about them."""

import re
from dataclasses import replace

import numpy as np
import openmmdoob as doob
import pytest
from cases import PHI, PSI, create_peptide
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.chemistry.molecule import Molecule
from openmmdoob.problem.state_validation import check_states
from openmmdoob.structures.peptide_builder import alanine_peptide
from oracles import compute_dihedrals

AXIAL_STATE = doob.TorsionRanges({PHI: (30, 100)})


@pytest.fixture(scope="module")
def transition():
    return doob.Transition(*create_peptide())


def parse_error_value(error, pattern):
    """The number that the group in `pattern` captures from the message of `error`."""
    match = re.search(pattern, str(error.value))
    assert match, error.value
    return float(match[1])


@given(low=st.integers(-360, 360), width=st.integers(1, 359), phi=st.integers(-180, 179))
def test_torsion_range_ascends_and_wraps(low, width, phi):
    _, x = alanine_peptide([(phi + 0.5, 0)])
    molecule = Molecule(np.ones(22, bool), is_floating=True, symmetries=[])
    expected = phi % 360 in {angle % 360 for angle in range(low, low + width)}
    for high in (low + width, low + width - 360):
        assert doob.TorsionRanges({PHI: (low, high)}).contains(x, x, molecule) == expected


@pytest.mark.parametrize("endpoint", ["start", "end"])
def test_endpoint_outside_state_reports_violated_torsion(transition, endpoint):
    state = doob.TorsionRanges({PSI: (-180, 180), PHI: (-20, 20)})
    with pytest.raises(doob.InputError) as error:
        doob.Transition(*create_peptide(), **{f"{endpoint}_state": state})
    angle = parse_error_value(
        error,
        rf"^torsion 4-6-8-14 \[C-N-CA-C in ALA 2 .*\] of the minimized {endpoint} structure "
        rf"is (\S+)°, outside {endpoint}_state \(-20° to 20°\)$",
    )
    expected = compute_dihedrals(getattr(transition, endpoint), PHI).item()
    assert angle == pytest.approx(expected, abs=0.1)


def test_torsion_error_maps_system_indices_to_solute(transition):
    molecule = replace(transition.endpoints.molecule, system_indices=100 + np.arange(22))
    state = doob.TorsionRanges({tuple(100 + atom for atom in PHI): (-20, 20)})
    endpoints = replace(transition.endpoints, molecule=molecule, end_state=state)
    with pytest.raises(doob.InputError, match=r"torsion 104-106-108-114 \[C-N-CA-C in ALA 2"):
        check_states(endpoints, transition.topology)


@pytest.mark.parametrize(
    ("states", "pattern"),
    [
        (
            {"end_state": doob.RMSDBall(0.3)},
            r"overlaps end_state .* RMSD between the minimized endpoints is (\S+) nm",
        ),
        (
            {"start_state": doob.RMSDBall(0.3), "end_state": AXIAL_STATE},
            r"overlaps end_state .* is (\S+) nm, inside start_state \(radius 0.3 nm\)",
        ),
    ],
)
def test_overlapping_states_report_endpoint_rmsd(transition, states, pattern):
    with pytest.raises(doob.InputError) as error:
        doob.Transition(*create_peptide(), **states)
    expected = transition.endpoints.distance
    assert parse_error_value(error, pattern) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("start_range", "end_range", "message"),
    [
        ((-180, 40), (30, 100), "no torsion has disjoint ranges"),
        ((-180, -30), (-180, 100), r"start structure is -\S+°, inside end_state \(-180° to 100°\)"),
    ],
)
def test_rejects_overlapping_torsion_ranges(transition, start_range, end_range, message):
    endpoints = replace(
        transition.endpoints,
        start_state=doob.TorsionRanges({PHI: start_range}),
        end_state=doob.TorsionRanges({PHI: end_range}),
    )
    with pytest.raises(doob.InputError, match=message):
        check_states(endpoints, transition.topology)


def test_narrow_start_state_reports_thermal_rmsd(transition):
    with pytest.raises(doob.InputError, match=r"exceed start_state .* only 0 of 384") as error:
        doob.Transition(*create_peptide(), start_state=doob.RMSDBall(0.002))
    rmsd = parse_error_value(error, r"median RMSD from the start is (\S+) nm")
    assert 0.002 < rmsd < transition.start_state.radius
