"""Command-line options, and the trained models that the tests share."""

import fcntl
import os
import pickle
from functools import partial

import hypothesis
import openmmdoob as doob
import pytest
from cases import (
    create_argon_pair,
    create_bent_valley,
    create_butanoate,
    create_double_well,
    create_peptide,
    create_solvated_peptide,
    create_two_channels,
)
from openmm import app
from platforms import DEVICES, list_available_platforms
from training_options import override_training_options

pytest_plugins = ["potentials.gpu.runtimes"]
pytest.register_assert_rewrite("oracles")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
# For scripts that name no platform. OpenMM would otherwise prefer PoCL, where that is installed.
os.environ.setdefault("OPENMM_DEFAULT_PLATFORM", "Reference")
train = partial(doob.train, device="cpu")


def parse_names(text):
    return text.split(",")


def shared_fixture(create):
    """A session fixture that only the first pytest-xdist worker to need it creates."""

    @pytest.fixture(scope="session", name=create.__name__)
    def fixture(tmp_path_factory):
        directory = tmp_path_factory.getbasetemp()
        if "PYTEST_XDIST_WORKER" in os.environ:
            directory = directory.parent
        with (directory / f"{create.__name__}.pickle").open("a+b") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            if stream.seek(0, os.SEEK_END) == 0:
                stream.write(pickle.dumps(create()))
            stream.seek(0)
            return pickle.load(stream)

    return fixture


def pytest_addoption(parser):
    parser.addoption(
        "--platforms",
        type=parse_names,
        default=["Reference", "CPU", *DEVICES],
        help="comma-separated OpenMM platforms to test, if they are available",
    )
    parser.addoption(
        "--require",
        type=parse_names,
        default=[],
        help="comma-separated dependencies whose absence fails a test instead of skipping it: "
        "a platform, openmmtorch, torchscript, openpathsampling, chromium or nvrtc",
    )


def pytest_configure(config):
    for name in set(config.getoption("require")) & set(DEVICES):
        if not list_available_platforms([name], ["mixed"]):
            raise pytest.UsageError(f"OpenMM cannot create a Context on {name}")


def pytest_generate_tests(metafunc):
    """Parametrizes over the available platforms, in every precision or in only one."""
    precisions = {"platform": ["single", "mixed", "double"], "mixed_precision_platform": ["mixed"]}
    for name in precisions.keys() & metafunc.fixturenames:
        platform_names = metafunc.config.getoption("platforms")
        platforms = list_available_platforms(platform_names, precisions[name])
        metafunc.parametrize(name, platforms, ids=str)


@pytest.fixture(scope="session")
def skip_missing_dependency(request):
    """A function that skips the test for a missing dependency, or fails it if --require has it."""

    def skip_or_fail(name):
        is_required = name in request.config.getoption("require")
        (pytest.fail if is_required else pytest.skip)(f"{name} is not installed")

    return skip_or_fail


@pytest.fixture
def jit(skip_missing_dependency):
    """`torch.jit`, for tests that need TorchScript."""
    from openmmdoob.model.torchscript import has_torchscript, use_torchscript

    if not has_torchscript():
        skip_missing_dependency("torchscript")
    with use_torchscript() as module:
        yield module


@shared_fixture
def model():
    """Alanine dipeptide with its bonds to hydrogen constrained."""
    return train(doob.Transition(*create_peptide(constraints=app.HBonds)))


@shared_fixture
def flexible_model():
    """Alanine dipeptide with no constraints or CMMotionRemover, so a step has a closed form."""
    return train(doob.Transition(*create_peptide(removeCMMotion=False)))


@shared_fixture
def symmetric_model():
    """A molecule with equivalent heavy atoms."""
    return train(doob.Transition(*create_butanoate(), duration=1))


@pytest.fixture(scope="session")
def pair_model():
    """A solute of two molecules."""
    return train(doob.Transition(*create_argon_pair(), duration=1))


@pytest.fixture(scope="session")
def external_field_model():
    """An atom in an external field, so that the mean path is fixed in the laboratory frame."""
    return train(doob.Transition(*create_double_well(), duration=1))


@shared_fixture
def brownian_model():
    transition = doob.Transition(
        *create_peptide(constraints=app.HBonds), friction=5, duration=0.02, order=1
    )
    return train(transition, components=1)


@shared_fixture
def full_covariance_model():
    """A molecule with a full covariance."""
    return train(
        doob.Transition(*create_butanoate(), duration=0.5), covariance="full", components=1
    )


@shared_fixture
def solvated_model():
    """Alanine dipeptide in a small box, indexed after its water. The gains are not tuned."""
    with pytest.MonkeyPatch.context() as patch:
        override_training_options(patch, tuning_seconds=0)
        transition = doob.Transition(*create_solvated_peptide(), duration=1)
        return train(transition, components=1)


@pytest.fixture(scope="session")
def mixture_model():
    return train(create_two_channels(), covariance="diagonal")


@pytest.fixture(scope="session")
def valley_model():
    return train(create_bent_valley(friction=2, mass=0.7))


@pytest.fixture(scope="session")
def inertial_valley_model():
    return train(create_bent_valley(order=2, friction=2, mass=0.7))


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.pt"
    model.save(path)
    return path
