"""Draw each ratio as a bar."""

from collections.abc import Sequence
from html import escape

from measure import Row

_LEFT, _UNIT, _LINE = 520, 260, 22


def svg(rows: Sequence[Row]) -> str:
    shown = [row for row in rows if not row.peer.startswith("our ") and row.unit != "MB"]
    height = _LINE * (len(shown) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="920" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<path d="M{_LEFT + _UNIT} {_LINE}V{height - 10}" stroke="#bbb"/>',
        f'<text x="{_LEFT}" y="14">Shorter is better. The line is the other side.</text>',
    ]
    for number, row in enumerate(shown, 1):
        ratio, top = row.ratios[1], number * _LINE + 4
        label = escape(f"{row.work}, against {row.peer}".replace("`", ""))
        colour = "#2a7ab0" if ratio <= 1 else "#d0743c"
        width = f"{ratio * _UNIT:.0f}"
        end = _LEFT + ratio * _UNIT
        parts += [
            f'<text x="{_LEFT - 8}" y="{top + 11}" text-anchor="end">{label}</text>',
            f'<rect x="{_LEFT}" y="{top}" width="{width}" height="14" fill="{colour}"/>',
            f'<text x="{end + 6:.0f}" y="{top + 11}">{ratio:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
