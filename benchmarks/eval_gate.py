"""How often the model gates fail a sound library, and how often they catch a skill that has got worse.

    python benchmarks/eval_gate.py [--runs 200] [--skills 5] [--cases 4] [--served]

A seeded stand-in loads the right skill 90% of the time; one skill then drops to 30%. By default it is called as an
agent. With --served it is a loopback chat server behind skillcue's own agent, which is far slower.
"""

import argparse
import contextlib
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from skillcue import Catalog, Router, Settings
from skillcue.evals import EvalOptions, ModelDiff, ModelEval, Subject
from skillcue.evals.stats import Rate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted import Call, ScriptedModel

SOUND, DROPPED, VICTIM, EDITED = 0.9, 0.3, "expert-0", "Edited."


class StandIn:
    """Each answer is drawn afresh from the seed, the side, the request and how often that has been asked."""

    def __init__(self) -> None:
        self.start("", SOUND)

    def start(self, seed: str, victims_chance: float) -> None:
        self.seed, self.victims_chance, self.asked = seed, victims_chance, Counter()

    def choose(self, request: str, edited: bool) -> list[str]:
        skill = request.split()[0].replace("skill", "expert")
        self.asked[request, edited] += 1
        draw = random.Random(f"{self.seed} {edited} {request} {self.asked[request, edited]}").random()
        return [skill] if draw < (self.victims_chance if edited and skill == VICTIM else SOUND) else []

    async def as_agent(self, request: str, router: Router) -> list[str]:
        return self.choose(request, EDITED in router.catalog.get(VICTIM).description)

    def as_server(self, request) -> object:
        chosen = [] if request.results else self.choose(request.user, EDITED in request.system)
        return Call("load_skill", name=chosen[0]) if chosen else "Done."


def write_library(root: Path, skills: int, cases: int, edit: str) -> Path:
    for name in (f"expert-{number}" for number in range(skills)):
        (root / name / "evals").mkdir(parents=True)
        (root / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Load for {name}. {edit}\n---\nDo it.\n")
        topic = name.replace("expert", "skill")  # A request that named its skill would spare the model the choice.
        (root / name / "evals/cases.yaml").write_text("".join(f"- {topic} task {number}\n" for number in range(cases)))
    return root


def measure(runs: int, skills: int, cases: int, *, served: bool) -> dict[tuple[str, str], tuple[Rate, float]]:
    """For each gate and each state of the library, how often it failed, and its mean tries of a case."""
    model, found = StandIn(), {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings, subject = Settings(home=folder / "home"), Subject(agent=model.as_agent)
        settings.cache.mkdir(parents=True)
        (shared := Settings().cache / "models").mkdir(parents=True, exist_ok=True)
        (settings.cache / "models").symlink_to(shared)
        if served:
            subject = Subject("scripted", base_url=stack.enter_context(ScriptedModel(model.as_server, keep=False)).url)
        base, new = (
            Router(Catalog(write_library(folder / name, skills, cases, edit), settings=settings))
            for name, edit in (("base", ""), ("new", EDITED))
        )
        gates = {
            "eval": lambda: ModelEval(new, [subject], options=EvalOptions(fresh=True)).run(),
            "diff": lambda: ModelDiff(base, new, [subject], EvalOptions(fresh=True)).run(),
        }
        for gate, run in gates.items():
            for state, chance in (("sound", SOUND), ("dropped", DROPPED)):
                failed, tries = [], 0
                for number in range(runs):
                    model.start(f"{gate} {state} {number}", chance)
                    status = run().exit_status
                    assert status in (0, 1), "the stand-in could not be measured"
                    failed.append(status == 1)
                    tries += model.asked.total()
                found[gate, state] = Rate.of(failed), tries / runs / skills / cases
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--skills", type=int, default=5)
    parser.add_argument("--cases", type=int, default=4, help="of each skill")
    parser.add_argument("--served", action="store_true")
    args = parser.parse_args()
    for (gate, state), (rate, tries) in measure(args.runs, args.skills, args.cases, served=args.served).items():
        print(f"{gate}, {state}: failed {rate.hits} of {rate.tries} runs ({rate.value:.1%}); {tries:.1f} tries a case")
