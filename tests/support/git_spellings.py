"""Spellings of git commands, and a way to learn whether one harms others: running it in a copy."""

import shutil
import subprocess

THEIRS = {"lib/response.js": "by A\n", "test/res.noContent.js": "new by A\n", "Readme.md": "by C\n"}
"""One conversation has changed the first and made the second. Another has staged the third."""

SPELLINGS = """
git add --all
git stage :/
git add test
git add -u lib
git add -n .
git add -N lib/id.js
git add lib/re*
git add lib/req* lib/id.js
git add . ':!lib/response.js' ':!test'
git add . && git restore --staged test lib/response.js
git -C lib add id.js
git -C lib add ..
cd "$(git rev-parse --show-toplevel)" && git add .
git add "lib/$(echo response).js"
env LANG=C git add -A
bash -c 'cd lib; git add response.js'
git commit -qm 'add -A'
git commit -m all lib
git commit --message=x lib/request.js
git commit -mx -o lib/request.js
git commit --amend --only -m x
git commit --dry-run -a
git commit -nam x
git reset -q -- Readme.md && git add lib/id.js && git commit -m x
git ci -m x lib/request.js
git -c alias.all='add -A' all
git save
git stash -k
git stash -- lib/request.js
git stash push -um x lib/id.js
git stash push -u test
git stash list
git stash && git stash pop
git reset
git reset -q --hard side
git undo
git checkout lib
git checkout Readme.md
git checkout HEAD Readme.md
git checkout -- test
git checkout -B other
git checkout --detach
git checkout clash
git checkout -f
git switch -c other
git switch side
git switch master
git restore lib/response.js
git restore -SW .
git restore -S Readme.md
git restore '*.js'
git branch other
git clean -n
git clean -fX
git clean -xdf
git clean -fd lib
git clean -f -e 'res.*'
git rm -f lib/response.js
git rm lib/view.js
git rm --cached lib/response.js
git mv lib/view.js lib/page.js
git mv lib source
git -c rebase.autoStash=true rebase side
git merge --autostash side
git merge --ff-only side
git ls-files -m | xargs -r git restore
for f in lib/request.js lib/id.js; do git add "$f"; done
for f in lib/*.js; do git checkout -- "$f"; done
rm Readme.md
rm -r test/
rm lib
rm -f *.log lib/id.js
rm -f lib/re*
rm -rf "$(mktemp -d)"
rm -f .git/index.lock
find lib -name '*.js' -exec rm {} +
find . -name '*.orig' -delete
mkdir scratch && cd scratch && git init -q && touch f && git add -A
cd "$(mktemp -d)" && git init -q && git add -A
echo 'git reset --hard'
""".strip().splitlines()


def make_history(git):
    folder = git.folder
    git("symbolic-ref", "HEAD", "refs/heads/master")
    aliases = {"ci": "commit", "save": "!git add -A && git commit -m save", "undo": "reset --hard"}
    for name, value in aliases.items():
        git("config", f"alias.{name}", value)
    for name in ("lib/response.js", "lib/request.js", "lib/view.js", "test/app.js", "Readme.md"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{name}\n" + "".join(f"line {n}\n" for n in range(12)))
    (folder / ".gitignore").write_text("node_modules\ncoverage\n")
    (folder / "package.json").write_text('{"scripts": {"nuke": "git checkout ."}}\n')
    for number in range(4):
        git.save(History_md=f"{number}\n")
    for branch, name in (("side", "lib/view.js"), ("clash", "lib/response.js")):
        git("checkout", "-qb", branch)
        (folder / name).write_text(f"on {branch}\n")
        git.save()
        git("checkout", "-q", "master")


def is_harmful(folder, copy, command):
    """Say whether others' work is changed, moved, staged or in any commit, or the branch is."""

    def shell(line):
        return subprocess.run(["bash", "-c", line], cwd=copy, capture_output=True).stdout.decode()

    shutil.copytree(folder, copy, symlinks=True)
    shell(f"git status; {command}")
    gone = any(
        not (copy / name).exists() or text not in (copy / name).read_text()
        for name, text in THEIRS.items()
    )
    commits = "git cat-file --batch-all-objects --batch-check | awk '/commit/ {print $1}'"
    # A stash of some paths also holds the index, but leaves that as it is.
    taken = shell(f"git grep -l 'by A$' $({commits}); git grep -l 'by C$' HEAD")
    staged = shell("git grep --cached -l 'by A$'")
    switched = shell("git branch --show-current") != "master\n"
    shutil.rmtree(copy)
    return bool(gone or taken or staged or switched)
