import ast
import json
import os
import subprocess
import sys
import threading

import huggingface_hub.constants
import numpy as np
import pytest

from qoil.pipeline.deploy import Policy
from qoil.residual.checkpoint import residual_hash
from tests.helpers import digests, qoil
from tests.pipeline.fake_hub import REPO, FakeHub

TOKEN = "hf_notARealToken"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with FakeHub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        constants = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_TOKEN_PATH": str(tmp_path / "none"),
        }
        for name, value in (constants | {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_DISABLE_XET": True}).items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", hub.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield hub
        hub.shutdown()


def push(run, *options):
    return qoil("push", "smoke", f"--repo={REPO}", *options, out=run)


def test_the_cards_snippet_gives_the_same_action_in_a_new_process(hub, smoke_run, tmp_path, capsys):
    assert push(smoke_run, "--with-vla") == 0
    assert (hub.commits, hub.private) == (1, True)
    card = hub.files["README.md"].decode()
    assert "| residual | " in card and "type: sim" in card
    snippet = card.split("```python")[1].split("```")[0]
    alone = "import sys; assert not {'robosuite', 'mujoco', 'qoil.rl'} & set(sys.modules)"
    environment = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "empty")}
    done = subprocess.run(
        [sys.executable, "-c", snippet + alone], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    local = Policy(smoke_run)
    observation = dict.fromkeys(local.layout.state, 0.0) | {"robot0_eye_in_hand": np.zeros((64, 64, 3), np.uint8)}
    assert ast.literal_eval(done.stdout) == local.select_action(observation)
    written = [*hub.files.values(), *(path.read_bytes() for path in smoke_run.rglob("*") if path.is_file())]
    assert not any(TOKEN.encode() in content for content in written) and TOKEN not in str(capsys.readouterr())


def test_evaluate_and_online_take_a_residual_from_the_hub_but_only_on_its_base(
    hub, smoke_run, finetuned_run, tmp_path, capsys
):
    assert push(smoke_run, "--with-vla") == 0
    pulled = f"--residual.pretrained={REPO}"
    assert qoil("evaluate", "smoke", pulled, f"--vla.finetuned={REPO}", out=tmp_path / "new") == 0
    assert digests(tmp_path / "new" / "trials") == digests(smoke_run / "trials")
    assert qoil("online", "smoke", pulled, "--online.steps=1", "--online.critic_warmup=999", out=finetuned_run) == 0
    assert residual_hash(finetuned_run / "residual") == residual_hash(smoke_run / "residual")

    other = (f"--demos.path={smoke_run / 'demos'}", f"--vla.pretrained={smoke_run}", "--finetune.steps=1")
    assert qoil("run", "smoke", pulled, *other, out=tmp_path / "other") == 2
    assert "only on its own base" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "message"), [(403, "not allowed"), (500, "HTTP 500"), ("drop", "no answer"), (None, "hf auth login")]
)
def test_a_failed_push_says_why_and_loses_nothing(hub, smoke_run, monkeypatch, capsys, fault, message):
    hub.commit_fault, before = fault, digests(smoke_run)
    if not fault:
        monkeypatch.delenv("HF_TOKEN")
    assert push(smoke_run) == 2
    said = capsys.readouterr().err
    assert message in said and TOKEN not in said
    assert digests(smoke_run) == before and not hub.files


def test_a_public_repository_gets_nothing_unless_asked(hub, smoke_run):
    hub.private = False
    assert (push(smoke_run), hub.commits) == (2, 0)
    assert (push(smoke_run, "--public"), hub.commits) == (0, 1)


@pytest.mark.parametrize("fault", [None, 500])
def test_online_pushes_as_it_goes_and_a_failure_stops_nothing(hub, smoke_run, finetuned_run, fault):
    hub.commit_fault = fault
    assert qoil("online", "smoke", f"--online.push_to={REPO}", "--online.keep_every=1", out=finetuned_run) == 0
    assert residual_hash(finetuned_run / "residual") == residual_hash(smoke_run / "residual")
    if not fault:
        assert (
            hub.commits > 1
            and hub.files["residual.safetensors"] == (smoke_run / "residual/residual.safetensors").read_bytes()
        )


def test_results_of_other_weights_stay_off_the_card(hub, run_copy):
    results = json.loads((run_copy / "results.json").read_text())
    results["residual"]["hash"] = "earlier"
    (run_copy / "results.json").write_text(json.dumps(results))
    assert push(run_copy) == 0
    assert b"have not been evaluated" in hub.files["README.md"]
