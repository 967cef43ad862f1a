"""`eval` and `diff` on NVIDIA's library, as whole processes. The goal is a warm diff at a tenth of a cold eval."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SKILLCUE, Bench, Row, run_process

from skillcue import Settings

RAN = (0, 1, 2)  # Some of its cases fail, and some name skills that have been renamed.


def measure(bench: Bench) -> Iterator[Row]:
    original = bench.corpus() / "NVIDIA__skills" / "skills"
    with tempfile.TemporaryDirectory() as scratch:
        project, home = Path(scratch, "project"), Path(scratch, "home")
        library = shutil.copytree(original, project / "skills")
        for words in ("init -q", "add -A", "-c user.name=bench -c user.email=bench@localhost commit -qm base"):
            subprocess.run(["git", *words.split()], cwd=project, check=True, capture_output=True)
        (home / "cache").mkdir(parents=True)
        (models := Settings().cache / "models").mkdir(parents=True, exist_ok=True)
        (home / "cache" / "models").symlink_to(models)

        def timed(*words: object, skills: Path = library) -> tuple[float, float]:
            command = [SKILLCUE, *words, "--skills", skills, "--json"]
            return run_process(command, ok=RAN, cwd=project, env=os.environ | {"SKILLCUE_HOME": str(home)})

        examples = Path(__file__).parents[1] / "examples" / "skills"
        timed("eval", skills=examples)  # The encoders are fetched and converted before anything is timed.
        yield Row("warm eval, 12 skills", timed("eval", skills=examples)[0])
        cold, peak = timed("eval")
        yield Row("cold eval, 343 skills", cold, peak_mb=peak)
        yield Row("warm eval, 343 skills", timed("eval")[0])
        files = iter(sorted(library.glob("*/SKILL.md"))[::40])
        for name, base in (("a folder", original), ("HEAD", "HEAD")):
            timed("diff", base)
            time.sleep(2.1)  # The catalog trusts no file that is younger than this.
            timed("diff", base)
            seconds = []
            for file in (next(files) for _ in range(3)):
                text = file.read_bytes()
                file.write_bytes(text.replace(b"description:", b"when_to_use: Also for audits.\ndescription:", 1))
                seconds.append(timed("diff", base)[0])
                file.write_bytes(text)
            yield Row(f"warm diff with {name} after one edit", statistics.median(seconds), cold, "cold eval", goal=10)
