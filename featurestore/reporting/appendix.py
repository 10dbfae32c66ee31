"""What it takes to repeat a run: its data and features by their hashes, the software, and the command."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from featurestore.errors import FstoreError
from featurestore.evaluation.results import Findings
from featurestore.expressions import parse_chains, parse_terms
from featurestore.reporting.document import Command, Item
from featurestore.reporting.prose import learner_term
from featurestore.reporting.subject import Subject
from featurestore.requests import as_options
from featurestore.tables import Table


def provenance(subject: Subject) -> Iterator[Item]:
    findings, request = subject.run.findings, subject.run.findings.request
    rows = [("run", findings.run), ("made", findings.created), ("dataset", str(request.dataset))]
    rows += [("test dataset", str(request.test_dataset))] * bool(request.test_dataset)
    rows += [(f"features {name}", full) for name, full in findings.groups.items()]
    with suppress(FstoreError):  # features may have been removed since the run
        specs = {name: source.spec for name, source in subject.sources.items()}
        rows += [
            (f"weights of {name}", each.weights) for name, each in specs.items() if each.weights and not each.model
        ]
    yield Table("Versions and hashes", ("what", "version"), [*rows, *findings.versions.items()])
    if all(map(learner_term, request.clf)):
        yield "This command repeats the run, in the same store:"
    else:
        yield "This run took a Python object, which no command can build. Give it to fs.evaluate with these options:"
    yield Command(command(findings))


def command(findings: Findings) -> str:
    """The command line, with the dataset's version and every feature set pinned."""
    request = findings.request
    sums = parse_chains(request.features, "+")
    terms = dict.fromkeys(term for chain in sums for term in chain)
    pinned = dict(zip(terms, parse_terms(findings.groups.values()), strict=True))
    again = replace(
        request,
        features=["+".join(str(pinned[term]) for term in chain) for chain in sums],
        cv=None if request.test_dataset else request.cv,
        repeats=None if request.repeats == 1 else request.repeats,
    )
    return shlex.join(["fstore", "evaluate", *as_options(again)])
