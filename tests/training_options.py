"""Shortens molecular training in tests."""

from dataclasses import fields, replace

from openmmdoob.training import presets

SECTION_NAMES = "path_search", "path_optimizer", "gain_tuning"


def override_training_options(monkeypatch, **overrides):
    """Sets fields in the sections of the MolecularOptions that `train` selects.

    A field that only one preset has, such as `ranking_seconds`, does not affect the other.
    """
    known_names = {
        field.name
        for options in (presets.SMALL_MOLECULE, presets.LARGE_MOLECULE)
        for section_name in SECTION_NAMES
        for field in fields(getattr(options, section_name))
    }
    assert overrides.keys() <= known_names, f"unknown options: {overrides.keys() - known_names}"
    select_original_options = presets.select_molecular_options

    def override_section(section):
        changes = {name: value for name, value in overrides.items() if hasattr(section, name)}
        return replace(section, **changes)

    def select_options(problem):
        options = select_original_options(problem)
        sections = {name: override_section(getattr(options, name)) for name in SECTION_NAMES}
        return replace(options, **sections)

    monkeypatch.setattr(presets, "select_molecular_options", select_options)
