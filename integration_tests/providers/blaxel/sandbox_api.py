"""The server in each of Blaxel's sandboxes, after its source: processes and files."""

import asyncio
import contextlib
import hashlib
import json
import posixpath
import secrets
import signal
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.utils import formatdate
from typing import Any

from aiohttp import BodyPartReader, web
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal
from integration_tests.providers.shared.process import Pipe, Process
from integration_tests.providers.shared.stand_in import Sandbox

HOME = "/blaxel"
INLINE_BYTES = 64 << 10
# The server follows a process's log at this pace.
TAIL_BYTES, TAIL_SECONDS = 4096, 0.05


@dataclass
class Job:
    order: dict[str, Any]
    process: Process
    started: str = field(default_factory=lambda: formatdate(usegmt=True))
    output: dict[str, bytearray] = field(
        default_factory=lambda: {"stdout": bytearray(), "stderr": bytearray()}
    )
    done: asyncio.Event = field(default_factory=asyncio.Event)

    async def follow(self) -> None:
        async def keep(pipe: Pipe, log: bytearray) -> None:
            async for data in pipe.chunks():
                log += data

        keepers = asyncio.gather(
            keep(self.process.stdout, self.output["stdout"]),
            keep(self.process.stderr, self.output["stderr"]),
        )
        limit = self.order.get("timeout", 600) if self.order.get("keepAlive") else 0
        try:
            await asyncio.wait_for(self.process.wait(), limit or None)
        except TimeoutError:
            await self.process.signal(signal.SIGKILL, group=True)
        await asyncio.wait([keepers], timeout=1)
        self.done.set()

    def show(self) -> dict[str, Any]:
        code = self.process.code if self.done.is_set() else None
        out, err = (log[-INLINE_BYTES:].decode(errors="replace") for log in self.output.values())
        return {
            "pid": str(self.process.pid),
            "name": self.order["name"],
            "command": self.order["command"],
            "workingDir": self.order.get("workingDir", ""),
            "status": {None: "running", 0: "completed"}.get(code, "failed"),
            "exitCode": max(code or 0, -1),
            "startedAt": self.started,
            "completedAt": "" if code is None else formatdate(usegmt=True),
            "stdout": out,
            "stderr": err,
            "logs": out + err,
        }


@contextlib.contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Refusal(404, "file or directory not found") from error
    except OSError as error:
        raise Refusal(422, str(error)) from error


def _path_of(request: web.Request) -> str:
    path = request.match_info["path"]
    return posixpath.join("/" if "%2F" in request.raw_path else HOME, path)


async def _form_file(request: web.Request) -> bytes:
    async for part in await request.multipart():
        if isinstance(part, BodyPartReader) and part.name == "file" and part.filename:
            return bytes(await part.read())
    raise Refusal(400, "missing 'file' field in multipart form")


class SandboxApi:
    def __init__(self, stand_in: HttpStandIn, find: Callable[[web.Request], Sandbox]) -> None:
        self._stand_in = stand_in
        self._find = find

    def routes(self, base: str) -> list[web.RouteDef]:
        uploads = f"{base}/filesystem-multipart"
        return [
            web.post(f"{base}/process", self._start),
            web.get(f"{base}/process/{{process}}", self._get_process),
            web.delete(f"{base}/process/{{process}}/kill", self._kill),
            web.get(f"{base}/filesystem/{{path:.*}}", self._read),
            web.put(f"{base}/filesystem/{{path:.*}}", self._write),
            web.post(f"{uploads}/initiate/{{path:.*}}", self._initiate),
            web.put(f"{uploads}/{{upload}}/part", self._put_part),
            web.post(f"{uploads}/{{upload}}/complete", self._complete),
        ]

    def jobs(self, sandbox: Sandbox) -> dict[str, Job]:
        jobs: dict[str, Job] = sandbox.info.setdefault("jobs", {})
        return jobs

    def keeps_awake(self, sandbox: Sandbox) -> bool:
        jobs = self.jobs(sandbox).values()
        return any(job.order.get("keepAlive") and job.process.code is None for job in jobs)

    async def _start(self, request: web.Request) -> web.StreamResponse:
        order, sandbox = await request.json(), self._find(request)
        name = order["name"] = order.get("name") or secrets.token_hex(4)
        if (former := self.jobs(sandbox).get(name)) and not former.done.is_set():
            raise Refusal(400, f"process with name '{name}' already exists and is running")
        with _file_errors():
            process = await sandbox.box.spawn(
                ["sh", "-c", order["command"]], cwd=order.get("workingDir"), env=order.get("env")
            )
        process.stdin.close()
        job = self.jobs(sandbox)[name] = Job(order, process)
        self._stand_in.background(job.follow())
        if "text/event-stream" in request.headers.get("Accept", ""):
            return await self._stream(request, job)
        if order.get("waitForCompletion"):
            await job.done.wait()
        return web.json_response(job.show())

    async def _stream(self, request: web.Request, job: Job) -> web.StreamResponse:
        response = await self._stand_in.stream(request, "application/x-ndjson")

        async def send(kind: str, data: str) -> None:
            await response.write(json.dumps({"type": kind, "data": data}).encode() + b"\n")

        sent = dict.fromkeys(job.output, 0)
        while not job.done.is_set() or any(len(job.output[kind]) > sent[kind] for kind in sent):
            for kind, log in job.output.items():
                if piece := log[sent[kind] : sent[kind] + TAIL_BYTES]:
                    sent[kind] += len(piece)
                    await send(kind, piece.decode(errors="replace"))
            await asyncio.sleep(0 if job.done.is_set() else TAIL_SECONDS)
        await send("result", json.dumps(job.show()))
        return response

    def _job(self, request: web.Request) -> Job:
        wanted = request.match_info["process"]
        for name, job in self.jobs(self._find(request)).items():
            if wanted in (name, str(job.process.pid)):
                return job
        raise Refusal(404, "process not found")

    async def _get_process(self, request: web.Request) -> web.Response:
        return web.json_response(self._job(request).show())

    async def _kill(self, request: web.Request) -> web.Response:
        job = self._job(request)
        if job.done.is_set():
            raise Refusal(404, "the process is not running")
        self._stand_in.background(job.process.signal(signal.SIGKILL, group=True))
        return web.json_response({"message": "Process killed successfully"})

    async def _read(self, request: web.Request) -> web.Response:
        box, path = self._find(request).box, _path_of(request)
        with _file_errors():
            if stat.S_ISDIR((await box.call("stat", path)).st_mode):
                raise Refusal(422, "this stand-in lists no folder")
            data = await box.read(path)
        accepts_bytes = "application/octet-stream" in request.headers.get("Accept", "")
        if accepts_bytes or request.query.get("download") == "true":
            return web.Response(body=data)
        return web.json_response({"path": path, "content": data.decode(errors="replace")})

    async def _save(self, request: web.Request, path: str, data: bytes) -> web.Response:
        with _file_errors():
            await self._find(request).box.write(path, data)
        return web.json_response({"message": "File written successfully", "path": path})

    async def _write(self, request: web.Request) -> web.Response:
        if request.content_type == "multipart/form-data":
            return await self._save(request, _path_of(request), await _form_file(request))
        content = (await request.json()).get("content", "")
        return await self._save(request, _path_of(request), content.encode())

    def _upload(self, request: web.Request) -> tuple[str, dict[int, bytes]]:
        key = f"upload {request.match_info['upload']}"
        upload: tuple[str, dict[int, bytes]] | None = self._find(request).info.get(key)
        if upload:
            return upload
        raise Refusal(404, "upload not found")

    async def _initiate(self, request: web.Request) -> web.Response:
        upload, path = secrets.token_hex(16), _path_of(request)
        self._find(request).info[f"upload {upload}"] = path, {}
        return web.json_response({"uploadId": upload, "path": path})

    async def _put_part(self, request: web.Request) -> web.Response:
        number, data = int(request.query["partNumber"]), await _form_file(request)
        self._upload(request)[1][number] = data
        etag = hashlib.md5(data).hexdigest()
        return web.json_response({"partNumber": number, "etag": etag, "size": len(data)})

    async def _complete(self, request: web.Request) -> web.Response:
        path, parts = self._upload(request)
        named = {each["partNumber"]: each["etag"] for each in (await request.json())["parts"]}
        if named != {number: hashlib.md5(data).hexdigest() for number, data in parts.items()}:
            raise Refusal(500, "the parts do not match")
        del self._find(request).info[f"upload {request.match_info['upload']}"]
        return await self._save(request, path, b"".join(parts[each] for each in sorted(parts)))
