import dataclasses
from pathlib import Path

import pytest

from skillcue import Catalog, Router
from skillcue.evals.model.comparisons import ModelEval
from skillcue.evals.model.subjects import EvalOptions, Subject
from skillcue.evals.suite import read_suite

EXAMPLES = Path(__file__).parents[3] / "examples" / "skills"


def test_a_real_model_is_graded_on_its_arguments_when_guided_and_on_its_choice_when_not():
    pytest.importorskip("gguf")
    pytest.importorskip("xllamacpp")
    from tiny_model import tiny_model

    catalog = Catalog(EXAMPLES / "convert_units")
    guided = Subject(f"local:{tiny_model()}", guided=True, model_settings={"max_tokens": 40, "temperature": 0})
    subjects, options = [guided, dataclasses.replace(guided, guided=False)], EvalOptions(repeats=1, concurrency=1)
    results = ModelEval(Router(catalog), subjects, read_suite(catalog, match="350"), options).run().results
    first, second = (result.attempts[0] for result in results)
    assert first.tokens and first.loaded == () and list(first.grades) == ["arguments"]
    assert second.calls and second.outcome != "passed"  # This model cannot call tools.
