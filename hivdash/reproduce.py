"""`python -m hivdash.reproduce`: the papers' tables and claims beside our values, as Markdown."""

import argparse
import sys
from collections.abc import Sequence

from hivdash.inference.ekld import METHODS
from hivdash.papers.reproduction import reproduce
from hivdash.reporting.papers import build_reproduction_parts
from hivdash.reporting.parts import Sentence, Table, Units


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the reproduction as Markdown. `arguments` defaults to the command line."""
    parser = argparse.ArgumentParser(prog="python -m hivdash.reproduce", description=__doc__)
    parser.add_argument(
        "--method", choices=METHODS, default="published", help="default: published, about two minutes"
    )
    for part in build_reproduction_parts(reproduce(parser.parse_args(arguments).method), Units("bits")):
        if isinstance(part, Sentence):
            print(part.text, end="\n\n")
        elif isinstance(part, Table):
            rows = [
                [column.header for column in part.columns],
                ["---"] * len(part.columns),
                *part.text_rows(),
            ]
            print(f"## {part.title}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", end="\n\n")


if __name__ == "__main__":
    # Redirected to a file, Windows would use a code page that lacks the tables' symbols.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    main()
