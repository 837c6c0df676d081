"""Kernel compilation, the calls to CUDA's driver, and cancellation."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import openmmdoob as doob
import pytest
import torch
from openmmdoob.potentials.gpu import compiler, runtime

EMPTY_KERNEL = 'extern "C" __global__ void kernel() {}'
SCRIPT = """
from types import SimpleNamespace
import torch
from openmmdoob.potentials.gpu.runtime import CudaRuntime
from openmmdoob.potentials.gpu.launch import KernelConfig
torch.cuda.get_device_properties = lambda _: SimpleNamespace(
    multi_processor_count=132, major=9, minor=0
)
torch.cuda.current_stream = lambda _: SimpleNamespace(cuda_stream=77)
gpu = CudaRuntime("cuda:1")
config = KernelConfig('extern "C" __global__ void kernel(int*, size_t) {}', 64, 256, 0)
for blocks in (3, 4):
    gpu.launch(config, blocks, [2**63 + 8, 5])
"""


@pytest.fixture
def run_with_mock_driver(tmp_path):
    source = Path(__file__).with_name("mock_driver.cpp")
    command = ["c++", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1", "-ldl"]
    subprocess.run(command, check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    return lambda script: subprocess.check_output(
        [sys.executable, "-c", script], env=environment, text=True
    )


def test_a_kernel_is_loaded_once_and_launched_on_the_torch_stream(run_with_mock_driver):
    output = run_with_mock_driver(SCRIPT)
    first, second = (f"kernel<{blocks}, 64, 256, 77>({2**63 + 8}, 5)" for blocks in (3, 4))
    assert output.splitlines() == [
        "context 101",
        "load",
        "shared limit 8000",
        first,
        "context 101",
        second,
    ]


def test_a_driver_without_a_device_does_not_import_torch(tmp_path):
    command = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=b'extern "C" int cuInit() { return 100; }', check=True)
    script = (
        "import sys; from openmmdoob.core.hardware import count_gpus; "
        "print(count_gpus(), 'torch' in sys.modules)"
    )
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"0 False\n"


def test_a_compilation_error_includes_the_compiler_log():
    with pytest.raises(doob.DeviceError, match='"nothing" is undefined'):
        compiler.compile_kernel("__global__ void kernel() { nothing(); }", 90)


@pytest.mark.parametrize(
    ("architecture", "expected"), [(90, "sm_90"), (88, "compute_86"), (130, "compute_90")]
)
def test_the_target_is_one_that_nvrtc_supports(architecture, expected):
    assert compiler.choose_target(architecture, [75, 86, 90]) == expected


def test_a_gpu_newer_than_nvrtc_gets_ptx(run_with_mock_driver):
    output = run_with_mock_driver(
        "from openmmdoob.potentials.gpu.compiler import compile_kernel\n"
        f"print(compile_kernel({EMPTY_KERNEL!r}, 990))"
    )
    assert ".entry kernel" in output


def test_rejects_a_gpu_older_than_nvrtc_supports():
    with pytest.raises(doob.DeviceError, match=r"compute capability 3\.0"):
        compiler.compile_kernel(EMPTY_KERNEL, 30)


@pytest.mark.parametrize("is_writable", [True, False])
def test_compiled_kernels_are_cached_on_disk_if_possible(is_writable, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path if is_writable else tmp_path / "file"))
    cubin = compiler.compile_kernel.__wrapped__(EMPTY_KERNEL, 90)
    assert cubin.startswith(b"\x7fELF")
    cached_files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert (cubin in cached_files) == is_writable


def test_keyboard_interrupt_during_a_wait_sets_the_cancel_flag(monkeypatch):
    cancel_flag, flag_values = torch.zeros(1, dtype=torch.int32), []

    def raise_interrupt():
        raise KeyboardInterrupt

    stream = SimpleNamespace(
        query=raise_interrupt, synchronize=lambda: flag_values.append(int(cancel_flag))
    )
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: None)
    with pytest.raises(KeyboardInterrupt):
        runtime.CudaRuntime.wait(SimpleNamespace(device="cuda:0"), cancel_flag)
    assert flag_values == [1]
