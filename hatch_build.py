"""Bundle the unmodified PARL release into our wheel.

PARL pins grpcio and protobuf versions that cannot be installed beside Paddle 3, and a dependency
cannot be declared without its own dependencies. So the build downloads PARL's wheel and ships its
package in a private folder. A .pth file appends that folder to the path, which lets a PARL that the
user installed come first.
"""

import base64
import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VERSION = "2.2.1"
SHA256 = "2b2ca55d5440f94b64093647a7608df021a5ab0730e9aa0c80a6f96ad16690de"
FOLDER = "_parl_agents_bundled"


class BundleParl(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        scratch = Path(self.scratch.name)
        download = ["download", "--no-deps", "--only-binary=:all:", "--dest", scratch, f"parl=={VERSION}"]
        subprocess.run([sys.executable, "-m", "pip", *map(str, download)], check=True)
        (wheel,) = scratch.glob("*.whl")
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != SHA256:
            raise RuntimeError(f"{wheel.name} is not the published PARL release; check your package index")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch)
        (scratch / "bundled.pth").write_text(f"{FOLDER}\n")

        included = build_data["force_include_editable" if version == "editable" else "force_include"]
        included[str(scratch / "parl")] = f"{FOLDER}/parl"
        included[str(scratch / f"parl-{VERSION}.dist-info" / "LICENSE")] = f"{FOLDER}/LICENSE"
        included[str(scratch / "bundled.pth")] = f"{FOLDER}.pth"
        if version != "editable":  # a checkout has the shipped policy under models/
            included["models/cartpole.safetensors"] = "parl_agents/cartpole.safetensors"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
        if version == "editable" and not self.root.isascii():
            _spell_paths_in_ascii(Path(artifact_path))


def _spell_paths_in_ascii(wheel: Path) -> None:
    """Python may read a .pth file in the locale's encoding, such as GBK, and then fail to start."""
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (record,) = (name for name in files if name.endswith(".dist-info/RECORD"))
    for name, old in files.items():
        if name.endswith(".pth") and not old.isascii():
            lines = [f"import sys; sys.path.append({folder!a})\n" for folder in old.decode().splitlines()]
            files[name] = "".join(lines).encode()
            files[record] = files[record].replace(_record_of(old), _record_of(files[name]))
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def _record_of(content: bytes) -> bytes:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=") + b",%d" % len(content)
