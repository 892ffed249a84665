"""Chromium, for the explorer's tests and its benchmark."""

import contextlib
import shutil

import numpy as np
import pandas as pd
import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def launched():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        flags = [
            "--disable-gpu",
            "--disable-quic",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture(scope="module")
def chromium():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    with launched() as one:
        yield one


@pytest.fixture
def show(chromium, tmp_path):
    """Opens an explorer or some HTML. Any error, dialog or request fails the test."""
    page, problems = chromium.new_page(), []
    page.set_default_timeout(20_000)
    page.on("pageerror", problems.append)
    page.on("dialog", lambda one: (problems.append(one), one.dismiss()))
    page.on("console", lambda one: one.type == "error" and problems.append(one.text))
    page.on("request", lambda one: one.url.endswith("/page.html") or problems.append(one.url))

    def opened(content):
        path = tmp_path / "page.html"
        if hasattr(content, "save"):
            content.save(path)
        else:
            path.write_text(content, "utf-8")
        page.goto("about:blank")
        page.goto(path.as_uri())
        assert not problems
        return page

    yield opened
    page.close()
    assert not problems


def number(text):
    text = {"under 0.1%": "0", "over 99.9%": "1"}.get(text, text.replace(",", ""))
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def lines(page, selector):
    """Each line's cells."""
    script = "all => all.map(line => [...line.children].map(cell => cell.textContent))"
    return page.eval_on_selector_all(f"{selector} tr:has(td)", script)


def reasons(page):
    """A row's, which must add up as they are written."""
    found = lines(page, ".reasons")
    sizes = np.array([number(line[-1]) for line in found])
    step = 10.0 ** -len(found[0][-1].partition(".")[2])
    assert sizes[:-1].sum() == pytest.approx(sizes[-1], abs=step * len(sizes) / 2)
    return pd.Series(sizes, [line[0].split(" = ")[0] for line in found]), 0.51 * step


def headline(page):
    return number(page.locator(".big").first.inner_text())
