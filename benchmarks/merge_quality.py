"""How often merges succeed, whether any is wrong, and what they cost on large files.

python -m benchmarks.merge_quality plans [--trials N]
python -m benchmarks.merge_quality corpus MERGES.jsonl.xz [--differing FOLDER]
python -m benchmarks.merge_quality large
"""

import argparse
import json
import lzma
import random
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
import tracemalloc
from collections import Counter, defaultdict
from pathlib import Path

import yaml

from casgate.store.merge import merge
from casgate.store.text.diff import show_diff

from .harness import scaled
from .merge_plans import FORMATS, crowd, task, trial

PARSERS = {
    "json": json.loads,
    "toml": tomllib.loads,
    "yaml": lambda text: list(yaml.compose_all(text)),
    "yml": lambda text: list(yaml.compose_all(text)),
}


def git_merge(base, current, yours):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("current", "base", "yours")]
        for path, text in zip(paths, (current, base, yours), strict=True):
            path.write_bytes(text.encode())
        done = subprocess.run(["git", "merge-file", "-p", *paths], capture_output=True)
    return None if done.returncode else done.stdout.decode()


def plans(options):
    print("| File | Merged | Wrong | git: merged | git: wrong | Agents landed of 50 |")
    print("|---|---|---|---|---|---|")
    for name, spell in FORMATS.items():
        rng, ours, git = random.Random(options.seed), Counter(), Counter()
        for number in range(options.trials):
            *texts, right = map(spell, trial(rng))
            text = merge(name, *texts).text
            ours[text and text == right] += 1
            if number < options.git_trials:
                text = git_merge(*texts)
                git[text and text == right] += 1
        base, drafts, _ = crowd(50)
        now, landed = spell(base), 0
        for draft in drafts:
            if text := merge(name, spell(base), now, spell(draft)).text:
                now, landed = text, landed + 1
        rates = (
            f"{c[True] / (c.total() or 1):.1%} | {c[False]} of {c.total()}" for c in (ours, git)
        )
        print(f"| {name} | {' | '.join(rates)} | {landed} |")


def parses(kind, text):
    try:
        PARSERS.get(kind, str)(text)
    except (ValueError, yaml.YAMLError):
        return False
    return True


def corpus(options):
    counts = defaultdict(Counter)
    with lzma.open(options.path) as lines:
        cases = [json.loads(line) for line in lines]
    for number, case in enumerate(cases):
        texts = [case[side].removeprefix("\ufeff") for side in ("base", "ours", "theirs")]
        kind, resolved = case["path"].rpartition(".")[2], case["resolved"].removeprefix("\ufeff")
        result, git = merge(case["path"], *texts), git_merge(*texts)
        group = "conflicts" if git is None else "clean"
        facts = [group]
        if (text := result.text) is not None:
            facts.append(f"{group} merged")
            facts += ["as committed"] * (text == resolved)
            facts += ["invalid"] * (not parses(kind, text) and all(parses(kind, t) for t in texts))
            if options.differing and text not in (resolved, git):
                diff = show_diff(resolved, text, 20_000).text
                (options.differing / f"{number}-{group}-{kind}.diff").write_text(diff)
        elif git is not None and any(clash.same for clash in result.clashes):
            facts.append("clean, refused for the same change")
        counts[kind].update(facts)
        counts["all"].update(facts)
    columns = ["conflicts", "conflicts merged", "clean", "clean merged"]
    columns += ["clean, refused for the same change", "as committed", "invalid"]
    print("| Files |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    for kind, count in sorted(counts.items()):
        print(f"| {kind} |", " | ".join(str(count[column]) for column in columns), "|")
    total = counts["all"]
    for group in ("conflicts", "clean"):
        print(f"git's {group}: {total[f'{group} merged'] / total[group]:.1%} merged")


def large_cases(size):
    """A file's name, how it spells its items, the items, and four new ones."""
    new = [f"changed {number}\n" for number in range(4)]
    lines = [f"{number:08} some words on a line of its own\n" for number in range(size // 41)]
    yield "unique.txt", "".join, lines, new
    lines = [f"the same few lines again, {number % 7}\n" for number in range(size // 28)]
    yield "repetitive.txt", "".join, lines, new
    for name, spell in FORMATS.items():
        tasks = [task(number) | {"owner": "somebody " * 8} for number in range(100_000)]
        tasks = tasks[: size * 1000 // len(spell(tasks[-1000:]))]
        yield name, spell, tasks, [task(-number) for number in range(1, 5)]


def longest_pause(work):
    """The longest that `work`, on a thread, keeps this thread from running."""
    thread, longest = threading.Thread(target=work), 0.0
    last = time.perf_counter()
    thread.start()
    while thread.is_alive():
        time.sleep(0.001)
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    return longest


def large(options):
    print("| File | Changes | Result | CPU seconds | Longest pause, ms | Peak MB |")
    print("|---|---|---|---|---|---|")
    for name, spell, items, new in large_cases(options.size):
        shuffled = random.Random(1).sample(items, len(items))
        few, yours = list(items), list(items)
        few[5], few[-5], yours[20], yours[-20] = new
        for label, current in (("few", few), ("shuffled", shuffled)):
            texts = spell(items), spell(current), spell(yours)
            start = time.process_time()
            result = merge(name, *texts)
            seconds = time.process_time() - start
            pause = longest_pause(lambda name=name, texts=texts: merge(name, *texts))
            tracemalloc.start()
            merge(name, *texts)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            outcome = result.problem or ("clash" if result.clashes else "merged")
            figures = f"{seconds:.2f} | {pause * 1000:.0f} | {peak / 1e6:.0f}"
            print(f"| {name} | {label} | {outcome} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers()
    for run in (plans, corpus, large):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        if run is plans:
            command.add_argument("--trials", type=int, default=10_000)
            command.add_argument("--git-trials", type=int, default=1_000)
            command.add_argument("--seed", type=int, default=1)
        elif run is corpus:
            command.add_argument("path", help="JSON lines of path, base, ours, theirs, resolved")
            command.add_argument("--differing", type=Path, help="a folder for diffs to read")
        else:
            command.add_argument("--size", type=int, default=6_000_000)
    options = parser.parse_args(sys.argv[1:] or ["plans", "--trials", str(scaled(10_000))])
    options.run(options)


if __name__ == "__main__":
    main()
