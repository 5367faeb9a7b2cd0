"""Code for one named task. Nothing general lives here."""

from parl_agents.config import checked, one_of
from parl_agents.imitation.frames import Frame
from parl_agents.tasks.pusht import PushTFrame

FRAMES = {"world": Frame(), "pusht": PushTFrame()}


def frame_named(name: str) -> Frame:
    return FRAMES[checked("frame", name, one_of(*FRAMES))]
