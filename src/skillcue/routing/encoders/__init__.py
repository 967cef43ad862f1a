"""Sentence encoders: fetching, converting and running them, and caching their embeddings."""

from dataclasses import dataclass

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class Converted:
    """An encoder as it is cached: an int8 ONNX graph, its tokenizer and its token table."""

    graph: bytes
    tokenizer: str
    table: bytes
    scales: bytes
    window: int
    first_token_only: bool
