import ast
import json
import os
import subprocess
import sys
import threading

import huggingface_hub.constants
import numpy as np
import pytest
from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy
from safetensors.torch import load_file

from qoil.common.errors import UserError
from qoil.common.hub import locate
from qoil.pipeline.deploy import Policy
from qoil.residual.files import residual_hash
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
    assert digests(tmp_path / "new" / "trials").items() < digests(smoke_run / "trials").items()
    assert (
        qoil("online", "smoke", pulled, "--online.steps=1", "--online.updates_per_step=0.001", out=finetuned_run) == 0
    )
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


def test_public_makes_a_private_repository_public_and_an_id_can_name_a_revision(hub, smoke_run):
    assert (push(smoke_run), hub.private, push(smoke_run, "--public"), hub.private) == (0, True, 0, False)
    assert (locate(f"{REPO}@v1.0", "source") / "residual.json").exists()
    assert any(path.endswith("/revision/v1.0") for path in hub.asked)


def test_a_rate_limit_is_not_blamed_on_the_network(hub):
    hub.read_fault = 429
    with pytest.raises(UserError, match="limiting your requests"):
        locate(REPO, "source")


def test_a_gated_tokenizer_is_found_before_any_weights_are_fetched(hub, tmp_path, capsys):
    hub.private, hub.files = False, {"config.json": b'{"type": "pi05"}', "model.safetensors": b"large"}
    assert qoil("check", "smoke", f"--vla.pretrained={REPO}", out=tmp_path / "run") == 2
    assert "The tokenizer of pi05" in capsys.readouterr().out
    assert not any(path.endswith("model.safetensors") for path in hub.asked)


def test_a_distilled_vla_is_plain_is_evaluated_can_be_pushed_and_goes_stale(hub, run_copy, tmp_path, capsys):
    short = "--distill={steps: 2, rollouts: 1}"
    assert qoil("distill", "smoke", short, out=run_copy) == qoil("evaluate", "smoke", short, out=run_copy) == 0
    assert json.loads((run_copy / "results.json").read_text())["distilled"]["trials"] == 2
    before, after = (load_file(run_copy / name / "model.safetensors") for name in ("vla", "distilled"))
    assert before.keys() == after.keys() and any(not before[name].equal(after[name]) for name in before)
    assert SmolVLAPolicy.from_pretrained(run_copy / "distilled").state_dict().keys() >= after.keys()

    assert push(run_copy, short, "--distilled") == 0
    assert {"model.safetensors", "policy_preprocessor.json"} <= hub.files.keys()
    assert "| distilled | " in hub.files["README.md"].decode() and "residual.json" not in hub.files
    next_round = (f"--vla.finetuned={run_copy / 'distilled'}", f"--demos.path={run_copy / 'demos'}", "--online.steps=1")
    assert qoil("online", "smoke", *next_round, out=tmp_path / "next") == 0

    assert qoil("correct", "smoke", short, "--episode=0", "--outcome=discarded", out=run_copy) == 0
    assert push(run_copy, short, "--distilled") == 2 and "Run `distill`" in capsys.readouterr().err
