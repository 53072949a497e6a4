import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from imaging import UserError, parallel
from imaging.errors import is_out_of_memory
from imaging.networks import nvidia
from imaging.networks.device import Device, halve_on_oom, parallel_map

BACKENDS = torch.backends
LEVELS = [BACKENDS.cudnn.conv, BACKENDS.cuda.matmul, BACKENDS.mkldnn.conv, BACKENDS.mkldnn.matmul]


def precisions():
    return [level.fp32_precision for level in LEVELS]


def set_shortcuts(onednn, cublas, benchmark):
    BACKENDS.mkldnn.matmul.fp32_precision, BACKENDS.cuda.matmul.fp32_precision = onednn, cublas
    BACKENDS.cudnn.benchmark = benchmark


@pytest.fixture
def driver(monkeypatch):
    """Sets what nvidia-smi answers."""

    def install(name="NVIDIA RTX A4000", compute_cap="8.6", driver_version="590.48"):
        fields = {"name": name, "compute_cap": compute_cap, "driver_version": driver_version}

        def answer(query, *_):
            return subprocess.CompletedProcess([], 0, fields[query.partition("=")[2]] + "\n")

        monkeypatch.setattr(nvidia, "_nvidia_smi", answer)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


def test_names_choose_devices(gpu):
    chosen = [str(Device.choose(name).torch) for name in ("auto", "cpu", "cuda", "cuda:1")]
    assert chosen == ["cuda:0", "cpu", "cuda:0", "cuda:1"]
    assert Device.choose("cuda:1", "auto").dtype == torch.bfloat16
    with pytest.raises(UserError, match="only cuda:0, cuda:1"):
        Device.choose("cuda:2")
    for name in ("gpu", "cuda:", "cuda:-1", "cpu:0"):
        with pytest.raises(UserError, match="Unknown device"):
            Device.choose(name)


def test_mps_is_used_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(BACKENDS.mps, "is_available", lambda: True)
    assert Device.choose("mps", "auto") == Device("mps", torch.float32)
    assert Device.choose("auto").kind != "mps"
    monkeypatch.setattr(BACKENDS.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="no Apple GPU"):
        Device.choose("mps")


@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("capability", "advice"),
    [((6, 1), "pip install .*cu126"), ((12, 0), "pip install .*cu132"), ((3, 5), "No current build")],
)
def test_a_gpu_without_kernels_names_the_build_that_has_them(name, capability, advice, simulated, driver):
    driver()
    with simulated(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        with pytest.raises(UserError, match=advice):
            Device.choose(name)
        assert Device.choose("cpu") == Device()


def test_a_full_gpu_is_not_blamed_on_the_build(gpu):
    gpu.memory = 0
    with pytest.raises(UserError, match="Close the programs"):
        Device.choose()


@pytest.mark.parametrize(
    ("build", "answers", "advice"),
    [
        (None, {}, "CPU only.*cu132"),
        (None, {"compute_cap": "7.0"}, "CPU only.*cu126"),
        ("13.0", {"driver_version": "550.54.14"}, "driver 550.*cu126"),
        ("13.0", {"driver_version": "470.1", "compute_cap": "[N/A]"}, "Update the NVIDIA driver"),
    ],
)
def test_a_gpu_that_torch_cannot_see_never_means_the_cpu(build, answers, advice, driver, monkeypatch):
    driver(**answers)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    with pytest.raises(UserError, match=f"(?s){advice}.*--device cpu"):
        Device.choose()
    for hiding in ("", "-1"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hiding)
        assert Device.choose() == Device()


def test_predictions_are_float32_whatever_the_caller_set_and_the_settings_come_back():
    layer, inputs = torch.nn.Linear(256, 256), torch.randn(64, 256)
    expected, defaults = layer(inputs), precisions()
    together = threading.Barrier(2, timeout=30)

    def predict(last):
        together.wait()
        if last:
            first.result()  # the thread that leaves first must not restore the settings
        return layer(inputs), precisions()

    run = Device().predicting(predict)
    set_shortcuts("bf16", "tf32", True)
    try:
        with ThreadPoolExecutor(1) as pool, torch.autocast("cpu"):
            theirs, first = precisions(), pool.submit(run, False)
            results = [run(True), first.result()]
        assert (precisions(), BACKENDS.cudnn.benchmark) == (theirs, True)
    finally:
        set_shortcuts("none", "none", False)
    for found, inside in results:
        assert torch.equal(found, expected)
        assert not found.requires_grad
        assert inside == ["ieee"] * 4
    assert precisions() == defaults
    assert BACKENDS.cudnn.allow_tf32  # torch raises here if its two interfaces disagree


def test_training_restores_the_benchmark_setting_and_the_current_gpu(gpu):
    with pytest.raises(KeyError), Device.choose("cuda:1").training():
        inside = BACKENDS.cudnn.benchmark, gpu.current
        raise KeyError
    assert (inside, BACKENDS.cudnn.benchmark, gpu.current) == ((True, 1), False, 0)


@pytest.mark.parametrize("room", [1, 2, 3, 7, 20])
def test_a_batch_is_halved_until_it_fits_and_the_size_is_remembered(room):
    sizes = []

    def double(items):
        sizes.append(len(items))
        if len(items) > room:
            raise torch.OutOfMemoryError
        return [2 * item for item in items]

    run = halve_on_oom(double)
    assert run(range(13)) == list(range(0, 26, 2))
    sizes.clear()
    assert run(range(13)) == list(range(0, 26, 2))
    assert min(13, room) / 2 < max(sizes) <= room


def test_only_a_lack_of_memory_is_taken_for_one():
    with pytest.raises(UserError, match="single image"):
        halve_on_oom(lambda _: torch.empty(2**60, dtype=torch.uint8))([1, 2])
    with pytest.raises(RuntimeError, match="size of tensor") as caught:
        halve_on_oom(lambda _: torch.ones(2) + torch.ones(3))([1, 2])
    assert not is_out_of_memory(caught.value)


@pytest.mark.parametrize("count", [0, 1, 2, 30])
def test_parallel_map_keeps_the_order_and_the_thread_count(count, four_threads):
    assert list(parallel_map(lambda number: -number, range(count))) == [-number for number in range(count)]
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda number: 1 / number, range(count, -1, -1)))
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 4


def test_cores_follow_the_affinity_and_the_quota(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4, 5}, raising=False)
    for quotas, cores in (([], 3), ([8], 3), ([8, 2], 2)):
        monkeypatch.setattr(parallel, "cpu_quotas", quotas.copy)
        assert parallel.usable_cores() == cores


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000"}, [2]),
        (
            "4:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            [3],
        ),
        ("3:cpuset:/\n1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_quotas_are_read_from_both_versions_of_control_groups(groups, files, quotas, tmp_path):
    assert not list(parallel.cpu_quotas(tmp_path))
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", encoding="utf-8")
    assert list(parallel.cpu_quotas(tmp_path)) == quotas
