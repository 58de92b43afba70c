"""An LSP client that notes when each answer arrives, and what the server has used."""

import ctypes
import json
import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ERROR = 1

# What VS Code announces of the features that are measured.
CAPABILITIES = {
    "workspace": {
        "workspaceEdit": {"resourceOperations": ["create", "delete"]},
        "codeLens": {"refreshSupport": True},
    },
    "textDocument": {
        "codeLens": {},
        "codeAction": {
            "codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix", "refactor"]}},
            "disabledSupport": True,
            "dataSupport": True,
            "resolveSupport": {"properties": ["edit"]},
        },
    },
}


@dataclass
class Answer:
    result: Any
    time: float
    cpu: float


class Client:
    def __init__(self, command: list[str], root: Path) -> None:
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.server.stdin and self.server.stdout
        self.input, self.output = self.server.stdin, self.server.stdout
        self.last_id = 0
        self.clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(self.server.pid, ctypes.byref(self.clock)):
            raise OSError(error, os.strerror(error))
        params = {"processId": None, "rootUri": root.as_uri(), "capabilities": CAPABILITIES}
        [greeting] = self.answers([self.request("initialize", params)])
        self.name: str = greeting.result["serverInfo"]["name"]
        self.notify("initialized", {})

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.server.kill()
        self.server.wait()

    def send(self, message: dict[str, Any]) -> None:
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        self.input.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.input.flush()

    def notify(self, method: str, params: Any) -> None:
        self.send({"method": method, "params": params})

    def request(self, method: str, params: Any) -> int:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        return self.last_id

    def answers(self, requests: list[int]) -> list[Answer]:
        found: dict[int, Answer] = {}
        while not all(request in found for request in requests):
            header = b""
            while line := self.output.readline().strip():
                header += line
            length = re.search(rb"Content-Length: (\d+)", header)
            if length is None:
                raise RuntimeError("the server has ended")
            body = self.output.read(int(length[1]))
            arrival, cpu, message = time.perf_counter(), self.cpu_seconds(), json.loads(body)
            for fault in (message.get("params") or {}).get("diagnostics", []):
                if fault["severity"] == ERROR:
                    raise RuntimeError(f"the file does not compile: {fault['message']}")
            if "error" in message:
                raise RuntimeError(f"the server failed: {message['error']}")
            if message.get("method") == "workspace/codeLens/refresh":
                self.send({"id": message["id"], "result": None})
            if "result" in message:
                found[message["id"]] = Answer(message["result"], arrival, cpu)
        return [found[request] for request in requests]

    def cpu_seconds(self) -> float:
        """Of all the server's threads, ended or not."""
        return time.clock_gettime(self.clock.value)

    def is_runnable(self) -> bool:
        """Whether a thread has work, even if it is getting no processor."""
        for thread in Path(f"/proc/{self.server.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                if (thread / "stat").read_text().rpartition(") ")[2].startswith("R"):
                    return True
        return False

    def wait_until_idle(self) -> None:
        """So that what a server does after its answers counts for this keystroke."""
        before = -1.0
        while (now := self.cpu_seconds()) - before > 0.0005 or self.is_runnable():
            before = now
            time.sleep(0.04)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
