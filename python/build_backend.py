"""Builds the wheel and the sdist (PEP 517), so that installing needs no package index."""

import base64
import hashlib
import io
import sys
import tarfile
import zipfile
from pathlib import Path

if sys.version_info >= (3, 11):  # noqa: UP036
    import tomllib
else:
    import tomli as tomllib

HERE = Path(__file__).resolve().parent
PROJECT = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]
RELEASE = f"{PROJECT['name']}-{PROJECT['version']}"
METADATA = f"""\
Metadata-Version: 2.1
Name: {PROJECT["name"]}
Version: {PROJECT["version"]}
Summary: {PROJECT["description"]}
License: {PROJECT["license"]}
Requires-Python: {PROJECT["requires-python"]}
""".encode()
WHEEL = b"Wheel-Version: 1.0\nGenerator: tfsidecar\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _read(*patterns: str) -> dict[str, bytes]:
    paths = sorted(path for pattern in patterns for path in HERE.glob(pattern))
    return {path.relative_to(HERE).as_posix(): path.read_bytes() for path in paths}


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}\n"


def _write_wheel(directory: str, files: dict[str, bytes]) -> str:
    info = f"{RELEASE}.dist-info"
    files = {**files, f"{info}/METADATA": METADATA, f"{info}/WHEEL": WHEEL}
    record = "".join(_record_line(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    wheel_name = f"{RELEASE}-py3-none-any.whl"
    with zipfile.ZipFile(Path(directory, wheel_name), "w") as wheel:
        for name, content in {**files, f"{info}/RECORD": record.encode()}.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return wheel_name


def build_wheel(wheel_directory: str, *_: object, **__: object) -> str:
    return _write_wheel(wheel_directory, _read("tfsidecar/*.py", "tfsidecar/py.typed"))


def build_editable(wheel_directory: str, *_: object, **__: object) -> str:
    return _write_wheel(wheel_directory, {"tfsidecar.pth": f"{HERE}\n".encode()})


def build_sdist(sdist_directory: str, *_: object, **__: object) -> str:
    files = _read("tfsidecar/*.py", "tfsidecar/py.typed", "build_backend.py", "pyproject.toml")
    sdist_name = f"{RELEASE}.tar.gz"
    with tarfile.open(Path(sdist_directory, sdist_name), "w:gz") as sdist:
        for name, content in {**files, "PKG-INFO": METADATA}.items():
            member = tarfile.TarInfo(f"{RELEASE}/{name}")
            member.size = len(content)
            sdist.addfile(member, io.BytesIO(content))
    return sdist_name
