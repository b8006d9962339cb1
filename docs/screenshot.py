#!/usr/bin/env python3
"""Runs jobs/split.yaml in the console, inside tmux, and prints a picture of the screen as SVG.

Usage: docs/screenshot.py BATCH_TUI > assets/screenshot.svg
"""

import html
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

COLUMNS, ROWS = 120, 28
WIDTH, HEIGHT, MARGIN = 9, 20, 14
FONTS = "DejaVu Sans Mono,Menlo,Consolas,monospace"
BACKGROUND, FOREGROUND = "#14181f", "#d5dbe3"
COLORS = {1: "#f47067", 2: "#6bc46d", 3: "#daaa3f", 5: "#d2a8ff", 6: "#56c8d8"}
# Fonts leave gaps between these characters, so they are drawn. Arms: left, right, up, down.
THIN = {"─": "lr", "│": "ud", "├": "udr", "└": "ur", "╴": "l", "╶": "r", "╭": "rd", "╮": "ld", "╰": "ur", "╯": "ul"}
THICK = {"━": "lr", "┃": "ud", "╸": "l", "╺": "r", "┏": "rd", "┓": "ld", "┗": "ur", "┛": "ul"}
ARMS = {"l": f"h-{WIDTH / 2}", "r": f"h{WIDTH / 2}", "u": f"v-{HEIGHT / 2}", "d": f"v{HEIGHT / 2}"}
BLOCKS = "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Style:
    color: int | None = None
    bold: bool = False
    faint: bool = False
    reverse: bool = False

    def after(self, sequence: str) -> "Style":
        style = self
        for code in re.findall(r"38;5;\d+|\d+", sequence) or ["0"]:
            if code.startswith("38;") or 30 <= int(code) <= 37:
                style = replace(style, color=int(code[-1]))
            elif code in ("0", "39"):
                style = Style() if code == "0" else replace(style, color=None)
            elif code == "22":
                style = replace(style, bold=False, faint=False)
            elif code in ("1", "2"):
                style = replace(style, bold=True) if code == "1" else replace(style, faint=True)
            elif code in ("7", "27"):
                style = replace(style, reverse=code == "7")
        return style


def shapes(text: str, column: int, row: int, style: Style) -> Iterator[str]:
    ink, top = COLORS.get(style.color or 0, FOREGROUND), row * HEIGHT
    if style.reverse:
        yield f'<rect x="{column * WIDTH}" y="{top}" width="{len(text) * WIDTH}" height="{HEIGHT}" fill="{ink}"/>'
        ink = BACKGROUND
    yield f'<g color="{ink}"' + ' opacity=".55"' * style.faint + ' font-weight="bold"' * style.bold + ">"
    for word in re.finditer(r"[!-~]+|([─━█░])\1*|\S", text):
        left, size, first = (column + word.start()) * WIDTH, len(word[0]) * WIDTH, word[0][0]
        if first in THIN or first in THICK:
            arms = "".join(f"M{left + WIDTH / 2} {top + HEIGHT / 2}{ARMS[arm]}" for arm in (THIN | THICK)[first])
            path = f"M{left} {top + HEIGHT / 2}h{size}" if first in "─━" else arms
            yield f'<path d="{path}" stroke-width="{3 if first in THICK else 1}"/>'
        elif first in BLOCKS or first == "░":
            height = HEIGHT * (BLOCKS.index(first) + 1) / 8 if first in BLOCKS else HEIGHT
            shade = ' opacity=".3"' * (first == "░")
            yield f'<rect x="{left}" y="{top + HEIGHT - height}" width="{size}" height="{height}" fill="{ink}"{shade}/>'
        else:
            yield f'<text x="{left}" y="{top + 15}" textLength="{size}">{html.escape(word[0])}</text>'
    yield "</g>"


def picture(screen: str, columns: int) -> str:
    lines, style, drawn = screen.splitlines(), Style(), []
    for row, line in enumerate(lines):
        column = 0
        for sequence, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if not text:
                style = style.after(sequence)
            elif text.strip() or style.reverse:
                drawn.append("".join(shapes(text, column, row, style)))
            column += len(text)
    width, height = columns * WIDTH + 2 * MARGIN, len(lines) * HEIGHT + 2 * MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        "<style>text{fill:currentColor}path{stroke:currentColor;fill:none}</style>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        f'<g transform="translate({MARGIN} {MARGIN})" font-family="{FONTS}" font-size="15">',
        *drawn,
        "</g></svg>",
    ])


def capture(binary: Path, folder: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    environment["BATCH_TUI_DB"] = f"{folder}/repository.db"

    def run(*command: object, check: bool = True) -> str:
        words = [str(word) for word in command]
        return subprocess.run(words, cwd=folder, env=environment, check=check, capture_output=True, text=True).stdout

    def tmux(*arguments: object) -> str:
        return run("tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/tmux", *arguments)

    def wait_for(pattern: str) -> None:
        deadline = time.monotonic() + 60
        while not re.search(pattern, tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                sys.exit(f"the screen never showed {pattern}")
            time.sleep(0.05)

    run(binary, "init")
    for job in "decision", "flow", "restart", "decision", "partition", "split", "decision", "split":
        run(binary, "run", f"jobs/{job}.yaml", check=False)
    tmux("new-session", "-d", "-x", COLUMNS, "-y", ROWS, binary, "jobs/split.yaml")
    try:
        wait_for(r"(?s)flow2-step2 +✓.*flow3-step2 +●.* [7-9]\d%")
        return tmux("capture-pane", "-p", "-e", "-N")
    finally:
        tmux("kill-server")
        run(binary, "stop", "split", check=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        print(picture(capture(Path(sys.argv[1]).resolve(), scratch), COLUMNS))
