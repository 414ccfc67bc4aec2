"""What the standard suite leaves out."""

import asyncio
import signal

import pytest
from real_daemon import eventually

import sandboxd
from sandboxd import v1
from sandboxd.integrations.deepagents import SandboxdBackend, sandbox_backend


@pytest.fixture(params=["", "a"], ids=["blocking", "asyncio"])
def call(request):
    """Calls a method of a backend, or its asyncio form."""

    async def call(backend, name, *arguments, **options):
        result = getattr(backend, request.param + name)(*arguments, **options)
        return await result if request.param else result

    return call


@pytest.fixture
def backend(box):
    return SandboxdBackend(box)


@pytest.mark.parametrize(
    ("script", "output", "code"),
    [
        ("printf out", "out", 0),
        ("printf err >&2; exit 3", "err", 3),
        ("echo err >&2; printf out", "out\nerr\n", 0),
        (r"printf 'a\377\0'; cat", "a\ufffd\0", 0),
    ],
)
async def test_output_is_stdout_and_then_stderr(call, backend, script, output, code):
    response = await call(backend, "execute", script)
    assert (response.output, response.exit_code, response.truncated) == (output, code, False)


@pytest.mark.parametrize("extra", [0, 1])
async def test_output_is_bounded(call, backend, extra):
    response = await call(backend, "execute", f"yes | head -c {(4 << 20) + extra}")
    assert (len(response.output), response.truncated) == (4 << 20, bool(extra))


async def test_a_flood_is_cut_and_spares_stderr(call, backend):
    response = await call(backend, "execute", "yes | head -c 5000000; echo why >&2")
    assert response.truncated
    assert len(response.output) == 4 << 20
    assert response.output.endswith("y\nwhy\n")


async def test_a_page_that_grows_sixfold_as_json_is_read(backend, box):
    box.files.write("a.txt", "\1" * 500_000)
    assert backend.read("/workspace/a.txt").file_data["content"] == "\1" * 500_000


async def test_a_command_s_timeout_replaces_the_backend_s(call, box):
    backend = sandbox_backend(box, timeout=0.01)
    stopped = await call(backend, "execute", "sleep 3600")
    assert stopped.exit_code == 124
    assert "time" in stopped.output
    assert (await call(backend, "execute", "sleep 0.1", timeout=600)).exit_code == 0


def test_running_out_of_memory_is_named(client):
    with client.create(memory_bytes=32 << 20) as box:
        response = SandboxdBackend(box).execute("tail /dev/zero")
    assert response.exit_code == 137
    assert "memory" in response.output


def test_an_edit_may_be_longer_than_one_argument(backend, box):
    box.files.write("a.txt", "old")
    assert backend.edit("/workspace/a.txt", "old", "я" * 20_000).error is None
    assert box.files.read_text("a.txt") == "я" * 20_000


async def test_each_file_of_a_transfer_has_its_own_error(call, backend, box):
    box.run(shell="touch file locked; chmod 0 locked; mkfifo pipe").check()
    paths = ["relative", "/a\0b", "/workspace/file/beneath", "/workspace", "/workspace/locked"]
    expected = 3 * ["invalid_path"] + ["is_directory", "permission_denied"]

    files = [(path, b"new") for path in [*paths, "/workspace/.git/hook", "/workspace/a/b"]]
    *failed, denied, written = await call(backend, "upload_files", files)
    assert [each.error for each in failed] == expected
    assert "no-hooks" in denied.error
    assert written.error is None

    more = ["/missing", "/workspace/pipe", "/workspace/a/b"]
    *failed, pipe, read = await call(backend, "download_files", paths + more)
    assert [each.error for each in failed] == [*expected, "file_not_found"]
    assert "regular file" in pipe.error
    assert (read.content, read.error) == (b"new", None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"env": {"PATH": "/nowhere"}}, "code 127"),
        ({"policy": v1.ActionPolicy(exec_default=v1.RULE_EFFECT_DENY)}, "not run"),
    ],
)
async def test_a_failed_listing_is_not_an_empty_one(call, client, options, cause):
    with client.create(**options) as box:
        backend = SandboxdBackend(box)
        assert cause in (await call(backend, "ls", "/workspace")).error
        assert cause in (await call(backend, "glob", "*", "/workspace")).error


def test_a_cut_listing_is_not_a_whole_one(backend, box):
    folder = "/workspace" + ("/" + "é" * 125) * 12
    box.run(shell=f"mkdir -p {folder} && cd {folder} && touch $(seq 500)").check()
    assert "too many" in backend.ls(folder).error


async def test_either_style_works_with_an_asyncio_sandbox(call):
    async with sandboxd.AsyncClient() as client, client.create() as box:
        backend = SandboxdBackend(box)
        await call(backend, "upload_files", [("/workspace/a", b"text")])
        assert (await call(backend, "execute", "cat a")).output == "text"
        assert backend.id == box.id


async def test_cancelling_kills_the_command(backend, box):
    running = asyncio.create_task(backend.aexecute("touch started; sleep 3600", timeout=3600))
    await asyncio.to_thread(eventually, lambda: box.files.exists("started"))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await asyncio.to_thread(eventually, lambda: not list(box.commands(running_only=True)))
    assert [command.result.signal for command in box.commands()] == [signal.SIGKILL]


def test_wrong_arguments_are_refused(client, box):
    with pytest.raises(TypeError, match="not Client"):
        sandbox_backend(client)
    with pytest.raises(ValueError, match="timeout must be more than 0"):
        sandbox_backend(box, timeout=0)
