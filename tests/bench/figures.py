"""Writes the latest results into the tables and the chart of docs/performance.md."""

import html
import json
import math
import re

from bench.report import RESULTS
from harness.sidecar import ROOT

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/performance.svg"
TABLE = re.compile(r"(<!-- (bench_\w+) -->\n)(?:\|.*\n)*")
LABEL_WIDTH, DECADE_WIDTH, ROW_HEIGHT = 470, 110, 22


def figures_of(topic):
    return [json.loads(line) for line in (RESULTS / f"{topic}.jsonl").read_text().splitlines()]


def rounded(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(match):
    rows = ["| Figure | Measured | Goal | From |", "|---|---|---|---|"]
    for figure in figures_of(match[2]):
        value = f"{rounded(figure['value'])} {figure['unit']}".strip().replace(" x", "×")
        goal = figure["goal"].replace(">=", "≥").replace("<=", "≤")
        verdict = "" if figure["met"] else ", **not met**"
        rows.append(f"| {figure['name']} | {value} | {goal}{verdict} | {figure['detail']} |")
    return match[1] + "\n".join(rows) + "\n"


def x_of(ratio):
    return round(LABEL_WIDTH + DECADE_WIDTH * math.log10(max(ratio, 1)))


def chart(figures):
    """A bar for each ratio, on a logarithmic scale, with a mark at its goal."""
    decades = math.ceil(math.log10(max(figure["value"] for figure in figures)))
    width, height = x_of(10**decades) + 60, ROW_HEIGHT * (len(figures) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for ratio in (10**decade for decade in range(decades + 1)):
        parts.append(f'<path d="M{x_of(ratio)} 22V{height - 10}" stroke="#ddd"/>')
        parts.append(f'<text x="{x_of(ratio)}" y="16" text-anchor="middle">{ratio:,}×</text>')
    for row, figure in enumerate(figures):
        y, end, goal = 30 + row * ROW_HEIGHT, x_of(figure["value"]), x_of(float(figure["goal"][2:]))
        colour = "#5f7fbf" if figure["met"] else "#d9822b"
        name = html.escape(figure["name"])
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 11}" text-anchor="end">{name}</text>',
            f'<path d="M{LABEL_WIDTH} {y + 7}H{end}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{goal} {y - 2}v18" stroke="black" stroke-width="2"/>',
            f'<text x="{max(end, goal) + 6}" y="{y + 11}">{rounded(figure["value"])}×</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])


def main():
    page = PAGE.read_text()
    PAGE.write_text(TABLE.sub(table, page))
    figures = [figure for _, topic in TABLE.findall(page) for figure in figures_of(topic)]
    leads = [f for f in figures if f["goal"].startswith(">=") and f["unit"] == "x"]
    CHART.write_text(chart([figure for figure in leads if float(figure["goal"][2:]) > 1]))


if __name__ == "__main__":
    main()
