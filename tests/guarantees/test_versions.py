"""Promises 1, 2 and 5 for one file: what a version allows, and what a refusal keeps."""

import json

import pytest
from faults import KEY

BASE = "".join(f"row {number}\n" for number in range(1, 31))


def changed(text, *numbers, mark="mine"):
    for number in numbers:
        text = text.replace(f"row {number}\n", f"row {number} {mark}\n")
    return text


@pytest.fixture
def stale(gate):
    """A version of `a` from before another agent changed row 5."""
    version = gate.write("a", BASE)["version"]
    gate.write("a", changed(BASE, 5, mark="theirs"), version, agent="rival")
    return version


def settle(gate, refused, take="yours", **arguments):
    resolutions = [{"clash": each["clash"], "take": take} for each in refused["clashes"]]
    return gate.call(
        "resolve_conflict", draft=refused["draft"], resolutions=resolutions, **arguments
    )


def test_every_accepted_write_advances_the_number_even_of_the_same_bytes(gate):
    first = gate.write("a", "same")
    second = gate.write("a", "same", first["version"])
    assert (first["number"], second["number"]) == (1, 2) and second["commit"] > first["commit"]
    assert gate.read("a")["version"] == second["version"]
    assert gate.write("a", "other", first["version"]).error == "conflict"


def test_a_version_works_in_any_process_on_its_store(join):
    assert join().write("a", "two", join().write("a", "one")["version"])["number"] == 2


def test_a_conflict_names_who_shows_the_diff_and_keeps_the_draft(gate, stale):
    refused = gate.write("a", changed(BASE, 20), stale)
    assert (refused.error, refused["changed_by"], refused["current_number"]) == (
        "conflict",
        "rival",
        2,
    )
    assert "+row 5 theirs" in refused["diff"] and refused["diff"] in refused.text + "\n"
    assert (refused["mergeable"], refused["clashes"]) == (True, [])
    assert gate.ok("list_versions", path="a")["conflicts"][0]["draft"] == refused["draft"]
    assert gate.ok("resolve_conflict", draft=refused["draft"])["merged"]
    assert gate.text_of("a") == changed(changed(BASE, 20), 5, mark="theirs")
    assert gate.ok("list_versions", path="a")["conflicts"] == []
    assert "landed already" in gate.call("resolve_conflict", draft=refused["draft"])["message"]


@pytest.mark.parametrize("version", [1, "1", "v1", "v1-aaaaaaaa", "v9-aaaaaaaa", "other file"])
def test_a_guess_is_no_version_and_its_draft_never_merges_by_itself(gate, version):
    gate.write("a", BASE)
    version = gate.write("b", BASE)["version"] if version == "other file" else version
    refused = gate.write("a", "short\n", version, merge=True)
    assert refused.error == "invalid_version" and "v7-" in refused["message"]
    shown = gate.call("resolve_conflict", draft=refused["draft"])
    assert shown["clashes"][0]["current"] == BASE == gate.text_of("a")
    assert not settle(gate, shown).error and gate.text_of("a") == "short\n"


def test_a_version_from_before_a_delete_never_matches_the_recreated_file(gate):
    version = gate.write("a", "same")["version"]
    gate.ok("delete_file", path="a", expected_version=version)
    assert gate.write("a", "same")["number"] == 3
    assert gate.write("a", "x", version).error == "conflict"


def test_versions_from_listing_editing_appending_and_restoring_are_partial(gate):
    gate.write("a", BASE)

    def restore():
        change = {"action": "restore", "path": "a", "number": 1}
        change["expected_version"] = gate.versions("a")[0]["version"]
        return gate.ok("commit_changes", changes=[change])

    for get in (
        lambda: gate.versions("a")[0],
        lambda: gate.edit("a", "row 30", "last"),
        lambda: gate.ok("append_file", path="a", content="more"),
        restore,
    ):
        assert gate.write("a", "x", get()["version"]).error == "partial_read"
    assert gate.text_of("a") == BASE


def test_an_edit_passes_on_what_its_version_allowed(gate):
    whole = gate.edit("a", "row 30", "last", expected_version=gate.write("a", BASE)["version"])
    partial = gate.edit("a", "last", "end", expected_version=gate.read("a", head=1)["version"])
    assert gate.write("a", "x", partial["version"]).error == "partial_read"
    assert gate.write("a", "x", whole["version"]).error == "conflict"


def test_a_conflicts_version_takes_only_a_reconciled_text(gate, stale):
    refused = gate.write("a", changed(BASE, 20), stale)
    for careless in (changed(BASE, 20), changed(BASE, 20, 21)):
        again = gate.write("a", careless, refused["current_version"])
        assert again.error == "stale_content" and again["draft"]
    reconciled = changed(changed(BASE, 20), 5, mark="theirs")
    assert not gate.write("a", reconciled, refused["current_version"]).error
    assert refused["draft"] not in str(gate.ok("list_versions")["conflicts"])


def test_the_draft_of_stale_content_merges_from_its_real_base(gate, stale):
    refused = gate.write("a", changed(BASE, 20), stale)
    again = gate.write("a", changed(BASE, 20, 21), refused["current_version"])
    gate.ok("resolve_conflict", draft=again["draft"])
    assert gate.text_of("a") == changed(changed(BASE, 20, 21), 5, mark="theirs")


def test_a_conflict_whose_diff_was_cut_gives_a_partial_version(gate):
    version = gate.write("a", BASE)["version"]
    gate.ok("append_file", path="a", content="".join(f"new line {n}\n" for n in range(2000)))
    refused = gate.write("a", "x\n" + BASE, version)
    assert (
        gate.write("a", "y\n" + gate.text_of("a"), refused["current_version"]).error
        == "partial_read"
    )


def test_a_rewrite_of_ones_own_copy_never_undoes_what_was_merged_in(gate, stale):
    merged = gate.write("a", changed(BASE, 20), stale, merge=True)
    assert merged["merged"] and "+row 5 theirs" in merged["diff"]
    assert gate.write("a", changed(BASE, 20, 25), merged["version"]).error == "stale_content"
    again = gate.write("a", changed(BASE, 20, 25), merged["version"], merge=True)
    both = changed(changed(BASE, 20, 25), 5, mark="theirs")
    assert gate.text_of("a") == both
    assert not gate.write("a", changed(both, 28), again["version"]).error


@pytest.mark.parametrize(
    ("name", "base", "both"),
    [
        ("n.txt", "count: 5\n", "count: 6\n"),
        ("t.json", '{"T1": {"owner": null}}', '{"T1": {"owner": "taken"}}'),
    ],
)
def test_the_same_change_on_both_sides_is_a_clash(gate, name, base, both):
    version = gate.write(name, base)["version"]
    gate.write(name, both, version)
    refused = gate.write(name, both, version, merge=True)
    assert refused["clashes"][0]["same"] and "both" in refused.text
    assert gate.write(name, both, refused["current_version"]).error == "stale_content"
    assert settle(gate, refused, "current")["nothing_landed"]
    assert gate.read(name)["number"] == 2


def test_settling_a_clash_reverts_nobodys_other_rows(gate):
    version = gate.write("a", BASE)["version"]
    gate.write("a", changed(BASE, *range(1, 21), mark="theirs"), version)
    refused = gate.write("a", changed(BASE, *range(20, 31)), version)
    assert [each["current"] for each in refused["clashes"]] == ["row 20 theirs\n"]
    assert gate.call("resolve_conflict", draft=refused["draft"]).error == "conflict"
    assert not settle(gate, refused).error
    assert gate.text_of("a") == changed(changed(BASE, *range(20, 31)), *range(1, 20), mark="theirs")


def test_a_clash_that_changed_since_it_was_shown_is_a_new_conflict(gate, stale):
    refused = gate.write("a", changed(BASE, 5), stale)
    gate.edit("a", "row 5 theirs", "row 5 newer")
    for take in ("yours", "current"):
        again = settle(gate, refused, take)
        assert again.error == "conflict" and again["clashes"][0]["current"] == "row 5 newer\n"
    gate.edit("a", "row 30", "last")
    resolutions = [{"clash": again["clashes"][0]["clash"], "text": "row 5 agreed\n"}]
    gate.ok("resolve_conflict", draft=refused["draft"], resolutions=resolutions)
    assert gate.text_of("a") == changed(BASE, 5, mark="agreed").replace("row 30", "last")


@pytest.mark.parametrize("way", ["dry_run", "seen"])
def test_a_clash_that_was_shown_cut_is_overruled_only_once_seen(gate, way):
    version = gate.write("a", BASE)["version"]
    gate.edit("a", "row 5", "row 5 " + " ".join(map(str, range(3000))))
    refused = gate.write("a", changed(BASE, 5), version)
    assert refused["clashes"][0]["cut"] and settle(gate, refused).error == "conflict"
    if way == "dry_run":
        shown = gate.ok("resolve_conflict", draft=refused["draft"], dry_run=True, max_chars=50_000)
        assert not settle(gate, shown).error
    else:
        assert not settle(gate, refused, seen=[gate.read("a")["version"]]).error
    assert gate.text_of("a") == changed(BASE, 5)


def test_a_clash_in_a_very_long_line_is_shown_and_settled_in_a_window(gate):
    words = [f"w{number}" for number in range(20_000)]
    line = " ".join(words)
    version = gate.write("a", line)["version"]
    gate.edit("a", "w9000", "theirs")
    refused = gate.write("a", line.replace("w9000 ", "mine "), version)
    (clash,) = refused["clashes"]
    assert "theirs" in clash["current"] and "mine" in clash["yours"] and "cut" not in clash
    resolutions = [{"clash": clash["clash"], "text": clash["yours"].replace("mine", "both")}]
    gate.ok("resolve_conflict", draft=refused["draft"], resolutions=resolutions)
    assert gate.text_of("a") == line.replace("w9000 ", "both ")


def test_more_clashes_than_one_error_holds_are_settled_in_turns(gate):
    def table(value):
        return json.dumps({f"key{number}": value for number in range(200)}, indent=1)

    version = gate.write("a.json", table("old"))["version"]
    gate.write("a.json", table("theirs"), version)
    result, resolutions = gate.write("a.json", table("mine"), version), []
    assert result["more_clashes"]
    while result.error:
        assert result["clashes"]
        resolutions += [{"clash": each["clash"], "take": "yours"} for each in result["clashes"]]
        result = gate.call("resolve_conflict", draft=result["draft"], resolutions=resolutions)
    assert gate.text_of("a.json") == table("mine")


def test_a_write_to_a_deleted_file_can_bring_it_back(gate):
    version = gate.write("a", BASE)["version"]
    gate.ok("delete_file", path="a", expected_version=version, agent="rival")
    refused = gate.write("a", changed(BASE, 1), version, merge=True)
    assert "deleted by rival" in refused["message"]
    assert not settle(gate, refused).error and gate.text_of("a") == changed(BASE, 1)


def test_a_merge_past_the_nesting_limit_is_too_large(gate):
    def nested(a, b):
        return '{"k":' * 300 + f'{{"a":{a},"b":{b}}}' + "}" * 300

    version = gate.write("a.json", nested(0, 0))["version"]
    gate.write("a.json", nested(1, 0), version)
    refused = gate.write("a.json", nested(0, 1), version, merge=True)
    assert refused.error == "too_large" and refused["draft"]


def test_a_key_replays_the_first_success_and_refuses_other_arguments(gate):
    first = gate.ok("append_file", path="log", content="once", idempotency_key=KEY)
    gate.ok("append_file", path="log", content="later")
    again = gate.ok("append_file", path="log", content="once", idempotency_key=KEY)
    assert again == first | {"replayed": True} and gate.text_of("log") == "once\nlater"
    for content, key in (("twice", KEY), ("once", "short")):
        refused = gate.call("append_file", path="log", content=content, idempotency_key=key)
        assert refused.error == "invalid_arguments"


@pytest.mark.parametrize("seed", range(6))
def test_no_version_or_draft_undoes_text_that_its_holder_was_not_sent(gate, rng):
    """An agent writes back only the lines that it was sent, with any version or draft it has."""
    gate.write("a", BASE)
    rows, sent, versions, drafts, resolutions = BASE.splitlines(), [BASE], ["new"], [], {}

    def take_in(result):
        sent.append(result.text)
        for each in (result, *result.get("versions", ()), *result.get("files", ())):
            versions.extend(filter(None, (each.get("version"), each.get("current_version"))))
        if result.get("draft"):
            drafts.append(result["draft"])
            clashes = result.get("clashes", ())
            resolutions[result["draft"]] = [{"clash": c["clash"], "take": "yours"} for c in clashes]

    for turn in range(70):
        version, draft = rng.choice(versions[-4:]), rng.choice(drafts[-3:] or ["none"])
        known = "".join(sent)
        copy = "".join(f"{row}\n" for row in rows if row in known) + f"mine {turn}.\n"
        if rng.random() < 0.3:
            at = rng.randrange(len(rows))
            secret = f"secret {turn} " + "x" * rng.choice([1, 1, 5000]) + "."
            if not gate.edit("a", rows[at], f"{rows[at]}\n{secret}", agent="rival").error:
                rows.insert(at + 1, secret)
            continue
        tool, arguments = rng.choice(
            [
                (
                    "read_file",
                    rng.choice([{}, {"head": 9}, {"tail": 9}, {"max_chars": 300}, {"at": 1}]),
                ),
                ("read_file", {"since": version, "max_chars": rng.choice([200, 20_000])}),
                ("list_versions", {}),
                (
                    "append_file",
                    {"content": f"note {turn}.", "expected_version": rng.choice([version, None])},
                ),
                (
                    "edit_file",
                    {
                        "edits": [{"old_text": "row 30", "new_text": "row 30"}],
                        "expected_version": version,
                    },
                ),
                *[
                    (
                        "write_file_if_version",
                        {"content": copy, "expected_version": version, "merge": merge},
                    )
                    for merge in (False, False, True)
                ],
                *[
                    (
                        "resolve_conflict",
                        {
                            "draft": draft,
                            "resolutions": resolutions.get(draft, []),
                            "seen": [version],
                        },
                    )
                ]
                * 2,
            ]
        )
        before = gate.text_of("a")
        take_in(gate.call(tool, **arguments, **({} if "draft" in arguments else {"path": "a"})))
        after = gate.text_of("a")
        lost = [row for row in rows if row in before and row not in after and row not in known]
        assert not lost, (turn, tool, arguments)


def test_two_files_made_under_one_name_are_never_joined(gate):
    gate.write("run.sh", "echo theirs\n")
    refused = gate.write("run.sh", "echo mine\n", merge=True)
    assert refused["clashes"][0]["current"] == "echo theirs\n"
    assert not settle(gate, refused).error and gate.text_of("run.sh") == "echo mine\n"


def test_a_write_from_ones_own_copy_cannot_pass_for_an_edit_of_a_merged_line(gate):
    theirs, own = "- [ ] Write the docs for the API\n", changed(BASE, 1)
    version = gate.write("a", BASE)["version"]
    gate.write("a", BASE + theirs, version, agent="rival")
    version = gate.write("a", own, version, merge=True)["version"]
    like = gate.write("a", own + theirs.replace("API", "CLI"), version)
    assert like.error == "stale_content" and "API" in like.text
    assert gate.write("a", own + theirs.replace("[ ]", "[x]"), version).error is None


@pytest.mark.parametrize("edits_first", [False, True])
def test_a_write_from_ones_own_copy_cannot_drop_words_that_were_merged_in(gate, stale, edits_first):
    own = changed(BASE, 20)
    version = gate.write("a", own, stale, merge=True)["version"]
    if edits_first:
        edits = [{"old_text": "row 5", "new_text": "row 5 mine"}]
        version = gate.ok("edit_file", path="a", edits=edits, expected_version=version)["version"]
    refused = gate.write("a", changed(own, 5), version)
    assert refused.error == "stale_content" and "theirs" in refused.text
    assert gate.write("a", own.replace("row 5\n", "row 5 mine, theirs\n"), version).error is None


def test_a_draft_is_shown_although_its_edit_no_longer_applies(gate, stale):
    gate.write("b", "one\n")
    changes = [
        {"action": "write", "path": "a", "content": changed(BASE, 20), "expected_version": stale},
        {"action": "edit", "path": "b", "edits": [{"old_text": "one", "new_text": "paid for"}]},
    ]
    draft = gate.call("commit_changes", changes=changes)["draft"]
    gate.put("b", "two\n", agent="rival")
    shown = gate.ok("resolve_conflict", draft=draft, dry_run=True)
    assert not shown["mergeable"] and "paid for" in shown.text and "is not in b" in shown.text


def merged_into_own_copy(gate, name, base, theirs, own):
    version = gate.write(name, base)["version"]
    gate.write(name, theirs, version, agent="rival")
    return gate.write(name, own, version, merge=True)["version"]


def record(name, title="Plan", owner="nobody", limit="10"):
    fields = {"title": title, **{f"k{n}": "x" for n in range(12)}, "limit": limit, "owner": owner}
    if name.endswith(".json"):
        return json.dumps({key: value for key, value in fields.items() if value}, indent=2)
    return "".join(f"{key}: {value}\n" for key, value in fields.items() if value)


@pytest.mark.parametrize("name", ["a.json", "a.yaml", "a.md", "a"])
@pytest.mark.parametrize(
    ("theirs", "later"),
    [
        ({"owner": "ann"}, {"owner": "bob"}),
        ({"owner": "ann"}, {"owner": None}),
        ({"limit": None}, {"limit": "12"}),
        ({"limit": "11", "owner": "ann"}, {"limit": "11", "owner": "bob"}),
    ],
)
def test_a_write_from_ones_own_copy_cannot_replace_a_merged_value(gate, name, theirs, later):
    texts = record(name), record(name, **theirs), record(name, "Mine")
    version = merged_into_own_copy(gate, name, *texts)
    refused = gate.write(name, record(name, "Mine", **later), version)
    assert refused.error == "stale_content" and gate.text_of(name) == record(name, "Mine", **theirs)
    assert not settle(gate, refused).error and gate.text_of(name) == record(name, "Mine", **later)


@pytest.mark.parametrize("proof", ["read", "edit", "kept change", "kept value"])
def test_one_who_has_seen_a_merged_value_may_replace_it(gate, proof):
    def text(title, owner):
        plain = record("a", title, owner)
        return plain.replace("k2: x", "k2: theirs") if proof == "kept change" else plain

    version = merged_into_own_copy(gate, "a", record("a"), text("Plan", "ann"), record("a", "Mine"))
    if proof == "read":
        version = gate.read("a")["version"]
    elif proof == "edit":
        version = gate.edit("a", "ann", "carl", expected_version=version)["version"]
    owner = "ann and bob" if proof == "kept value" else "bob"
    assert gate.write("a", text("Mine", owner), version).error is None


def test_ones_own_edit_after_a_merge_may_be_replaced(gate):
    texts = record("a"), record("a", owner="ann"), record("a", "Mine")
    version = merged_into_own_copy(gate, "a", *texts)
    version = gate.edit("a", "Mine", "Second", expected_version=version)["version"]
    assert gate.write("a", record("a", "Third", "ann"), version).error is None
