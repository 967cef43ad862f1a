"""Downloads from the Hugging Face hub, or from the mirror that HF_ENDPOINT names."""

import contextlib
import os
from collections.abc import Iterator

from huggingface_hub import HfApi, constants

from skillcue.errors import SkillcueError, UnavailableError
from skillcue.support.redaction import mask_secrets
from skillcue.support.text import one_line, shorten

_HUB = "https://huggingface.co"


@contextlib.contextmanager
def hub_client(what: str, advice: str = "") -> Iterator[HfApi]:
    """A client that sends no telemetry and stays on the mirror. A failure says that `what` could not be downloaded."""
    endpoint = (os.environ.get("HF_ENDPOINT") or constants.ENDPOINT).rstrip("/")
    # The library reads its variables once, on import, which the user's program may have done already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    if endpoint != _HUB:
        constants.HF_HUB_DISABLE_XET = True  # Xet fetches large files from the hub's own storage, past any mirror.
    try:
        yield HfApi(endpoint=endpoint)
    except SkillcueError:
        raise
    except Exception as error:  # The client lets its transport's errors through.
        cause = shorten(mask_secrets(one_line(str(error))) or type(error).__name__, 40)
        message = f"{what} could not be downloaded ({cause})"
        raise UnavailableError(f"{message}. {advice}" if advice else message) from error
