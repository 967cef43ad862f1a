"""The router's tuned numbers. `python benchmarks/fit_routing.py DATA` prints the fitted ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Weights:
    """For one way of reading a request. A signal that is not named has no weight."""

    rank: dict[str, float]
    """A skill's score is the weighted sum of its signals. Fitted to make the right skill likely under a softmax."""
    fit: dict[str, float]
    """The log-odds that a skill suits the request at all. Fitted against requests meant for no skill of the library."""
    sure: tuple[float, float, float, float]
    """Slope and offset for the log-odds of the skill's softmax share, then for `fit`. The two chances multiply."""


TEACHING = {"pull": 13, "topic pull": 4, "examples": -2, "taught": 0}
"""Fitted on wholly and half taught libraries; `taught` is then lowered until the skills with no
cases in a half-taught library do as well as they did before the teaching."""

ENGLISH = Weights(
    rank={"meaning": 9.5, "topic": 6.8, "words": 3.6, "pairs": 1.3, "fragments": 1.3, "name": 2.5, "length": -1.3}
    | TEACHING,
    fit={
        "nearness": 15.3,
        "topic": 4.0,
        "covered": 2.8,
        "fragments": 0.9,
        "known": -1.0,
        "size": -0.2,
        "constant": -6.2,
    },
    sure=(0.72, 0.2, 1.32, 1.54),
)
TRANSLATED = Weights(
    rank={"meaning": 15.5, "topic": 4.6, "words": 5.2, "pairs": 3.5, "fragments": 3.5, "length": -1.7} | TEACHING,
    fit={
        "nearness": 12.8,
        "topic": -5.3,
        "covered": -0.5,
        "fragments": 2.5,
        "known": 3.2,
        "size": -0.4,
        "constant": -0.3,
    },
    sure=(0.84, -0.34, 1.64, 2.36),
)
NAMED = Weights(
    rank={"meaning": 11.8, "words": 4.1, "pairs": 1.2, "fragments": 1.4, "name": 3.1, "length": -1.1} | TEACHING,
    fit={"nearness": 17.5, "covered": 3.2, "fragments": 1.1, "known": -1.0, "size": -0.2, "constant": -5.9},
    sure=(0.69, 0.25, 1.37, 1.51),
)
WORDS = Weights(
    rank={"words": 5.6, "pairs": 1.2, "fragments": 2.8, "name": 4.2, "length": -1.5},
    fit={"covered": 3.2, "fragments": 2.7, "known": -0.7, "size": 0.4, "constant": -5.3},
    sure=(0.71, -0.2, 1.32, 2.07),
)

# The rest are set by hand, and checked for harm on the same sets.
STEERING = {"away": -15.0, "toward": 8.0, "echo": 15.0}
"""`away` and `toward` are how much closer the request lies to a boundary or a counterexample than to the skill itself.
`echo` is 1 for the very request of a case, -1 for that of a counterexample, and fades to 0 at `ECHO_COSINE`."""
STEERING_COSINE = 0.3
ECHO_COSINE = 0.9
HEAD_WORTH = 2
"""A description counts as so many examples."""
PREFERRED = 4.0
"""What a `prefer` rule adds to a score."""

MENTIONED = 3.0
STANDS_ALONE = 0.6
INTENTS_APART = 3.0
SELECT_FIT = -0.8
SHORTLIST_FIT = -3.0
WORTH_READING = 0.4
SECOND_INTENT = 0.5
"""The confidence at which a part of a request adds its skill to the pick."""
LOAD_AHEAD = 0.88
"""The least confidence at which, with each set left out of the fit, the picks were right 95% of the time."""
