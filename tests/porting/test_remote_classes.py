import sys

import pytest

from tests.porting.support import passes

pytest.importorskip("ray")

PLAYER = """
    import os, time, gym, parl

    @parl.remote_class(wait=False)
    class Player(object):
        def __init__(self, name):
            super(Player, self).__init__()
            self.env, self.pid = gym.make(name), os.getpid()

        def play(self, release):
            while not os.path.exists(release):
                time.sleep(0.01)
            self.env.reset()
            obs, reward, done, info = self.env.step(0)
            return obs

        def fail(self):
            raise KeyError("mine")
"""
SCRIPT = """
    import os, numpy as np, parl, psutil, pytest
    from parl.remote.exceptions import FutureObjectEmpty, RemoteError
    from player import Player

    @parl.remote_class
    class Counter(object):
        def __init__(self):
            super(Counter, self).__init__()
            self.total = np.zeros(1)

        def add(self, values):
            values *= 2
            self.total += values
            return float(self.total)

    assert os.system("xparl start --port %d --cpu_num 2" % 8010) == 0
    parl.connect("localhost:8010")
    player, counter = Player("CartPole-v0"), Counter()
    one = np.ones(1)
    assert [counter.add(one), counter.add(one)] == [2, 4] and one == 1
    counter.total = np.zeros(1)
    assert counter.add(one) == 2 and not hasattr(counter, "absent")

    future = player.play("go")
    assert future.empty()
    for early in (future.get_nowait, lambda: future.get(timeout=0.05)):
        with pytest.raises(FutureObjectEmpty):
            early()
    open("go", "w").close()
    obs = future.get()
    obs += 1
    assert obs.shape == (4,) and player.pid != os.getpid()

    player.fail()  # nobody fetches this
    with pytest.raises(RemoteError, match=r'(?s)player.py", line 17.*KeyError'):
        player.play("go")

    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    assert 8010 not in [link.laddr.port for process in family for link in process.net_connections()]
"""


@pytest.mark.thorough
def test_remote_objects_futures_and_their_notes(workdir):
    notes = passes(workdir, SCRIPT, player=PLAYER).notes
    assert notes["xparl"] == (
        "player.py:3" if sys.version_info >= (3, 11) else "player.py:4"
    )  # the class's line
    assert (notes["step"], notes["one-element"]) == ("player.py:13", "script.py:14")
