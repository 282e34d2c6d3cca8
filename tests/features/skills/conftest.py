import pytest


@pytest.fixture
def install(tmp_path):
    """Writes a skill whose body is `Body of NAME.`, and returns its folder."""

    def install(name, header="", body=None, root="data/skills", files=()):
        (folder := tmp_path / root / name).mkdir(parents=True, exist_ok=True)
        text = f"---\ndescription: About {name}\n{header}\n---\n{body or f'Body of {name}.'}\n"
        for path, content in {"SKILL.md": text, **dict(files)}.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(content)
        return folder

    return install
