"""The simulation must catch what a GPU would, or the tests that use it prove nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from lightning import LightningModule, Trainer


def mistakes():
    first, second, host = torch.ones(2, device="cuda"), torch.ones(2).to("cuda:1"), torch.ones(2)
    return [
        lambda: first + host,
        lambda: first + second,
        lambda: torch.cat([second, second.to("cuda")]),
        lambda: host[first.long()],
        lambda: torch.nn.Linear(2, 2).to("cuda:1").cpu()(second),
        lambda: (first * 2).numpy(),
    ]


def test_mixing_devices_fails_on_any_thread(gpu):
    with ThreadPoolExecutor(1) as pool:
        for mistake in mistakes():
            for attempt in (mistake, lambda: pool.submit(mistake).result()):  # noqa: B023
                with pytest.raises((RuntimeError, TypeError), match="simulated"):
                    attempt()
    assert (torch.ones(2, device="cuda:1") * torch.tensor(2.0))[torch.tensor([0])].cpu().numpy() == [2]


def test_memory_runs_out_and_comes_back(gpu):
    gpu.memory = 6000
    held = torch.zeros(1000, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        held + 1
    del held
    assert torch.zeros(1000, device="cuda").device == torch.device("cuda:0")


@pytest.mark.filterwarnings("ignore")  # Lightning's advice
@pytest.mark.parametrize(
    ("extra", "syncs"),
    [(torch.sin, 0), (torch.Tensor.item, 2), (lambda loss: loss[loss > 0], 2), (lambda loss: loss.cpu(), 2)],
)
def test_a_step_that_waits_for_the_gpu_is_counted(extra, syncs, gpu):
    class Module(LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch):
            loss = self.layer(batch).sum()
            extra(loss.detach())
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    module = Module()
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(accelerator="cuda", devices=[1], max_epochs=1, **quiet).fit(module, iter(torch.ones(2, 3, 2)))
    assert (gpu.steps, gpu.step_syncs.total()) == ({"cuda:1": 2}, syncs)
    assert module.layer.weight.is_cpu  # Lightning moves it back
