"""Pieces of a report that is one self-contained page. Every text given to them is escaped."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from PIL import Image

from cvtool.formats.palette import numbered_colour
from cvtool.media.frame import Pixels
from cvtool.wording import shown

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2330; max-width: 1100px;
  margin: 2em auto; padding: 0 1em }
section { overflow-x: auto } h2 { margin-top: 1.6em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #e2e5ea }
th:first-child, td:first-child { text-align: left }
figure { display: inline-block; vertical-align: top; margin: 0 1em 1em 0; max-width: 520px }
figure.wide { max-width: none }
figcaption { color: #566; font-size: 13px; overflow-wrap: anywhere } img { max-width: 100% }
svg { width: 520px; max-width: 100%; font-size: 11px }
"""


def page(title: str, *sections: str) -> bytes:
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
    body = f"<style>{_STYLE}</style><h1>{escape(title)}</h1>{''.join(sections)}</html>"
    return (head + body).encode(errors="replace")


def section(heading: str, *pieces: str) -> str:
    return f"<section><h2>{escape(heading)}</h2>{''.join(pieces)}</section>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], shaded: bool = False) -> str:
    """If `shaded`, each count is coloured by its share of its row."""
    lines = ["".join(f"<th>{escape(name)}</th>" for name in header)]
    for row in rows:
        total = sum(value for value in row if isinstance(value, int)) if shaded else 0
        lines.append("".join(_cell(value, total) for value in row))
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def line_chart(caption: str, lines: Mapping[str, Sequence[tuple[float, float]]], x: str, y: str) -> str:
    """`lines` gives each line's points by its name; `x` and `y` name the axes."""
    points = [point for line in lines.values() for point in line] or [(0, 0)]
    (left, right), (low, high) = ((min(axis), max(axis)) for axis in zip(*points, strict=True))
    low = min(low, 0)
    across, up = right - left or 1, high - low or 1
    marks = [
        f'<text x="215" y="296" text-anchor="middle">{escape(x)}</text>',
        f'<text transform="translate(10 135) rotate(-90)" text-anchor="middle">{escape(y)}</text>',
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        column, row = 50 + 330 * share, 260 - 250 * share
        marks += [
            f'<path d="M50 {row}H380M{column} 10V260" stroke="#e2e5ea"/>',
            f'<text x="45" y="{row + 4}" text-anchor="end">{low + up * share:.3g}</text>',
            f'<text x="{column}" y="276" text-anchor="middle">{left + across * share:.3g}</text>',
        ]
    for place, (name, line) in enumerate(lines.items()):
        colour = "rgb({},{},{})".format(*(level * 4 // 5 for level in numbered_colour(place + 1)))
        path = " ".join(
            f"{50 + 330 * (a - left) / across:.1f},{260 - 250 * (b - low) / up:.1f}" for a, b in line
        )
        marks += [
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>',
            f'<text x="390" y="{18 + 16 * place}" fill="{colour}">■ {escape(name)}</text>',
        ]
    return _figure(f'<svg viewBox="0 0 520 300" role="img">{"".join(marks)}</svg>', caption)


def picture(caption: str, pixels: Pixels | Image.Image, longest_side: int = 640, wide: bool = False) -> str:
    image = pixels.copy() if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    jpeg = io.BytesIO()
    image.thumbnail((longest_side, longest_side))
    image.save(jpeg, "JPEG", quality=85)
    data = base64.b64encode(jpeg.getvalue()).decode()
    return _figure(f'<img alt="" src="data:image/jpeg;base64,{data}">', caption, wide)


def _figure(content: str, caption: str, wide: bool = False) -> str:
    return f"<figure{' class=wide' * wide}>{content}<figcaption>{escape(caption)}</figcaption></figure>"


def _cell(value: object, total: int) -> str:
    if isinstance(value, int) and total:
        return f'<td style="background:rgba(40,120,220,{0.7 * value / total:.2f})">{value:,}</td>'
    return f"<td>{escape(shown(value))}</td>"
