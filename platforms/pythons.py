"""conda-forge's Pythons for several systems, each unpacked into a folder of its own.

This needs Debian 12 on x86-64, and micromamba.
Each function fills its folder and returns the lines of a shell script that starts that Python in the project's root.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

TEST_TOOLS = ("hypothesis", "pyarrow", "pytest")


def run(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Its output, or a RuntimeError that shows it. All three streams are pipes, which Wine needs."""
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=env, input="", capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(words)} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def _exports(**variables: object) -> list[str]:
    return [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]


def _unpack_debian(architecture: str, packages: str, into: Path) -> None:
    """apt gets lists of its own, so the system's packages and architectures stay as they are."""
    state = into.with_name(f"apt-{architecture}")
    (state / "lists" / "partial").mkdir(parents=True)
    (state / "status").touch()
    options = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
    }
    apt = ["apt-get", "--quiet", *(f"--option={name}={value}" for name, value in options.items())]
    run(*apt, "update")
    run(*apt, "download", *packages.split(), cwd=state)
    for archive in state.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, into)
    shutil.rmtree(state)


def _unpack_python(platform: str, version: str, folder: Path) -> Path:
    into = folder / "conda"
    create = ["micromamba", "create", "--yes", "--no-pyc", "--root-prefix", folder / "mamba", "--prefix", into]
    run(*create, "--channel=conda-forge", f"--platform={platform}", f"python={version}")
    return into


def _unpack_wheels(requirements: list[str], version: str, tags: list[str], into: Path) -> None:
    choice = ["--only-binary=:all:", f"--python-version={version}", *(f"--platform={each}" for each in tags)]
    run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", into, *choice, *requirements, *TEST_TOOLS)


def _linux(conda_platform: str, processor: str, folder: Path, version: str, requirements: list[str]) -> Path:
    conda = _unpack_python(conda_platform, version, folder)
    tags = [f"manylinux_2_{glibc}_{processor}" for glibc in range(17, 37)]
    _unpack_wheels(requirements, version, tags, conda / f"lib/python{version}/site-packages")
    return conda / f"bin/python{version}"


def x86(folder: Path, version: str, requirements: list[str]) -> list[str]:
    """Python for this machine."""
    python = _linux("linux-64", "x86_64", folder, version, requirements)
    return [f'exec {shlex.quote(str(python))} "$@"']


def arm(folder: Path, version: str, requirements: list[str]) -> list[str]:
    """Python for 64-bit ARM with Debian's C library, under qemu as a Neoverse N1."""
    root = folder / "root"
    _unpack_debian("amd64", "qemu-user-static", folder / "qemu")
    _unpack_debian("arm64", "libc6", root)
    python = _linux("linux-aarch64", "aarch64", folder, version, requirements)
    # A child process cannot be an ARM program, so `sys.executable` must be this script: `-0` sees to that.
    qemu = [folder / "qemu/usr/bin/qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", root, "-0", folder / "python"]
    return [*_exports(PYTHONHOME=folder / "conda"), f'exec {shlex.join(map(str, [*qemu, python]))} "$@"']


def windows(folder: Path, version: str, requirements: list[str]) -> list[str]:
    """Python for Windows with Microsoft's C library, under Wine."""
    programs = folder / "wine/usr/lib/wine"
    libraries = folder / "wine/usr/lib/x86_64-linux-gnu"
    _unpack_debian("amd64", "libunwind8 libwine libz-mingw-w64 wine wine64", folder / "wine")
    conda = _unpack_python("win-64", version, folder)
    (conda / "DLLs/_wmi.pyd").unlink()  # it crashes Wine 8, and Python does without
    only_there = ["colorama", "tzdata"]  # pip reads the markers of dependencies for this system
    _unpack_wheels([*requirements, *only_there], version, ["win_amd64"], conda / "Lib/site-packages")

    # Debian's Wine expects its server and zlib where they would be installed.
    (programs / "wineserver").unlink()
    (programs / "wineserver").symlink_to("wineserver64")
    (folder / "prefix/drive_c/windows/system32").mkdir(parents=True)
    (folder / "prefix/dosdevices").mkdir()
    (folder / "prefix/dosdevices/c:").symlink_to("../drive_c")
    (folder / "prefix/dosdevices/z:").symlink_to("/")
    for place in (libraries / "wine/x86_64-windows", folder / "prefix/drive_c/windows/system32"):
        shutil.copy(folder / "wine/usr/x86_64-w64-mingw32/lib/zlib1.dll", place)
    settings = _exports(
        LD_LIBRARY_PATH=libraries,
        WINEDEBUG="-all",
        WINEDLLOVERRIDES="ucrtbase=native,builtin;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
        WINEDLLPATH=libraries / "wine",
        WINELOADER=programs / "wine64",
        WINEPATH=conda / "Library/bin",
        WINEPREFIX=folder / "prefix",
        WINESERVER=programs / "wineserver64",
    )
    run("sh", "-c", "\n".join([*settings, '"$WINELOADER" winecfg -v win10']))
    return [*settings, f'exec "$WINELOADER" {shlex.quote(str(conda / "python.exe"))} "$@"']
