"""Wrappers of a DoobIntegrator that a CompoundIntegrator owns never use freed memory."""

import copy
import gc
import pickle
import weakref

import openmm
import openmmdoob as doob
import pytest
from cases import create_peptide
from oracles import create_reference_context


def create_integrator(temperature=321):
    return doob.DoobIntegrator.withoutModel(temperature, 1, 0.001, 1)


def create_compound(member):
    compound = openmm.CompoundIntegrator()
    compound.addIntegrator(member)
    return compound


def test_view_keeps_compound_alive_until_deleted():
    compound = create_compound(create_integrator())
    view, reference = doob.DoobIntegrator.cast(compound.getIntegrator(0)), weakref.ref(compound)
    del compound
    gc.collect()
    assert view.getTemperature()._value == 321 and view.getStepSize()._value == 0.001
    del view
    assert reference() is None


def test_view_keeps_outermost_compound_alive():
    inner = create_compound(create_integrator())
    doob.DoobIntegrator.cast(inner.getIntegrator(0))
    outer = create_compound(inner)
    view = doob.DoobIntegrator.cast(inner.getIntegrator(0))
    del inner, outer
    assert view.getTemperature()._value == 321


def test_view_keeps_deserialized_compound_alive():
    xml = openmm.XmlSerializer.serialize(create_compound(create_integrator()))
    compound = openmm.XmlSerializer.deserialize(xml)
    view = doob.DoobIntegrator.cast(compound.getIntegrator(0))
    del compound
    assert view.getTemperature()._value == 321


def test_view_raises_on_step_after_context_deletion():
    system, _, start, _ = create_peptide()
    context = create_reference_context(system, create_compound(create_integrator()))
    context.setPositions(start)
    view = doob.DoobIntegrator.cast(context.getIntegrator().getIntegrator(0))
    view.step(1)
    del context
    with pytest.raises(openmm.OpenMMException, match="make a Simulation or a Context"):
        view.step(1)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda view: pickle.loads(pickle.dumps(view))]
)
def test_copy_of_view_is_independent(clone):
    compound = create_compound(create_integrator())
    view = doob.DoobIntegrator.cast(compound.getIntegrator(0))
    duplicate = clone(view)
    view.setTemperature(100)
    del view, compound
    assert duplicate.getTemperature()._value == 321


def test_member_of_deleted_compound_raises():
    integrator = create_integrator()
    create_compound(integrator)
    new_integrators = [create_integrator(100) for _ in range(20)]  # these can reuse its address
    with pytest.raises(doob.InputError, match="deleted with the CompoundIntegrator"):
        integrator.getTemperature()
    # In methods inherited from OpenMM, SWIG replaces that error with a TypeError.
    with pytest.raises(TypeError):
        integrator.getStepSize()
    with pytest.raises(TypeError):
        create_reference_context(create_peptide().system, integrator)
    assert new_integrators[0].getTemperature()._value == 100


def test_cast_rejects_member_of_deleted_compound():
    dangling = create_compound(create_integrator()).getIntegrator(0)
    with pytest.raises(doob.InputError, match="deleted"):
        doob.DoobIntegrator.cast(dangling)
