"""Tables and progress in the terminal."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


def print_table(rows: Sequence[Sequence[str]], left_aligned: int = 1) -> None:
    """Plain columns, which stay whole in a pipe or a narrow terminal."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        cells = [
            cell.ljust(width) if index < left_aligned else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths))
        ]
        print("  ".join(cells).rstrip())


def print_json(contents: Any) -> None:
    print(json.dumps(contents, indent=1))


def printable(text: str) -> str:
    """A name from a file must not be able to send the terminal commands."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def with_progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar on stderr if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:
        yield from items
        return
    with Progress(console=console, transient=True, redirect_stdout=False) as progress:
        yield from progress.track(items, total, description=title)
