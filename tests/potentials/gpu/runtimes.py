"""A real GPU if there is one, and otherwise its emulation on the host."""

import ctypes
import subprocess
from pathlib import Path

import pytest
import torch
from openmmdoob.core import hardware
from openmmdoob.potentials.gpu import runtime
from openmmdoob.potentials.gpu.compiler import compile_kernel


class EmulatedRuntime:
    """Compiles each kernel with NVRTC for an H100, and runs the same source as host C++."""

    device, multiprocessor_count, shared_bytes = torch.device("cpu"), 1, 227 * 1024

    def __init__(self, directory):
        self.directory, self.libraries, self.reverses_thread_order = directory, {}, False

    def launch(self, config, block_count, arguments):
        assert config.shared_bytes <= self.shared_bytes
        if (source := config.source) not in self.libraries:
            self.libraries[source] = self.build_library(source)
        library, values = self.libraries[source], (ctypes.c_uint64 * 8)(*arguments)
        assert (
            library.launch(
                library.kernel, block_count, config.thread_count, values, self.reverses_thread_order
            )
            == 0
        )

    def build_library(self, source):
        path = self.directory / f"{len(self.libraries)}.cpp"
        shim = Path(__file__).with_name("host_cuda.h")
        path.write_text(source)
        options = ["-std=c++17", "-w", "-shared", "-fPIC", "-fno-gnu-unique", "-include", shim]
        with subprocess.Popen(["c++", *options, path, "-o", path.with_suffix(".so")]) as compiler:
            assert compile_kernel(source, 90)
        assert compiler.returncode == 0
        return ctypes.CDLL(str(path.with_suffix(".so")))

    def create_cancel_flag(self):
        return torch.zeros(1, dtype=torch.int32)

    def wait(self, cancel_flag):
        pass


@pytest.fixture(scope="session")
def emulated_runtime(tmp_path_factory):
    return EmulatedRuntime(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def emulated_gpu(emulated_runtime, monkeypatch):
    monkeypatch.setattr(runtime, "get_runtime", lambda _: emulated_runtime)
    monkeypatch.setattr(hardware, "count_gpus", lambda: 1)
    monkeypatch.setattr(emulated_runtime, "reverses_thread_order", False)
    return emulated_runtime


@pytest.fixture
def gpu(request):
    """The runtime of the device "cuda"."""
    if hardware.count_gpus():
        return runtime.get_runtime("cuda:0")
    assert "CUDA" not in request.config.getoption("require"), "torch finds no GPU"
    return request.getfixturevalue("emulated_gpu")
