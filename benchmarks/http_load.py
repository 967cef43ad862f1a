"""A load generator that costs far less than the servers that it measures, and the scripted model behind them.

Run as a script, it is the model: it prints its URL, and answers each request after 200 ms.
"""

import asyncio
import contextlib
import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

MODEL_SECONDS = 0.2
USE_A_TOOL = "Use a skill."


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process
    start_seconds: float

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    @property
    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@contextlib.contextmanager
def started(*command, **options):
    """A process that prints its URL on its first line."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            url = re.search(r'http://[^"\s]+', process.stdout.readline())[0]
            yield Server(url, psutil.Process(process.pid), time.perf_counter() - began)
        finally:
            process.terminate()


class Connection:
    async def open(self, url: str) -> "Connection":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        return self

    async def send(self, method: str, path: str, body: object = None) -> bytes:
        """The answer's body. Any status but success is an error."""
        data = b"" if body is None else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self._writer.write(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data)
        headers = await self._reader.readuntil(b"\r\n\r\n")
        if b"chunked" in headers:
            answer = await self._reader.readuntil(b"0\r\n\r\n")
        else:
            length = re.search(rb"content-length: (\d+)", headers)
            answer = await self._reader.readexactly(int(length[1])) if length else b""
        if not headers.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{method} {path}: {headers[:12]} {answer[:500]}")
        return answer

    def close(self) -> None:
        self._writer.close()


async def converse(url: str, conversations: list[list[str]]) -> tuple[float, list[float]]:
    """Hold the conversations at once, and return the seconds in all and those of each turn.

    The model answers with the number of requests that it was shown, so a lost turn is an error.
    """
    seconds = []

    async def one(requests: list[str]) -> None:
        with contextlib.closing(await Connection().open(url)) as connection:
            body = {}
            for number, request in enumerate(requests, 1):
                began = time.perf_counter()
                reply = json.loads(await connection.send("POST", "/chat", body | {"message": request}))
                seconds.append(time.perf_counter() - began)
                if reply["response"] != str(number):
                    raise RuntimeError(f"Turn {number} reached the model as turn {reply['response']}.")
                body = {"conversation_id": reply["conversation_id"]}

    began = time.perf_counter()
    await asyncio.gather(*map(one, conversations))
    return time.perf_counter() - began, seconds


def _be_the_model(skill: str) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from scripted import Call, ScriptedModel

    def script(request):
        if USE_A_TOOL in request.user and not request.results:
            offered = re.search(r"may fit this request:\n- ([^\s:]+)", request.user)
            return Call("load_skill", name=offered[1] if offered else skill)
        return str(sum(message["role"] == "user" for message in request.messages))

    model = ScriptedModel(script, delay=MODEL_SECONDS, keep=False)
    print(model.url, flush=True)
    model.serve_forever()


if __name__ == "__main__":
    _be_the_model(sys.argv[1])
