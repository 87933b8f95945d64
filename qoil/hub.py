"""A folder on this machine, or a repository on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from huggingface_hub.utils import httpx

from qoil.errors import UserError

_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ADVICE = {
    401: "If it is private, log in with `hf auth login`.",
    403: "Your token is not allowed to do that. Check its permissions, and the repository's owner.",
    404: "Check the name. If it is private, log in with `hf auth login`.",
}


def is_repo_id(text: str) -> bool:
    return bool(_REPO_ID.fullmatch(text))


def locate(source: str, key: str, repo_type: str = "model", patterns: tuple[str, ...] = ("*",)) -> Path:
    """The folder that `source` names, downloading it if need be. `key` is the setting that gave it."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    # A mistyped local path must not be sent to the Hub.
    if not is_repo_id(source) or path.parent.is_dir():
        raise UserError(f"{key}: there is no folder {path}.")
    with hub_errors(f"{key}: there is no folder {path}, and it could not be fetched from the Hub"):
        return Path(snapshot_download(source, repo_type=repo_type, allow_patterns=list(patterns)))


@contextmanager
def hub_errors(failure: str) -> Iterator[None]:
    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        raise UserError(f"{failure} (HTTP {status}). {_ADVICE.get(status, 'Try again later.')}") from None
    except (httpx.HTTPError, LocalEntryNotFoundError, ConnectionError) as error:
        raise UserError(f"{failure}: no answer ({type(error).__name__}). Check the network and try again.") from None
