"""Streaming resampling of weighted paths, and their effective sample size."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.rare_events.statistics.effective_sample_size import compute_effective_sample_size
from openmmdoob.rare_events.statistics.resampling import StreamingResampler
from openmmdoob.rare_events.statistics.weighted_paths import WeightedPaths
from oracles import assert_mean


def create_weighted_paths(weights, first_id=0):
    """Independent paths, whose only array is their consecutive `ids`."""
    ids = first_id + np.arange(len(weights))
    return WeightedPaths(
        weights,
        lineages=ids,
        channels=ids,
        features=ids[:, None],
        fetch_arrays=lambda indices: {"ids": ids[indices]},
    )


def compute_multiplicities(weight_batches, draw_count, seed):
    """How often each path of the stream is drawn."""
    resampler, path_count = StreamingResampler(draw_count, np.random.default_rng(seed)), 0
    for weights in map(np.array, weight_batches):
        resampler.add_paths(create_weighted_paths(weights, path_count), weights)
        assert draw_count <= len(resampler) <= 2 * draw_count
        path_count += len(weights)
    return np.bincount(resampler.draw_paths(draw_count)["ids"], minlength=path_count)


@given(
    st.lists(st.lists(st.floats(1e-30, 1e3), min_size=1, max_size=20), min_size=1, max_size=20),
    st.integers(1, 200),
    st.integers(0, 100),
)
def test_cumulative_multiplicity_tracks_cumulative_weight(weight_batches, draw_count, seed):
    weights = np.concatenate(weight_batches)
    multiplicities = compute_multiplicities(weight_batches, draw_count, seed)
    deviations = np.cumsum(multiplicities - draw_count * weights / weights.sum())
    assert np.abs(deviations).max() <= 3 and abs(deviations[-1]) < 1e-6


def test_mean_multiplicity_is_proportional_to_weight():
    weight_batches = [[0.02, 1, 3], [40, 0.3, 9], [0.1], [200, 2, 70]]
    samples = np.array([compute_multiplicities(weight_batches, 30, seed) for seed in range(3000)])
    weights = np.concatenate(weight_batches)
    for multiplicities, weight in zip(samples.T[1:], weights[1:], strict=True):
        assert_mean(multiplicities, 30 * weight / weights.sum(), 0.07)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_effective_sample_size_matches_intraclass_correlation(correlation):
    rng, lineages = np.random.default_rng(0), np.arange(20_000) // 10
    lineage_noise, path_noise = rng.normal(size=(2000, 4)), rng.normal(size=(20_000, 4))
    features = correlation**0.5 * lineage_noise[lineages] + (1 - correlation) ** 0.5 * path_noise
    actual = compute_effective_sample_size(lineages, np.zeros_like(lineages), features)
    assert actual == pytest.approx(20_000 / (1 + 9 * correlation), 0.1)


def test_effective_sample_size_is_lineage_count_if_lineage_determines_channel():
    lineages = np.arange(2000) // 20
    features = np.random.default_rng(0).normal(size=(2000, 4))
    actual = compute_effective_sample_size(lineages, lineages % 2, features)
    assert actual == pytest.approx(100, 0.02)


@given(
    st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=60),
    st.integers(1, 200),
    st.integers(0, 100),
)
def test_distinct_draw_has_no_duplicates_and_tracks_weights(weights, path_count, seed):
    resampler, weights = (
        StreamingResampler(path_count, np.random.default_rng(seed)),
        np.array(weights),
    )
    resampler.add_paths(create_weighted_paths(weights), weights)
    draw_count = resampler.count_distinct_draws()
    multiplicities = np.bincount(resampler.draw_paths(draw_count)["ids"], minlength=len(weights))
    assert multiplicities.max() == 1
    assert np.abs(np.cumsum(multiplicities - draw_count * weights / weights.sum())).max() <= 3
