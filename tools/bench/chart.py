"""Draws the bar chart of docs/performance.md."""

from pathlib import Path

COLOURS = {"conebeam": "#1f6fb5", "single": "#7fb2dd", "texture": "#9a9a9a", "ASTRA": "#d9822b"}
LEFT, TOP, BAR, GAP, LONGEST, RIGHT = 110, 52, 10, 8, 480, 50


def draw(rates: dict[str, dict[str, float]], title: str, path: Path) -> None:
    """rates[workload][who] is in GUPS."""
    scale = LONGEST / max(rate for bars in rates.values() for rate in bars.values())
    parts, y = [f'<text x="12" y="20" font-weight="bold">{title}</text>'], TOP
    for place, (who, colour) in enumerate(COLOURS.items()):
        parts.append(f'<text x="{LEFT + 100 * place}" y="41" fill="{colour}">■ {who}</text>')
    for workload, bars in rates.items():
        parts.append(f'<text x="12" y="{y + 13}">{workload}</text>')
        for who, rate in bars.items():
            length = round(rate * scale)
            parts += [
                f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR - 1}"'
                f' fill="{COLOURS[who]}"/>',
                f'<text x="{LEFT + length + 6}" y="{y + 8}" font-size="10">{rate:,.0f}</text>',
            ]
            y += BAR
        y += GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + LONGEST + RIGHT}" height="{y}"'
        ' font-family="sans-serif" font-size="13">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    path.write_text("\n".join([opening, background, *parts, "</svg>", ""]), encoding="utf-8")
