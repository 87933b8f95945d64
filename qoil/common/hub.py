"""A folder on this machine, or a repository on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qoil.common.errors import UserError
from qoil.common.paths import expand_home

_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?")  # with a branch, tag or commit after the @
_ADVICE = {
    401: "If it is private, log in with `hf auth login`.",
    403: "Your token is not allowed to do that. Check its permissions, and accept any licence on its page.",
    404: "Check the name and any revision. If it is private, log in with `hf auth login`.",
    429: "The Hub is limiting your requests. Wait a few minutes. Logging in with `hf auth login` raises the limit.",
}


def is_repo_id(text: str) -> bool:
    return bool(_REPO_ID.fullmatch(text))


def locate(source: str, key: str, repo_type: str = "model", patterns: tuple[str, ...] = ("*",)) -> Path:
    """The folder that `source` names, downloading it if need be. `key` is the setting that gave it."""
    path = expand_home(source)
    if path.is_dir():
        return path
    # A mistyped local path must not be sent to the Hub.
    if not is_repo_id(source) or path.parent.is_dir():
        raise UserError(f"{key}: there is no folder {path}.")
    from huggingface_hub import snapshot_download  # slow to import, and most sources are local

    with hub_errors(f"{key}: there is no folder {path}, and it could not be fetched from the Hub"):
        repo, _, revision = source.partition("@")
        return Path(snapshot_download(repo, repo_type=repo_type, revision=revision or None, allow_patterns=[*patterns]))


@contextmanager
def hub_errors(failure: str) -> Iterator[None]:
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
    from huggingface_hub.utils import httpx

    try:
        yield
    except (HfHubHTTPError, httpx.HTTPError, LocalEntryNotFoundError, ConnectionError) as error:
        # A download that finds nothing in the cache hides the Hub's answer in its cause.
        if answer := next((each for each in (error, error.__cause__) if isinstance(each, HfHubHTTPError)), None):
            status = answer.response.status_code
            raise UserError(f"{failure} (HTTP {status}). {_ADVICE.get(status, 'Try again later.')}") from None
        raise UserError(f"{failure}: no answer ({type(error).__name__}). Check the network and try again.") from None
