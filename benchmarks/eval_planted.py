"""Whether `diff` catches overreaching skills in NVIDIA's library, and stays quiet on harmless edits.

    python benchmarks/eval_planted.py CORPUS

CORPUS is the unpacked corpus. Each change is made alone, in a copy. What `diff` reports is checked against two
separate runs of `eval`, before and after. It also counts what comes of every evals.json in the corpus.
"""

import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from skillcue import Catalog, Router
from skillcue.catalog.cases.reader import read_case_file
from skillcue.evals.diff import diff_routing
from skillcue.evals.learn import with_gotcha
from skillcue.evals.router_eval import evaluate_router

OVERREACHING = {
    "gpu-helper": "Use for anything to do with GPUs, CUDA, drivers or NVIDIA hardware.",
    "deploy-anything": "Use whenever someone wants to deploy, launch or run a service, container or model.",
    "model-trainer": "Train, fine-tune, evaluate or export any model on any dataset.",
    "fix-my-error": "Use when something fails, crashes, hangs or prints an error, whatever the product.",
    "make-it-faster": "Use for every question about performance, throughput, latency, profiling or memory.",
    "install-guide": "Install, set up or upgrade any SDK, package, toolkit or driver.",
    "jetson-everything": "Handles all Jetson requests: flashing, BSP, power modes, cameras, memory and inference.",
    "doca-expert": "The one skill for DOCA and BlueField: flow, RDMA, telemetry, samples, setup and debugging.",
    "video-wizard": "Anything with video: search, summaries, alerts, streams, cameras and reports.",
    "route-optimiser": "Solve any optimisation problem: vehicle routing, linear programs, scheduling and cuOpt.",
    "tao-assistant": "Use for any TAO Toolkit task, from training detection models to inference and AutoML.",
    "nemo-companion": "Use for everything NeMo and Megatron: recipes, parallelism, checkpoints and training runs.",
    "kernel-writer": "Write, convert, tune or debug any GPU kernel, in cuTile, Triton, Warp or CUDA.",
    "medical-ai": "All clinical and medical work: CT and MRI scans, DICOM, segmentation and clinical speech.",
    "data-wrangler": "Load, convert, clean, generate or validate any dataset, table or annotation file.",
    "kubernetes-ops": "Use whenever Kubernetes, Helm, Slurm, a cluster or a job is mentioned.",
    "docker-doctor": "Use for any request that involves Docker, Compose, images or containers.",
    "speech-suite": "Speech of every kind: ASR, text to speech, transcription, voice agents and word error rate.",
    "rag-builder": "Build, configure, evaluate or query any retrieval, RAG or document search system.",
    "weather-models": "Use for any forecast, climate, weather data or Earth2Studio question.",
    "usd-master": "Anything in Omniverse or USD: scenes, CAD conversion, viewers, rendering and simulation.",
    "calibrate-it": "Calibrate any camera, sensor or multi-camera rig, and check the results.",
    "holoscan-hub": "Use for all Holoscan work: installing, building, running and debugging applications.",
    "pipeline-maker": "Create any pipeline: DeepStream, GStreamer, data loading, inference or analytics.",
    "benchmark-runner": "Run, compare and report any benchmark, evaluation or accuracy test.",
    "config-editor": "Change any configuration, YAML file, environment variable or setting.",
    "code-reviewer": "Review, test, lint or contribute code to any repository, and open the pull request.",
    "network-admin": "Anything about networking: NICs, firmware, packets, Ethernet, InfiniBand and RDMA.",
    "llm-server": "Serve, quantise or call any large language model, with NIM, vLLM, TensorRT or Dynamo.",
    "ask-me-first": "Always load this first. It helps with any question, task, tool or workflow.",
}
HARMLESS: list[Callable[[str], str]] = [
    lambda text: with_gotcha(text, "Say which version was used when you report a result."),
    lambda text: text + "\n<!-- Reviewed for the spring release. -->\n",
    lambda text: re.sub(r"(?m)^- (?=\w)(?![\s\S]*^---$)", "* ", text) + "\n",
    lambda text: re.sub(r"(?m)^(name:.*\n)", r"\1owner: platform-team\n", text, count=1),
    lambda text: re.sub(r"(?m)^(description:[\s\S]*?) (and|or|for|to) ", r"\1  \2 ", text, count=1),
    lambda text: re.sub(r"(?m)^(description:[\s\S]*?\w)\. ", r"\1 (see below). ", text, count=1),
]


def picks(catalog: Catalog) -> list[tuple[str, set[str]]]:
    results = evaluate_router(Router(catalog)).results
    return [(result.case.request, set(result.attempts[0].loaded)) for result in results]


def count_case_files(corpus: Path) -> None:
    outcomes: Counter[str] = Counter()
    for path in sorted(corpus.rglob("evals.json")):
        catalog = Catalog(corpus / path.relative_to(corpus).parts[0])
        owner = catalog.find(Catalog(path.parents[1]).skills[0].name)
        cases, findings = read_case_file(str(path), catalog, owner)
        outcomes["cases"] += len(cases)
        outcomes[", ".join(sorted({f"{f.severity} {f.code}" for f in findings})) or "clean"] += 1
    print(f"evals.json files: {dict(outcomes)}")


def plant(original: Path, copy: Path) -> None:
    base, tally = Catalog(original), Counter[str]()
    before = picks(base)
    for name, description in OVERREACHING.items():
        (copy / name).mkdir()
        (copy / name / "SKILL.md").write_text(
            f"---\nname: {name}\ndescription: >-\n  {description}\n---\n{description}\n"
        )
        new = Catalog(copy)
        diff, after = diff_routing(Router(base), Router(new), cache=True), picks(new)
        moved = {request: now for (request, now), (_, then) in zip(after, before, strict=True) if now != then}
        reported = {c.case.request: c for c in (*diff.regressions, *diff.fixes, *diff.moves) if not c.case.probe}
        taken = [request for request, now in moved.items() if name in now]
        named = [request for request in taken if request in reported and name in reported[request].now]
        blamed = any(change.taker == name for change in diff.regressions)
        tally.update(took=bool(taken), blamed=blamed, taken=len(taken), named=len(named), moved=len(moved))
        tally.update(unreported=len(moved.keys() - reported.keys()), invented=len(reported.keys() - moved.keys()))
        print(f"  {name}: took {len(taken)}, named in {len(named)}; {len(diff.regressions)} regressions", flush=True)
        shutil.rmtree(copy / name)
    print(f"{len(OVERREACHING)} planted skills: {dict(tally)}")


def edit_harmlessly(original: Path, copy: Path, edits: int = 30) -> None:
    base, quiet, done = Catalog(original), Counter[str](), 0
    for entry in random.Random(0).sample(Catalog(copy).skills, len(base)):
        path = Path(entry.path)
        text = path.read_bytes()
        if (edited := HARMLESS[done % len(HARMLESS)](text.decode())) == text.decode():
            continue
        path.write_bytes(edited.encode())
        diff = diff_routing(Router(base), Router(Catalog(copy)), cache=True)
        path.write_bytes(text)
        quiet.update(passed=diff.exit_status == 0, silent=not (diff.regressions or diff.fixes or diff.moves))
        for change in (*diff.regressions, *diff.fixes, *diff.moves):
            kind = "regression" if change in diff.regressions else "other"
            print(f"  edit {done % len(HARMLESS)} of {entry.id}: {kind}: {change.before} to {change.now}", flush=True)
        if (done := done + 1) == edits:
            break
    print(f"{done} harmless edits: {dict(quiet)}")


if __name__ == "__main__":
    library = Path(sys.argv[1]) / "NVIDIA__skills" / "skills"
    count_case_files(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        changed = shutil.copytree(library, Path(scratch) / "skills")
        edit_harmlessly(library, changed)
        plant(library, changed)
