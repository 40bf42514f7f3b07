"""Text for the terminal, in which whatever a user named stays text."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def terminal_table(rows: list[list[str]]) -> Table:
    """The first row holds the headings."""
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    for position, heading in enumerate(rows[0]):
        table.add_column(Text(printable(heading)), justify="right" if position else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
