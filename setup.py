"""Builds the C++ parts with CMake, and pins the OpenMM that they are built against."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# pip checks requires-python only after it has run this file, and this file imports OpenMM.
if not (3, 11) <= sys.version_info[:2] <= (3, 14):
    sys.exit(
        f"openmm-doob needs Python 3.11 to 3.14, but {sys.executable} is Python "
        f"{sys.version.split()[0]}. OpenMM has no build for Python 3.15 or later. Create an "
        "environment with 'python3.14 -m venv DIR' or 'conda create -n doob python=3.14', "
        "and install there."
    )

import openmm.version
import pybind11

EXTENSION_NAME = "openmmdoob._native"


class CMakeBuild(build_ext):
    def run(self) -> None:
        # A persistent build directory makes rebuilds incremental.
        build_directory = os.environ.get("OPENMM_DOOB_BUILD_DIR", self.build_temp)
        package_directory = Path(self.get_ext_fullpath(EXTENSION_NAME)).resolve().parent
        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        ]
        for arguments in (
            ["-S", str(Path(__file__).resolve().parent), "-B", build_directory, *options],
            ["--build", build_directory, "--parallel", str(os.cpu_count())],
            ["--install", build_directory, "--prefix", str(package_directory)],
        ):
            subprocess.run(["cmake", *arguments], check=True)


# OpenMM's binary interface changes with each minor version.
major, minor = openmm.version.short_version.split(".")[:2]

setup(
    ext_modules=[Extension(EXTENSION_NAME, sources=[])],
    cmdclass={"build_ext": CMakeBuild},
    install_requires=[
        f"openmm=={major}.{minor}.*",
        "array-api-compat>=1.12",
        "chemiscope>=1.1,<2",
        "gemmi>=0.7.5",
        "jinja2>=3.1",
        "lazy-loader>=0.4",
        "matplotlib>=3.8",
        "mdtraj>=1.10",
        "networkx>=3.2",
        "numpy>=2.2",
        "scipy>=1.13",
        "threadpoolctl>=3.2",
        "torch>=2.6",
        "tqdm>=4.66",
    ],
)
