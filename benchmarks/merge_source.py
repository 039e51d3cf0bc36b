"""How often merges of source code succeed, whether any is wrong, and what they cost.

python -m benchmarks.merge_source edits [--trials N] [--only EXTENSION...] [--folders FOLDER...]
python -m benchmarks.merge_source history [--aside]
python -m benchmarks.merge_source fuzz [--trials N]
python -m benchmarks.merge_source large
"""

import argparse
import json
import lzma
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from casgate.store.merge import merge, syntax_error

from .harness import CACHE, scaled
from .merge_quality import git_merge
from .repositories import NAMES, Repository
from .source_edits import LANGUAGES, File, fault_in_fuzzing, trial

ALIASES = {"mjs": "js", "cjs": "js", "cc": "cpp", "hpp": "cpp", "h": "cpp", "tcc": "cpp"}
MINED = ("py", "js", "ts", "tsx", "go", "rs", "java", "php", "rb")
LARGEST_EDITED = 8_000  # bytes, which keeps 10,000 trials within a minute or two
LARGEST_MINED = 400_000


def language(path):
    extension = str(path).rpartition(".")[2]
    return ALIASES.get(extension, extension)


def sources(options):
    """Map each language to the small files of the repositories' heads, and of the given folders."""
    found = defaultdict(list)
    for repository in map(Repository, NAMES):
        paths = repository.git("ls-tree", "-r", "--name-only", "HEAD").decode().splitlines()
        paths = [path for path in paths if language(path) in MINED]
        for path, data in zip(paths, repository.blobs([f"HEAD:{p}" for p in paths]), strict=True):
            found[language(path)].append(data)
    for folder in [Path(__file__).parent, *options.folders]:
        for path in sorted(folder.rglob("*")):
            if language(path) in LANGUAGES.keys() - MINED and path.is_file():
                found[language(path)].append(path.read_bytes())
    return {
        extension: [data for data in found[extension] if data and _is_small_text(data)]
        for extension in options.only or LANGUAGES
    }


def _is_small_text(data):
    return len(data) <= LARGEST_EDITED and "\ufffd" not in data.decode(errors="replace")


def edits(options):
    columns = "Files that parse | Merged | Wrong | Own functions merged | git: merged | git: wrong"
    print(f"| Language | {columns} |\n|---|---|---|---|---|---|---|")
    for extension, texts in sources(options).items():
        files, rng = [File(extension, data) for data in texts], random.Random(options.seed)
        usable = [file for file in files if file.groups]
        ours, own, git = Counter(), Counter(), Counter()
        for number in range(options.trials if usable else 0):
            adds = number % 5 == 0
            file = rng.choice(usable)
            *versions, is_right = trial(rng, file, ["add"]) if adds else trial(rng, file)
            results = [(merge(f"a.{extension}", *versions).text, [ours, own][: 1 + adds])]
            results += [(git_merge(*versions), [git])] if number < options.git_trials else []
            for text, counts in results:
                wrong = text is not None and not (is_right and is_right(text))
                for count in counts:
                    count.update(all=1, mergeable=bool(is_right), wrong=wrong)
                    count["merged"] += text is not None and not wrong
                if options.keep and ours in counts and (wrong or (is_right and text is None)):
                    name = (
                        f"{'wrong' if wrong else 'own' if adds else 'clash'}-{number}.{extension}"
                    )
                    (options.keep / f"{name}.json").write_text(json.dumps(versions))
        merged = [f"{c['merged'] / (c['mergeable'] or 1):.1%}" for c in (ours, own, git)]
        wrong = [f"{c['wrong']} of {c['all']}" for c in (ours, git)]
        parsed = f"{sum(file.parses for file in files)} of {len(files)}"
        row = extension, parsed, merged[0], wrong[0], merged[1], merged[2], wrong[1]
        print(f"| {' | '.join(row)} |", flush=True)


def mine(repository):
    """Yield each source file that both parents of a merge commit changed, and differently."""

    def changed(old, new):
        lines = repository.git("diff-tree", "-r", "--diff-filter=M", old, new).decode()
        rows = (line.split(maxsplit=5) for line in lines.splitlines())
        return {row[5]: row[2:4] for row in rows if language(row[5]) in MINED}

    seen = set()
    commits = repository.git("rev-list", "--all", "--merges", "--max-parents=2", "--parents")
    for commit, *parents in map(str.split, commits.decode().splitlines()):
        try:
            base = repository.git("merge-base", *parents).decode().strip()
        except subprocess.CalledProcessError:  # The parents have no history in common.
            continue
        ours, theirs = ({} if base in parents else changed(base, parent) for parent in parents)
        for path in sorted(ours.keys() & theirs.keys()):
            blobs = *ours[path], theirs[path][1]
            if blobs[1] == blobs[2] or frozenset(blobs) in seen:
                continue
            seen.add(frozenset(blobs))
            data = list(repository.blobs([*blobs, f"{commit}:{path}"]))
            if not all(each and len(each) <= LARGEST_MINED for each in data):
                continue
            texts = [each.decode("utf-8-sig", errors="replace") for each in data]
            case = dict(zip(("base", "ours", "theirs", "resolved"), texts, strict=True))
            verdict = "conflict" if git_merge(*texts[:3]) is None else "clean"
            yield {"commit": commit, "path": path, "git": verdict} | case


def mined():
    path = CACHE / "source-merges.jsonl.xz"
    if not path.exists():
        cases = [case for name in NAMES for case in mine(Repository(name))]
        with lzma.open(path, "wt", preset=1) as lines:
            lines.writelines(json.dumps(case) + "\n" for case in cases)
    with lzma.open(path) as lines:
        yield from map(json.loads, lines)


def history(options):
    def lines(text):
        return Counter(filter(None, map(str.strip, text.splitlines())))

    def words(text):
        return Counter(re.findall(r"\w+", text))

    counts = defaultdict(Counter)
    for case in mined():
        # A third of the commits is kept aside, to check rules that were developed on the rest.
        if (int(case["commit"], 16) % 3 == 0) != options.aside:
            continue
        path, group, resolved = case["path"], case["git"], case["resolved"]
        text = merge(path, case["base"], case["ours"], case["theirs"]).text
        facts = [group]
        if text is not None:
            facts.append(f"{group} merged")
            if group == "conflict":
                facts += ["lines as committed"] * (lines(text) == lines(resolved))
                facts += ["words as committed"] * (words(text) == words(resolved))
            if syntax_error(path, text):
                sides = case["ours"], case["theirs"]
                facts += ["fail to parse"] * (not any(syntax_error(path, s) for s in sides))
        counts[language(path)].update(facts)
        counts["all"].update(facts)
    columns = ["conflict", "conflict merged", "lines as committed", "words as committed"]
    columns += ["clean", "clean merged", "fail to parse"]
    print("| Files |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    for kind, count in sorted(counts.items()):
        print(f"| {kind} |", " | ".join(str(count[column]) for column in columns), "|")


def fuzz(options):
    print("| Language | Trials | Faults |\n|---|---|---|")
    for extension, texts in sources(options).items():
        texts, faults = sorted(texts, key=len)[: len(texts) // 2 + 1], 0
        for number in range(options.trials if texts else 0):
            rng = random.Random(f"{options.seed} {number}")
            if fault := fault_in_fuzzing(rng, f"a.{extension}", rng.choice(texts).decode()):
                faults += 1
                print(f"{extension}, trial {number}: {fault}", file=sys.stderr)
        print(f"| {extension} | {options.trials * bool(texts)} | {faults} |", flush=True)


def large(options):
    print("| Language | Lines | Merged | Median ms |\n|---|---|---|---|")
    for extension, texts in sources(options).items():
        rng, files = random.Random(options.seed), [File(extension, data) for data in texts]
        files = [file for file in files if file.groups]
        if not files:
            continue
        file = max(files, key=lambda file: max(map(len, file.groups)))
        group, copies, size = max(file.groups, key=len), [], len(file.lines)
        while size < 5000:
            copies.append(
                file.edit(rng, group, "add", f"Copy{len(copies)}")._replace(after=group[-1])
            )
            size += copies[-1].added.count(b"\n") + 1
        file = File(extension, file.apply(group, copies)[0].encode())
        file.groups, seconds, merged = [max(file.groups, key=len)], [], 0
        for _ in range(21):
            *versions, _ = trial(rng, file, ["add", "insert"])
            start = time.perf_counter()
            merged += merge(f"a.{extension}", *versions).text is not None
            seconds.append(time.perf_counter() - start)
        median = statistics.median(seconds) * 1000
        print(f"| {extension} | {len(file.lines)} | {merged} of 21 | {median:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    runs = {run.__name__: run for run in (edits, history, fuzz, large)}
    parser.add_argument("run", nargs="?", choices=runs, help="default: all")
    parser.add_argument("--trials", type=int, default=scaled(10_000))
    parser.add_argument("--git-trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=LANGUAGES)
    parser.add_argument("--folders", nargs="+", type=Path, default=[], help="with C and C++ files")
    parser.add_argument("--aside", action="store_true", help="use the merges that were kept aside")
    parser.add_argument("--keep", type=Path, help="a folder for the edits that did not merge right")
    options = parser.parse_args()
    for run in [runs[options.run]] if options.run else runs.values():
        run(options)
        print()


if __name__ == "__main__":
    main()
