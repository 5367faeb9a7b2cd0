import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from parl_agents import load_agent
from parl_agents.data import load
from parl_agents.reporting import viewers
from tests import toys
from tests.support import SHIPPED, tiny_run

SHORT = [SHIPPED, "--max-episode-steps", 12]


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.mark.thorough
def test_it_takes_the_shipped_policy_until_there_is_a_run(command, no_curve):
    result = command("evaluate", "--json")
    assert "shipped policy" in result.err
    assert (len(result.json["returns"]), result.json["mean"] >= 475) == (100, True)
    for name in ("z-older", "a-newer"):
        tiny_run("pg", f"models/{name}")
    result = command("evaluate", "--episodes", 3)
    assert f"newest run: {Path('models/a-newer')}" in result.err
    assert all(word in result.out for word in ("mean", "std", "range", "3 episodes"))


def test_returns_match_a_plain_gymnasium_loop(command, no_curve):
    tiny_run("pg", "run")
    agent, env, expected = load_agent("run"), gym.make("CartPole-v1"), []
    for seed in range(7, 60):  # more than one batch of episodes
        (obs, _), done = env.reset(seed=seed), False
        expected.append(0)
        while not done:
            obs, reward, *flags, _ = env.step(agent.predict(obs))
            expected[-1], done = expected[-1] + reward, any(flags)
    result = command("evaluate", "run", "--seed", 7, "--episodes", 53, "--json").json
    assert (result["returns"], result["mean"], result["std"]) == (
        expected,
        np.mean(expected),
        np.std(expected),
    )


def test_without_a_display_render_writes_a_gif_at_real_speed(command):
    result = command("evaluate", *SHORT, "--render")
    (name,) = os.listdir()
    assert f"Video: {name}" in result.out
    with Image.open(name) as gif:
        assert gif.size == (600, 400)
        assert sum(gif.seek(n) or gif.info["duration"] for n in range(gif.n_frames)) == 13 * 20
    assert "already exists" in command("evaluate", *SHORT, "--video", name).err


def test_an_mp4_holds_every_frame(command):
    av = pytest.importorskip("av")
    assert command("evaluate", *SHORT, "--video", "看 pole.mp4").status == 0
    with av.open("看 pole.mp4") as video:
        assert len(list(video.decode())) == 13


def test_closing_the_window_ends_cleanly(command, monkeypatch):
    show, shown = viewers.Window.show, []

    def close_in_the_second_episode(window, frame):
        shown.append(frame)
        if len(shown) == 15:
            window.pygame.event.post(window.pygame.event.Event(window.pygame.QUIT))
        show(window, frame)

    monkeypatch.setattr("parl_agents.api.evaluating.has_display", lambda: True)
    monkeypatch.setattr(viewers.Window, "show", close_in_the_second_episode)
    result = command("evaluate", *SHORT, "--render", "--episodes", 5, "--json")
    assert (result.json["returns"], len(shown), os.listdir()) == ([12], 15, [])


def test_a_recording_holds_the_episodes_played(command, no_curve):
    pytest.importorskip("h5py")
    tiny_run("pg", "run", toys.NestedMatch)
    words = ["--env", "tests.toys:NestedMatch", "--episodes", 3, "--record", "demos", "--format", "minari"]
    returns = command("evaluate", "run", *words, "--json").json["returns"]
    episodes = load("demos")
    assert [episodes[i]["reward"].sum() for i in range(3)] == returns
    first = episodes[0]
    np.testing.assert_array_equal(first["reward"], first["action"] + 7 == first["obs/pair/0"] - 5)
    np.testing.assert_array_equal(first["next_obs/pair/0"][:-1], first["obs/pair/0"][1:])
    assert first["terminated"].tolist() == [False] * 4 + [True]


def test_a_run_scored_by_its_best_reward_reports_that_too(command, no_curve):
    assert tiny_run("pg", "run", score="max_reward").score == 1
    assert "best reward: 1.000" in command("evaluate", "run", "--episodes", 2).out


def test_an_environment_that_cannot_render_says_so(command, no_curve):
    tiny_run("pg", "run", toys.Match)
    assert "cannot render" in command("evaluate", "run", "--env", "tests.toys:Match", "--render").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.safetensors"], "no checkpoint at"),
        (["."], "not a run folder"),
        ([__file__], "not a checkpoint"),
        ([SHIPPED, "--env", "Acrobot-v1"], "does not fit Acrobot-v1"),
        ([SHIPPED, "--episodes", 0], "--episodes must be"),
        ([SHIPPED, "--seed", -1], "--seed must be"),
        ([SHIPPED, "--video", "clip.avi"], ".gif or .mp4"),
        ([SHIPPED, "--record", "demos"], "go together"),
    ],
)
def test_bad_input_gets_a_message_and_no_score(command, words, message):
    result = command("evaluate", *words)
    assert (result.status, result.out, os.listdir()) == (2, "", [])
    assert message in result.err
