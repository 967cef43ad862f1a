"""The router's tuned numbers.

benchmarks/fit_routing.py prints the fitted ones. It learns from the finalists that today's weights choose, so a rerun
gives numbers near these, not the same.
"""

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


# Where Chinese was not among the sets, `characters` copies the weight of `words`, and in a `fit` that of `fragments`.
TEACHING = {"pull": 11.9, "topic pull": 4.0, "meaning if taught": 3.8, "topic if taught": 3.3, "name if taught": -3.9}
TEACHING |= {"fragments if taught": -1.6, "examples": -3.7, "taught": -0.3}
"""Fitted on wholly taught libraries, but for two offsets. `examples` is fitted on half-taught ones. `taught` is then
lowered until the skills with no cases there do as well as they did before the teaching."""

ENGLISH = Weights(
    rank={
        "meaning": 9.0,
        "topic": 6.0,
        "words": 3.5,
        "characters": 3.5,
        "pairs": 1.3,
        "fragments": 1.3,
        "name": 2.5,
        "length": -1.2,
    }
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
    rank={"meaning": 14.2, "topic": 8.6, "words": 5.2, "characters": 3.6, "pairs": 2.5, "fragments": 2.7}
    | {"length": -1.2, "both translated": -4.5}
    | TEACHING,
    fit={"nearness": 23.0, "both translated": -6.0, "covered": 6.3, "size": 0.3, "constant": -5.9},
    sure=(0.76, 0.07, 1.3, 0.99),
)
NAMED = Weights(
    rank={"meaning": 11.8, "words": 4.1, "characters": 4.1, "pairs": 1.2, "fragments": 1.4, "name": 3.1, "length": -1.1}
    | TEACHING,
    fit={"nearness": 17.5, "covered": 3.2, "fragments": 1.1, "known": -1.0, "size": -0.2, "constant": -5.9},
    sure=(0.69, 0.25, 1.37, 1.51),
)
WORDS = Weights(
    rank={"words": 5.6, "characters": 5.6, "pairs": 1.2, "fragments": 2.8, "name": 4.2, "length": -1.5},
    fit={"covered": 3.2, "fragments": 2.7, "characters": 2.7, "known": -0.7, "size": 0.4, "constant": -5.3},
    sure=(0.71, -0.2, 1.32, 2.07),
)

# The rest are set by hand, and checked for harm with benchmarks/score_router.py.
STEERING = {"away": -6.0, "toward": 8.0, "echo": 15.0}
"""`away` and `toward` are how much closer the request lies to a boundary or a counterexample than to the skill itself.
`echo` is 1 for the very request of a case, -1 for that of a counterexample, and fades to 0 at `ECHO_COSINE`."""
STEERING_COSINE = 0.3
ECHO_COSINE = 0.9
HEAD_WORTH = 2
"""A description counts as so many examples."""
PREFERRED, MENTIONED = 4.0, 1.0
"""What a `prefer` rule adds to a score, and what a passing mention of the skill's name does."""

SELECT_FIT = -1.0
"""Below even odds, since refusing a request that fits is the worse error. About 95% of off-topic ones fall short."""
SHORTLIST_FIT = -3.5
LOAD_AHEAD = 0.9
"""With each set left out of the fit, picks this sure were right 96.8% of the time."""
STANDS_ALONE = 0.6
"""The confidence at which a request that looks like a follow-up is routed without its earlier turns."""

LEFT_OPEN = 0.6
"""A part of a request may be a further intent if the best skill lacks this share of its words."""
WORTH_READING, WORTH_OFFERING, SECOND_INTENT = 0.45, 0.2, 0.5
"""The confidence at which such a part's skill goes to the encoder, onto the shortlist, and into the pick."""
INTENTS_APART = 3.0
"""To be picked, it must also fit the part better than the best skill does, by these log-odds."""
