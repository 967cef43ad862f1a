"""A conversation: turns that share a history, a toolkit and a workspace."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from skillcue.agent.client import ModelClient
from skillcue.agent.reply import Event, PendingCall, Reply, last_use
from skillcue.errors import SkillcueError, UsageError
from skillcue.support.threads import iterate_sync, run_sync
from skillcue.toolkit import Toolkit, Trace

if TYPE_CHECKING:
    from skillcue.agent.history import Exchange

FORMAT = 1
Emit = Callable[[Event], None]


class Conversation:
    """Made by `Agent.conversation`. A turn that fails or is cancelled leaves it as it was before that turn."""

    def __init__(self, client: ModelClient, toolkit: Toolkit, state: dict[str, Any] | None) -> None:
        self._client = client
        self.toolkit = toolkit
        self.pending = [PendingCall(**call) for call in state["pending"]] if state else []
        self._exchanges: list[Exchange] = []
        self.trace: Trace | None = None
        """The latest turn's, however it ended: a cancelled turn's commands did run."""
        self._busy = False
        if state and state["turns"]:
            from skillcue.agent.history import read_exchanges

            self._exchanges = read_exchanges(state["turns"])

    def run(self, request: str) -> Reply:
        return run_sync(self.arun(request))

    async def arun(self, request: str) -> Reply:
        return await self._take_turn(request)

    def stream(self, request: str) -> Iterator[Event]:
        return iterate_sync(self.astream(request))

    async def astream(self, request: str) -> AsyncGenerator[Event, None]:
        """Text and steps as they happen, and then the reply. Closing the generator cancels the turn."""
        loop = asyncio.get_running_loop()
        events = asyncio.Queue[Event | None]()

        def emit(event: Event | None) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        task = asyncio.create_task(self._take_turn(request, emit))
        task.add_done_callback(lambda _: emit(None))
        try:
            while event := await events.get():
                yield event
            yield Event("reply", reply=await task)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def resume(self, results: Mapping[str, Any]) -> Reply:
        """Go on with the results of the last reply's `pending` calls, by their ids."""
        return run_sync(self.aresume(results))

    async def aresume(self, results: Mapping[str, Any]) -> Reply:
        if not self.pending or set(results) != {call.id for call in self.pending}:
            raise UsageError(f"Give one result for each pending call: {[call.id for call in self.pending]}")
        return await self._take_turn(None, results=results)

    def add_history(self, turns: Sequence[tuple[str, str]]) -> None:
        """Take requests and answers from elsewhere as this conversation's earlier turns."""
        from skillcue.agent.history import plain_exchange

        for request, answer in turns:
            self.toolkit.add_earlier_request(request)
            self._exchanges.append(plain_exchange(self.toolkit.turn_number, request, answer))

    def state(self) -> dict[str, Any]:
        """All that `Agent.conversation(state=…)` needs to resume, as JSON."""
        turns = []
        if self._exchanges:
            from skillcue.agent.history import write_exchanges

            turns = write_exchanges(self._exchanges)
        pending = [asdict(call) for call in self.pending]
        return {"format": FORMAT, "turns": turns, "pending": pending, "toolkit": self.toolkit.state()}

    def close(self) -> None:
        self.toolkit.close()

    async def _take_turn(
        self, request: str | None, emit: Emit | None = None, results: Mapping[str, Any] | None = None
    ) -> Reply:
        if request is not None and not request.strip():
            raise UsageError("The request is empty.")
        if self._busy:
            raise UsageError("This conversation is in the middle of a turn. Wait for it, or start another.")
        toolkit = self.toolkit
        self._busy = True
        try:
            if self._client.model is None:
                toolkit.start_turn(request, on_step=(lambda step: emit(Event("step", step=step))) if emit else None)
                response = None
                use = await asyncio.to_thread(_route_and_load, toolkit)
            else:
                from skillcue.agent.turn import take_turn

                turn = take_turn(self._client, toolkit, self._exchanges, request, self.pending, results or {}, emit)
                response, self._exchanges, self.pending = await turn
                use = last_use(toolkit.trace)
        except BaseException as error:
            self.trace = toolkit.abort_turn()
            if isinstance(error, SkillcueError):
                error.trace = self.trace
            raise
        finally:
            self._busy = False
        self.trace = trace = toolkit.end_turn()
        files = toolkit.sandbox.files_made() if toolkit.sandbox.used else []
        return Reply(*use, response, trace, tuple(files), tuple(self.pending))


def _route_and_load(toolkit: Toolkit) -> tuple[str | None, Any, Any]:
    """A turn as far as it goes with no model: the first pick, and what a model would be given for all of them."""
    route = toolkit.route()
    if not route.selected:
        return None, None, None
    text = toolkit.preview(route)
    first = toolkit.catalog.get(route.selected[0])
    is_lone_function = first.kind == "function" and len(route.selected) == 1
    return first.id, {}, first.parameters if is_lone_function else text
