"""The training loops of the network, with their initial states and their checkpoints."""

import time
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import torch

from ...chemistry.topology import build_bond_graph
from ...core.errors import InputError
from ...core.units import Array
from ...model.mixture import Mixture
from ..options import Network
from ..solvers.widths import compute_stationary_variances, estimate_curvatures
from ..trainer import Substream, Trainer
from .adam import Adam
from .checkpoint import Checkpoint
from .path_network import PathNetwork

CHECKPOINT_INTERVAL_SECONDS = 10.0


def fit_network(trainer: Trainer, settings: Network) -> tuple[Mixture, float]:
    """The network's mixture, and the action of the first initial path in nats."""
    checkpoint = _open_checkpoint(trainer, settings)
    stored_state = checkpoint.read_state() if checkpoint else None
    initial = stored_state["start"] if stored_state else _create_initial_state(trainer, settings)
    arrays = (initial[key].numpy() for key in ("means", "widths", "log_weights"))
    base_mixture = Mixture(trainer.process, trainer.matrices, *arrays)
    adam = _create_optimizer(trainer, base_mixture, initial["growth"].numpy(), settings)
    if stored_state:
        adam.load_state(stored_state["adam"])
        trainer.set_evaluation_count(stored_state["evaluations"])
        if adam.step_count > settings.steps:
            raise InputError(
                f"{trainer.request.checkpoint_path} is already at step {adam.step_count:,}, which "
                f"exceeds steps={settings.steps}"
            )

    next_save_time = 0.0
    with trainer.monitor.begin_counted_stage("network", adam.step_count, settings.steps) as counter:
        for step_number in range(adam.step_count + 1, settings.steps + 1):
            adam.step()
            trainer.monitor.record_value("network", adam.average_loss)
            counter.set_stage(f"network, action {adam.average_loss:.4g}")
            counter.advance(1)
            if checkpoint and (time.monotonic() > next_save_time or step_number == settings.steps):
                evaluation_count = trainer.get_evaluation_count()
                checkpoint.write_state(
                    {"start": initial, "adam": adam.get_state(), "evaluations": evaluation_count}
                )
                next_save_time = time.monotonic() + CHECKPOINT_INTERVAL_SECONDS
    return adam.network.project_to_splines(), initial["first_action"]


def fit_full_covariance(trainer: Trainer, mixture: Mixture, settings: Network) -> Mixture:
    """Fits the full covariance of each component of `mixture`, with its mean path fixed."""
    log_width_ratios, widths = np.zeros_like(trainer.endpoint_variances), []
    for channel in range(len(mixture)):
        component = mixture.select_components([channel])
        adam = _create_optimizer(trainer, component, log_width_ratios, settings, trains_mean=False)
        with trainer.monitor.begin_counted_stage("widths", 0, settings.steps) as counter:
            for _ in range(settings.steps):
                adam.step()
                counter.advance(1)
        widths.append(adam.network.project_to_splines(len(mixture.means)).widths)
    return replace(mixture, widths=np.hstack(widths))


def _open_checkpoint(trainer: Trainer, settings: Network) -> Checkpoint | None:
    request = trainer.request
    if request.checkpoint_path is None:
        return None
    # `steps`, `batch` and `learning_rate` are omitted, since they may change between runs.
    identity = {
        "layers": [int(size) for size in settings.layers],
        "coordinates": str(settings.coordinates),
        "warm_start": bool(settings.warm_start),
        "seed": request.seed,
        "covariance": trainer.matrices.name,
        "sigma_min": request.sigma_min,
        "components": request.component_count,
    }
    return Checkpoint(request.checkpoint_path, trainer.problem, identity)


def _create_initial_state(trainer: Trainer, settings: Network) -> dict[str, Any]:
    """The inputs of PathNetwork. The keys are part of the checkpoint format."""
    if settings.warm_start:
        mixture, initial_action = trainer.fit_splines()
        log_width_ratios = np.zeros_like(trainer.endpoint_variances)
    else:
        mixture = trainer.create_line_mixture(trainer.request.component_count or 1)
        initial_action = float(trainer.compute_channel_actions(mixture.select_components([0]))[0])
        rng = trainer.create_rng(Substream.FITTING)
        curvatures = estimate_curvatures(trainer.force_drift, trainer.endpoints, rng)
        variances = compute_stationary_variances(trainer.process, *curvatures)
        log_width_ratios = np.log(variances / trainer.endpoint_variances).mean(axis=0) / 2
    return {
        "means": torch.tensor(mixture.means),
        "widths": torch.tensor(mixture.widths),
        "log_weights": torch.tensor(mixture.log_weights),
        "growth": torch.tensor(log_width_ratios),
        "first_action": initial_action,
    }


def _create_optimizer(
    trainer: Trainer,
    base_mixture: Mixture,
    log_width_ratios: Array,
    settings: Network,
    trains_mean: bool = True,
) -> Adam:
    graph, rng = _build_mobile_bond_graph(trainer), trainer.create_rng(Substream.NETWORK)
    network = PathNetwork(base_mixture, log_width_ratios, settings, graph, rng, trains_mean)
    return Adam(network, trainer.sampling_drift, settings, trainer.request.seed)


def _build_mobile_bond_graph(trainer: Trainer) -> nx.Graph:
    """The bonds between the mobile atoms, which are renumbered from 0."""
    atoms = trainer.process.mobile_atoms.tolist()
    graph = build_bond_graph(trainer.problem.solute_problem.topology).subgraph(atoms)
    return nx.relabel_nodes(graph, {atom: index for index, atom in enumerate(atoms)})
