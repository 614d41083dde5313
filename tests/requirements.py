"""The declared requirements of the two distributions, and their installed closure."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def read_declared_requirements(directory, *extras):
    project = tomllib.loads((ROOT / directory / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + [line for extra in extras for line in project["optional-dependencies"][extra]]
    return [requirement for requirement in map(Requirement, lines) if requirement.name != "sobervoice"]


def find_installed_distributions(requirements):
    """Return the installed distributions for `requirements` and their dependencies, by name."""
    distributions, seen, pending = {}, set(), [(requirement, "") for requirement in requirements]
    while pending:
        requirement, extra = pending.pop()
        if (requirement, extra) not in seen and (
            not requirement.marker or requirement.marker.evaluate({"extra": extra})
        ):
            seen.add((requirement, extra))
            distributions[canonicalize_name(requirement.name)] = distribution = metadata.distribution(requirement.name)
            pending += [
                (Requirement(line), extra_name)
                for line in distribution.requires or ()
                for extra_name in ("", *requirement.extras)
            ]
    return distributions
