"""Loading a PARL 1.x checkpoint into a Model that has been ported to the dynamic graph."""

from typing import Any

from parl_agents.files import StrPath
from parl_agents.storage.fluid import read_weights, renamed
from parl_agents.storage.folder import policy_file


def restore(model: Any, path: StrPath) -> None:
    """Load the weights that PARL 1.x's `agent.save` wrote into a ported Model.

    Args:
        model: The ported Model. The checkpoint holds no names, so the Model must define its layers in the
            same order as the old one.
        path: The checkpoint, as a file (PARL 1.3) or a folder (PARL 1.4).
    """
    file = policy_file(path)
    model.set_state_dict(renamed(read_weights(file), model.state_dict(), file))
