"""What the displays share: a figure that fits its labels, and labels that are text."""

from collections.abc import Iterable
from typing import Any

from ._tables import one_line

MOST_LABELS = 30


def plain(text: str) -> str:
    """Keep matplotlib from reading a user's text as a formula."""
    return text.replace("$", r"\$")


def shorten(names: Iterable[object], width: int) -> list[str]:
    """Return labels of at most `width` characters, cut so that they still differ."""
    texts = list(map(one_line, names))
    long = [text for text in texts if len(text) > width]
    differ = (k for k, own in enumerate(zip(*long, strict=False)) if len(set(own)) > 1)
    shared = next(differ, 0)

    def cut(text: str) -> str:
        if len(text) > width and shared > 16:  # keep the shared part's two ends
            text = f"{text[:8]}…{text[min(shared - 8, len(text) - width + 9) :]}"
        if len(text) > width:
            text = f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"
        return text

    labels = list(map(cut, texts))
    return list(map(plain, labels if len(set(labels)) == len(set(texts)) else texts))


def width_of(labels: Iterable[str]) -> float:
    """Return the inches that the longest label takes, about."""
    return 0.085 * max(map(len, labels), default=0)


class Display:
    """Draws on the axes that it is given, or on a new figure."""

    def _start(self, ax: Any, width: float, height: float) -> Any:
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        return ax
