"""`--model local`: llama.cpp in this process, on a GGUF file from the disk or from the model hub."""

import contextlib
import functools
import os
import re
import secrets
import threading
from pathlib import Path
from typing import Any

from pydantic_ai import ModelSettings
from pydantic_ai.models import Model

from skillcue.errors import UnavailableError, UsageError, missing_extra
from skillcue.settings import Settings
from skillcue.support.text import one_line

DEFAULT_MODEL = "Qwen/Qwen3-4B-GGUF"
"""From its makers, under Apache-2.0, good at Chinese and at JSON, and at 2.5 GB it runs on a laptop's CPU."""
_USUAL_QUANTISATIONS = ("q4_k_m", "q4_0", "q8_0")
_CONTEXT_TOKENS = 16_384  # Its cache takes about as much memory again as the default model does.
_ANSWER_TOKENS = 1024  # A small model can repeat itself until it is stopped.
_HUB_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:[/:](.+))?")
_loading = threading.Lock()


def local_model(name: str | None, settings: Settings) -> Model:
    """`name` is a file, or `owner/repository` with an optional `:quantisation` or `/file.gguf`."""
    try:
        import xllamacpp  # noqa: F401
    except ImportError as error:
        raise missing_extra("A local model", "local") from error
    import httpx2
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles import ModelProfile
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    from skillcue.agent.models.compatible import compatible_profile

    chosen = settings.context_tokens != Settings.context_tokens
    context = settings.context_tokens + _ANSWER_TOKENS if chosen else _CONTEXT_TOKENS
    with _loading:
        path = model_file(name or DEFAULT_MODEL)
        server, key = _load(path, context)
    provider = OpenAICompatibleProvider(
        "local",
        base_url=f"{server.listening_address}/v1",
        api_key=key,
        http_client=httpx2.AsyncClient(trust_env=False, timeout=None),  # No proxy may see this, and a CPU is slow.
        profile=compatible_profile("local") | ModelProfile(supports_json_schema_output=True, context_window=context),
    )
    no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    own = ModelSettings(max_tokens=_ANSWER_TOKENS, temperature=0.2, extra_body=no_thinking)
    return OpenAIChatModel(path.stem, provider=provider, settings=own)


def model_file(name: str) -> Path:
    """The GGUF file of that name. One from the hub is downloaded once, and then found with no network."""
    path = Path(name).expanduser()
    hub = _HUB_NAME.fullmatch(name)
    if path.is_dir():
        path /= _pick([file.name for file in path.iterdir()], "", name)[0]
    elif not path.exists() and hub and not hub[1].lower().endswith(".gguf") and not Path(hub[1]).is_dir():
        path = _from_hub(hub[1], hub[2] or "")
    if not path.is_file():
        raise UsageError(f"{name}: there is no such file. Name a .gguf file, or a repository such as {DEFAULT_MODEL}.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UsageError(f"{path}: it is not a GGUF file. Download the model in that format.")
    return path.absolute()


def _from_hub(repository: str, wanted: str) -> Path:
    from skillcue.support.hub import hub_client

    advice = "Check the name and the network, or name a file: --model local:FILE.gguf"
    with hub_client(f"The model {repository}", advice) as hub:
        with contextlib.suppress(OSError, UsageError):
            folder = Path(hub.snapshot_download(repository, local_files_only=True, allow_patterns=[]))
            names = [file.relative_to(folder).as_posix() for file in folder.rglob("*")]
            return folder / _pick(names, wanted, repository)[0]
        parts = _pick(hub.list_repo_files(repository), wanted, repository)
        paths = [hub.hf_hub_download(repository, part) for part in reversed(parts)]  # The first says that all are here.
    return Path(paths[-1])


def _pick(names: list[str], wanted: str, source: str) -> list[str]:
    """The model's file among these, with its further parts if it is split."""
    files = sorted(name for name in names if name.lower().endswith(".gguf") and "mmproj" not in name.lower())
    firsts = [name for name in files if not re.search(r"-(?!00001)\d{5}-of-\d{5}\.", name)]
    marks = [wanted.lower()] if wanted else [*_USUAL_QUANTISATIONS, *([".gguf"] if len(firsts) == 1 else [])]
    first = next((name for mark in marks for name in firsts if mark in name.lower()), None)
    if not files:
        raise UsageError(f"{source} holds no GGUF file. Name a repository that does; most end in -GGUF.")
    if not first:
        raise UsageError(
            f"Say which file of {source} to use, as in local:{source}/{firsts[0]}. It has: {', '.join(firsts)}"
        )
    stem, split, _ = first.partition("-00001-of-")
    return [name for name in files if name.startswith(f"{stem}-0")] if split else [first]


@functools.cache
def _load(path: Path, context: int) -> tuple[Any, str]:
    """The bindings always listen on loopback, so a key that only this process knows keeps other programs out."""
    import xllamacpp

    options = xllamacpp.CommonParams()
    key = secrets.token_urlsafe()
    options.model.path = os.fspath(path)
    options.n_ctx = context
    options.api_keys = [key]
    options.ui = False
    options.endpoint_slots = False
    options.verbosity = -1
    options.warmup = False
    options.cache_ram_mib = 0
    for threads in (options.cpuparams, options.cpuparams_batch):
        threads.n_threads = int(os.environ.get("LLAMA_ARG_THREADS") or threads.n_threads)  # llama.cpp's own variable.
    try:
        return xllamacpp.Server(options), key
    except (RuntimeError, ValueError) as error:
        advice = "Check that the file is whole, and that there is memory enough for it."
        raise UnavailableError(f"{path}: llama.cpp could not load it ({one_line(str(error))}). {advice}") from error
