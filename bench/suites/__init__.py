"""One module for each section of the benchmark page.

A suite has `JOBS`, the names of its jobs; `measure(job, options)`, which returns one job's figures; and
`report(results, options)`, which makes a `Section` of those figures, given by job. A job that reads a real table is
named after it, with anything else behind a colon.
"""

import pkgutil

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))
