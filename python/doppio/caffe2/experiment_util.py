"""A training run's log, as a file of comma-separated values."""

import logging
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_logger = logging.getLogger("experiment_logger")


class ExternalLogger(ABC):
    """A further destination for the log."""

    @abstractmethod
    def set_runtime_args(self, runtime_args: dict[str, Any]) -> None: ...

    @abstractmethod
    def log(self, log_dict: dict[str, Any]) -> None: ...


class ModelTrainerLog:
    """Writes `<expname>_<date>_<time>.log`: the arguments, a header, and a row for each call of `log`."""

    def __init__(
        self, expname: str, runtime_args: Any, external_loggers: Sequence[ExternalLogger] | None = None
    ) -> None:
        self.experiment_id = f"{expname}_{time.strftime('%Y%m%d_%H%M%S')}"
        self.filename = f"{self.experiment_id}.log"
        self.external_loggers = list(external_loggers or ())
        self.headers: list[str] | None = None
        self._start = self._last_time = time.perf_counter()
        self._last_count = 0
        self.logstr(f"# {runtime_args}")
        for destination in self.external_loggers:
            arguments = runtime_args if isinstance(runtime_args, dict) else vars(runtime_args)
            destination.set_runtime_args(
                arguments | {"experiment_id": self.experiment_id, "hostname": socket.gethostname()}
            )

    def logstr(self, text: str) -> None:
        with Path(self.filename).open("a") as file:
            print(text, file=file)
        _logger.info(text)

    def log(self, input_count: int, batch_count: int, additional_values: Mapping[str, Any]) -> None:
        """The counts are totals since the start."""
        now = time.perf_counter()
        seconds, inputs = now - self._last_time, input_count - self._last_count
        self._last_time, self._last_count = now, input_count
        row = {
            "time_spent": seconds,
            "cumulative_time_spent": now - self._start,
            "input_count": inputs,
            "cumulative_input_count": input_count,
            "cumulative_batch_count": batch_count,
            "inputs_per_sec": inputs / seconds if seconds else 0.0,
            **dict(sorted(additional_values.items())),
        }
        if self.headers is None:
            self.headers = list(row)
            self.logstr(",".join(row))
        self.logstr(",".join(map(str, row.values())))
        for destination in self.external_loggers:
            try:
                destination.log(row)
            except Exception:
                _logger.exception("an external logger failed, and training goes on")
