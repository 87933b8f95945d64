"""Uploads a residual or a distilled VLA to the Hub in one commit, with its card."""

import json
import re
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from jinja2 import Environment, PackageLoader

from qoil.common.errors import UserError
from qoil.common.hub import hub_errors
from qoil.common.storage import read_json
from qoil.pipeline.display import console
from qoil.pipeline.recipe.files import dump_yaml
from qoil.pipeline.report import summary
from qoil.pipeline.run.folder import RESULTS_VERSION, RunFolder
from qoil.residual.checkpoint import load_residual
from qoil.residual.files import FILES, residual_hash

type Files = dict[str, bytes | Path]


def require_token() -> None:
    if not get_token():
        raise UserError("Pushing needs a Hugging Face token. Run `hf auth login`, or set HF_TOKEN.")


def publish(run: RunFolder, residual: Path, repo: str, public: bool = False, vla: Path | None = None) -> None:
    files: Files = {name: (residual / name).read_bytes() for name in FILES}
    if vla:
        files |= _files_of(vla, "vla/")
    _upload(repo, public, files | _description(run, residual, repo, with_vla=vla is not None), "Update the residual")


def publish_distilled(run: RunFolder, repo: str, public: bool) -> None:
    description = _description(run, run.residual, repo, with_vla=True, distilled=True)
    _upload(repo, public, _files_of(run.distilled) | description, "Update the distilled VLA")


def _files_of(vla: Path, prefix: str = "") -> Files:
    own = [path for path in vla.rglob("*") if path.is_file() and path.name != "train_config.json"]
    return {prefix + path.relative_to(vla).as_posix(): path for path in own}


def _upload(repo: str, public: bool, files: Files, message: str) -> None:
    require_token()
    api = HfApi()
    with hub_errors(f"Could not push to {repo}, and nothing on this machine has changed"):
        if not public and _is_public(api, repo):
            raise UserError(f"{repo} exists and is public. Choose another name, or use `push --public`.")
        api.create_repo(repo, private=not public, exist_ok=True)
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        api.create_commit(repo, additions, commit_message=message)
        if public and not _is_public(api, repo):
            api.update_repo_settings(repo, private=False)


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
    return results if results and results.get("residual", {}).get("hash") == residual_hash(residual) else None


def _description(run: RunFolder, residual: Path, repo: str, with_vla: bool, distilled: bool = False) -> Files:
    """The recipe and the card."""
    recipe = dump_yaml(run.recipe.model_dump(mode="json", exclude={"out": True, "server": True, "online": {"push_to"}}))
    results = _results_of(run, residual)
    results = results if not distilled or "distilled" in (results or {}) else None
    templates = Environment(
        loader=PackageLoader("qoil.pipeline", "report"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["plain"] = lambda text: re.sub(r"[^\w ,.%=/()+-]", lambda match: f"&#{ord(match[0])};", text)
    vla = (run.recipe.vla and run.recipe.vla.finetuned) or str(run.vla)
    card = templates.get_template("card.md").render(
        distilled=distilled,
        repo=repo,
        vla=None if with_vla else json.dumps(vla).replace("`", r"\x60"),
        config=load_residual(residual).config,
        recipe=run.recipe,
        recipe_text=recipe,
        fence="`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", recipe))]),
        verdict=results and summary.verdict(results),
        columns=summary.COLUMNS,
        rows=results and summary.rows(results),
    )
    return {"recipe.yaml": recipe.encode(), "README.md": card.encode()}
