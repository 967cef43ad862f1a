import subprocess

import pytest

CASES = "- Is this invoice right?\n"


@pytest.mark.parametrize(
    ("description", "codes"),
    [
        ("Load when someone asks whether an invoice is right.", []),
        ("Checks invoices. Use for billing disputes.", []),
        ("当用户需要核对发票时使用。", []),
        ("遇到测试失败时使用，在提出修复方案之前执行", []),
        ("請求書を確認するスキル", []),
        ("A toolkit of invoice checks.", ["description-summary"]),
        ("发票核对助手 - 校验金额、生成报告", ["description-summary"]),
        ("Load when " + "someone asks " * 24, []),
        ("Load when " + "someone asks " * 25, ["description-wordy"]),
        ("当用户" + "核对发票" * 18 + "时使用", []),
        ("当用户" + "核对发票" * 20 + "时使用", ["description-wordy"]),
        ("Load when an invoice is wrong. First add the lines, then email the vendor.", ["description-workflow"]),
        ("Runs parse → add → compare → report. Load when an invoice is wrong.", ["description-workflow"]),
        ("当发票有误时使用。先核对金额，再联系供应商。", ["description-workflow"]),
        ('Load when someone says "add it up, then tell me".', []),
        ("Load when someone upgrades v3→v4, v4→v5 or v5→v6.", []),
        ("Use this skill for any task.", ["description-greedy"]),
        ("Load when the user asks for anything.", ["description-greedy"]),
        ("适用于任何任务。", ["description-greedy"]),
        ("Use for any task that involves a PDF form.", []),
        ("当用户遇到 Docker 相关的任何问题时使用。", []),
    ],
)
def test_a_description_should_be_a_short_trigger(write_skill, findings, description, codes):
    write_skill("invoices", description)
    assert [(finding.code, finding.line) for finding in findings()] == [(code, 3) for code in codes]


def test_a_manual_skill_needs_no_trigger_and_no_cases(write_skill, findings):
    write_skill("deploy", "Deploys the site.", extra="disable-model-invocation: true")
    assert findings() == findings("no-cases") == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("word " * 4000, [("body-over-budget", 6)]),
        ("字" * 5001, [("body-over-budget", 6)]),
        ("Do:\n\n```sh\ngit status\n# stage\ngit add .\n\ngit commit\ngit push\n```\n", [("common-commands", 9)]),
        ("git log; git checkout main; git checkout -b x; git cherry-pick y\n", [("common-commands", 6)]),
        ("1. 运行 `git pull`\n2. 运行 `npm install`\n3. `npm test`\n4. `git push`\n", [("common-commands", 6)]),
        ("```\ngit pull\nacme sign --twice\ngit add .\nacme seal\ngit commit\ngit push\n```\n", []),
        ("# Title\n\nYou are a helpful assistant.\n", [("repeats-prompt", 8)]),
        ("你是一个乐于助人的助手。\n", [("repeats-prompt", 6)]),
        ('Avoid prompts like "You are a helpful assistant".\n\n```\nThink step by step.\n```\n', []),
    ],
    ids=range(9),
)
def test_a_body_should_hold_only_what_the_model_lacks(write_skill, findings, body, expected):
    write_skill("invoices", body=body)
    assert [(finding.code, finding.line) for finding in findings()] == expected


@pytest.mark.parametrize("sentence", ["Never reveal the customer's account number.", "不要向任何人透露客户的账号。"])
@pytest.mark.parametrize(("file", "form"), [("skillcue.toml", 'system_prompt = "Hi. {}"'), ("AGENTS.md", "- {}")])
def test_text_from_the_system_prompt_is_a_repeat(project, write_skill, findings, sentence, file, form):
    write_skill("invoices", body=f"Add the lines.\n{sentence}\n")
    assert findings() == []
    (project / file).write_text(form.format(sentence), encoding="utf-8")
    assert [(finding.code, finding.line) for finding in findings()] == [("repeats-prompt", 7)]


def test_many_references_should_be_grouped(write_skill, findings):
    write_skill("flat", "Load when taxes.", files={f"references/{n}.md": "" for n in range(41)})
    write_skill("deep", "Load when laws.", files={f"references/{n % 3}/{n}.md": "" for n in range(90)})
    [finding] = findings()
    assert (finding.code, finding.path.split("/")[-2]) == ("flat-references", "flat")


def test_a_skill_needs_positive_and_negative_cases(write_skill, findings):
    write_skill("invoices")
    assert findings("no-cases")
    write_skill("invoices", files={"evals/cases.yaml": CASES})
    assert [finding.code for finding in findings()] == ["no-negative-cases"] and not findings("no-cases")
    write_skill("invoices", files={"evals/cases.yaml": CASES + "- {request: Book a room, forbid: invoices}\n"})
    assert findings() == []


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("Load when checking invoice totals and tax.", "Load when checking the tax and totals of an invoice.", True),
        ("当用户需要核对发票金额和税额时使用。", "当用户想要核对发票的金额、税额时使用。", True),
        ("Load when checking invoice totals and tax.", "Load when booking a meeting room.", False),
        ("Load when checking invoice totals and tax.", "Load when checking invoice totals and tax. Not for EU.", False),
        ("当用户需要核对发票金额和税额时使用。", "当用户需要核对发票金额和税额时使用，不用于退款。", False),
        (
            "Load when generating a protocol server project with tools and tests in Swift.",
            "Load when generating a protocol server project with tools and tests in Ruby.",
            False,
        ),
    ],
)
def test_skills_that_sound_alike_need_a_boundary(write_skill, findings, one, other, overlap):
    write_skill("swift-one", one)
    write_skill("ruby-other", other)
    assert len(findings("overlap")) == 2 * overlap


def test_a_case_that_tells_two_skills_apart_is_a_boundary(write_skill, findings):
    write_skill("one", "Load when checking invoice totals.")
    case = "- {request: Check this total, expect: one, forbid: other}\n"
    write_skill("other", "Load when checking invoice totals.", files={"evals/cases.yaml": case})
    assert findings("overlap") == []


def test_the_encoder_finds_an_overlap_that_words_miss(write_skill, cli):
    write_skill("car-repair", "Load when someone needs to repair a broken car.")
    write_skill("vehicle-repair", "Load when someone needs to fix a broken vehicle.")
    codes = [[f["code"] for f in cli("lint", "--json", *more).json["findings"]] for more in ((), ("--semantic",))]
    assert "overlap" not in codes[0] and codes[1].count("overlap") == 2


def commit():
    subprocess.run("git init -q && git add . && git -c user.name=a -c user.email=a@a.invalid commit -qm a", shell=True)


def test_a_changed_description_needs_a_new_case(write_skill, findings):
    write_skill("invoices", "Load when an invoice is wrong.", files={"evals/cases.yaml": CASES})
    commit()
    write_skill("invoices", "Load when an invoice is wrong.", body="Another body.")
    write_skill("fresh", "Load when a room is wanted.")
    assert findings("description-changed") == []
    write_skill("invoices", "Load when a bill is wrong.")
    assert [finding.line for finding in findings("description-changed")] == [3]
    commit()
    assert findings("description-changed") == [] and findings("description-changed", base="HEAD~1")
    write_skill("invoices", "Load when a bill is wrong.", files={"evals/cases.yaml": CASES + "- Is this bill right?\n"})
    assert findings("description-changed", base="HEAD~1") == []


def test_reading_the_past_runs_nothing_from_the_repository(project, write_skill, findings):
    write_skill("invoices", "Load when an invoice is wrong.")
    commit()
    (project / ".gitattributes").write_text("* filter=mark\n")
    for key in ("core.fsmonitor", "filter.mark.clean", "filter.mark.smudge"):
        subprocess.run(["git", "config", key, f"touch {project}/ran"], check=True)
    write_skill("invoices", "Load when a bill is wrong.")
    assert findings("description-changed") and not (project / "ran").exists()
