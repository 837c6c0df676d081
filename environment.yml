# OpenMM with openmm-torch, and all that building and testing openmm-doob beside them takes:
#
#   conda env create -f environment.yml && conda activate openmm-doob
#   pip install --no-build-isolation --no-deps .
name: openmm-doob
channels:
  - conda-forge
dependencies:
  - python=3.11  # see "Python versions" in docs/architecture.md
  - openmm-torch=1.5.1
  - array-api-compat
  - gemmi>=0.7.5
  - jinja2
  - lazy-loader
  - matplotlib-base
  - mdtraj
  - networkx
  - scipy
  - threadpoolctl
  - tqdm
  - cmake
  - pip
  - pybind11>=3.0
  - setuptools>=77
  - hypothesis
  - pytest
  - pip:
      - chemiscope>=1.1,<2
