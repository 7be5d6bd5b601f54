"""The text of an expertise report, without the seconds that its figures take."""

import html
import re
from unittest.mock import patch

from gazezoo._report import expertise_report
from gazezoo._report.figures import Drawer, Drawing


def report_text(study):
    """The words of the page's header, and those of the rest."""
    with patch.object(Drawer, "__call__", lambda _, plot, *__, **___: Drawing("", plot.__name__, [], 0)):
        parts = expertise_report(study).partition("<header>")[2].split("</header>")
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", part)).split()) for part in parts]
