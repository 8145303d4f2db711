"""The pinned versions, and the script that installs them."""

import re
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.shared import ROOT


def pins(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    found = [re.fullmatch(r"([\w.-]+)==([\w.]+)( ; .*)?", line) for line in lines]
    assert all(found), "each line is a name and a version, with no address"
    return {pin[1]: pin[2] for pin in found}


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for name, wanted in (("run", project["project"]["dependencies"]), ("dev", project["dependency-groups"]["dev"])):
        for requirement in map(Requirement, wanted):
            pinned = pins(name).get(canonicalize_name(requirement.name))
            assert pinned and requirement.specifier.contains(pinned), f"{requirement}: run `make lock`"


def test_the_gateway_runs_on_the_versions_that_are_tested():
    assert pins("run").items() <= pins("dev").items()


@pytest.mark.parametrize(
    ("installed", "in_apt", "asked"),
    [("7.0.15", "5:7.0.15", []), (None, "5:7.0.15", ["apt-get"]), ("6.0.16", "5:6.0.16", ["brew"])],
)
def test_redis_comes_from_the_first_source_that_has_version_seven(tmp_path, installed, in_apt, asked):
    """On a pretend machine, whose package managers only note that they were asked."""
    for name in ("deploy/setup.sh", "pyproject.toml", "requirements/run.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    programs = tmp_path / ".venv" / "bin"
    programs.mkdir(parents=True)
    for name in ("cat", "cksum", "dirname", "env", "sed"):
        (programs / name).symlink_to(shutil.which(name))
    install = 'case "$*" in *install*) echo "${0##*/}" >>asked; echo 7.2.0 >version;; esac'
    scripts = {
        "python": "true",
        "id": "echo 0",
        "apt-cache": f"echo '  Candidate: {in_apt}-1'",
        "apt-get": install,
        "brew": install,
        "redis-server": 'echo "Redis server v=$(cat version) sha=0"',
    }
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    (tmp_path / "version").write_text(installed or "")
    (tmp_path / "asked").touch()

    for _ in range(2):
        subprocess.run(["/bin/sh", tmp_path / "deploy/setup.sh", "run"], env={"PATH": str(programs)}, check=True)
    assert (tmp_path / "asked").read_text().split() == asked
