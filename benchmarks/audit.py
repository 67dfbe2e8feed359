"""`ondol audit`: its time and memory on a large log, and its prices beside the simulator's bills.

    python -m benchmarks.audit [speed] [tenfold] [accuracy]

With no word it runs all three. The tenfold log takes 10 GB in a temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from random import Random
from statistics import median

import orjson
import psutil

from benchmarks.harness import CORES, print_table
from tests.support.traffic import START, App, errors_of, rules, words

REQUESTS, TEMPLATES = 100_000, 200
MOST_SECONDS, MOST_MB, MOST_ERROR = 60, 500, 0.05
MODELS = (
    "anthropic:claude-sonnet-5-5",
    "openai:gpt-6.2-sol",
    "openai-chat:gpt-5.6-terra",
    "openai-chat:gpt-5.4",
    "bedrock:global.anthropic.claude-sonnet-5-5",
    "gemini:gemini-4-neon",
)
GAPS_S = (10, 400, 5000)
SEED = 100
"""The tests, which the code was written against, use seeds below it."""


def write_large_log(path: Path, requests: int) -> None:
    """About 10 KB a request. In turn, templates open with a clock, a tenant's text, a list or a chat."""
    rng = Random(0)
    texts = [rules(rng, 1200) for _ in range(TEMPLATES)]
    tenants, pool = [words(rng, 60) for _ in range(12)], words(rng, 200_000)

    def some(size: int) -> str:
        start = pool.index(" ", rng.randrange(len(pool) - 2 * size)) + 1
        return pool[start : pool.index(" ", start + rng.randint(size // 2, size * 3 // 2))]

    histories: list[list[dict[str, str]]] = [[] for _ in texts]
    with path.open("wb") as file:
        for number in range(requests):
            at, which = START + number * 0.8, rng.randrange(TEMPLATES)
            system, history, kind = texts[which], histories[which], which % 4
            if kind == 0:
                system, asked = f"Time: {time.asctime(time.gmtime(at))}\n\n{system}", f"Post: {some(1800)}"
            elif kind == 1:
                system, asked = f"{system}\n\n<shop>{rng.choice(tenants)}</shop>", f"Question: {some(1400)}"
            elif kind == 2:
                sources = "".join(f"<source>{some(500)}</source>\n" for _ in range(rng.randint(1, 5)))
                asked = f"{sources}\nQuestion: {some(200)}"
            else:
                asked = some(200)
            turns = [*history, {"role": "user", "content": asked}]
            if kind == 3:
                histories[which] = (
                    [*turns, {"role": "assistant", "content": some(600)}] if len(turns) < 9 else []
                )
            tokens = (len(system) + sum(len(turn["content"]) for turn in turns)) // 4
            if which % 8 < 4:
                body = {"model": "claude-sonnet-5-5", "max_tokens": 500, "system": system, "messages": turns}
                usage = {"input_tokens": tokens, "cache_read_input_tokens": 0, "output_tokens": 50}
                line = {"time": at, "request": body, "response": {"type": "message", "usage": usage}}
            else:
                messages = [{"role": "system", "content": system}, *turns]
                line = {"time": at, "request": {"model": "gpt-5.4", "messages": messages}}
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


def audited(requests: int) -> tuple[float, float, tuple[str, ...]]:
    """The command's CPU seconds and its peak memory in MB, and those as a row."""
    with tempfile.TemporaryDirectory() as folder:
        log, answer = Path(folder, "log.jsonl"), Path(folder, "report.json")
        write_large_log(log, requests)
        with answer.open("wb") as output:
            command = [sys.executable, "-m", "ondol", "audit", str(log), "--format", "json"]
            started, child = (
                time.monotonic(),
                subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL),
            )
            if CORES:
                psutil.Process(child.pid).cpu_affinity(CORES[:1])
            _, status, used = os.wait4(child.pid, 0)
        if status:
            raise SystemExit("The audit failed.")
        wall_s, cpu_s = time.monotonic() - started, used.ru_utime + used.ru_stime
        peak_mb = used.ru_maxrss / (2**20 if psutil.MACOS else 2**10)
        groups, size_mb = orjson.loads(answer.read_bytes())["groups"], log.stat().st_size / 2**20
    reproduced = sum(each["requests"] - each["not_reproduced"] for each in groups) / requests
    counts = f"{requests:,}", f"{size_mb:,.0f}", str(len(groups)), f"{reproduced:.1%}"
    return cpu_s, peak_mb, (*counts, f"{wall_s:.0f}", f"{cpu_s:.0f}", f"{peak_mb:.0f}")


def speed(tenfold: bool) -> bool:
    (cpu_s, peak_mb, row), *larger = map(audited, [REQUESTS, 10 * REQUESTS][: 1 + tenfold])
    headers = "Requests", "Log MB", "Groups", "Reproduced", "Seconds", "CPU seconds", "Peak MB"
    print_table(headers, [row, *(each[2] for each in larger)])
    print(f"\nThe targets for {REQUESTS:,} requests are {MOST_SECONDS} s and {MOST_MB} MB.")
    for more_s, more_mb, _ in larger:
        print(f"Tenfold: {more_s / cpu_s:.1f} times the time, {more_mb / peak_mb:.2f} times the memory.")
    return cpu_s < MOST_SECONDS and peak_mb < MOST_MB


def accuracy() -> bool:
    cases = list(enumerate(product(App.KINDS, MODELS, GAPS_S), SEED))
    rows, worst = [], {}
    with tempfile.TemporaryDirectory() as folder:
        for knows in ("usage", "tokenizer", "nothing"):
            apps = (App(*case, seed=seed, caching=Random(seed).choice(App.CACHING)) for seed, case in cases)
            errors = [errors_of(app, Path(folder, "log.jsonl"), knows) for app in apps]
            for price, column in zip(
                ("As it is", "Breakpoints", "Fix and planner"), zip(*errors, strict=True), strict=True
            ):
                sizes = sorted(map(abs, column))
                within = f"{sum(size <= MOST_ERROR for size in sizes)} of {len(sizes)}"
                rows.append((knows, price, f"{median(sizes):.1%}", f"{sizes[-1]:.1%}", within))
            worst[knows] = max(abs(error) for each in errors for error in each)
    print_table(("The audit knows", "Price (simulated)", "Median error", "Worst", "Within 5%"), rows)
    return worst["usage"] <= MOST_ERROR


def main() -> int:
    asked = set(sys.argv[1:]) or {"speed", "tenfold", "accuracy"}
    met = [speed("tenfold" in asked)] if asked & {"speed", "tenfold"} else []
    return not all([*met, "accuracy" not in asked or accuracy()])


if __name__ == "__main__":
    sys.exit(main())
