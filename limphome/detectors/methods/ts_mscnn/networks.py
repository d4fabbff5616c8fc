"""The networks of the `ts-mscnn` paper. Each takes slices (batch, channels, samples), three-axis channels first.

A three-axis quantity is a plane of 3 rows, a scalar is a plane of one row, and time runs along the rows.
"""

import torch
from torch import nn

PLANES, HIDDEN = 48, 128
KERNELS_A_PLANE = 4  # in the first layer, where a single one would lose most of the plane


class Convolution(nn.Module):
    """Spans all rows and 3 samples, with a stride of 2, on (batch, samples, planes × rows).

    It is written as products, which for images this small train several times as fast as `nn.Conv2d`.
    """

    def __init__(self, planes: int, rows: int, samples: int, kernels_a_plane: int | None) -> None:
        super().__init__()
        self.planes, self.samples, self.span = planes, samples, 3 if samples > 1 else 1
        self.depthwise, size = None, rows * self.span
        if kernels_a_plane:
            self.depthwise = nn.Parameter(torch.randn(planes, size, kernels_a_plane) / size**0.5)
        self.pointwise = nn.Linear(planes * (kernels_a_plane or size), PLANES)
        self.norm = nn.BatchNorm1d(PLANES)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        image = nn.functional.pad(image, (0, 0, self.span // 2, self.span // 2))
        patches = torch.stack([image[:, tap : tap + self.samples : 2] for tap in range(self.span)], 3).flatten(0, 1)
        if self.depthwise is not None:
            patches = patches.reshape(-1, self.planes, self.depthwise.shape[1], 1)
            patches = (patches * self.depthwise).sum(dim=2)
        return self.norm(self.pointwise(patches.flatten(1))).relu().reshape(-1, (self.samples + 1) // 2, PLANES)


def _branch(planes: int, rows: int, samples: int, is_separable: bool) -> tuple[nn.Sequential, int]:
    """Three convolutions, and how many features they give."""
    layers = []
    for kernels in (KERNELS_A_PLANE, 1, 1):
        layers.append(Convolution(planes, rows, samples, kernels if is_separable else None))
        planes, rows, samples = PLANES, 1, (samples + 1) // 2
    return nn.Sequential(*layers, nn.Flatten()), PLANES * samples


class SliceNetwork(nn.Module):
    """`ts-mscnn` has a branch for each image. `scnn` and `cnn` see one, with the scalars stacked in threes."""

    def __init__(self, method: str, channels: int, axial: int, samples: int, outputs: int) -> None:
        super().__init__()
        is_two = method == "ts-mscnn"
        self.filler = 0 if is_two else -channels % 3
        images = [(axial // 3, 3), (channels - axial, 1)] if is_two else [((channels + self.filler) // 3, 3)]
        images = [(planes, rows) for planes, rows in images if planes]
        branches, features = zip(*(_branch(*image, samples, method != "cnn") for image in images), strict=True)
        self.heights = [planes * rows for planes, rows in images]
        self.branches = nn.ModuleList(branches)
        self.classifier = nn.Sequential(nn.Linear(sum(features), HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        images = nn.functional.pad(slices, (0, 0, 0, self.filler)).transpose(1, 2).split(self.heights, dim=2)
        return self.classifier(torch.cat([each(image) for each, image in zip(self.branches, images, strict=True)], 1))


def loss(outputs: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """Eq. 5 on a logit for each class, plus the error of each class's position where the truth has one.

    A row of `truth` holds the class, the position or NaN, and an offset for each logit.
    """
    logits, positions = outputs.chunk(2, dim=1)
    classes = truth[:, 0].long()
    errors = positions.gather(1, classes[:, None])[:, 0] - truth[:, 1].nan_to_num()
    return nn.functional.cross_entropy(logits + truth[:, 2:], classes) + (errors.abs() * ~truth[:, 1].isnan()).mean()
