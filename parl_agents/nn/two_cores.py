"""Two computations side by side on two cores, forward and backward.

Paddle releases the GIL while it computes, so a thread is enough. Each side has a graph of its own, so the
result is the same whether or not a second core was free.
"""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import paddle

from parl_agents.errors import InputError
from parl_agents.nn import private

has_spare_core = True  # a sweep with a job on every core clears this
_shares_gradients = ContextVar("shares_gradients", default=False)


class Call(NamedTuple):
    """`function(*inputs)` gives one tensor. It may use no other tensor that needs a gradient."""

    function: Callable[..., paddle.Tensor]
    inputs: Sequence[Any]  # tensors or None

    def run(self) -> paddle.Tensor:
        return self.function(*self.inputs)


@contextmanager
def on_two_cores(is_on: bool = True) -> Iterator[None]:
    """Let large batches be split over two cores even if they need gradients. Decorate `learn` with it.

    The gradients must come from a single call of `backward`, and not from `paddle.grad`.

    Args:
        is_on: False turns it off again, for a part of `learn` that needs a second derivative.
    """
    token = _shares_gradients.set(is_on)
    try:
        yield
    finally:
        _shares_gradients.reset(token)


def uses_second_thread() -> bool:
    """Not if each matrix product has several threads already."""
    return has_spare_core and private.threads() == 1


def side_by_side(first: Call, second: Call) -> Sequence[paddle.Tensor]:
    """The results of both calls, with their gradients."""
    calls = first, second
    if not paddle.is_grad_enabled():
        return _on_two_threads(_without_gradients, calls)
    if not (_shares_gradients.get() and all(any(map(_is_trained, call.inputs)) for call in calls)):
        return first.run(), second.run()
    graphs = _on_two_threads(_Graph, calls)
    outputs = _Joined.apply(graphs, *filter(_is_trained, [*first.inputs, *second.inputs]))
    for output in outputs:  # Paddle would crash in a second pass, before it came to our `backward`
        output.register_hook(lambda gradient: _refuse_if(not graphs))
    return outputs


def _refuse_if(is_misused: bool) -> None:
    if is_misused:
        raise InputError(
            "a batch that was shared between two cores allows one plain backward pass. For another, or for "
            "a second derivative, do the forward pass in `with parl_agents.nn.two_cores.on_two_cores(False):`"
        )


class _Joined(paddle.autograd.PyLayer):
    """Joins the two graphs into one node of the caller's autograd graph."""

    @staticmethod
    def forward(context: Any, graphs: list["_Graph"], *trained: paddle.Tensor) -> tuple[paddle.Tensor, ...]:
        context.graphs = graphs
        return tuple(graph.output.detach() for graph in graphs)

    @staticmethod
    def backward(context: Any, *gradients: paddle.Tensor) -> tuple[Any, ...]:
        _refuse_if(paddle.is_grad_enabled())  # a second derivative would silently lack these graphs
        jobs = list(zip(context.graphs, gradients, strict=True))
        context.graphs.clear()
        first, second = _on_two_threads(lambda job: _Graph.gradients(*job), jobs)
        return *first, *second


class _Graph:
    """One call's autograd graph. It detaches its inputs, so that two threads never add to one gradient."""

    def __init__(self, call: Call) -> None:
        inputs = [_new_leaf(value) if _is_trained(value) else value for value in call.inputs]
        self.leaves = list(filter(_is_trained, inputs))
        with paddle.enable_grad():
            self.output = call.function(*inputs)

    def gradients(self, of_output: paddle.Tensor) -> list[paddle.Tensor]:
        self.output.backward(of_output)
        return [leaf.grad for leaf in self.leaves]


def _is_trained(value: Any) -> bool:
    return value is not None and not value.stop_gradient


def _new_leaf(value: paddle.Tensor) -> paddle.Tensor:
    leaf = value.detach()
    leaf.stop_gradient = False
    return leaf


def _without_gradients(call: Call) -> paddle.Tensor:
    with paddle.no_grad():  # each thread has its own setting
        return call.run()


def _on_two_threads(run: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    if not uses_second_thread():
        return [run(job) for job in jobs]
    try:
        second = _helper(os.getpid()).submit(run, jobs[1])
    except RuntimeError:  # a run in a thread has outlived the program's main thread
        return [run(job) for job in jobs]
    first = run(jobs[0])
    # If every core is busy, the other thread has not started, so this one does its job too.
    return [first, run(jobs[1]) if second.cancel() else second.result()]


@functools.cache
def _helper(process: int) -> ThreadPoolExecutor:
    """The second thread. Each process has its own, because threads do not survive a fork."""
    return ThreadPoolExecutor(1, "second-core")
