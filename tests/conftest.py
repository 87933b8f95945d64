import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

os.environ["HF_LEROBOT_HOME"] = tempfile.mkdtemp(prefix="lerobot-")
os.environ["TRACKIO_DIR"] = tempfile.mkdtemp(prefix="trackio-")
os.environ["OMP_NUM_THREADS"] = "1"  # sums then round the same way in every process
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # keeps Ray on loopback
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"

from qoil.common.garbage import collect_garbage_rarely

collect_garbage_rarely()

from qoil.pipeline.training import processes  # noqa: E402
from tests.helpers import qoil  # noqa: E402

# A new process would spend ten seconds on imports. These start from a server that has done only that.
processes.START_METHOD = "forkserver"
multiprocessing.set_forkserver_preload(["tests.helpers", "qoil.pipeline.commands.compare", "qoil.vla.finetune"])

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """A finished run of the smoke recipe. Tests that change it take `run_copy`."""
    out = tmp_path_factory.mktemp("smoke") / "run"
    assert qoil("run", "smoke", out=out) == 0
    return out


@pytest.fixture
def run_copy(smoke_run, tmp_path):
    return shutil.copytree(smoke_run, tmp_path / "run")


@pytest.fixture
def finetuned_run(smoke_run, tmp_path):
    """The smoke run as it was before `online`."""
    for name in ("demos", "vla"):
        shutil.copytree(smoke_run / name, tmp_path / "run" / name)
    shutil.copy(smoke_run / "recipe.yaml", tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture(scope="session")
def datasets():
    folder = Path(os.environ.get("QOIL_TEST_DATASETS", "unset"))
    if not folder.is_dir():
        pytest.skip("QOIL_TEST_DATASETS does not name a folder")
    return folder.resolve()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
