"""Draws the ratios of `versus.py --json` as bars: chart.py RUN.json... > docs/performance.svg

A graph that is in several runs gets the median of its ratios.
"""

import json
import statistics
import sys
from collections import defaultdict
from html import escape
from pathlib import Path

LEFT, UNIT, ROW, TOP = 130, 110, 30, 44
COLOURS = ["#2a6fb0", "#e08a2e"]


def main() -> None:
    ratios: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in sys.argv[1:]:
        for row in json.loads(Path(name).read_text())["rows"]:
            ratios[row["graph"]][row["threads"]].append(row["ratio"])
    counts = sorted({count for graph in ratios.values() for count in graph})[: len(COLOURS)]
    longest = max(statistics.median(r) for graph in ratios.values() for r in graph.values())
    width, bottom = max(LEFT + round(UNIT * longest) + 50, 520), TOP + ROW * len(ratios)
    parts = [
        f'<rect width="{width}" height="{bottom + 22}" fill="white"/>',
        '<text x="8" y="16">The better peer\'s time over Tazza\'s; longer is faster</text>',
    ]
    for i, (count, colour) in enumerate(zip(counts, COLOURS, strict=False)):
        label = f"{count} thread{'s' * (count > 1)}"
        parts.append(f'<text x="{LEFT + 80 * i}" y="35" fill="{colour}">{label}</text>')
        for line, graph in enumerate(ratios.values()):
            ratio, y = statistics.median(graph[count]), TOP + ROW * line + 12 * i
            size = round(UNIT * ratio)
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{size}" height="11" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + size + 4}" y="{y + 10}">{ratio:.2f}</text>')
    for line, name in enumerate(ratios):
        parts.append(f'<text x="8" y="{TOP + ROW * line + 16}">{escape(name)}</text>')
    parts.append(f'<path d="M{LEFT + UNIT} {TOP - 4}V{bottom}" stroke="black" opacity=".5"/>')
    parts.append(f'<text x="{LEFT + UNIT - 14}" y="{bottom + 14}">level</text>')
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 22}"',
        'font-family="sans-serif" font-size="12">',
    )
    print(*parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
