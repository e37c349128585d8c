"""A model's results on a data set, as one self-contained HTML page.

The modules compute numbers and coordinates; the Jinja templates in `templates/` hold all the markup.
"""

from kinetab.report.page import write_report

__all__ = ["write_report"]
