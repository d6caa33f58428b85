"""What a user does on the pages."""

from playwright.sync_api import expect


def press(within, name):
    within.get_by_role("button", name=name, exact=True).or_(within.get_by_role("link", name=name, exact=True)).click()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def wait_until_idle(page):
    """The page is drawn, and what was typed is validated."""
    page.wait_for_function("() => document.querySelector('h1') && !document.querySelector('[inert], [aria-busy]')")


def go(page, route):
    address = f"{page.url.partition('#')[0]}#/{route}"
    if page.url == address:
        page.reload()
    else:
        # The page's own listener came first, so it is at work by the time that this one is called.
        script = "(to) => new Promise((done) => { onhashchange = () => done(); location = to; })"
        page.evaluate(script, address)
    wait_until_idle(page)


def move(page, to, amount=1):
    page.get_by_label("How many to move").fill(str(amount))
    page.get_by_label("Project to move to").fill(to)
    press(page, "Move")


def fill(within, values):
    """By their labels. A select gets the option with that text."""
    for label, value in values.items():
        control = within.get_by_label(label, exact=True)
        if control.evaluate("(element) => element.matches('select')"):
            control.select_option(label=value)
        else:
            control.fill(value)


def add_key(page, noun, key, value):
    """To a map. The focus moves to the new key's field."""
    page.get_by_label(f"New {noun}", exact=True).fill(key)
    page.keyboard.press("Enter")
    field = page.locator(f"input:focus[data-key$='\"{key}\"]']")
    field.fill(value)


def save(page):
    go(page, "review")
    press(page, "Save")
    expect(page.locator("h1")).to_have_text("Saved")
