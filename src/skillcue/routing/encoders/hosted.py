"""An embedding model behind an API."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from skillcue.errors import UnavailableError
from skillcue.routing.encoders.model import Vectors
from skillcue.support.redaction import mask_secrets
from skillcue.support.text import one_line, shorten

KEY_VARIABLE = "SKILLCUE_ENCODER_KEY"
_SECONDS = 30
_MOST_TOKENS = 2000


def hosted_model(name: str, url: str | None) -> Callable[[Sequence[str]], Vectors]:
    """`provider:name`, or with `url` a model on an OpenAI-compatible server, which gets no other provider's key."""

    def encode(texts: Sequence[str]) -> Vectors:
        with ThreadPoolExecutor(1) as apart:  # The caller's thread may be running an event loop.
            try:
                return apart.submit(asyncio.run, _embed(name, url, texts)).result()
            except Exception as error:  # Each provider's client has errors of its own.
                cause = one_line(str(error)) or type(error).__name__
                cause = shorten(mask_secrets(cause), 60)
                raise UnavailableError(f"The encoder {name} gave no vectors ({cause})") from error

    return encode


async def _embed(name: str, url: str | None, texts: Sequence[str]) -> Vectors:
    from pydantic_ai.embeddings import EmbeddingModel, infer_embedding_model

    model: EmbeddingModel
    if url:
        from pydantic_ai.embeddings.openai import OpenAIEmbeddingModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OpenAIProvider(base_url=url, api_key=os.environ.get(KEY_VARIABLE) or "none")
        model = OpenAIEmbeddingModel(name, provider=provider)
    else:
        model = infer_embedding_model(name)
    inputs = [shorten(text, _MOST_TOKENS).strip() or "." for text in texts]
    result = await asyncio.wait_for(model.embed(inputs, input_type="document"), _SECONDS)
    return np.array(result.embeddings, np.float32).reshape(len(texts), -1)
