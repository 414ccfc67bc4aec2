"""sandboxctl and the Python client read the same file alike."""

import json
import re

import pytest
from doc_snippets import snippets
from google.protobuf import json_format
from project import PROMPT, ctl, write
from sandboxd import AgentDescription, errors, v1

(MANUAL,) = snippets("docs/agents.md", "The description", "toml")
SKILL = "---\nname: changelog\ndescription: Keeps the changelog\n---\nAdd a line.\n"


@pytest.fixture
def file(tmp_path):
    write(tmp_path, {"skills/changelog/SKILL.md": SKILL})
    return tmp_path / "agent.toml"


@pytest.fixture
def plan(file, client):
    """Returns the files of an agent for a description, which both clients must agree on."""

    def files(text, agent="codex"):
        write(file.parent, {file.name: text})
        done = ctl(
            "agent", "run", "--agent", agent, "-f", file, "--dry-run", "--json", PROMPT
        )
        theirs = json_format.Parse(done.stdout, v1.PlanAgentRunResponse()).launch
        ours = client.agents.plan(
            agent, PROMPT, description=AgentDescription.load(file)
        ).launch
        found = [
            {each.path: each for each in launch.files} for launch in (theirs, ours)
        ]
        assert found[0] == found[1]
        return found[0]

    return files


@pytest.mark.parametrize("agent", ["codex", "opencode", "gemini", "claude"])
def test_the_manuals_description_serves_every_agent(agent, plan):
    files = plan(MANUAL.replace("version = 1", 'model = "openai/any"'), agent)
    everything = b"".join(each.content for each in files.values())
    for part in (
        b"smallest change",
        b"Add a line",
        b"notes_server",
        b"X-Project",
        b"close_ticket",
    ):
        assert part in everything


def test_a_file_as_windows_saves_it_means_the_same(plan):
    saved = "\ufeff" + MANUAL.replace("\n", "\r\n").replace('"deny"', '"Deny"')
    assert plan(saved) == plan(MANUAL)


def test_texts_and_skills_come_from_files(plan, file):
    script = file.parent / "skills/changelog/bin/add"
    write(
        file.parent, {"rules.md": "\ufeffBe kind.", "schema.json": '{"type": "object"}'}
    )
    write(script.parent.parent, {"bin/add": b"\0\xff", ".git/HEAD": ""})
    script.chmod(0o755)
    files = plan("""
        instructions_file = "rules.md"
        output_schema_file = "schema.json"
        skills = ["./skills/changelog/"]
        native.codex.extra_config = { limit = 3, ratio = 0.5, list = ["é\\"\\n"] }
    """)
    assert files["AGENTS.md"].content.strip() == b"Be kind."
    assert json.loads(files["~/output-schema.json"].content) == {"type": "object"}
    added = files[".codex/skills/changelog/bin/add"]
    assert (added.content, added.executable) == (b"\0\xff", True)
    assert not [path for path in files if ".git" in path]
    assert b"limit = 3\n" in files[".codex/config.toml"].content


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "reads version 1"),
        ("Model = 'a'", "unknown key .Model"),
        ("model = 3", "model: "),
        ("strict = 'false'", "strict: must be true or false"),
        ("skills = 'skills/changelog'", "skills.* must be a list"),
        ("skills = ['skills']", "not a folder with a SKILL.md"),
        ("skills = ['linked']", "is a link"),
        ("instructions = 'a'\ninstructions_file = 'b'", "cannot stand with"),
        ("permissions.shell = 'never'", "never.* allow, ask"),
        ("mcp_servers.a.command = 'prog --flag'", "command.* must be a list"),
        ("mcp_servers.a.uri = 'https://a.test'", "uri"),
        ("native.codex = 'a'", "native|codex"),
        ("name = 'a", "agent.toml"),
        ("name = 'é'".encode("latin-1"), "UTF-8"),
        ("name = 'a'".encode("utf-16"), "UTF-8"),
    ],
)
def test_mistakes_are_named(text, message, file):
    write(file.parent, {file.name: text, "linked/SKILL.md": SKILL})
    (file.parent / "linked/key").symlink_to(file)
    done = ctl(
        "agent", "run", "--agent", "codex", "-f", file, "--dry-run", PROMPT, code=125
    )
    assert re.search(message, done.stderr) and file.name in done.stderr, done.stderr
    with pytest.raises(errors.InvalidArgumentError, match=message):
        AgentDescription.load(file)
