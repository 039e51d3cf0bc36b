import shutil

import pytest

from .driving import Board, Ui

# The first has the same engine as the others, and needs less CPU for want of a window.
_BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "chrome")


@pytest.fixture
def start():
    started = []
    yield lambda *arguments: started.append(Ui(*arguments)) or started[-1]
    for each in started:
        each.close()


@pytest.fixture
def ui(start, folder):
    return start(folder)


@pytest.fixture(scope="package")
def window():
    """Stays open with a blank tab, as a new window costs Chromium far more than a new tab."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra")
    if not (path := next(filter(None, map(shutil.which, _BROWSERS)), None)):
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        context = driver.chromium.launch(executable_path=path, args=["--disable-gpu"]).new_context()
        context.new_page()
        yield context


@pytest.fixture
def page(window):
    """Fails the test on a script error, an alert or a breach of the content security policy."""
    faults = []
    with window.new_page() as page:
        page.set_default_timeout(15_000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        # A later test's server may get the same port, and must not meet this one's session.
        if page.url.startswith("http"):
            page.evaluate("localStorage.clear()")
    assert not faults


@pytest.fixture
def board(replica, postgres, workspace_name, start, page):
    """The page and the tools on PostgreSQL. All other tests of the page have a folder."""
    gate, where = replica(), ["--store", postgres.url, "--workspace", workspace_name]
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto(start(*where).link)
    page.get_by_text("Nothing yet.").wait_for()
    return Board(page, gate, None)


@pytest.fixture
def desk(local, ui, page, folder):
    """The page and the tools on a folder, for what does not depend on the backend."""
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto(ui.link)
    page.get_by_text("Live").wait_for()
    return Board(page, local, folder)
