import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from bot.cli import main


@pytest.fixture
def skills(tmp_path):
    (config := tmp_path / "cardloop.yaml").write_text("data_dir: data")
    return lambda verb, *rest: CliRunner().invoke(main, ["skills", verb, "--config", str(config), *map(str, rest)])


def test_the_bundled_skills_have_no_warnings(skills):
    result = skills("check")
    assert result.exit_code == 0 and "warning" not in result.output and "translate (inline" in result.output


def test_add_from_a_repository_runs_no_hook(skills, install, tmp_path):
    install("trips", root="repo/skills", files={"scripts/go.sh": "true"})
    install("food", root="repo/skills")
    for command in "init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm a":
        subprocess.run(["git", *command.split()], cwd=tmp_path / "repo", check=True)
    (hook := tmp_path / "post-checkout").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran")
    hook.chmod(0o755)
    subprocess.run(["git", "config", "--global", "core.hooksPath", tmp_path], check=True)
    result = skills("add", (tmp_path / "repo").as_uri(), "--only", "trips")
    assert result.exit_code == 0, result.output
    assert (tmp_path / "data/skills/trips/scripts/go.sh").exists() and not (tmp_path / "ran").exists()
    assert "trips (project)" in (listed := skills("list").output) and "food" not in listed
    assert "could not clone" in skills("add", (tmp_path / "none").as_uri()).output
    assert "neither a path" in skills("add", "--", "--upload-pack=true").output


def test_add_overwrites_only_when_told(skills, install, tmp_path):
    installed, source = install("trips") / "SKILL.md", install("trips", body="New", root="source")
    assert "--replace" in skills("add", source).output and "New" not in installed.read_text()
    assert skills("add", source, "--replace").exit_code == 0 and "New" in installed.read_text()


def test_a_bad_skill_is_refused_whole_and_the_rest_are_added(skills, install, tmp_path):
    (tmp_path / "private").write_text("private")
    (install("linked", root="source") / "key").symlink_to(tmp_path / "private")
    with (install("large", root="source") / "blob").open("wb") as blob:
        blob.truncate(21 << 20)
    install("broken", "run_as: x", root="source")
    install("fine", root="source")
    result = skills("add", tmp_path / "source")
    assert result.exit_code == 1
    assert all(why in result.output for why in ("leads outside", "20 MB", "run_as"))
    assert [path.name for path in (tmp_path / "data/skills").iterdir()] == ["fine"]
    assert skills("check", tmp_path / "source/broken").exit_code == 1


def test_a_collection_whose_names_clash_is_installed_beside_the_bundled_skills(skills, install, tmp_path):
    install("research", "name: >\n  Research\nrun_as: subagent", root="source", files={"notes.md": "Notes"})
    install("skill-creator", root="source")
    result = skills("add", tmp_path / "source")
    assert result.exit_code == 0 and "renamed from research, because the builtin skill" in result.output
    checked = skills("check")
    assert checked.exit_code == 0 and "warning" not in checked.output
    for line in (
        "\nresearch (",
        "research-added (subagent; tools: all): About research",
        "skill-creator-added (inline",
    ):
        assert line in checked.output
    assert (tmp_path / "data/skills/research-added/notes.md").exists()
    assert "--replace" in skills("add", tmp_path / "source").output
    assert skills("add", tmp_path / "source", "--only", "research", "--replace").exit_code == 0


def test_adding_listing_and_checking_say_why_a_skill_cannot_run(skills):
    for result in skills("add", Path(__file__).with_name("samples")), skills("list"), skills("check"):
        assert result.exit_code == 0
        assert all(word in result.output for word in ("cannot run here", "listctl", "LIST_TOKEN"))
