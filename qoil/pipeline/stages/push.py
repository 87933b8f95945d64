"""`push`: upload the residual, and the VLA if asked, to the Hub."""

from qoil.errors import UserError
from qoil.hub import is_repo_id
from qoil.pipeline.artifacts import open_residual, residual_folder, vla_folder
from qoil.pipeline.display import console
from qoil.pipeline.publish import publish
from qoil.pipeline.run_folder import RunFolder
from qoil.residual.checkpoint import require_base
from qoil.vla.checkpoint import content_hash


def push(run: RunFolder, repo: str, public: bool, with_vla: bool) -> None:
    if not is_repo_id(repo):
        raise UserError(f"--repo should look like USER/NAME, not '{repo}'.")
    vla = vla_folder(run) if with_vla else None
    if vla:
        require_base(open_residual(run), content_hash(vla))
    publish(run, residual_folder(run), repo, public, vla)
    console.print(f"Pushed to {repo}.")
