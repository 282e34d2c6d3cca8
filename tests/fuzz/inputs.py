"""Input that is nearly right, which reaches further into a parser than noise does.

The suite runs the same examples each time. For many fresh ones: FUZZ_EXAMPLES=5000 pytest tests/fuzz --timeout 0
"""

import copy
import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

LONG = int(os.environ.get("FUZZ_EXAMPLES", 0))
SETTINGS = settings(max_examples=LONG or 40, derandomize=not LONG, suppress_health_check=list(HealthCheck))
ODD = [*"\0\t\n\r\x1b\x1c\x85\xa0\u2028\u200b\u3000\ufeff²٣１İßſ😀-.,:'\"\\{}%", "", "0", "-1", "1e999", "9" * 30]
HALF_A_PAIR = "\ud83d"


def fuzz(**strategies):
    return lambda test: SETTINGS(given(**strategies)(test))


def soup(pieces, most=10, gaps=("",)):
    """Mostly the pieces, which a string separates with ¦, and now and then something odd."""
    pieces = pieces.split("¦")
    piece = st.sampled_from(pieces * (1 + 6 * len(ODD) // len(pieces)) + ODD)
    return st.lists(st.tuples(piece, st.sampled_from(gaps)).map("".join), max_size=most).map("".join)


_SCALARS = st.sampled_from(
    [None, True, False, 0, -1, 1.5, 2**63, 10**400, float("nan"), float("inf"), HALF_A_PAIR, "x", "9" * 5000, *ODD]
)
_NAMES = st.sampled_from(["a", "", "text", "type", HALF_A_PAIR])
VALUES = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_NAMES, inner, max_size=2), max_leaves=3
)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@st.composite
def damaged(draw, sound):
    """A copy in which up to three values are missing, moved or something else."""
    document = copy.deepcopy(sound)
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(document))):
            break
        (holder, key), (other, other_key) = (places[draw(st.integers(0, len(places) - 1))] for _ in range(2))
        match draw(st.sampled_from(["replace", "replace", "remove", "move"])):
            case "replace":
                holder[key] = draw(VALUES)
            case "remove":
                del holder[key]
            case "move":
                holder[key] = copy.deepcopy(other[other_key])
    return document


@st.composite
def scratched(draw, sound):
    """The bytes, with a stretch of them replaced."""
    start = draw(st.integers(0, len(sound)))
    return sound[:start] + draw(st.binary(max_size=3)) + sound[start + draw(st.sampled_from([0, 1, 5, len(sound)])) :]
