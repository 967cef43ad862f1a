"""Each inert sample gives its finding, and its harmless twin blocks nothing."""

import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from skillcue.checks.scan import scan_folder
from skillcue.checks.scan.report import SCAN_RULES

SAMPLES = {
    name: sample
    for batch in sorted(Path(__file__).parent.glob("*samples.toml"))
    for name, sample in tomllib.loads(batch.read_text(encoding="utf-8")).items()
}


def scan_text(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text + "\n", encoding="utf-8")
    report = scan_folder(folder)
    (folder / name).unlink()
    return report


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_sample_is_caught_and_its_twin_is_not(project, sample):
    severities = [sample["severity"]] if "severity" in sample else ["high", "critical"]

    def caught(report):
        return any(finding.code == sample["code"] and finding.severity in severities for finding in report.findings)

    assert caught(scan_text(project, sample["file"], sample["bad"]))
    twin = scan_text(project, sample["file"], sample["good"])
    assert not caught(twin)
    assert not twin.blocking


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(SAMPLES)), st.sampled_from(list(SAMPLES)), st.data())
def test_broken_code_gives_a_report_whose_findings_lie_in_the_file(project, first, second, data):
    head, tail = SAMPLES[first]["bad"], SAMPLES[second]["bad"]
    text = head[: data.draw(st.integers(0, len(head)))] + tail[data.draw(st.integers(0, len(tail))) :]
    for finding in scan_text(project, SAMPLES[first]["file"], text).findings:
        assert finding.code in SCAN_RULES
        assert 1 <= finding.line <= text.count("\n") + 1
