"""One contestant of bench_routing.py. It prints its index's seconds, then a figure for each line that it is sent.

Usage: routing_worker.py skillcue FOLDER | skillcue generated:DESCRIPTIONS | semantic-router DESCRIPTIONS [encode-once]
"""

import json
import random
import sys
import time
from pathlib import Path

MODEL = "Xenova/all-MiniLM-L6-v2"


def generated(descriptions: str) -> list:
    """100,000 short skills, made of real skills' words. Each of 2,000 descriptions has 50 bodies: encoding them all
    would take a quarter of an hour, and leave an index of the same size."""
    from skillcue.catalog import SkillInfo

    words = [word for text in json.loads(Path(descriptions).read_text()) for word in text.split() if word.isalpha()]
    pick = random.Random(0).choices
    words = [word.lower() for word in words if word.isascii() and len(word) > 3]
    heads = [("-".join(pick(words, k=2)), f"Use to {' '.join(pick(words, k=8))}.") for _ in range(2000)]
    return [
        SkillInfo(f"skill-{n}", *heads[n % len(heads)], "folder", str(n), body_in_memory=" ".join(pick(words, k=20)))
        for n in range(100_000)
    ]


def skillcue(library: str) -> dict:
    from skillcue import Catalog, Router

    entries = generated(library.partition(":")[2]) if library.startswith("generated:") else []
    state = {}
    Router(Catalog([])).closeness("The model loads before the clock starts, as the peer's does.", [])

    def reread(_: str = "") -> None:
        catalog = Catalog([]).with_skills(entries) if entries else Catalog(library)  # Names repeat; ids do not.
        state["router"] = Router(catalog).prepare()

    return {"build": reread, "reread": reread, "request": lambda request: state["router"].route(request)}


def semantic_router(descriptions: str, encode_once: str = "") -> dict:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from semantic_router import IndexedRouter, Route
    from semantic_router.encoders import BM25Encoder, FastEmbedEncoder

    class Once(FastEmbedEncoder):
        """Encodes a description that repeats only once, to shorten an index that is not timed."""

        def __call__(self, docs: list[str]) -> list[list[float]]:
            distinct = sorted(set(docs), key=len)
            vectors = dict(zip(distinct, super().__call__(distinct), strict=True))
            return [vectors[doc] for doc in docs]

    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384)
    texts, state = json.loads(Path(descriptions).read_text()), {}
    encoder, sparse = (Once if encode_once else FastEmbedEncoder)(name=MODEL), BM25Encoder()

    def build() -> None:
        routes = [Route(name=f"skill-{number}", utterances=[text]) for number, text in enumerate(texts)]
        state["router"] = IndexedRouter(encoder, routes, sparse_encoder=sparse, top_k=10)

    return {"build": build, "request": lambda request: state["router"](request)}


def seconds(action, *arguments: str) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def peak_megabytes() -> float:
    """Not `ru_maxrss`, which starts from the parent's size."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def main(contestant: str, *arguments: str) -> None:
    actions = (skillcue if contestant == "skillcue" else semantic_router)(*arguments)
    built = seconds(actions["build"])
    actions["request"]("Is everything ready?")
    print(built, flush=True)
    for line in sys.stdin:
        ((action, text),) = json.loads(line).items()
        print(peak_megabytes() if action == "peak" else seconds(actions[action], text), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
