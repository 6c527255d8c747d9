"""The text of a report."""

import bayesev as bev


def page_of(tree, folder, **options):
    return bev.report(tree, folder / "page.html", **options).read_text(encoding="utf-8")
