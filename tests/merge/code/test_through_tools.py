def test_two_functions_added_at_one_place_both_land(local, folder):
    base = "function a() {\n}\n"
    (folder / "a.js").write_bytes(base.encode())
    version = local.read("a.js")["version"]
    (folder / "a.js").write_bytes(f"{base}\nfunction b() {{\n}}\n".encode())
    assert not local.write("a.js", base + "\nfunction c() {\n}\n", version, merge=True).error
    assert (folder / "a.js").read_bytes().decode().split()[1::4] == ["a()", "b()", "c()"]
