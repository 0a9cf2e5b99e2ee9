"""Bars of times as SVG, with no background, in colours that show on white and on black."""

from html import escape

from tests.bench.bench import duration

OURS = "Cicada"
BLUE, GREY = "#2f81f7", "#768390"
WIDTH, LABEL_WIDTH, LONGEST_BAR, ROW = 640, 130, 440, 24


def bar_chart(title, groups):
    """`groups` maps each heading to the seconds of each name. Each has a scale of its own."""
    parts = [_text(0, ROW, title, 'font-size="16" font-weight="bold"')]
    y = ROW
    for heading, times in groups.items():
        y += ROW * 3 // 2
        parts.append(_text(0, y, heading, 'font-weight="bold"'))
        for name, seconds in times.items():
            y += ROW
            length = max(1, round(LONGEST_BAR * seconds / max(times.values())))
            parts += [
                _text(LABEL_WIDTH - 8, y, name, 'text-anchor="end"'),
                (
                    f'<rect x="{LABEL_WIDTH}" y="{y - 13}" width="{length}" height="16"'
                    f' fill="{BLUE if name == OURS else GREY}"/>'
                ),
                _text(LABEL_WIDTH + length + 8, y, duration(seconds)),
            ]
    return "\n".join(
        [
            (
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + ROW // 2}"'
                f' viewBox="0 0 {WIDTH} {y + ROW // 2}" role="img" font-family="sans-serif"'
                f' font-size="14" fill="{GREY}">'
            ),
            f"<title>{escape(title)}</title>",
            *parts,
            "</svg>\n",
        ]
    )


def _text(x, y, text, style=""):
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
