"""Runs a stored classifier's network in eager torch, on whole images. Usage: MODEL_FOLDER IMAGES OUT.csv"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from safetensors.torch import load_file
from torch import Tensor


@dataclass
class Files:
    paths: list[Path]
    size: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        grey = cv2.resize(np.asarray(cv2.imread(str(self.paths[index]), 0)), (self.size, self.size))
        image = torch.from_numpy(grey).float()
        return ((image - image.mean()) / image.std()).expand(3, -1, -1)


def pooled(maps: Tensor) -> Tensor:
    steps = (torch.arange(maps.shape[2], device=maps.device) + 0.5) / maps.shape[2] * 2 - 1
    weights = torch.sigmoid(15 * (0.75 - torch.hypot(steps[:, None], steps)))
    mean, square = ((part * weights).sum((2, 3)) / weights.sum() for part in (maps, maps**2))
    return torch.cat([mean, (square - mean**2).clamp(min=0).sqrt()], 1)


@torch.inference_mode()
def main(folder: Path, images: Path, out: Path) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    spec, weights = (
        json.loads((folder / "model.json").read_bytes()),
        load_file(folder / "model.safetensors", device),
    )
    design, size = spec["architecture"], spec["preprocessing"]["size"]
    network = timm.create_model(
        design["backbone"], num_classes=0, **{"img_size": size} if "vit" in design["backbone"] else {}
    )
    last = network.prune_intermediate_layers([design["stage"]])[0]
    network.load_state_dict({key[9:]: value for key, value in weights.items() if key.startswith("backbone.")})
    network.eval().to(device, memory_format=torch.channels_last)
    stages, files = list(range(last + 1 - design["span"], last + 1)), Files(sorted(images.iterdir()), size)
    found = []
    for batch in torch.utils.data.DataLoader(
        files, 32 if device == "cuda" else 8, num_workers=int(len(files) > 8)
    ):
        views = [batch.to(device).flip(axes) for axes in ([], [2, 3], [2], [3])[: spec["test_views"]]]
        features = [
            pooled(maps)
            for view in views
            for maps in network.forward_intermediates(view, stages, norm=True, intermediates_only=True)
        ]
        scaled = (torch.stack(features).mean(0) - weights["head.mean"]) / weights["head.std"]
        logits = scaled @ weights["head.layers.1.weight"].T + weights["head.layers.1.bias"]
        found.append((logits / spec["calibration"]["temperature"]).softmax(1).cpu())
    np.savetxt(out, torch.cat(found), delimiter=",")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
