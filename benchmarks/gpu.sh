#!/usr/bin/env bash
# Builds, tests and benchmarks all GPU code on a machine without a network.
#
#   benchmarks/gpu.sh fetch WHEELS [PYTHON_VERSION]   on a machine with network access
#   benchmarks/gpu.sh run WHEELS [PLATFORM]           on the GPU machine; PLATFORM defaults to CUDA
#
# `fetch` downloads only OpenMM, its CUDA platform, NVIDIA's bindings and a few small libraries.
# The GPU machine's python3 requires pip, a CUDA 13 build of torch, which provides NVRTC and cuFFT,
# and the packages in REQUIRED_PACKAGES. Add the wheels of any missing packages to WHEELS. `run`
# installs only into a temporary directory. The build requires CMake and a C++ compiler.
set -euo pipefail
REQUIRED_PACKAGES="hypothesis matplotlib networkx pybind11 pytest scipy setuptools threadpoolctl torch tqdm"
root=$(cd "$(dirname "$0")/.." && pwd)

fetch() {
    local openmm_version requirements platforms=()
    openmm_version=$(sed -n 's/^openmm==//p' "$root/requirements.txt")
    requirements=$(grep -E '^(array-api-compat|cuda-(bindings|core|pathfinder)|gemmi|lazy-loader|mdtraj)==' "$root/requirements.txt")
    for glibc in 17 24 27 28 34; do platforms+=(--platform "manylinux_2_${glibc}_x86_64"); done
    python3 -m pip download --quiet --no-deps --only-binary=:all: "${platforms[@]}" \
        --python-version "${2:-3.12}" --dest "$1" "openmm==$openmm_version" "openmm-cuda-13==$openmm_version" $requirements
}

run() {
    local platform=${2:-CUDA} install_command library_path
    temp_directory=$(mktemp -d)
    trap 'rm -rf "$temp_directory"' EXIT
    install_command=(python3 -m pip install --quiet --no-index --no-deps --no-compile --target "$temp_directory/site")
    "${install_command[@]}" "$1"/*.whl
    library_path=$(python3 -c 'import sys; print(*(f"{p}/nvidia/cu13/lib" for p in sys.path if p), sep=":")')
    export PYTHONPATH=$temp_directory/site PYTHONUNBUFFERED=1
    export LD_LIBRARY_PATH=$library_path${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    python3 -c "import ${REQUIRED_PACKAGES// /, }, gemmi, mdtraj, openmm"

    # Build from a copy, so that no build artifacts are written to the checkout.
    mkdir "$temp_directory/source"
    tar -C "$root" -c --exclude='*.so' --exclude=_build.py \
        cmake cuda plugin python CMakeLists.txt LICENSE README.md pyproject.toml setup.py |
        tar -C "$temp_directory/source" -x
    "${install_command[@]}" --no-build-isolation "$temp_directory/source"
    echo "Built after $SECONDS s"

    cd "$root"
    local status=0
    if [ "$platform" = CUDA ]; then
        python3 -m pytest -q -p no:cacheprovider tests/engine/test_propagators.py tests/potentials/gpu/test_kernels.py --require CUDA \
            -k "not thread_order and not cancel_flag and not disagrees" || status=$?
        python3 benchmarks/gpu.py || status=$?
        echo "Tested and timed the batch after $SECONDS s"
    fi
    python3 -m pytest -q -p no:cacheprovider tests/integrator \
        --platforms "$platform" --require "$platform" -k "$platform and not test_cuda_platform" || status=$?
    echo "Tested the integrator after $SECONDS s"
    python3 benchmarks/integrator.py --platforms "$platform" --padding 2 || status=$?
    echo "Finished after $SECONDS s"
    return $status
}

case ${1:-} in
    fetch | run) "$1" "${2:?missing argument WHEELS, the wheel directory}" "${3:-}" ;;
    *) sed -n '2,/^set /s/^# \?//p' "$0" && exit 2 ;;
esac
