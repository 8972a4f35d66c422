import os
import signal
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from PIL import Image
from skimage import data as samples

from cvtool.backends.hardware import Hardware
from tests import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Tests keep their own cache, which lasts from one run to the next.
os.environ["CVTOOL_CACHE"] = str(ROOT / "build" / "test-cache")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
if Hardware.choose().device != "cuda":
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported, as it is by torchvision


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _forget_the_handler_of_torchs_loaders():
    """It would run for every later command, on whatever signal stack a test's OpenVINO has left."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


@pytest.fixture(autouse=True, scope="session")
def _leave_the_allocator_alone():
    """Its settings are for a command's process. Here they would hold gigabytes from one test to the next."""
    with mock.patch("cvtool.allocator._set"):
        yield


@pytest.fixture(scope="session")
def real_data():
    """Public data sets and sample files, which are not part of the project."""
    folder = os.environ.get("CVTOOL_TEST_DATA")
    if not folder:
        pytest.skip("set CVTOOL_TEST_DATA to run the tests on real files")
    return Path(ROOT, folder).resolve()


@pytest.fixture(scope="session")
def cat():
    """451×300; the cat fills the picture."""
    return Image.fromarray(samples.chelsea())


@pytest.fixture(scope="session")
def astronaut():
    """512×512; one person, left of centre."""
    return Image.fromarray(samples.astronaut())
