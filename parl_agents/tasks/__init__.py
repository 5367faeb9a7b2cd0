"""Code for one named task. Nothing general lives here."""

from parl_agents.config import checked, one_of
from parl_agents.envs.encoder import Encoder
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.frames import Frame
from parl_agents.imitation.observing import state_frame
from parl_agents.imitation.profile import profiled
from parl_agents.tasks.pusht import PushTFrame

FRAMES = {"world": Frame(), "raw": Frame(), "pusht": PushTFrame()}


def frame_for(config: ImitationConfig, encoder: Encoder) -> Frame:
    frame = FRAMES[checked("frame", config.frame, one_of(*FRAMES))]
    if config.relative_to or config.state_angles:
        frame = state_frame(config, encoder)
    return profiled(frame, encoder.profile)
