"""What the NVIDIA driver reports, and which build of torch suits it. Needs no torch."""

import os
import shutil
import subprocess

# PyTorch's CUDA builds, newest first: the tag, the oldest driver, and the compute capabilities served.
BUILDS = [("cu132", 580, (7, 5), (99, 0)), ("cu126", 528, (5, 0), (9, 9))]


def query(field: str) -> list[str]:
    """Return an nvidia-smi field for each GPU, such as `name`. Empty without a working driver."""
    answer = _nvidia_smi(f"--query-gpu={field}", "--format=csv,noheader")
    return answer.stdout.strip().splitlines() if answer.returncode == 0 else []


def needs_restart() -> bool:
    """Return whether the driver was updated since the machine started."""
    return "version mismatch" in _nvidia_smi("-L").stdout


def hidden() -> bool:
    """Return whether CUDA_VISIBLE_DEVICES hides every GPU."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    return not (first.isdecimal() or first.startswith(("GPU-", "MIG-")))


def install_advice(capability: tuple[int, ...] = ()) -> str:
    """Return a sentence on how to get a torch that runs on a GPU: by default, the driver's first."""
    capability = capability or _numbers("compute_cap")[:2] or (7, 5)
    driver = _numbers("driver_version")
    suited = [(tag, oldest) for tag, oldest, low, high in BUILDS if low <= capability <= high]
    if not suited:
        return "No current build of torch supports this GPU."
    runnable = [tag for tag, oldest in suited if not driver or driver[0] >= oldest]
    tag, oldest = suited[0]
    first = "Install" if runnable else f"Update the NVIDIA driver to version {oldest} or later, and install"
    return (
        f"{first} a build that suits it:\n    python -m pip install --force-reinstall torch torchvision "
        f"--index-url https://download.pytorch.org/whl/{runnable[0] if runnable else tag}"
    )


def _numbers(field: str) -> tuple[int, ...]:
    parts = "".join(query(field)[:1]).split(".")
    return tuple(map(int, parts)) if all(part.isdecimal() for part in parts) else ()


def _nvidia_smi(*words: str) -> subprocess.CompletedProcess[str]:
    if program := shutil.which("nvidia-smi"):
        try:
            return subprocess.run(
                [program, *words], capture_output=True, encoding="utf-8", errors="replace", timeout=20
            )
        except OSError, subprocess.TimeoutExpired:
            pass
    return subprocess.CompletedProcess(words, 1, "", "")
