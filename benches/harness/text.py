"""Figures and tables as Markdown."""

from collections.abc import Iterable, Sequence


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.1 else f"{value:.2f} s"


def mebibytes(value: float) -> str:
    return f"{value / 2**20:,.{0 if value >= 10 * 2**20 else 1}f} MiB"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    cells = [[cell.replace("|", "\\|") for cell in row] for row in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
