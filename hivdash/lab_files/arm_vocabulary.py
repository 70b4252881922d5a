"""Classify an arm label as one of the two arms, never randomised, or unknown."""

import re
from difflib import get_close_matches
from functools import lru_cache

from hivdash.lab_files.cell_parsing import is_control
from hivdash.lab_files.options import CONTROL, INTENSIFIED, NEVER_RANDOMISED
from hivdash.lab_files.vocabulary import CACHE_SIZE, has_only_known_words, normalize_words

SCREEN_FAILURE = re.compile(
    r"(screen(ing)? ?fail(ures?|ed|s)?|scrn ?fail|fail(ed)? (at )?screen(ing)?|screened out|"
    r"(not|never|non|un) ?randomi[sz]ed) "
)
"""Matches the `normalize_words` form of a cell that means "never randomised" in any column."""
_UNASSIGNED = re.compile(r"((not|never|un) ?(assigned|allocated|enrolled)|notassgn|ineligible|not eligible) ")
_NEUTRAL_WORD = re.compile(
    r"arm|group|cohort|trial|pilot|site|participants|patients|subjects|[a-dn]|\d+(mg)?|mg|bid|qd|once|twice|daily|"
    r"c?art|plus|with"
)
_DRUG_CODES = {"ral": "raltegravir", "dtg": "dolutegravir"}
_MIN_SIMILARITY = 0.7


@lru_cache(CACHE_SIZE)
def classify_label(label: str) -> str | None:
    """Return CONTROL, INTENSIFIED or NEVER_RANDOMISED, or None unless every word of `label` is known.

    "Placebo arm (n=12)" is CONTROL. "Deferred raltegravir" and "Active comparator" are None.
    """
    text = normalize_words(label)
    if SCREEN_FAILURE.fullmatch(text) or _UNASSIGNED.fullmatch(text):
        return NEVER_RANDOMISED
    if (control := is_control(label)) is None:
        arms = {word: is_control(word) for word in text.split() if word not in ("standard", "treatment")}
        other_words = [
            word for word, arm in arms.items() if arm is None and not _NEUTRAL_WORD.fullmatch(word)
        ]
        named_arms = set(arms.values()) - {None}
        if len(named_arms) != 1 or "no" in other_words or not has_only_known_words(" ".join(other_words)):
            return None
        control = named_arms.pop()
    return CONTROL if control else INTENSIFIED


def resembles_control(label: str) -> bool:
    """Return whether `label` is a name of the control arm, or could be a misspelling of one."""
    return classify_label(label) == CONTROL or any(
        get_close_matches(word, ("placebo", "control"), cutoff=_MIN_SIMILARITY)
        for word in normalize_words(label).split()
    )


def get_regimen(label: str) -> tuple[str, str]:
    """Return the drug and the dose in mg that `label` names, each "" if it names none."""
    text = normalize_words(label)
    drug, dose = re.search(r"\b(\w+gravir|ral|dtg) ", text), re.search(r"\b(\d+) ?mg ", text)
    return _DRUG_CODES.get(drug[1], drug[1]) if drug else "", dose[1] if dose else ""
