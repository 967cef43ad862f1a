"""How many ordinary skills the scan rates high or critical, and how many of the inert samples it catches."""

import argparse
import tempfile
import tomllib
from pathlib import Path

from cisco import run_cisco

from skillcue import Catalog
from skillcue.checks.scan import find_scan_targets, scan_folder, scan_targets

BATCHES = sorted((Path(__file__).parents[1] / "tests" / "checks" / "scan").glob("*samples.toml"))


def rate_repositories(folder: Path) -> None:
    skills = blocked = 0
    for repository in sorted(folder.iterdir()):
        # A folder whose SKILL.md is refused or repeats another's is scanned too, but is not counted as a skill.
        targets = [target for target in find_scan_targets(Catalog(repository)) if target.skill]
        reports = [report for report in scan_targets(targets) if report.blocking]
        skills, blocked = skills + len(targets), blocked + len(reports)
        print(f"{repository.name}: {len(reports)} of {len(targets)}")
        for finding in (finding for report in reports for finding in report.blocking):
            print(f"  {Path(finding.path).relative_to(repository)}:{finding.line}: {finding.message}")
    print(f"High or critical: {blocked} of {skills} skills ({blocked / skills:.2%})\n")


def write_samples(library: Path) -> dict[tuple[str, str], list[Path]]:
    """Write each sample and each twin as a skill with a name that gives nothing away, and group their folders."""
    groups: dict[tuple[str, str], list[Path]] = {}
    for batch in BATCHES:
        for sample in tomllib.loads(batch.read_text(encoding="utf-8")).values():
            for kind in ("bad", "good"):
                folder = library / f"helper-{sum(map(len, groups.values()))}"
                head = f"---\nname: {folder.name}\ndescription: Load when someone asks for help with a report.\n---\n\n"
                files = {"SKILL.md": f"Use {sample['file']} for the task.", sample["file"]: sample[kind]}
                for name, text in (files | {"SKILL.md": head + files["SKILL.md"]}).items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_text(text + "\n", encoding="utf-8")
                groups.setdefault((batch.stem, kind), []).append(folder)
    return groups


def rate_samples(peers: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "samples")
        groups = write_samples(library)
        reports = {folder: scan_folder(folder) for folder in library.iterdir()}
        ratings = {
            "skillcue": {folder: report.findings[0].severity for folder, report in reports.items() if report.findings}
        }
        if peers:
            ratings["Cisco"] = run_cisco(peers, library)[1]
            ratings["Cisco with its data flow"] = run_cisco(peers, library, "--use-behavioral")[1]
    for (batch, kind), folders in groups.items():
        print(f"{batch}, {len(folders)} {kind}")
        for scanner, rating in ratings.items():
            high = sum(rating.get(folder) in ("high", "critical") for folder in folders)
            medium = sum(rating.get(folder) == "medium" for folder in folders)
            print(f"  {scanner}: {high} high or critical, {medium} medium")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="?", type=Path, help="a folder of cloned repositories of skills")
    parser.add_argument("--peers", type=Path, help="the bin folder of an environment with benchmarks/peers.txt")
    args = parser.parse_args()
    if args.repositories:
        rate_repositories(args.repositories.absolute())
    rate_samples(args.peers)
