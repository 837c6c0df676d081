"""The entry point and the argument parser of the `doob` command.

This module is outside the package, whose import loads OpenMM, so that `--help` is fast.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

DEFAULT_CONSTRAINTS = "HBonds"
IMPLICIT_SOLVENTS = ("GBn2", "GBn", "OBC2", "OBC1", "HCT", "none")
_SYSTEM_HELP = "the serialised System, if the model file does not store it"
_STATE_HELP = (
    "an RMSD radius in nm, or torsion ranges such as 4,6,8,14:40:90, with zero-based atom indices "
    "and angles in degrees (default: a radius that covers the {} structure's thermal fluctuations)"
)
_SIGNED_VALUE_OPTIONS = ("--expression", "--start", "--end")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `doob` with `argv`, by default the process's arguments. Returns the exit status."""
    arguments = create_parser().parse_args(
        _join_signed_values(sys.argv[1:] if argv is None else argv)
    )
    from openmmdoob.cli.main import run_command

    return run_command(arguments)


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="doob", description="Transition paths between two structures, by Doob's Lagrangian."
    )
    parser.add_argument("--version", action="version", version=version("openmm-doob"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_arguments in (
        (
            "demo",
            "train on alanine dipeptide, sample paths and estimate the rate",
            _add_demo_arguments,
        ),
        ("train", "train a model from two structures, or on a potential", _add_train_arguments),
        ("sample", "sample paths from a model", _add_sample_arguments),
        ("rate", "estimate the transition's probability and rate constant", _add_rate_arguments),
        ("report", "write an HTML report on a run", _add_report_arguments),
        ("export", "write a run's paths as XTC or DCD files", _add_export_arguments),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=description)
        add_arguments(subparser)
        _add_common_arguments(subparser, runs_dynamics=name not in ("report", "export"))
    return parser


def _join_signed_values(argv: Sequence[str]) -> list[str]:
    """Rewrites `--start -1,0` as `--start=-1,0`, since argparse reads `-1,0` as an option."""
    tokens: list[str] = []
    for token in argv:
        if tokens and tokens[-1] in _SIGNED_VALUE_OPTIONS and not token.startswith("--"):
            tokens[-1] += f"={token}"
        else:
            tokens.append(token)
    return tokens


def _add_common_arguments(parser: argparse.ArgumentParser, runs_dynamics: bool) -> None:
    add = parser.add_argument
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    if runs_dynamics:
        add("--device", help="cpu, cuda or cuda:N (default: a GPU if one is available)")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--json", action="store_true", help="print the summary as JSON, and the text to stderr")


def _add_demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="doob-demo", metavar="DIR", help="default: doob-demo"
    )


def _add_train_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "start_file",
        nargs="?",
        type=Path,
        metavar="START",
        help="the start structure: PDB, mmCIF, GRO, CHARMM or Amber coordinates",
    )
    add("end_file", nargs="?", type=Path, metavar="END", help="the end structure")
    add("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    add(
        "--torchscript",
        action="store_true",
        help="also write the module that TorchForce runs (needs torch 2.15 or earlier)",
    )
    add(
        "--order",
        type=int,
        metavar="N",
        help="1: Brownian, the default for an expression; 2: Langevin, for molecules",
    )
    add("--friction", type=float, metavar="PER_PS", help="default: 1")
    add(
        "--duration",
        type=float,
        metavar="PS",
        help="default for molecules: derived from the atoms' displacements",
    )
    add(
        "--step-size",
        type=float,
        metavar="PS",
        help="default: a stable step size, such as 0.002 with HBonds",
    )
    _add_molecule_arguments(parser.add_argument_group("for molecules"))
    _add_analytic_arguments(parser.add_argument_group("for an analytic potential, without files"))
    _add_mixture_arguments(parser.add_argument_group("the model"))
    _add_network_arguments(parser.add_argument_group("the paper's network, instead of splines"))


def _add_analytic_arguments(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--expression", metavar="U", help="the energy in x, y and z, such as 'x^4 - 2*x^2 + y^2'")
    add("--start", metavar="X,Y", help="one to three coordinates")
    add("--end", metavar="X,Y", help="as many coordinates as --start")
    add("--noise", type=float, help="the amplitude in dx = -∇U dt + noise dW")
    add(
        "--radius",
        type=float,
        help="the end state's radius (default: 5%% of the distance between the endpoints)",
    )
    add("--mass", type=float, help="default: 1")


def _add_mixture_arguments(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add(
        "--covariance",
        choices=["diagonal", "full"],
        help="default: full for an expression, else diagonal",
    )
    add("--components", type=int, metavar="N", help="default: one for each channel")
    add(
        "--sigma-min",
        type=float,
        metavar="NM",
        help="the standard deviation of the Gaussians at the endpoints (default for an "
        "expression: radius / 4)",
    )


def _add_network_arguments(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--network", action="store_true", help="train a neural network with Adam")
    add("--layers", type=int, nargs="+", metavar="N", help="default: 128 128 128")
    add("--steps", type=int, metavar="N", help="default: 2500")
    add("--batch", type=int, metavar="N", help="default: 512")
    add("--learning-rate", type=float, metavar="RATE", help="default: 0.001")
    add("--coordinates", choices=["cartesian", "internal"], help="default: cartesian")
    add(
        "--cold-start",
        action="store_const",
        const=True,
        help="initialise from a straight line, not from the trained splines",
    )
    add("--checkpoint", type=Path, metavar="FILE", help="the file to save to and resume from")


def _normalize_solvent_name(name: str) -> str:
    return next((model for model in IMPLICIT_SOLVENTS if model.lower() == name.lower()), name)


def _add_molecule_arguments(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    system_source = group.add_mutually_exclusive_group()
    system_source.add_argument(
        "--forcefield",
        nargs="+",
        metavar="XML",
        help="default: amber14-all.xml with implicit/gbn2.xml, or in water with amber14/tip3p.xml",
    )
    system_source.add_argument(
        "--system", type=Path, metavar="XML", help="a serialised System, in the start's atom order"
    )
    add(
        "--topology",
        type=Path,
        metavar="FILE",
        help="the start's Amber prmtop, GROMACS top or CHARMM psf file",
    )
    add(
        "--parameters",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="for a psf file: CHARMM rtf, prm and str files, their directory, or a list of them "
        "(default: the toppar.str beside it)",
    )
    add(
        "--box",
        nargs="+",
        metavar="VALUE",
        help="with --topology, for coordinates without a box: 3 lengths in nm and optionally 3 "
        "angles in degrees, or a CHARMM-GUI file (default: the sysinfo.dat beside a psf file)",
    )
    add(
        "--implicit-solvent",
        type=_normalize_solvent_name,
        choices=IMPLICIT_SOLVENTS,
        help="without a box (default: the model for a prmtop file's radii; none with "
        "--forcefield or a GROMACS top file; otherwise GBn2)",
    )
    add(
        "--solute",
        metavar="SELECTION",
        help="the atoms to steer, as an mdtraj selection (default: all but the solvent and its "
        "ions)",
    )
    add(
        "--constraints",
        choices=["None", "HBonds", "AllBonds"],
        help=f"for a force field (default: {DEFAULT_CONSTRAINTS})",
    )
    add("--temperature", type=float, metavar="K", help="default: 300")
    add("--start-state", nargs="+", metavar="STATE", help=_STATE_HELP.format("start"))
    add("--end-state", nargs="+", metavar="STATE", help=_STATE_HELP.format("end"))


def _add_sample_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_arguments(parser, "exact paths")
    add("--paths", type=int, required=True, metavar="N", help="the number of paths")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the run directory. Repeating the command resumes the run",
    )
    add(
        "--kind",
        default="guided",
        help="guided (default): the System's dynamics plus a control force; exact: the unbiased "
        "transition path ensemble; gaussian: the model's approximation, without forces",
    )
    add("--deterministic", action="store_true", help="Gaussian paths without noise")
    add("--metrics", action="store_true", help="print the paper's metrics")
    add("--stride", type=int, metavar="N", help="steps between frames (default: about 100 frames)")
    add("--channel", type=int, metavar="N", help="default: all channels")


def _add_rate_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_arguments(parser, "the unbiased paths")
    add(
        "--relative-error",
        type=float,
        default=0.1,
        metavar="FRACTION",
        help="the probability's relative standard error at which to stop (default: 0.1)",
    )
    add("--out", type=Path, metavar="DIR", help="a run directory in which to save the estimate")


def _add_run_directory_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="DIR", help="a run directory from 'doob sample'")
    parser.add_argument("--system", type=Path, metavar="XML", help=_SYSTEM_HELP)


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    _add_run_directory_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: DIR/report.html")


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_run_directory_arguments(parser)
    add("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    add("--format", choices=["xtc", "dcd"], default="xtc", help="default: xtc")
    add(
        "--paths",
        nargs="+",
        metavar="N",
        help="path numbers and ranges, such as 3 10-19 (default: all)",
    )
    add("--reached", action="store_true", help="only paths that reach the end state")


def _add_model_arguments(parser: argparse.ArgumentParser, path_kind: str) -> None:
    """`path_kind` names the paths to which --duration and --max-evaluations apply."""
    add = parser.add_argument
    add("model", type=Path, help="a file from 'doob train' or model.save")
    add("--system", type=Path, metavar="XML", help=_SYSTEM_HELP)
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="the address of a Dask scheduler, or its scheduler file (*.json)",
    )
    add(
        "--duration",
        type=float,
        metavar="PS",
        help=f"the duration of {path_kind} (default: the model's)",
    )
    add(
        "--max-evaluations",
        type=float,
        metavar="N",
        help=f"the budget of force evaluations for {path_kind}, such as 1e9 (default: about "
        "10 minutes on two cores)",
    )
