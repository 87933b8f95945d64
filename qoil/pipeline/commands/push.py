"""`push`: upload the residual, its VLA or the distilled VLA to the Hub."""

from qoil.common.errors import UserError
from qoil.common.hub import is_repo_id
from qoil.pipeline.commands._shared import catch_up
from qoil.pipeline.display import console
from qoil.pipeline.publish import publish, publish_distilled
from qoil.pipeline.run.artifacts import open_residual, residual_folder, vla_folder, with_distilled_vla
from qoil.pipeline.run.folder import RunFolder
from qoil.residual.checkpoint import require_base
from qoil.vla.files import content_hash


def push(run: RunFolder, repo: str, public: bool, with_vla: bool, distilled: bool) -> None:
    if not is_repo_id(repo) or "@" in repo:
        raise UserError(f"--repo should look like USER/NAME, not '{repo}'.")
    catch_up(run)
    if distilled:
        if not with_distilled_vla(run):
            raise UserError(f"There is no distilled VLA in {run.root} that follows from its residual. Run `distill`.")
        publish_distilled(run, repo, public)
    else:
        if vla := vla_folder(run) if with_vla else None:
            require_base(open_residual(run), content_hash(vla))
        publish(run, residual_folder(run), repo, public, vla)
    console.print(f"Pushed to {repo}.")
