"""fastai's ResNet-18 with fine_tune(9), on the table's folds. Usage: TABLE [FOLDS TO RUN]"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fastai.vision import all as fastai


def main(table: Path, folds: int | None) -> None:
    rows = pd.read_csv(table)
    probabilities = np.zeros((len(rows), 5))
    fastai.set_seed(0)
    for fold in (chosen := rows.fold.unique()[:folds]):
        loaders = fastai.ImageDataLoaders.from_df(
            rows.assign(held=rows.fold == fold),
            table.parent,
            fn_col="image",
            label_col="label",
            valid_col="held",
            item_tfms=fastai.Resize(224),
            batch_tfms=fastai.aug_transforms(flip_vert=True, max_rotate=180),
            bs=16,
        )
        learner = fastai.vision_learner(loaders, "resnet18.a1_in1k")
        if torch.cuda.is_available():
            learner.to_fp16()
        with learner.no_bar(), learner.no_logging():
            learner.fine_tune(9)
            probabilities[rows.fold == fold] = learner.get_preds()[0]
    probabilities, rows = probabilities[rows.fold.isin(chosen)], rows[rows.fold.isin(chosen)]
    fine = np.mean(probabilities.argmax(1) + 1 == rows.label)
    coarse = np.mean((probabilities[:, 2:].sum(1) > 0.5) == (rows.label > 2))
    print(json.dumps({"5-class": fine, "2-class": coarse}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
