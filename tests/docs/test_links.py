"""Every link between the pages leads somewhere, and so does every mention of a page in the code."""

import re
import subprocess

import pytest

from tests.checkout import ROOT

PAGES = sorted([*ROOT.glob("*.md"), ROOT / "helm/README.md", *ROOT.glob("docs/**/*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_every_page_that_the_code_names_exists():
    search = ["git", "grep", "-ohE", r"docs/[a-z/-]+\.md(#[a-z-]+)?", "--", ":!*.md"]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    rules = (ROOT / "helm/templates/rules.yaml").read_text()
    sections = re.findall(r'(?:\$runbook "#|"(?:warning|critical)" ")([a-z-]+)"', rules)
    assert named
    assert sections
    named |= {f"docs/reference/runbook.md#{section}" for section in sections}
    assert sorted(link for link in named if not resolves(link, ROOT / "README.md")) == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [str(page.relative_to(ROOT)) for page in ROOT.glob("docs/*/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []
