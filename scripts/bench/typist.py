"""Types in one server's document, and notes what each keystroke costs."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import project
from .client import Client

# How many lines a window shows on either side of the loop.
IN_VIEW = 30


@dataclass
class Cost:
    """In milliseconds, from the notification that brings the new text."""

    to_actions: float
    cpu_to_actions: float
    cpu_to_idle: float


class Typist:
    """Types after `marker`, and asks for the actions on the loop in the middle of the file."""

    def __init__(self, client: Client, source: Path, marker: str) -> None:
        text = source.read_text()
        self.client = client
        self.document = {"uri": source.as_uri()}
        self.loop = project.position(text, project.LOOP)
        self.cursor = project.position(text, marker, after=True)
        self.version = 0
        item = self.document | {"languageId": "c", "version": 0, "text": text}
        self.opening = self.send("textDocument/didOpen", {"textDocument": item})

    def type(self) -> Cost:
        """No text comes twice, so that no server can answer from an earlier version."""
        width = len(str(self.version)) if self.version else 0
        self.version += 1
        end = self.cursor | {"character": self.cursor["character"] + width}
        change = {"range": {"start": self.cursor, "end": end}, "text": str(self.version)}
        document = self.document | {"version": self.version}
        params = {"textDocument": document, "contentChanges": [change]}
        return self.send("textDocument/didChange", params)

    def send(self, method: str, params: Any) -> Cost:
        client, about = self.client, {"textDocument": self.document}
        place = {"range": {"start": self.loop, "end": self.loop}, "context": {"diagnostics": []}}
        # The lenses go first, where they are most in the way.
        requests = [("textDocument/codeLens", about)] * (client.name == "kernlift")
        requests.append(("textDocument/codeAction", about | place))

        cpu, start = client.cpu_seconds(), time.perf_counter()
        client.notify(method, params)
        answers = client.answers([client.request(*request) for request in requests])
        if client.name == "kernlift":
            check(self.lenses_in_view(answers[0].result), answers[-1].result)
        client.wait_until_idle()
        return Cost(
            1000 * (answers[-1].time - start),
            1000 * (answers[-1].cpu - cpu),
            1000 * (client.cpu_seconds() - cpu),
        )

    def lenses_in_view(self, listed: Any) -> list[Any]:
        """Resolves those that are placeholders and then asks again, as an editor would."""

        def in_view(lenses: Any) -> list[Any]:
            line = self.loop["line"]
            return [lens for lens in lenses or [] if abs(lens["range"]["start"]["line"] - line) <= IN_VIEW]

        client = self.client
        if waiting := [lens for lens in in_view(listed) if "command" not in lens]:
            client.answers([client.request("codeLens/resolve", lens) for lens in waiting])
            [again] = client.answers([client.request("textDocument/codeLens", {"textDocument": self.document})])
            listed = again.result
        return in_view(listed)


def check(lenses: Any, actions: Any) -> None:
    """A quick refusal must not pass for a quick answer."""
    offered = [own for own in actions if "kernel." in own["kind"] and "disabled" not in own]
    has_lenses = lenses and all("command" in lens for lens in lenses)
    if not has_lenses or not any(own["title"].startswith("Extract") for own in offered):
        raise RuntimeError(f"kernlift gave the lenses {lenses} and the actions {actions}")
