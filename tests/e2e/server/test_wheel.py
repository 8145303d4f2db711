import subprocess
import sys
import zipfile

import pytest

from tests.support.replicas import run_cli
from tests.support.shared import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the wheel unpacked into it, which is all that installing a pure one does."""
    built, folder = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", built]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = built.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(installed):
    packed = {path for path in files_in(installed) if not path.parts[0].endswith(".dist-info")}
    assert packed == files_in(ROOT / "src")
    assert {".lua", ".html"} <= {path.suffix for path in packed}


async def test_it_serves_from_outside_the_checkout(installed, start_fleet, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed))
    fleet = await start_fleet(processes=True)
    where = await run_cli("-c", "import fairlane; print(fairlane.__file__)", cwd=fleet.folder, command=[sys.executable])
    assert where.stdout.startswith(str(installed))
    assert (await fleet.chat()).status_code == 200
