import asyncio

import pytest
from doc_snippets import ROOT
from inspect_evals import provider
from pydantic import BaseModel, ValidationError

from sandboxd import errors, v1
from sandboxd.integrations.inspect_ai import SandboxdConfig
from sandboxd.integrations.inspect_ai._config import settings_by_name


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "sandboxd.yaml").write_bytes(text.encode(encoding))
        return settings_by_name(str(tmp_path / "sandboxd.yaml"))

    return read


def granted(**settings):
    async def make_one():
        async with provider(SandboxdConfig(**settings)) as make:
            environment = await make()
            return environment.box.info, (await environment.exec(["env"])).stdout.split()

    return asyncio.run(make_one())


def test_settings_reach_the_sandbox():
    limits = {"cpus": 0.5, "memory": "1.5G", "disk": "64MiB", "max_processes": 99}
    limits["idle_timeout"] = "1h30m"
    info, variables = granted(**limits, user="root", cwd="app", env={"A": "b"}, network="open")
    assert info.resources == v1.Resources(
        cpus=0.5, memory_bytes=3 << 29, disk_bytes=64 << 20, max_processes=99
    )
    assert info.lease.idle_timeout.seconds == 5400
    assert info.network.mode == v1.NETWORK_MODE_OPEN
    assert info.working_directory == "/workspace/app"
    assert {"A=b", "USER=root"} <= set(variables)


def test_there_is_no_network_by_default():
    assert granted()[0].network.mode == v1.NETWORK_MODE_NONE


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"minimum_tier": "microvm"}, errors.TierTooLowError),
        ({"backend": "none-such"}, errors.BackendNotFoundError),
        ({"snapshot": "none-such"}, errors.SnapshotNotFoundError),
        ({"template": "none-such"}, errors.TemplateNotFoundError),
        ({"secrets": ["none-such"], "network": "allowlist"}, errors.SecretNotFoundError),
        ({"network": "none", "allow": ["pypi"]}, errors.InvalidArgumentError),
    ],
)
def test_what_the_daemon_cannot_grant_is_refused(settings, error):
    with pytest.raises(error):
        granted(**settings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_stay_as_they_are_written(read, encoding):
    text = "user: 1000:10\r\ncpus: 2\r\nenv: {A: 3.10, B: no, C: 007, D: é}\r\n"
    settings = read(text, encoding)["default"]
    assert (settings.user, settings.cpus) == ("1000:10", 2)
    assert settings.env == {"A": "3.10", "B": "no", "C": "007", "D": "é"}


def test_the_default_is_the_one_so_named_or_else_the_first(read):
    assert list(read("sandboxes:\n  b:\n  default:\n  a:\n")) == ["default", "b", "a"]
    assert list(read("sandboxes:\n  b:\n  a:\n")) == ["b", "a"]
    assert list(read("# Nothing yet.\n")) == ["default"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("memroy: 1G", "memroy: unknown key"),
        ("sandboxes: {a: {sandboxes: {}}}", "sandboxes.a.sandboxes: unknown key"),
        ("services: {default: {image: debian}}", "services: unknown key"),
        ("network: none\nnetwork: open", "'network' is repeated"),
        ("network: off", "network: Input should be 'none'"),
        ("memory: 1,5G", "is no size"),
        ("idle_timeout: 1h30", "is no duration"),
        pytest.param("env: " + "[" * 2000, "nests too deep", id="deep"),
        pytest.param("#" * ((4 << 20) + 1), "larger than 4 MiB", id="large"),
        ("memory: 0", "memory: "),
        ("image:", "image: "),
        ("allow: pypi", "allow: "),
        ("sandboxes: {}", "sandboxes: "),
        ("- image: debian", "the whole file"),
        ("image: [", "line 1"),
        ("image:\xa0debian\ncpus: 1", "line 1 has a no-break space"),
        ("env:\n\xa0\xa0A: b", "line 2 has a no-break space"),
    ],
)
def test_a_fault_in_a_file_is_named(read, text, fault):
    with pytest.raises(ValueError, match=r"sandboxd\.yaml") as raised:
        read(text)
    assert fault in str(raised.value)


def test_a_wrong_object_is_refused():
    class Other(BaseModel):
        image: str = "debian"

    with pytest.raises(ValidationError, match="memroy"):
        SandboxdConfig(memroy="1G")
    with pytest.raises(TypeError, match="not Other"):
        settings_by_name(Other())


def test_the_manual_names_every_key():
    page = (ROOT / "docs/inspect.md").read_text()
    assert [key for key in SandboxdConfig.model_fields if f"`{key}`" not in page] == []
