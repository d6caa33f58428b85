import pytest
from playwright.sync_api import expect

from tests.console.harness import chromium, copied, running_console

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    return copied("policy.yaml", tmp_path_factory.mktemp("console"))


@pytest.fixture
def policy(policy_path):
    """The file that the module's console serves, put back after each test."""
    original = policy_path.read_bytes()
    yield policy_path
    policy_path.unlink(missing_ok=True)
    policy_path.write_bytes(original)


@pytest.fixture(scope="module")
def console(policy_path):
    """With no cluster."""
    with running_console(policy_path, policy_path.with_name("no-kubeconfig")) as started:
        yield started


# Not for the session: while Playwright is open, no other test can run an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser, console):
    """Signed in. A script error, a breach of the content policy or a request to anywhere else fails the test."""
    faults, origin = [], console.address.partition("#")[0]
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(console.address)
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page
    assert faults == []
