"""Known readings, written in randomly combined layouts, are read exactly or rejected."""

import math
import random
from itertools import groupby

import pytest

from hivdash import InputError
from testkit.spreadsheets import MERGE_LEFT, create_workbook, format_rows, read_with_answers

LTR = "2-LTR copies per million PBMC"
DECOYS = ["Total HIV DNA", "Integrated DNA", "gag"]


class RandomStudy:
    """Random readings, a random file format, and the correct answers to the reader's questions."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        choose = rng.choice
        name_format = choose(["P{:02}", "HV-{:03}", "10{}", "Pt {}"])
        self.arms = {name_format.format(number + 1): number >= 3 for number in range(5)}
        self.unit = choose(["Day", "Day", "Week"])
        self.days = [0, 7, 14, 56] if self.unit == "Week" else choose([[0, 2, 7, 28], [-14, 0, 1, 3, 14]])
        self.origin = choose([0, 1]) if self.unit == "Day" else 0
        self.replicates = range(choose([1, 1, 2]))
        levels = [0, None, "<5", *(rng.randrange(10, 4000) / 10 for _ in range(12))]
        self.values = {
            (participant, day, replicate): choose(levels if day else levels[3:])
            for participant in self.arms
            for day in self.days
            for replicate in self.replicates
        }
        self.analytes = rng.sample([LTR, choose(DECOYS)], 2) if rng.random() < 0.4 else [LTR]
        self.is_log = rng.random() < 0.2
        self.arm_names = choose(
            [("Raltegravir", "Placebo"), ("intensified", "control"), ("Group A", "Group B")]
        )
        self.words = {0: choose(["ND", "not detected"]), None: choose(["", "NA", "-"])}
        self.participant_heading = choose(["Patient ID", "Subject", "participant"])
        self.file_format = choose(["xlsx", "csv", "csv", "european", "tabs"])
        self.answers = {
            "control": self.arm_names[1],
            "first_dose_day": self.origin,
            "decimal": "," if self.file_format == "european" else ".",
            "scale": "log10" if self.is_log else "linear",
            "participants_in": "columns",
            "time_unit": f"{self.unit.lower()}s",
        }

    def format_cell(self, analyte, *key):
        value = self.values[key] if analyte == LTR else 900
        if value in self.words:
            return self.words[value]
        number = 5 if value == "<5" else value
        text = f"{math.log10(number):.9f}" if self.is_log else f"{number:g}"
        return "<" * (value == "<5") + text.replace(".", self.answers["decimal"])

    def format_label(self, analyte):
        return f"log10 {analyte}" if self.is_log else analyte

    def convert_day(self, day):
        return day // 7 if self.unit == "Week" else day + self.origin * (day >= 0)

    def build_long_rows(self, participants, analytes, with_arm):
        as_rows, has_visit_names, has_single_ids = (self.rng.random() < 0.5 for _ in range(3))
        analyte_groups = [analytes] if not as_rows else [[analyte] for analyte in analytes]
        measures = ["Analyte", "Result"] if as_rows else list(map(self.format_label, analytes))
        rows = [
            [
                self.participant_heading,
                *["Arm"] * with_arm,
                "Visit" if has_visit_names else self.unit,
                *measures,
            ]
        ]
        for participant in participants:
            start = len(rows)
            for day in self.days:
                for replicate in self.replicates:
                    for group in analyte_groups:
                        id_cells = [participant, *[self.arm_names[self.arms[participant]]] * with_arm]
                        time = (
                            f"{self.unit} {self.convert_day(day)}"
                            if has_visit_names
                            else self.convert_day(day)
                        )
                        values = [self.format_cell(analyte, participant, day, replicate) for analyte in group]
                        id_cells = [""] * len(id_cells) if has_single_ids and len(rows) > start else id_cells
                        rows.append([*id_cells, time, *[self.format_label(group[0])] * as_rows, *values])
        return rows

    def build_wide_rows(self, participants, analytes, with_arm):
        keys = [
            (analyte, day, replicate_index)
            for analyte in analytes
            for day in self.days
            for replicate_index in self.replicates
        ]
        id_headings = [self.participant_heading, *["Arm"] * with_arm]
        levels = [
            [self.format_label(analyte) for analyte, _, _ in keys],
            [f"{self.unit} {self.convert_day(day)}" for _, day, _ in keys],
        ]
        if self.rng.random() < 0.3:
            levels = [[f"{analyte} {time}" for analyte, time in zip(*levels, strict=True)]]
        elif self.rng.random() < 0.7:
            levels = [
                [cell for label, run in groupby(level) for cell in (label, *[MERGE_LEFT for _ in run][1:])]
                for level in levels
            ]
        if len(self.replicates) > 1 and self.rng.random() < 0.5:
            levels.append([f"Rep {replicate + 1}" for _, _, replicate in keys])
        id_depth = self.rng.choice([0, len(levels) - 1])
        rows = [
            [*(id_headings if depth == id_depth else [""] * len(id_headings)), *level]
            for depth, level in enumerate(levels)
        ]
        for participant in participants:
            arm = [self.arm_names[self.arms[participant]]] * with_arm
            rows.append(
                [
                    participant,
                    *arm,
                    *(
                        self.format_cell(analyte, participant, day, replicate_index)
                        for analyte, day, replicate_index in keys
                    ),
                ]
            )
        if self.rng.random() < 0.3:
            rows.append(["Mean", *[""] * with_arm, *[77] * len(keys)])
        return rows

    def build_transposed_rows(self, participants, analytes, with_arm):
        keys = [
            (participant, replicate_index)
            for participant in participants
            for replicate_index in self.replicates
        ]
        rows = []
        for analyte in analytes:
            rows += [[self.format_label(analyte)]]
            rows += [["", *(self.arm_names[self.arms[participant]] for participant, _ in keys)]] * with_arm
            rows += [
                [
                    self.unit,
                    *(
                        MERGE_LEFT if replicate_index else participant
                        for participant, replicate_index in keys
                    ),
                ]
            ]
            rows += [
                [
                    self.convert_day(day),
                    *(
                        self.format_cell(analyte, participant, day, replicate_index)
                        for participant, replicate_index in keys
                    ),
                ]
                for day in self.days
            ]
            rows += [[]]
        return rows

    def build_files(self):
        rng = self.rng
        layout = rng.choice([self.build_long_rows, self.build_wide_rows, self.build_transposed_rows])
        split = rng.choice(["", "blocks", "parts"])
        groups = {
            name: [participant for participant in self.arms if self.arms[participant] == arm]
            for arm, name in enumerate(self.arm_names)
        }
        if split == "parts":
            parts = {
                name: layout(participants, self.analytes, False) for name, participants in groups.items()
            }
        elif split == "blocks":
            blocks = (
                [[name], *layout(participants, self.analytes, False), *[[]] * rng.randrange(2)]
                for name, participants in groups.items()
            )
            parts = {"Results": [row for block in blocks for row in block]}
        else:
            parts = {"Results": layout(list(self.arms), self.analytes, True)}
        above = rng.choice(
            [[], [["Simulated study, site 1"], []], [["Operator:", "AB"], ["Printed:", "2026-03-02"], []]]
        )
        below = rng.choice([[], [[], ["ND: not detected"]]])
        parts = {name: [*above, *rows, *below] for name, rows in parts.items()}
        if self.file_format == "xlsx":
            return [create_workbook(**parts)]
        delimiter, encoding = {"csv": (",", "utf-8"), "european": (";", "cp1252"), "tabs": ("\t", "utf-16")}[
            self.file_format
        ]
        return [
            (format_rows(rows, delimiter).encode(encoding), f"{name}.csv") for name, rows in parts.items()
        ]

    def get_expected_readings(self):
        return sorted(
            (participant, self.arms[participant], day, value == "<5", 5 if value == "<5" else value)
            for (participant, day, _), value in self.values.items()
            if value is not None
        )


def get_read_outcome(seed):
    study = RandomStudy(seed)
    try:
        pilot, _ = read_with_answers(study.build_files(), study.answers)
    except InputError as error:
        return f"refused: {error}"
    actual = sorted(
        (participant.name, participant.control, reading.day, reading.below, round(reading.value, 3))
        for participant in pilot.participants
        for reading in participant.readings
    )
    return "right" if actual == study.get_expected_readings() else "misread"


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_layout_is_read_exactly_or_rejected(first_seed):
    outcomes = {seed: get_read_outcome(seed) for seed in range(first_seed, first_seed + 50)}
    assert [seed for seed in outcomes if outcomes[seed] == "misread"] == []
    assert list(outcomes.values()).count("right") >= 45  # otherwise rejecting every file would pass
