#!/usr/bin/env python3
"""Runs a job in the console, inside tmux, and prints what the screen shows as SVG.

Usage: docs/screenshot.py BATCH_TUI > assets/screenshot.svg          jobs/split.yaml at work
       docs/screenshot.py BATCH_TUI --mend > assets/mend.svg         a failure, E, the mend in vim, and r
"""

import html
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
# A captured screen has no cursor, so the word to mend is marked as a match.
EDITOR = "vim -u NONE -N -i NONE -n -c 'set number shortmess+=F hlsearch | hi Search NONE cterm=reverse' -c \"let @/ = 'twelve'\""
ORDERS = """\
name: orders
description: Load the day's orders
params:
  day: {type: date, identifying: true}
steps:
  - id: arrive
    wait_for: orders-${{ params.day }}.csv
  - id: load
    chunk:
      size: 100
      read:
        csv:
          path: orders-${{ params.day }}.csv
          types: {order_id: int, qty: int, price: decimal}
      process:
        - throttle: 800
        - set: {total: qty * price}
      write:
        - sql: {db: shop.db, table: orders, create: true}
  - id: check
    assert: steps.load.write_count > 1000
"""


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


def shapes(text: str, column: int, style: Style) -> Iterator[str]:
    ink = COLORS.get(style.color or 0, FOREGROUND)
    if style.reverse:
        yield f'<rect x="{column * WIDTH}" width="{len(text) * WIDTH}" height="{HEIGHT}" fill="{ink}"/>'
        ink = BACKGROUND
    yield f'<g color="{ink}"' + ' opacity=".55"' * style.faint + ' font-weight="bold"' * style.bold + ">"
    for word in re.finditer(r"[!-~]+|([─━█░])\1*|\S", text):
        left, size, first = (column + word.start()) * WIDTH, len(word[0]) * WIDTH, word[0][0]
        if first in THIN or first in THICK:
            arms = "".join(f"M{left + WIDTH / 2} {HEIGHT / 2}{ARMS[arm]}" for arm in (THIN | THICK)[first])
            path = f"M{left} {HEIGHT / 2}h{size}" if first in "─━" else arms
            yield f'<path d="{path}" stroke-width="{3 if first in THICK else 1}"/>'
        elif first in BLOCKS or first == "░":
            height = HEIGHT * (BLOCKS.index(first) + 1) / 8 if first in BLOCKS else HEIGHT
            shade = ' opacity=".3"' * (first == "░")
            yield f'<rect x="{left}" y="{HEIGHT - height}" width="{size}" height="{height}" fill="{ink}"{shade}/>'
        else:
            yield f'<text x="{left}" y="15" textLength="{size}">{html.escape(word[0])}</text>'
    yield "</g>"


def rows(screen: str) -> Iterator[str]:
    """Each line of the screen, drawn as if it were the first."""
    style = Style()
    for line in screen.splitlines():
        column = 0
        drawn: list[str] = []
        for sequence, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if not text:
                style = style.after(sequence)
            elif text.strip() or style.reverse:
                drawn.extend(shapes(text, column, style))
            column += len(text)
        yield "".join(drawn)


@dataclass(frozen=True)
class Frame:
    screen: str
    seconds: float = 0


def picture(frames: list[Frame]) -> str:
    """Several frames take turns for ever. A viewer that doesn't animate shows the one that stays longest."""
    numbers: dict[str, int] = {}
    total, longest = sum(frame.seconds for frame in frames), max(frames, key=lambda frame: frame.seconds)
    groups, rules, start = [], [], 0.0
    for number, frame in enumerate(frames):
        lines = [(row, numbers.setdefault(drawn, len(numbers))) for row, drawn in enumerate(rows(frame.screen)) if drawn]
        uses = "".join(f'<use href="#r{line}" y="{row * HEIGHT}"/>' for row, line in lines)
        groups.append(f'<g id="f{number}" opacity="{int(frame is longest)}">{uses}</g>')
        if total:
            turns = {0.0: 0, start: 1, start + frame.seconds: 0}
            steps = "".join(f"{moment / total:.2%}{{opacity:{opacity}}}" for moment, opacity in turns.items())
            rules.append(f"@keyframes f{number}{{{steps}to{{opacity:0}}}}")
            rules.append(f"#f{number}{{animation:f{number} {total:.1f}s step-end infinite}}")
        start += frame.seconds
    width, height = COLUMNS * WIDTH + 2 * MARGIN, len(longest.screen.splitlines()) * HEIGHT + 2 * MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        "<style>text{fill:currentColor}path{stroke:currentColor;fill:none}",
        f"@media (prefers-reduced-motion:no-preference){{{''.join(rules)}}}</style>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        "<defs>",
        *(f'<g id="r{number}">{drawn}</g>' for drawn, number in numbers.items()),
        "</defs>",
        f'<g transform="translate({MARGIN} {MARGIN})" font-family="{FONTS}" font-size="15">',
        *groups,
        "</g></svg>",
    ])


@dataclass(frozen=True)
class Stage:
    """A scratch folder with its own repository and tmux server."""

    binary: Path
    folder: Path

    def run(self, *command: object, check: bool = True) -> str:
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        environment |= {"BATCH_TUI_DB": f"{self.folder}/repository.db", "VISUAL": EDITOR}
        words = [str(word) for word in command]
        return subprocess.run(words, cwd=self.folder, env=environment, check=check, capture_output=True, text=True).stdout

    def tmux(self, *arguments: object) -> str:
        return self.run("tmux", "-u", "-f", "/dev/null", "-S", self.folder / "tmux", *arguments)

    @contextmanager
    def console(self, *arguments: str) -> Iterator[None]:
        self.tmux("new-session", "-d", "-x", COLUMNS, "-y", ROWS, self.binary, *arguments)
        try:
            yield
        finally:
            self.tmux("kill-server")

    def screen_with(self, pattern: str) -> str:
        deadline = time.monotonic() + 60
        while True:
            screen = self.tmux("capture-pane", "-p", "-e", "-N")
            if re.search(pattern, re.sub(r"\x1b\[[\d;]*m", "", screen)):
                return screen
            if time.monotonic() > deadline:
                sys.exit(f"the screen never showed {pattern}:\n{screen}")
            time.sleep(0.05)


def split_at_work(stage: Stage) -> list[Frame]:
    stage.run(stage.binary, "init")
    for job in "decision", "flow", "restart", "decision", "partition", "split", "decision", "split":
        stage.run(stage.binary, "run", f"jobs/{job}.yaml", check=False)
    try:
        with stage.console("jobs/split.yaml"):
            return [Frame(stage.screen_with(r"(?s)flow2-step2 +✓.*flow3-step2 +●.* [7-9]\d%"))]
    finally:
        stage.run(stage.binary, "stop", "split", check=False)


def write_orders(stage: Stage, day: int, bad_line: int | None = None) -> None:
    lines = ["order_id,sku,qty,price"]
    for line in range(2, 4000 + day * 37 % 200):
        qty = "twelve" if line == bad_line else line * 7 % 20 + 1
        lines.append(f"{day * 10000 + line},SKU-{line * 31 % 900 + 100},{qty},{line * 53 % 90 + 5}.{line % 4 * 25:02}")
    (stage.folder / f"orders-2026-03-{day:02}.csv").write_text("\n".join(lines) + "\n")


def failure_and_mend(stage: Stage) -> list[Frame]:
    frames = []

    def show(pattern: str, seconds: float, key: str, caption: str) -> None:
        shown_key = f"\x1b[1;7;36m {key} \x1b[0m " * bool(key)
        frames.append(Frame(f"{stage.screen_with(pattern)}\x1b[0m\n {shown_key}\x1b[1m{caption}", seconds))

    (stage.folder / "orders.yaml").write_text(ORDERS)
    for day in range(2, 6):
        write_orders(stage, day)
        stage.run(stage.binary, "run", "orders.yaml", f"day=2026-03-{day:02}")
    write_orders(stage, 6, bad_line=2345)
    with stage.console("orders.yaml", "day=2026-03-06"):
        for percent in r"[1-9]\d", r"[2-9]\d", r"[4-9]\d":
            show(rf"░ {percent}%", 0.7, "", "batch-tui orders.yaml day=2026-03-06")
        show("E opens line", 4, "", "A bad line fails the job. What it has committed stays.")
        stage.tmux("send-keys", "E")
        show("2345 .*twelve", 2.5, "E", "opens the line in your editor")
        stage.tmux("send-keys", "ftcw12", "Escape", ":let @/ = ',\\zs12\\ze,\\%.l' | set hlsearch | echo", "Enter")
        show("2345 .*,12,", 1.5, "E", "opens the line in your editor")
        stage.tmux("send-keys", ":wq", "Enter")
        show("E opens line", 1.5, "r", "restarts from the checkpoint")
        stage.tmux("send-keys", "r")
        for percent in r"[6-9]\d", r"[89]\d":
            show(rf"(?s)restart of #5.*░ {percent}%", 0.9, "r", "restarts from the checkpoint")
        stage.screen_with("restart of #5 · ✓ COMPLETED")
        stage.tmux("send-keys", "jj")
        show("(?s)›load.*by all its attempts", 3.5, "", "No row is lost, and none is written twice.")
    return frames


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--mend"]):
        sys.exit(__doc__)
    scene = failure_and_mend if sys.argv[2:] else split_at_work
    with tempfile.TemporaryDirectory() as scratch:
        print(picture(scene(Stage(Path(sys.argv[1]).resolve(), Path(scratch)))))
