"""What a new user does first: install Tilery somewhere else, and run the README's example."""

import re
import shutil
import site
import sys
import venv
from pathlib import Path

import pytest

from tests.support.scripts import run_command

ROOT = Path(__file__).parents[1]


@pytest.fixture
def project(tmp_path):
    """A copy of what goes into a package, since building leaves files behind."""
    copy = tmp_path / "project"
    shutil.copytree(
        ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("*.egg-info", "*.pyc")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(project):
    run_command(sys.executable, "-m", "build", "--wheel", cwd=project)
    return str(next(project.glob("dist/*.whl")))


def git_url(project):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run_command("git", *command, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_readme_example_runs_once_installed(source, project, tmp_path):
    home = tmp_path / "environment"
    venv.create(home)
    # It borrows this environment's packages, but not their .pth files, which name the checkout.
    packages = next(home.glob("lib/python*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = home / "bin" / "python"
    options = ["--no-deps", "--ignore-installed"]
    run_command(python, "-m", "pip", "install", *options, source(project), cwd=tmp_path)
    shutil.rmtree(project)

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "example.py").write_text(example[1] + "\nprint(tilery.__file__)\n", "utf-8")
    output = run_command(python, "example.py", cwd=tmp_path, TILERY_CACHE_DIR=tmp_path / "cache")
    assert Path(output.stdout.splitlines()[-1]).is_relative_to(packages)
    assert (packages / "tilery" / "py.typed").exists()
    assert "kernels" in run_command(home / "bin" / "tilery", "cache", "info", cwd=tmp_path).stdout


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(path, tmp_path):
    """Each one compares its result with the interpreter's."""
    done = run_command(sys.executable, path, cwd=tmp_path)
    assert done.stdout.strip() and "FallbackWarning" not in done.stderr
