"""Chooses a kernel of `cuda/batch/Kernels.h`, with its block shape and its scratch memory."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from ...core.native import native

_WARP_SIZE, _MAX_THREADS, _MAX_THREADS_PER_ATOM = 32, 1024, 4
# Registers are limited so that a multiprocessor holds this many threads, in at most this many
# blocks. Numbers wider than 4 bytes get proportionally fewer threads.
_RESIDENT_THREADS, _MAX_RESIDENT_BLOCKS = 1024, 16
# The block size of the kernel that gives each thread a whole configuration.
BY_THREAD_BLOCK_SIZE = 64
# An upper bound on a block's static shared memory: the layout and the block sums.
_STATIC_SHARED_BYTES = 6 * 1024
# The fraction of shared memory that resident blocks may fill with scratch that includes slots.
_SHARED_FRACTION = 0.85
_SCRATCH_ALIGNMENT = 128


@dataclass(frozen=True)
class KernelVariant:
    """`kernel` is FORCES_BY_THREAD, FORCES_BY_BLOCK or PATHS."""

    kernel: str
    is_single_precision: bool = True
    is_hessian: bool = False
    is_gaussian: bool = False
    has_observables: bool = False


@dataclass(frozen=True)
class KernelConfig:
    """`shared_bytes` and `global_bytes` are the scratch that each block needs."""

    source: str
    thread_count: int
    shared_bytes: int
    global_bytes: int


def configure_kernel(
    variant: KernelVariant, atom_count: int, requirements: Any, shared_capacity: int
) -> KernelConfig:
    """The block shape depends on the System alone, so a result does not depend on its batch.

    Args:
        requirements: the C++ engine's KernelRequirements.
        shared_capacity: the bytes of shared memory that one block may have.
    """
    kernel = variant.kernel
    number_bytes = (4 if variant.is_single_precision else 8) * (2 if variant.is_hessian else 1)
    thread_count, threads_per_atom = choose_block_shape(atom_count)
    sizes = [
        requirements.path_scratch_size if kernel == "PATHS" else requirements.force_scratch_size,
        requirements.slot_scratch_size,
    ]
    if kernel == "FORCES_BY_THREAD":
        thread_count, sizes = BY_THREAD_BLOCK_SIZE, [0, 0]
    segments = [_round_up(size * number_bytes, _SCRATCH_ALIGNMENT) for size in sizes]
    resident_threads = _RESIDENT_THREADS * 4 // number_bytes
    resident_blocks = min(max(1, resident_threads // thread_count), _MAX_RESIDENT_BLOCKS)
    capacity = shared_capacity - _STATIC_SHARED_BYTES
    # A slot is read once, so slots stay in global memory if they would displace a resident block.
    if sum(segments) * resident_blocks <= capacity * _SHARED_FRACTION:
        shared_segments = 2
    else:
        shared_segments = int(segments[0] <= capacity)
    source = _create_source(
        kernel,
        PRECISION="float" if variant.is_single_precision else "double",
        ATOM_COUNT=atom_count,
        TERM_MASK=requirements.term_mask,
        HESSIAN=int(variant.is_hessian),
        GAUSSIAN=int(variant.is_gaussian),
        OBSERVABLES=int(variant.has_observables),
        THREAD_COUNT=thread_count,
        THREADS_PER_ATOM=threads_per_atom,
        RESIDENT_BLOCK_COUNT=resident_blocks,
        SHARED_SEGMENT_COUNT=shared_segments,
        ATOM_SCRATCH_BYTES=segments[0],
    )
    shared_bytes = sum(segments[:shared_segments])
    return KernelConfig(source, thread_count, shared_bytes, sum(segments) - shared_bytes)


def choose_block_shape(atom_count: int) -> tuple[int, int]:
    """The threads in a block, and how many of them share each atom."""
    threads_per_atom = _MAX_THREADS_PER_ATOM if atom_count > _WARP_SIZE else 1
    while threads_per_atom > 1 and atom_count * threads_per_atom > _MAX_THREADS // 2:
        threads_per_atom //= 2
    thread_count = _round_up(atom_count * threads_per_atom, _WARP_SIZE)
    return min(thread_count, _MAX_THREADS), threads_per_atom


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@cache
def _create_source(kernel: str, **defines: Any) -> str:
    lines = [f"#define {name} {value}\n" for name, value in (defines | {kernel: 1}).items()]
    return "".join(lines) + native.BATCH_SOURCE
