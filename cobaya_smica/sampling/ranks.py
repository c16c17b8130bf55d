"""Sharing evaluations between MPI processes. The first one leads, and takes every decision."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cobaya import mpi


class Ranks:
    """Every process must `spread` the same functions, in the same order."""

    def __init__(self) -> None:
        self._functions: list[Callable[[Any], Any]] = []

    def spread(self, function: Callable[[Any], Any]) -> Callable[[Sequence[Any]], list[Any]]:
        """For the leader: the function that maps this one over a list, on all the processes."""
        index = len(self._functions)
        self._functions.append(function)
        return lambda items: self._work(*mpi.share((index, items)))

    def _work(self, index: int, items: Sequence[Any]) -> list[Any]:
        # Neighbours stay together, because they may share a theory's result.
        own = np.array_split(np.arange(len(items)), mpi.size())[mpi.rank()]
        parts = mpi.gather([self._functions[index](items[i]) for i in own])
        return [result for part in parts for result in part]

    def lead(self, task: Callable[[], Any]) -> Any:
        """Do a task on the leader, while the others serve it. All get its result.

        After an error in one process, cobaya ends the others.
        """
        if mpi.is_main_process():
            result = task()
            mpi.share((None, result))
            return result
        while (message := mpi.share(None))[0] is not None:
            self._work(*message)
        return message[1]
