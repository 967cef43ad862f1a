"""Run scripts of public skills under each back end, and check what they make. docs/safety.md lists the repositories."""

import argparse
import datetime
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import SKILLCUE


@dataclass(frozen=True)
class Errand:
    skill: str
    """Its folder, starting with the name of its repository."""
    command: str
    made: str
    holds: bytes
    allow: tuple[str, ...] = ()


WORKBOOK = (
    "import openpyxl; w = openpyxl.Workbook(); w.active.append(['city']); w.active.append(['北京']); w.save('t.xlsx')"
)
SERVICES = json.dumps([{"id": "a", "name": "Shop front", "type": "app_service"}])
ERRANDS = (
    Errand(
        "awesome-copilot/skills/convert-excel-to-md",
        f'python -c "{WORKBOOK}" && python scripts/convert_excel_to_md.py t.xlsx',
        "t/t.md",
        "| 北京 |".encode(),
    ),
    Errand(
        "awesome-copilot/skills/azure-architecture-autopilot",
        f"python scripts/cli.py -s '{SERVICES}' -c '[]'",
        "azure-architecture.html",
        b"Shop front",
    ),
    Errand(
        "awesome-copilot/skills/python-pypi-package-builder",
        "python scripts/scaffold.py --name tide-tables",
        "tide-tables/pyproject.toml",
        b"tide-tables",
    ),
    Errand(
        "awesome-copilot/skills/build-evidence-map",
        'node "$SKILL_DIR/scripts/validate.mjs" map.doubt.json > verdict.txt',
        "verdict.txt",
        b"VALID",
    ),
    Errand(
        "claude-skills/product-team/skills/product-manager-toolkit",
        "python scripts/rice_prioritizer.py sample && python scripts/rice_prioritizer.py sample_features.csv > out.txt",
        "out.txt",
        b"RICE",
    ),
    Errand(
        "claude-scientific-skills/scientific-skills/matplotlib",
        "python scripts/plot_template.py --plot-type contour --output plot.png",
        "plot.png",
        b"\x89PNG",
        ("--install", "matplotlib"),
    ),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="the folder that holds a clone of each repository")
    clones, failures = parser.parse_args().clones.absolute(), 0
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["SKILLCUE_HOME"] = f"{scratch}/home"
        schema = (clones / ERRANDS[3].skill / "references/map-schema.md").read_text(encoding="utf-8")
        example = re.findall(r"```json\n(.*?)```", schema, re.DOTALL)[0]
        Path("map.doubt.json").write_text(example.replace("YYYY-MM-DD", str(datetime.date.today())), encoding="utf-8")
        for errand in ERRANDS:
            for backend in ("bubblewrap", "nono"):
                fault = fault_of(errand, clones / errand.skill, backend)
                failures += bool(fault)
                print(f"{errand.skill}, {backend}: {fault or f'made {errand.made}'}", flush=True)
    return int(failures > 0)


def fault_of(errand: Errand, folder: Path, backend: str) -> str:
    def skillcue(command: str, *words: str) -> dict:
        line = [SKILLCUE, command, folder.name, "--skills", str(folder), "--json", *words]
        return json.loads(
            subprocess.run(line, capture_output=True, env=os.environ | {"SKILLCUE_SANDBOX": backend}).stdout
        )

    skillcue("allow", *errand.allow)
    outcome = skillcue("exec", "--file", "map.doubt.json", "--", errand.command)
    made = [Path(path) for path in outcome.get("files", ()) if path.endswith(f"/{errand.made}")]
    return "" if made and not outcome["exit_code"] and errand.holds in made[0].read_bytes() else f"FAILED: {outcome}"


if __name__ == "__main__":
    sys.exit(main())
