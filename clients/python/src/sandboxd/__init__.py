"""The client of sandboxd, which runs AI agents' commands in sandboxes. See docs/python.md."""

from sandboxd import errors, v1
from sandboxd._agent_description import AgentDescription
from sandboxd._agent_result import AgentResult
from sandboxd._agent_task import CustomAgent
from sandboxd._async.agent_run import AsyncAgentRun
from sandboxd._async.client import AsyncClient
from sandboxd._async.code import AsyncCode
from sandboxd._async.files import AsyncFiles
from sandboxd._async.ports import AsyncPortConnection, AsyncPorts
from sandboxd._async.process import AsyncProcess
from sandboxd._async.sandbox import AsyncSandbox
from sandboxd._async.watch import AsyncWatch
from sandboxd._base_errors import SandboxdError
from sandboxd._manifest import Manifest
from sandboxd._sync.agent_run import AgentRun
from sandboxd._sync.client import Client
from sandboxd._sync.code import Code
from sandboxd._sync.files import Files
from sandboxd._sync.ports import PortConnection, Ports
from sandboxd._sync.process import Process
from sandboxd._sync.sandbox import Sandbox
from sandboxd._sync.watch import Watch
from sandboxd._units import parse_duration, parse_size
from sandboxd._values import (
    CellResult,
    ExitStatus,
    FileChange,
    FileInfo,
    NewPreview,
    NewToken,
    Output,
    RunResult,
)

__all__ = [
    "AgentDescription",
    "AgentResult",
    "AgentRun",
    "AsyncAgentRun",
    "AsyncClient",
    "AsyncCode",
    "AsyncFiles",
    "AsyncPortConnection",
    "AsyncPorts",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncWatch",
    "CellResult",
    "Client",
    "Code",
    "CustomAgent",
    "ExitStatus",
    "FileChange",
    "FileInfo",
    "Files",
    "Manifest",
    "NewPreview",
    "NewToken",
    "Output",
    "PortConnection",
    "Ports",
    "Process",
    "RunResult",
    "Sandbox",
    "SandboxdError",
    "Watch",
    "errors",
    "parse_duration",
    "parse_size",
    "v1",
]
