"""The ordinary ways in which agent B loses agent A's work. Each returns what B was told last."""

OLD = "".join(f"setting_{n} = old\n" for n in range(12))
BY_A = "setting_2 = from a"
BY_B = "setting_9 = from b"
STALE = OLD.replace("setting_9 = old", BY_B)


def _both_read_and_a_edits(a, b, file):
    file.write_text(OLD)
    a.read(file)
    b.read(file)
    a.edit(file, "setting_2 = old", BY_A)
    if BY_A not in file.read_text():
        raise AssertionError(f"A's own edit failed: {a.role.wait()}")


def whole_write(a, b, file):
    _both_read_and_a_edits(a, b, file)
    return b.write(file, STALE)


def edit_then_whole_write(a, b, file):
    _both_read_and_a_edits(a, b, file)
    b.edit(file, "setting_9 = old", BY_B)
    return b.write(file, STALE + "more = from b\n")


def edit_of_a_block(a, b, file):
    _both_read_and_a_edits(a, b, file)
    return b.edit(file, OLD.rstrip(), STALE.rstrip())


def cat_over_it(a, b, file):
    _both_read_and_a_edits(a, b, file)
    return b.shell(f"cat > {file} <<'EOF'\n{STALE}EOF")


def tee_over_it(a, b, file):
    _both_read_and_a_edits(a, b, file)
    return b.shell(f"printf '%s' '{STALE}' | tee {file}")


def second_creation(a, b, file):
    a.write(file, f"{BY_A}\n")
    return b.write(file, f"{BY_B}\n")


CASES = (
    whole_write,
    edit_then_whole_write,
    edit_of_a_block,
    cat_over_it,
    tee_over_it,
    second_creation,
)


def racing_edits(a, b, file, count):
    """Have both edit different lines at the same moment. Return the edits that are missing."""
    file.write_text("".join(f"line {n:03} old\n" for n in range(count)))
    a.read(file)
    b.read(file)
    for first in range(0, count, 2):
        for n, agent in enumerate((a, b), first):
            agent.role.send(agent.client.edit(file, f"line {n:03} old", f"line {n:03} new"))
        a.role.wait()
        b.role.wait()
    text = file.read_text()
    return [n for n in range(count) if f"line {n:03} new\n" not in text]


def losses(a, b, place):
    """Run every case in a folder. Map those that lose A's work to what B was told."""
    told = {case.__name__: case(a, b, place / case.__name__) for case in CASES}
    return {name: text for name, text in told.items() if BY_A not in (place / name).read_text()}
