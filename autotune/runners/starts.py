"""Lets trials that differ only in their load share one start of the server."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autotune.core.run import Status
from autotune.core.trial import Outcome, Server, Trial
from autotune.core.values import Config, key_of
from autotune.measure.process.handle import Keeper, KeeperLost
from autotune.measure.server.mailbox import POLL_SECONDS, Mailbox


class SharedStarts:
    """Keeps a server up after its trial. Each configuration gets one turn on it.

    A configuration's runs must not share a start's luck, since the race takes them to be independent.
    """

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._mailbox = Mailbox(keeper.work)
        self._thread = ThreadPoolExecutor(1)
        # The keeper's run of the trial that started the server, while that lasts.
        self._held: Future[Outcome | None] | None = None
        self._identity: Any = None
        self._served: set[str] = set()
        self._is_trusted = True
        self.port: int | None = None

    def run(self, trial: Trial, config: Config) -> Outcome | None:
        """Runs the trial on the server that is up, or else on a new one. None if it was cancelled."""
        server = trial.program
        assert isinstance(server, Server)
        identity = (
            server.argv,
            trial.env,
            trial.files,
            trial.build,
            trial.cores,
            trial.gpu_ids,
            trial.neuron_ids,
        )
        is_new_to_it = key_of(config) not in self._served
        shared = None
        if (
            self._held
            and not self._held.done()
            and self._is_trusted
            and identity == self._identity
            and is_new_to_it
        ):
            self._served.add(key_of(config))
            self._mailbox.send(trial)
            shared = self._outcome()
            if shared is None or shared.status == Status.OK:
                return shared

        self.stop()
        self._mailbox.clear()
        self._identity = identity
        self._served = {key_of(config)}
        self.port = server.port
        program = replace(server, mailbox=str(self._mailbox.folder))
        self._held = self._thread.submit(self._keeper.run, replace(trial, program=program))
        outcome = self._outcome()
        if shared and shared.status == Status.WRONG_RESULT and outcome and outcome.status == Status.OK:
            # What one load leaves behind changes the result of the next.
            self._is_trusted = False
        return outcome

    def _outcome(self) -> Outcome | None:
        held = self._held
        assert held is not None
        while True:
            has_ended = bool(wait([held], POLL_SECONDS).done)
            outcome = self._mailbox.take_answer()
            if outcome:
                return outcome
            if has_ended:
                self._held = None
                self.port = None
                return held.result()

    def stop(self) -> None:
        """Stops the server, and returns once it is gone."""
        if self._held:
            with suppress(KeeperLost, OSError):
                self._mailbox.send(None)
                self._held.result()
        self._held = None
        self.port = None
