"""Uploads a residual to the Hub in one commit, with its card."""

import json
import re
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from jinja2 import Environment, PackageLoader

from qoil.errors import UserError
from qoil.hub import hub_errors
from qoil.pipeline.display import console
from qoil.pipeline.recipe.files import dump_yaml
from qoil.pipeline.report import summary
from qoil.pipeline.run_folder import RESULTS_VERSION, RunFolder
from qoil.residual.checkpoint import CONFIG, LEROBOT_CONFIG, WEIGHTS, load_residual, residual_hash
from qoil.storage import read_json


def require_token() -> None:
    if not get_token():
        raise UserError("Pushing needs a Hugging Face token. Run `hf auth login`, or set HF_TOKEN.")


def publish(run: RunFolder, residual: Path, repo: str, public: bool = False, vla: Path | None = None) -> None:
    require_token()
    recipe = dump_yaml(run.recipe.model_dump(mode="json", exclude={"out": True, "online": {"push_to"}}))
    results = _results_of(run, residual)
    files: dict[str, bytes | Path] = {
        name: (residual / name).read_bytes() for name in (CONFIG, WEIGHTS, LEROBOT_CONFIG)
    }
    files["recipe.yaml"] = recipe.encode()
    files["README.md"] = _card(run, residual, repo, recipe, results, with_vla=vla is not None).encode()
    if vla:
        own = [path for path in vla.rglob("*") if path.is_file() and path.name != "train_config.json"]
        files |= {f"vla/{path.relative_to(vla).as_posix()}": path for path in own}
    api = HfApi()
    with hub_errors(f"Could not push to {repo}, and nothing on this machine has changed"):
        if not public and _is_public(api, repo):
            raise UserError(f"{repo} exists and is public. Choose another name, or use `push --public`.")
        api.create_repo(repo, private=not public, exist_ok=True)
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        api.create_commit(repo, additions, commit_message="Update the residual")


class BackgroundPush:
    """Pushes checkpoints to `online.push_to`, if it is set. A failure is reported, and stops nothing."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._repo = run, run.recipe.online.push_to
        self._uploader = ThreadPoolExecutor(1, "push")
        self._last: Path | None = None
        self._upload: Future[None] | None = None
        if self._repo:
            require_token()

    def offer(self, residual: Path | None) -> None:
        if self._repo and residual and residual != self._last:
            if self._upload:
                self._upload.cancel()  # if it is still waiting, it is out of date
            self._last, self._upload = residual, self._uploader.submit(self._push, residual, self._repo)

    def close(self) -> None:
        self._uploader.shutdown()

    def _push(self, residual: Path, repo: str) -> None:
        try:
            publish(self._run, residual, repo)
        except Exception as error:
            console.print(f"{error} Training is not affected.")


def _is_public(api: HfApi, repo: str) -> bool:
    try:
        return not api.model_info(repo).private
    except RepositoryNotFoundError:
        return False


def _results_of(run: RunFolder, residual: Path) -> dict[str, Any] | None:
    """Results count only for the very weights that were evaluated."""
    results = read_json(run.results, RESULTS_VERSION) if run.results.exists() else None
    return results if results and results["residual"]["hash"] == residual_hash(residual) else None


def _card(
    run: RunFolder, residual: Path, repo: str, recipe: str, results: dict[str, Any] | None, with_vla: bool
) -> str:
    templates = Environment(
        loader=PackageLoader("qoil.pipeline", "report"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["plain"] = lambda text: re.sub(r"[^\w ,.%=/()+-]", lambda match: f"&#{ord(match[0])};", text)
    return templates.get_template("card.md").render(
        repo=repo,
        vla=None
        if with_vla
        else json.dumps((run.recipe.vla and run.recipe.vla.finetuned) or str(run.vla)).replace("`", r"\x60"),
        config=load_residual(residual).config,
        recipe=run.recipe,
        recipe_text=recipe,
        fence="`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", recipe))]),
        verdict=results and summary.verdict(results),
        columns=summary.COLUMNS,
        rows=results and summary.rows(results),
    )
