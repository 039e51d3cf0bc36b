"""How often one side of a merge can be undone again, and how often the merge raises an alarm.

python -m benchmarks.merge_undo [MERGES.jsonl.xz...]
"""

import json
import lzma
import random
import re
import sys
from collections import Counter
from pathlib import Path

from casgate.store.merge import merge, undone
from casgate.store.merge.undo import undo

from .harness import scaled
from .merge_plans import FORMATS, task, trial

FUNCTIONS = {
    "a.py": "def {0}():\n    return '{0}'\n",
    "a.js": "function {0}() {{\n  return '{0}';\n}}\n",
    "a.rs": 'fn {0}() {{\n    print("{0}");\n}}\n',
    "a.rb": "def {0}\n  '{0}'\nend\n",
}
COLUMNS = ["Undos", "Clash", "Same words as the other side", "False alarms", "Missed losses"]


def additions(rng):
    """Yield files to which both sides added at one place."""
    spellings = FORMATS | {"log.txt": lambda tasks: "".join(f"{t['id']} done\n" for t in tasks)}
    for name, function in FUNCTIONS.items():
        spellings[name] = lambda tasks, form=function: "\n".join(
            form.format(t["id"].lower()) for t in tasks
        )
    for name, spell in spellings.items():
        base = [task(number) for number in range(1, rng.randint(3, 8))]
        at = rng.choice([len(base), rng.randrange(len(base))])
        yield name, spell(base), *(spell([*base[:at], task(n), *base[at:]]) for n in (51, 52))


def plans(rng):
    for name, spell in FORMATS.items():
        yield name, *map(spell, trial(rng)[:3])


def recorded(path):
    with lzma.open(path) as lines:
        for case in map(json.loads, lines):
            yield (
                case["path"],
                *(case[s].removeprefix("\ufeff") for s in ("base", "ours", "theirs")),
            )


def words(text):
    return Counter(re.findall(r"\w+", text))


def measure(cases):
    counts = Counter()
    for name, base, *sides in cases:
        if base in sides or (merged := merge(name, base, *sides).text) in (None, *sides):
            continue
        for side, other in (sides, sides[::-1]):
            text = undo(name, base, side, merged).text
            facts = [True, text is None, text is not None and words(text) == words(other)]
            facts += [bool(undone(name, base, side, merged)), not undone(name, base, side, other)]
            counts.update(dict(zip(COLUMNS, map(int, facts), strict=True)))
    return counts


def main():
    rng, rounds = random.Random(1), range(scaled(50))
    sets = {
        "Both add at one place": (case for _ in rounds for case in additions(rng)),
        "Generated plans": (case for _ in rounds for case in plans(rng)),
    } | {Path(path).name: recorded(path) for path in sys.argv[1:]}
    print("| Merges |", " | ".join(COLUMNS), "|\n|---|" + "---|" * len(COLUMNS))
    for label, cases in sets.items():
        counts = measure(cases)
        print(f"| {label} |", " | ".join(str(counts[c]) for c in COLUMNS), "|", flush=True)


if __name__ == "__main__":
    main()
