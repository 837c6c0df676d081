"""The HTML report and its plots."""

import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import mdtraj
import numpy as np
import openmmdoob as doob
import pytest
from cases import PHI, PSI, replace_problem_fields, scale_gains
from openmmdoob.chemistry.topology import extract_subtopology
from openmmdoob_arguments import main
from oracles import compute_dihedrals, compute_reference_forces
from playwright.sync_api import expect, sync_playwright

# Significant to both HTML and Matplotlib's mathtext.
MARKUP_TEXT = "</script><b>$x^$"


class ReportParser(HTMLParser):
    """Collects the tags, the URLs and the visible text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += data


@pytest.fixture(scope="module")
def paths(model):
    return doob.sample(model, 60, stride=10)


def test_cli_report_includes_saved_rate_and_prints_json(valley_model, tmp_path, capsys):
    valley_model.save(model_path := str(tmp_path / "model.pt"))
    run_directory, report_path = str(tmp_path / "run"), tmp_path / "run" / "report.html"

    def run_json_command(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    options = "--paths", "50", "--kind", "exact", "--out", run_directory
    assert run_json_command("sample", model_path, *options)["converged"]
    assert run_json_command("report", run_directory)["rate"] is None
    estimate = run_json_command(
        "rate", model_path, "--relative-error", "0.2", "--out", run_directory
    )
    assert run_json_command("report", run_directory)["rate"] == estimate
    page = ReportParser(report_path)
    assert f"{estimate['probability']:.2e}" in page.text
    assert "Transition paths of the unbiased dynamics" in page.text
    assert page.tags.count("img") == 6
    assert all(url.startswith("data:") for url in page.urls)
    report_path.write_text("a file that is not a report")
    assert main(["report", run_directory]) == 1


def test_escapes_markup_in_title_and_residue_names(model, tmp_path):
    topology = extract_subtopology(model.transition.topology, range(22))
    for residue in topology.residues():
        residue.name = residue.id = MARKUP_TEXT
    renamed_paths = doob.sample(replace_problem_fields(model, topology=topology), 4, stride=50)
    reference_path = doob.report(doob.sample(model, 4, stride=50), tmp_path / "reference.html")
    page = ReportParser(doob.report(renamed_paths, tmp_path / "renamed.html", title=MARKUP_TEXT))
    assert page.tags == ReportParser(reference_path).tags
    assert page.text.count(MARKUP_TEXT) == 5


@pytest.mark.parametrize(
    ("model_fixture", "kind", "gain_factor", "expected"),
    [
        ("model", "gaussian", 1, "not trajectories of the System"),
        ("model", "guided", 0, "Only 0.0% of the paths reach"),
        ("model", "guided", 1e6, "3 of the paths diverged"),
        ("solvated_model", "guided", 1, "in a periodic box"),
        ("external_field_model", "guided", 1, "Steered paths"),
    ],
)
def test_report_contains_diagnostics(model_fixture, kind, gain_factor, expected, request, tmp_path):
    model = scale_gains(request.getfixturevalue(model_fixture), gain_factor)
    paths = doob.sample(model, 3, kind, stride=100)
    assert expected in ReportParser(doob.report(paths, tmp_path / "report.html")).text


def test_rejects_estimate_from_different_model(paths, valley_model, tmp_path):
    with pytest.raises(doob.InputError, match="different models"):
        doob.report(paths, tmp_path / "report.html", doob.rate(valley_model, 0, 0.3))


def test_animation_plays_in_offline_browser(paths, tmp_path, skip_missing_dependency):
    chromium_path = shutil.which("chromium") or skip_missing_dependency("chromium")
    report_url = doob.report(paths, tmp_path / "report.html").as_uri()
    requests, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=["--disable-gpu"])
        page = browser.new_page(offline=True)
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(report_url)
        page.locator("#no-viewer").wait_for(state="detached")
        first_screenshot = page.locator("#structure").first.screenshot()
        page.locator(".chsp-play-button").click()
        slider = page.locator(".chsp-structure-slider")
        expect(slider).to_have_value(re.compile(r"\d\d"), timeout=60_000)
        page.locator(".chsp-play-button").click()
        assert page.locator("#structure").first.screenshot() != first_screenshot
    assert not errors
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [report_url]


def test_energy_plot_is_relative_to_start_state_mean(paths):
    x = paths.positions[:, [0, 25]].reshape(-1, 22, 3)
    energies = compute_reference_forces(paths.transition.system, x)[0]
    start_mean, midpoint_mean = energies.reshape(-1, 2).mean(axis=0)
    expected = midpoint_mean - start_mean
    figure = doob.plots.energy(paths)
    assert figure.axes[0].lines[0].get_ydata()[25] == pytest.approx(expected, abs=0.01)
    assert "kJ/mol" in figure.axes[0].get_ylabel()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_density_plot_matches_phi_psi_histogram(paths):
    axes = doob.plots.density(paths).axes[0]
    assert axes.get_xlabel() == "φ of ALA 2 (degrees)"
    assert axes.get_ylabel() == "ψ of ALA 2 (degrees)"
    phi, psi = compute_dihedrals(paths.positions, PHI, PSI).T
    expected = np.histogram2d(phi, psi, bins=72, range=[(-180, 180)] * 2)[0]
    assert np.abs(axes.collections[0].get_array().filled(0) - expected.T).sum() < 10


def test_structure_plot_matches_mdtraj_rmsd_and_forms_end_contacts(paths):
    rmsd_axes, contact_axes = doob.plots.structure(paths).axes
    frames = mdtraj.join(paths.to_mdtraj(i)[25] for i in range(len(paths)))
    end = mdtraj.Trajectory(paths.transition.end, frames.topology)
    expected = mdtraj.rmsd(frames, end, 0, frames.topology.select("not element H")).mean()
    (line,) = (line for line in rmsd_axes.lines if line.get_label() == "from the end")
    assert line.get_ydata()[25] == pytest.approx(expected, abs=1e-4)
    contact_fractions = contact_axes.lines[1].get_ydata()
    assert contact_fractions[0] < 0.6 and contact_fractions[-1] > 0.95


def test_training_curve_converges_to_model_action(model_file):
    model = doob.load(model_file)
    evaluation_counts, running_minimum = doob.plots.training(model).axes[0].lines[1].get_data()
    assert (np.diff(evaluation_counts) > 0).all() and evaluation_counts[
        -1
    ] < model.force_evaluations
    assert running_minimum[-1] == pytest.approx(model.action, rel=0.05)
