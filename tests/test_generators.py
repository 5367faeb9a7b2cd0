import random

import numpy as np

from parl_agents.generators import PrivateStreams


def draw():
    return np.random.randn(), np.random.rand(), random.gauss(0, 1)  # one normal value leaves a spare


def seed_and_draw(seed, count):
    np.random.seed(seed)
    random.seed(seed)
    return [draw() for _ in range(count)]


def test_streams_that_take_turns_give_what_each_would_alone():
    alone = [seed_and_draw(seed, 5) for seed in range(3)]
    streams, found = [PrivateStreams(7), PrivateStreams(7)], [[], []]
    outside = seed_and_draw(2, 0)
    for turn in range(5):
        for seed, stream in enumerate(streams):
            with stream:
                found[seed] += [draw()] if turn else seed_and_draw(seed, 1)
        outside.append(draw())
    assert [*found, outside] == alone


def test_a_stream_is_restored_and_knows_whether_it_was_used():
    stream, restored = PrivateStreams(1), PrivateStreams(2)
    with stream:
        pass
    assert not stream.was_used()
    with stream:
        draw()
    restored.set_states(stream.states())
    with stream:
        expected = draw()
    with restored:
        assert draw() == expected
    stream.seed(3)
    assert stream.was_used()
