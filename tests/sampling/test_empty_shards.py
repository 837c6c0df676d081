"""A shard that finds few exact paths, or none, is not padded with duplicates."""

import json

import numpy as np
import openmmdoob as doob
import pytest
from openmmdoob.analysis.diagnostics import diagnose_paths
from openmmdoob_arguments import main
from oracles import assert_same_paths

pytestmark = pytest.mark.filterwarnings("ignore:The exact paths have not converged")


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("openmmdoob.sampling.exact.MAX_SHARD_SIZE", 40)


def test_exhausted_budget_returns_fewer_paths(valley_model, tmp_path):
    options = {"n": 400, "kind": "exact", "stride": 50, "max_evaluations": 1.5e6}
    with pytest.warns(UserWarning, match="360 of the 400 were not found within the budget"):
        paths = doob.sample(valley_model, **options)
    assert paths.numbers.tolist() == list(range(40)) and len(paths.positions) == 40
    assert not paths.complete and not paths.converged and paths.effective_paths <= 40
    assert paths.reached.all() and "UNFINISHED" not in str(paths)
    for _ in range(2):
        assert_same_paths(doob.sample(valley_model, **options, out=tmp_path), paths)
    with np.load(tmp_path / "shards" / "00000001.npz") as shard:
        assert len(shard["positions"]) == 0


def test_loading_skips_shard_marked_as_redrawn(external_field_model, tmp_path, capsys):
    options = {"n": 120, "kind": "exact", "stride": 50, "out": tmp_path}
    original = doob.sample(external_field_model, **options)
    path_indices = [*range(40), *range(80, 120)]
    positions, energies = original.positions[path_indices], original.energies[path_indices]
    shard_files = sorted(tmp_path.glob("shards/*.npz"))
    first_shard, second_shard = (dict(np.load(path)) for path in shard_files[:2])
    totals = {name: second_shard[name] for name in ("stamp", "force_evaluations")}
    redrawn_shard = first_shard | totals | {"is_redrawn": True, "effective_paths": 0.0}
    np.savez(shard_files[1], **redrawn_shard)

    paths = doob.load_paths(tmp_path)
    assert paths.numbers.tolist() == path_indices and not paths.complete and not paths.converged
    assert paths.force_evaluations == original.force_evaluations
    np.testing.assert_array_equal(paths.positions[:], positions)
    np.testing.assert_array_equal(paths.energies, energies)

    command = ["export", str(tmp_path), "--out", str(tmp_path / "export")]
    assert main([*command, "--paths", "40"]) == 1
    assert "does not have path 40: it spent its budget" in capsys.readouterr().err
    assert main(command) == 0
    assert sorted(int(path.stem[6:]) for path in tmp_path.glob("export/*.xtc")) == path_indices
    assert "40 of the 120 were not found" in diagnose_paths(paths).warnings[0]
    assert len(doob.sample(external_field_model, **options)) == 80
    assert json.loads((tmp_path / "summary.json").read_text())["finished"] == 80

    shard_files[0].unlink()
    np.testing.assert_array_equal(doob.load_paths(tmp_path).positions[:], positions[40:])
    shard_files[2].unlink()
    with pytest.raises(doob.InputError, match="no finished paths"):
        doob.load_paths(tmp_path)


def test_underfilled_shard_has_no_duplicate_paths(external_field_model, tmp_path, monkeypatch):
    monkeypatch.setattr("openmmdoob.sampling.exact.MAX_SHARD_SIZE", 200)
    options = {"n": 400, "kind": "exact", "stride": 50, "max_evaluations": 1.4e6}
    paths = doob.sample(external_field_model, **options)
    later_positions = paths.positions[paths.numbers >= 200]
    assert 0 < len(np.unique(later_positions, axis=0)) == len(later_positions) < 200
    assert not paths.converged
    stored_paths = doob.sample(external_field_model, **options, out=tmp_path)
    assert_same_paths(stored_paths, paths)
    assert stored_paths.numbers.tolist() == paths.numbers.tolist()
