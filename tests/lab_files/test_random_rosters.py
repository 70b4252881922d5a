"""A random roster is read exactly, given the correct answers to any questions."""

import random

import pytest

from hivdash import Question
from testkit.spreadsheets import format_rows, read_files

LABELS = {
    "intensified": ["Raltegravir", "RAL", "intensified", "Raltegravr", "Drug X", "A", "Y"],
    "control": ["Placebo", "PBO", "control", "Placbo", "Contrl", "B", "N"],
    "never randomised": ["Screen Failure", "SCRNFAIL", "Not Assigned", "NOTASSGN", "Declined", ""],
    "leave out": ["Maraviroc", "Deferred raltegravir"],
}
NAME_FORMATS = ["P{:02}", "P{:02}", "10{}", "#10{}", "*10{}", "STD{}", "NC{}", "Control-{}", "POS-01-{}"]


def make_study(seed):
    """Return the files, each participant's true arm, and the names of those with readings."""
    rng = random.Random(seed)
    statuses = ["intensified", "control", *rng.choices(list(LABELS), (3, 3, 2, 1), k=rng.randrange(1, 8))]
    arms = {rng.choice(NAME_FORMATS).format(index): status for index, status in enumerate(statuses, 1)}
    measured = [name for index, name in enumerate(arms) if index < 2 or rng.random() < 0.7]
    labels = {name: rng.choice(LABELS[status]) for name, status in arms.items()}
    names = rng.sample(list(arms), len(arms))
    has_dm_table = rng.random() < 0.5
    rows = [["participant", *["arm"] * (not has_dm_table)]]
    is_wide = rng.random() < 0.5
    rows[0] += ["Day 0", "Day 2"] if is_wide else ["day", "copies per million cells"]
    for name in names:
        prefix = [name, *[labels[name]] * (not has_dm_table)]
        values = [rng.randrange(50) if name in measured else "" for _ in range(2)]
        if name in measured or not has_dm_table:
            rows += [[*prefix, *values]] if is_wide else [[*prefix, 0, values[0]], [*prefix, 2, values[1]]]
    dm_rows = [["USUBJID", "ARM", "SEX"], *([name, labels[name], "F"] for name in names)]
    return [format_rows(rows), *[format_rows(dm_rows)] * has_dm_table], arms, measured


def get_true_answer(keyword, subject, arms):
    if keyword == "rows":
        return "use"
    if keyword == "without_readings":
        return "never randomised" if arms[subject] == "never randomised" else "randomised"
    if subject.startswith("participant "):
        return arms[subject.removeprefix("participant ")]
    return next(status for status, labels in LABELS.items() if subject in labels)


def read_with_true_answers(files, arms):
    answers = {}
    for _ in range(10):
        try:
            return read_files(*files, **answers)
        except Question as question:
            if question.keyword == "control":
                answers["control"] = next(label for label in question.choices if label in LABELS["control"])
            for subject in question.subjects:
                answers.setdefault(question.keyword, {})[subject] = get_true_answer(
                    question.keyword, subject, arms
                )
    pytest.fail(f"The answers {answers} do not end the questions.")


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_random_roster_is_read_exactly(first_seed):
    for seed in range(first_seed, first_seed + 100):
        files, arms, measured = make_study(seed)
        pilot = read_with_true_answers(files, arms)
        actual = {
            participant.name: (participant.control, len(participant.readings))
            for participant in pilot.participants + pilot.enrolled_without_readings
        }
        expected = {
            name: (arm == "control", 2 * (name in measured))
            for name, arm in arms.items()
            if arm in ("intensified", "control")
        }
        assert actual == expected, f"seed {seed}"
        assert all(
            any(repr(name) in text for text in pilot.roster_decisions) for name in arms.keys() - actual.keys()
        )
