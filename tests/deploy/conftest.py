import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.tools import require

ROOT = Path(__file__).parents[2]
FROM_CONDA = ("docker-compose", "kustomize")  # a machine with apt need not have conda, even in CI


@pytest.fixture(scope="session")
def deploy():
    return ROOT / "deploy"


@pytest.fixture(scope="session")
def run_tool(tmp_path_factory):
    """Runs a checker that only reads files, and gives what it printed. `deploy/tools.sh` installs the missing ones."""
    home = tmp_path_factory.mktemp("home")

    def run(name, *arguments, env=None, succeeds=True):
        program = shutil.which(name, path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
        if not program and name in FROM_CONDA:
            pytest.skip(f"needs {name}, from deploy/tools.sh")
        require(program, name)
        variables = {"PATH": os.environ["PATH"], "HOME": str(home), **(env or {})}
        done = subprocess.run([program, *map(str, arguments)], env=variables, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout if succeeds else done.stderr

    return run
