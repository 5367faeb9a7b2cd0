"""Each test shows one trap of docs/porting.md, and fails with that news when upstream fixes it."""

import importlib.metadata
import os
import platform
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from benchmarks.common import peer_python
from parl_agents.compat import parl
from tests.porting.support import plain_imports, since, still_broken

PARL = Path(parl.__file__).parent


def requirements(distribution):
    return {requirement.name: requirement for requirement in map(Requirement, distribution.requires)}


def pip(*arguments):
    return subprocess.check_output([sys.executable, "-m", "pip", *arguments], text=True)


@pytest.mark.slow
def test_the_newest_parl_cannot_be_installed_beside_paddle(tmp_path):
    pip("install", "-q", "--no-deps", "--target", tmp_path, "parl")
    (newest,) = importlib.metadata.distributions(path=[str(tmp_path)])
    pins, paddle_needs = requirements(newest), requirements(importlib.metadata.distribution("paddlepaddle"))
    with still_broken("PARL's pins"):
        assert newest.version == parl.__version__
        assert str(pins["grpcio"].specifier) == "==1.37.0" and "six" not in pins
        assert "<=3.20.0" in str(pins["protobuf"].specifier)
        assert "3.20.0" not in paddle_needs["protobuf"].specifier


@pytest.mark.slow
def test_pypi_has_no_gpu_build_of_paddle_3():
    versions = pip("index", "versions", "paddlepaddle-gpu")
    with still_broken("PyPI's paddlepaddle-gpu stops at 2.6.2"):
        assert "(3." not in versions and "2.6.2" in versions


@since("gymnasium", "1.3")
def test_two_packages_own_the_module_pygame():
    pytest.importorskip("gym_pusht")
    with still_broken("pygame against pygame-ce"):
        assert "pygame" in requirements(importlib.metadata.distribution("gym-pusht"))
        assert "pygame-ce" in requirements(importlib.metadata.distribution("gymnasium"))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [("spawn", "local object"), ("remote", "zmq"), ("no model", "module 'parl' has no attribute 'Model'")],
)
@pytest.mark.thorough
def test_a_plain_import_fails(attempt, message):
    found = plain_imports()[attempt]
    with still_broken(f"import parl: {message}"):
        assert message in found["error"]


def test_a_plain_import_loads_scipy_signal():
    found = plain_imports()["remote"]
    with still_broken("import parl loads scipy.signal"):
        assert found["scipy.signal"]


def test_a_plain_import_writes_a_log_if_debug_is_set():
    found = plain_imports()["spawn"]
    with still_broken("import parl writes parl_debug.log"):
        assert found["files"] == ["parl_debug.log"]


@since("protobuf", "4")
def test_parl_s_generated_protobuf_code_is_too_old():
    with still_broken("old protobuf code"), pytest.raises(TypeError, match="Descriptors cannot be created"):
        runpy.run_path(str(PARL / "remote/grpc_heartbeat/heartbeat_pb2.py"))


def test_xparl_s_source_unpickles_what_any_interface_receives():
    with still_broken("xparl trusts the network"):
        source = (PARL / "remote/master.py").read_text(encoding="utf-8")
        assert 'bind("tcp://*:' in source and "cloudpickle.loads(message[1])" in source


def test_set_dir_deletes_the_folder(tmp_path, monkeypatch):
    logger = parl.utils.logger
    monkeypatch.setattr(logger, "_set_file", lambda path: None)  # keep later tests' logs out of the folder
    monkeypatch.setattr(logger, "LOG_DIR", None)
    (tmp_path / "results.csv").touch()
    logger.set_dir(str(tmp_path))
    with still_broken("logger.set_dir deletes its folder"):
        assert not (tmp_path / "results.csv").exists()


def old_gym(version, code):
    python = peer_python(f"gym-{version}", [f"gym=={version}", "numpy>=2"])
    return subprocess.run([python, "-c", f"import gym\n{code}"], capture_output=True, text=True)


@pytest.mark.slow
def test_gym_s_checker_fails_on_numpy_2():
    play = "env = gym.make('CartPole-v1', disable_env_checker={}); env.reset(); env.step(0)"
    checked, unchecked = (old_gym("0.26.2", play.format(disabled)) for disabled in (False, True))
    with still_broken("gym 0.26.2 uses numpy.bool8"):
        assert "module 'numpy' has no attribute 'bool8'" in checked.stderr
    assert unchecked.returncode == 0


@pytest.mark.slow
def test_an_old_reset_unpacks_a_two_element_observation():
    done = old_gym("0.25.2", "obs, info = gym.make('MountainCar-v0').reset(); print(obs.shape, info)")
    with still_broken("obs, info = env.reset() on old gym"):
        assert done.stdout == "() 0.0\n"


@pytest.mark.slow
def test_compat_wrapper_counts_steps_across_episodes():
    code = f"""
import runpy
wrapper = runpy.run_path({str(PARL / "env/compat_wrappers.py")!r})["CompatWrapper"]
env = wrapper(gym.make("MountainCar-v0", disable_env_checker=True))
env.reset()
for _ in range(150):
    env.step(1)
env.reset()
print(next(length for length in range(1, 201) if env.step(1)[2]))
"""
    done = old_gym("0.26.2", code)
    assert done.returncode == 0, done.stderr
    with still_broken("CompatWrapper cuts episodes short"):
        assert done.stdout == "50\n"


@pytest.mark.slow
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Paddle's MKL")
def test_mkl_needs_telling_to_use_avx2_on_amd():
    def kernel(**variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith("MKL_")}
        product = [sys.executable, "-c", "import paddle; x = paddle.ones([64, 64]); x @ x"]
        return subprocess.check_output(product, env=env | {"MKL_VERBOSE": "1"} | variables, text=True)

    cpu = Path("/proc/cpuinfo").read_text()
    if "avx2" not in cpu:
        pytest.skip("the setting needs AVX2")
    assert "AVX2" in kernel(MKL_DEBUG_CPU_TYPE="5")
    if "AuthenticAMD" not in cpu:
        pytest.skip("the setting is honoured; the trap itself shows only on an AMD processor")
    with still_broken("MKL's generic kernel on AMD"):
        assert "AVX" not in kernel()
