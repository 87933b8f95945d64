import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from accelerate import Accelerator
from lerobot.policies.factory import make_pre_post_processors
from lerobot.policies.pi05 import modeling_pi05
from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy
from safetensors.torch import load_file, save_file

from qoil.common.errors import UserError
from qoil.common.layout import Layout
from qoil.pipeline.episode.dataset import write_dataset
from qoil.pipeline.run.artifacts import open_base, open_demos
from qoil.vla import finetune
from qoil.vla.checkpoint import load_checkpoint
from qoil.vla.data.batches import Batches
from qoil.vla.frozen import FrozenVla
from qoil.vla.lean import make_lean
from tests.helpers import CPU, in_a_new_process, made_up_episode, qoil, smoke_folder

CAMERA = "observation.images.robot0_eye_in_hand"
SHRUNKEN = {
    "act": "{chunk_size: 16, n_action_steps: 16, dim_model: 32, dim_feedforward: 32, n_encoder_layers: 1, "
    "n_vae_encoder_layers: 1, pretrained_backbone_weights: null}",
    "pi05": "{chunk_size: 16, n_action_steps: 16, num_inference_steps: 2, image_resolution: [56, 56], "
    "tokenizer_max_length: 40, text_tokenizer_name: HuggingFaceTB/SmolVLM2-256M-Video-Instruct}",
}


def weights(run):
    return load_file(run / "vla" / "model.safetensors")


@pytest.fixture
def demos(smoke_run):
    return f"--demos.path={smoke_run / 'demos'}"


@pytest.fixture
def tiny_pi05(monkeypatch):
    """Its sizes are fixed in LeRobot's code, not in its config."""
    full_size = modeling_pi05.PaliGemmaForConditionalGenerationWithPiGemma

    def shrunken(config):
        small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        config.vision_config.update({**small, "projection_dim": 32})
        config.text_config.vocab_size = 49280
        return full_size(config=config)

    monkeypatch.setattr(modeling_pi05, "PaliGemmaForConditionalGenerationWithPiGemma", shrunken)
    monkeypatch.setattr(
        modeling_pi05, "get_gemma_config", lambda variant: modeling_pi05.GemmaConfig(32, 1, 32, 8, 1, 8)
    )


def assert_cache_changes_nothing(run, tmp_path):
    frames, accelerator = torch.tensor([0, 7, 30, 31]), Accelerator(cpu=True)
    plain, frozen = (Batches(load_checkpoint(run.vla, CPU), open_demos(run), accelerator, own) for own in (False, True))

    def loss(batches):
        torch.manual_seed(0)
        return batches.checkpoint.policy(batches[frames])[0].item()

    assert loss(frozen) == pytest.approx(loss(plain), rel=1e-6)
    assert list(frozen.cache_tokens(tmp_path / "tokens")) and CAMERA not in frozen[frames]
    assert loss(frozen) == pytest.approx(loss(plain), rel=1e-6)
    assert not list(frozen.cache_tokens(tmp_path / "tokens")), "a resumed run encodes nothing"

    base, images = open_base(run, plain.demos.layout, ""), plain.demos.images(range(2))
    features, weights = base.features(images, 2), sum(each.numel() for each in base.checkpoint.policy.parameters())
    base.keep_only_features()
    assert base.features(images, 2).equal(features)
    assert sum(each.numel() for each in base.checkpoint.policy.parameters()) < weights / 4


def test_cached_and_plain_losses_agree(smoke_run, tmp_path):
    assert_cache_changes_nothing(smoke_folder(smoke_run), tmp_path)


def test_stock_lerobot_loads_the_checkpoint_and_plans_the_same(smoke_run):
    run = smoke_folder(smoke_run)
    demos = open_demos(run)
    images, state = demos.images(range(3, 4)), demos.state[3:4]
    policy = SmolVLAPolicy.from_pretrained(run.vla, strict=True)
    preprocess, postprocess = make_pre_post_processors(policy.config, str(run.vla))
    batch = preprocess(
        {CAMERA: images["robot0_eye_in_hand"] / 255, "observation.state": state, "task": demos.instructions[:1]}
    )
    torch.manual_seed(5)
    stock = postprocess(policy.predict_action_chunk(batch))
    torch.testing.assert_close(
        open_base(run, demos.layout, demos.instructions[0]).plan(images, state, seed=5)[0], stock
    )


@pytest.mark.parametrize("policy", SHRUNKEN)
def test_other_policies_pass_through_every_stage(policy, demos, tmp_path, tiny_pi05):
    settings = (demos, f"--vla.policy={policy}", f"--vla.options={SHRUNKEN[policy]}", "--finetune.steps=2")
    assert qoil("run", "smoke", *settings, "--online.steps=1", "--evaluate.trials=1", out=tmp_path / "run") == 0
    assert json.loads((tmp_path / "run" / "vla" / "config.json").read_text())["type"] == policy
    assert json.loads((tmp_path / "run" / "results.json").read_text())["online"]["updates"] > 0
    if policy == "pi05":
        assert_cache_changes_nothing(smoke_folder(tmp_path / "run", demos), tmp_path)


@pytest.mark.parametrize(
    ("train", "changed"), [("expert", {"mlp", "q_proj"}), ("lora", {"q_proj"}), ("all", {"mlp", "q_proj", "vision"})]
)
def test_each_mode_trains_its_own_part_and_resumes_exactly(smoke_run, demos, tmp_path, monkeypatch, train, changed):
    settings = (demos, f"--vla.pretrained={smoke_run}", f"--finetune.train={train}")
    assert qoil("finetune", "smoke", *settings, out=tmp_path / "straight") == 0
    schedule, steps = finetune._schedule, []

    def stopping_once(step, total):
        steps.append(step)
        if len(steps) == 7:
            raise KeyboardInterrupt
        return schedule(step, total)

    monkeypatch.setattr(finetune, "_schedule", stopping_once)
    assert [qoil("finetune", "smoke", *settings, out=tmp_path / "resumed") for _ in range(2)] == [130, 0]
    assert steps[7:] == [6, 7, 8, 9, 10]
    start, straight = weights(smoke_run), weights(tmp_path / "straight")
    torch.testing.assert_close(weights(tmp_path / "resumed"), straight, rtol=0, atol=0)
    parts = {"mlp": "lm_expert.layers.0.mlp", "q_proj": "lm_expert.layers.0.self_attn.q_proj", "vision": "vision_model"}
    moved = [name for name in start if not torch.equal(start[name], straight[name])]
    assert {part for part, text in parts.items() if any(text in name for name in moved)} == changed


def test_two_processes_give_the_result_of_one(smoke_run, demos, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2", f"--main_process_port={port}"]
    command = [sys.executable, *launch, "-m", "qoil", "finetune", "smoke", demos, f"--out={tmp_path}"]
    done = subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    torch.testing.assert_close(weights(tmp_path), weights(smoke_run), atol=1e-4, rtol=0)


def test_mixed_precision_trains(demos, tmp_path, smoke_run):
    # accelerate keeps its precision for the life of a process.
    in_a_new_process("", "finetune", "smoke", demos, "--finetune.precision=bf16", f"--out={tmp_path}").join()
    name = "model.action_out_proj.weight"
    assert 0 < (weights(tmp_path)[name] - weights(smoke_run)[name]).abs().mean() < 1e-3


def test_a_checkpoint_like_smolvla_base_starts_a_two_armed_robot_from_its_weights(smoke_run, tmp_path):
    base = shutil.copytree(smoke_run / "vla", tmp_path / "base")
    config = json.loads((base / "config.json").read_text())
    cameras = {f"observation.images.camera{n}": {"type": "VISUAL", "shape": [3, 256, 256]} for n in (1, 2, 3)}
    config["input_features"] = {"observation.state": {"type": "STATE", "shape": [6]}, **cameras}
    config["output_features"]["action"]["shape"], config["load_vlm_weights"] = [6], True
    (base / "config.json").write_text(json.dumps(config))
    names = tuple(f"joint{n}" for n in range(14))
    episode = made_up_episode()
    episode = replace(episode, state=episode.state.repeat(7, 1), action=episode.action.repeat(7, 1))
    write_dataset([episode], Layout(names, names, {"wrist.left": (8, 8)}, 20), "pack", tmp_path / "demos")

    settings = (f"--demos.path={tmp_path / 'demos'}", f"--vla.pretrained={base}", "--finetune.lr=1e-6")
    assert qoil("finetune", "smoke", *settings, out=tmp_path / "run") == 0
    torch.testing.assert_close(weights(tmp_path / "run"), weights(smoke_run), atol=1e-4, rtol=0)
    tuned = SmolVLAPolicy.from_pretrained(tmp_path / "run" / "vla", strict=True).config
    assert (list(tuned.image_features), tuned.action_feature.shape) == (["observation.images.wrist.left"], (14,))


def test_a_checkpoint_from_lerobot_train_skips_the_stage(smoke_run, demos, tmp_path):
    arguments = [
        *("--dataset.repo_id=local/demos", f"--dataset.root={smoke_run / 'demos'}", "--dataset.video_backend=pyav"),
        *(f"--policy.path={smoke_run / 'vla'}", "--policy.push_to_hub=false", "--peft.r=2", "--trackio.enable=false"),
        *("--steps=2", "--batch_size=2", "--num_workers=0", f"--output_dir={tmp_path / 'trained'}"),
    ]
    train = f"import sys, lerobot.scripts.lerobot_train as script; sys.argv[1:] = {arguments}; sys.exit(script.main())"
    (process := in_a_new_process(train)).join()
    assert process.exitcode == 0
    settings = (demos, f"--vla.finetuned={tmp_path / 'trained'}", "--online.steps=1", "--evaluate.trials=1")
    assert qoil("run", "smoke", *settings, out=tmp_path / "run") == 0
    assert not (tmp_path / "run" / "vla").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda state: state.update(renamed=state.pop("model.state_proj.bias")),
            "1 missing, such as model.state_proj.bias",
        ),
        (lambda state: state.update({"model.state_proj.bias": torch.zeros(3)}), "size mismatch"),
        (None, "does not load"),
    ],
)
def test_loading_is_strict(run_copy, spoil, message):
    path = run_copy / "vla" / "model.safetensors"
    if spoil:
        spoil(state := {name: tensor.clone() for name, tensor in load_file(path).items()})
        save_file(state, path)
    else:
        os.truncate(path, 100_000)
    with pytest.raises(UserError, match=message):
        load_checkpoint(run_copy / "vla", CPU)


def test_a_misspelt_camera_is_not_dropped_silently(smoke_run):
    layout = replace(
        open_demos(smoke_folder(smoke_run)).layout, cameras={"robot0_eye_in_hand": (64, 64), "wirst": (64, 64)}
    )
    with pytest.raises(UserError, match=r"takes the cameras \['robot0_eye_in_hand'\], not .*wirst"):
        FrozenVla(smoke_run / "vla", layout, "lift", CPU)


@pytest.mark.parametrize("attention_mode", ["cross_attn", "self_attn"])
def test_the_lean_pass_gives_lerobots_plans_and_gradients(smoke_run, attention_mode):
    checkpoint = load_checkpoint(smoke_run / "vla", CPU)
    policy, images = checkpoint.policy, {"robot0_eye_in_hand": torch.randint(256, (2, 3, 64, 64))}
    policy.model.vlm_with_expert.attention_mode = attention_mode
    if attention_mode == "self_attn":  # whose keys and values come from the expert's own tokens
        first, second = policy.model.vlm_with_expert.lm_expert.layers
        second.self_attn.k_proj, second.self_attn.v_proj = first.self_attn.k_proj, first.self_attn.v_proj
    words = ["Lift", "Lift it, with more words than the other"]
    batch = checkpoint.batch(images, torch.randn(2, 4), words, action=torch.randn(2, 16, 4))

    def outputs():
        torch.manual_seed(0)
        trained = [weight for weight in policy.parameters() if weight.requires_grad]
        return torch.autograd.grad(policy(batch)[0], trained), policy.predict_action_chunk(dict(batch))

    stock = outputs()
    make_lean(policy)
    assert "forward" in vars(policy.model.vlm_with_expert)
    torch.testing.assert_close(outputs(), stock, atol=1e-5, rtol=1e-4)
