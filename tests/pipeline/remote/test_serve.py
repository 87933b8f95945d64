import json

import httpx2 as httpx
import pytest

from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.remote.messages import MAX_MESSAGE_BYTES
from qoil.residual.files import residual_hash
from tests.helpers import digests, made_up_episode, qoil, smoke_folder
from tests.pipeline.link import TOKEN, Proxy, serving


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("QOIL_TOKEN", TOKEN)


def test_over_a_link_that_keeps_breaking_a_run_is_the_same_as_a_local_one(smoke_run, finetuned_run, tmp_path, capsys):
    pc = tmp_path / "pc"
    with serving(smoke_folder(finetuned_run)) as port, (proxy := Proxy(port, cut_every=61)).running() as address:
        assert qoil("online", "smoke", f"--server={address}", out=pc) == 0
        assert proxy.cuts > 1 and not (pc / "vla").exists() and not (pc / "demos").exists()
        for folder in (pc, finetuned_run):
            assert digests(folder / "episodes") == digests(smoke_run / "episodes")
            assert residual_hash(folder / "residual") == residual_hash(smoke_run / "residual")

        for outcome in ("discarded", EpisodeStore(pc / "episodes").read(1).outcome):
            assert residual_hash(pc / "residual") == residual_hash(finetuned_run / "residual")
            before = residual_hash(pc / "residual")
            assert qoil("correct", "smoke", f"--server={address}", "--episode=1", f"--outcome={outcome}", out=pc) == 0
            assert residual_hash(pc / "residual") != before

        assert qoil("evaluate", "smoke", f"--server={address}", out=pc) == 0
        remote, local = (json.loads((folder / "results.json").read_text()) for folder in (pc, smoke_run))
        assert remote == local | {"demos": None}
        assert not any(TOKEN.encode() in path.read_bytes() for path in pc.rglob("*") if path.is_file())

        assert qoil("online", "smoke", f"--server={address}", out=tmp_path / "another") == 2
        assert "holds episodes that this PC's run does not" in capsys.readouterr().err


def test_it_wants_its_token_and_refuses_what_is_too_large_or_damaged(finetuned_run, tmp_path, monkeypatch, capsys):
    EpisodeStore(tmp_path).write(0, made_up_episode())
    episode = EpisodeStore(tmp_path).path(0).read_bytes()
    with serving(smoke_folder(finetuned_run)) as port:
        http = httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", trust_env=False)
        assert http.get("task").status_code == http.put("episodes/0", content=episode).status_code == 401
        http.headers["Authorization"] = f"Bearer {TOKEN}"
        assert http.post("plan", content=bytes(MAX_MESSAGE_BYTES + 1)).status_code == 413
        for path, content in [("plan", b"nonsense"), ("sync", b"{}")]:
            assert http.post(path, content=content).status_code == 422
        assert http.put("episodes/0", content=episode[:-1]).status_code == 422
        assert http.get("weights/residual/learner.safetensors").status_code == 404
        assert not len(EpisodeStore(finetuned_run / "episodes"))

        monkeypatch.setenv("QOIL_TOKEN", TOKEN[::-1])
        assert qoil("online", "smoke", f"--server=127.0.0.1:{port}", out=tmp_path / "pc") == 2
        assert "another QOIL_TOKEN" in capsys.readouterr().err
    monkeypatch.delenv("QOIL_TOKEN")
    assert qoil("serve", "smoke", out=finetuned_run) == 2 and "Set QOIL_TOKEN" in capsys.readouterr().err
