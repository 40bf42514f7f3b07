"""Conventional networks to hold the fly against. Each maps (steps, batch, size) and a state to outputs and a state."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from fly_gym.names import choose
from policies.scaling import ScalingLayer
from policies.wide_gru import WideGRU
from policies.windows import Windows

NAMED_CNNS = {"mobilenet": "mobilenet_v3_large", "efficientnet": "efficientnet_b0"}
KINDS = dict.fromkeys(["gru", "cnn", *NAMED_CNNS])
_IMAGENET_MEAN, _IMAGENET_DEVIATION = 0.45, 0.226
_SMALLEST_NAMED_SIDE = 64
_CNN_UNITS = 128


@dataclass(frozen=True)
class Baseline:
    kind: str = "gru"
    """`"gru"` reads the encoder's features. `"cnn"`, `"mobilenet"` and `"efficientnet"` read the senses themselves."""
    units: int | None = None
    """The GRU's. By default `"gru"` gets about as many parameters as the plastic connectome, and the CNNs 128 units."""
    pretrained: bool = False
    """Start a named CNN from torchvision's ImageNet weights, which it downloads."""
    camera_dropout: float = 0.0
    """Under DAgger, the chance that a CNN finds a half of the picture black for a whole window."""
    learning_rate: float = 1.5e-3
    epochs: float = 2.0
    """Under DAgger, passes over the stored frames after each round."""
    windows: Windows = field(default_factory=Windows)
    frames: int = 3
    """Stacked frames, under stable-baselines3."""

    def __post_init__(self) -> None:
        choose("baseline", self.kind, KINDS)
        if self.pretrained and self.kind not in NAMED_CNNS:
            raise ValueError(f"There are no ImageNet weights for {self.kind}. Use {' or '.join(NAMED_CNNS)}.")
        if not 0 <= self.camera_dropout <= (self.kind != "gru"):
            raise ValueError("camera_dropout is a probability, and only for the CNNs, which see the cameras.")


def units_for(parameters: int, features: int) -> int:
    """A GRU has 3 h (features + h + 2) parameters."""
    return max(round((math.sqrt((features + 2) ** 2 + 4 * parameters / 3) - features - 2) / 2), 8)


class GRUBody(nn.Module):
    """Its inputs are scaled as a decoder's are."""

    def __init__(
        self, features: int, units: int, components: int | None = 128, reach: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.size = self.state_size = units
        self.scaling, self._reach = ScalingLayer(features, components), reach
        self.gru = WideGRU(self.scaling.size, units)

    def calibrate(self, samples: torch.Tensor) -> None:
        self.scaling.calibrate(samples, self._reach)

    def forward(self, frames: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs, last = self.gru(self.scaling(frames), state[None].contiguous())
        return outputs, last[0]


class CNNBody(nn.Module):
    """Where the task has time, it also sees each picture's change, as the fly's encoders do, and ends in a GRU."""

    def __init__(self, settings: Baseline, picture_shape: tuple[int, ...], size: int, has_time: bool) -> None:
        super().__init__()
        self._shape, self._pixels, self._named = picture_shape, math.prod(picture_shape), settings.kind in NAMED_CNNS
        self._remembered = self._pixels * (has_time and not self._named)
        self.size = settings.units or _CNN_UNITS
        self.state_size = (self.size + self._remembered + 1) * has_time
        self.scaling = ScalingLayer(size - self._pixels)
        self.eye = _named(settings) if self._named else _small(picture_shape, 2 if self._remembered else 1)
        with torch.no_grad():
            blank = torch.zeros(1, *picture_shape)
            seen = self.eval()._see(blank, blank).shape[1]
        self.train()
        self.summary = nn.Sequential(nn.Linear(seen, self.size), nn.LayerNorm(self.size), nn.ReLU())
        joined = self.size + size - self._pixels
        self.core = nn.GRU(joined, self.size) if has_time else nn.Sequential(nn.Linear(joined, self.size), nn.ReLU())

    def calibrate(self, samples: torch.Tensor) -> None:
        self.scaling.calibrate(samples[..., self._pixels :])

    def _see(self, pictures: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
        if self._named:
            rgb = pictures[:, [channel % pictures.shape[1] for channel in range(3)]]
            zoom = math.ceil(_SMALLEST_NAMED_SIDE / min(self._shape[1:]))
            pictures = (nn.functional.interpolate(rgb, scale_factor=zoom) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        elif self._remembered:  # joined with the channels last, which spares a slow transposition
            pictures = torch.stack([*pictures.unbind(1), *(pictures - before).unbind(1)], dim=3).permute(0, 3, 1, 2)
        return self.eye(pictures.contiguous(memory_format=torch.channels_last)).flatten(1)

    def forward(self, frames: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The state is the GRU's, the last picture, and whether there has been one."""
        pictures = before = frames[..., : self._pixels]
        if self._remembered:
            last = torch.where(state[:, -1:] > 0, state[:, self.size : -1], pictures[0])
            before = torch.cat([last[None], pictures[:-1]])
        seen = self._see(pictures.reshape(-1, *self._shape), before.reshape(-1, *self._shape))
        summary = self.summary(seen).unflatten(0, frames.shape[:2])
        joined = torch.cat([summary, self.scaling(frames[..., self._pixels :])], dim=2)
        if not self.state_size:
            return self.core(joined), state
        outputs, hidden = self.core(joined, state[None, :, : self.size].contiguous())
        return outputs, torch.cat(
            [hidden[0], pictures[-1, :, : self._remembered], state.new_ones(len(state), 1)], dim=1
        )

    def with_dropout(self, frames: torch.Tensor, chance: float) -> torch.Tensor:
        kept = torch.rand(*frames.shape[1:-1], 1, 1, 2, device=frames.device) >= chance
        halves = torch.arange(self._shape[2], device=frames.device) * 2 // self._shape[2]
        pictures = frames[..., : self._pixels].unflatten(-1, self._shape) * kept[..., halves]
        return torch.cat([pictures.flatten(-3), frames[..., self._pixels :]], dim=-1)


def _small(picture_shape: tuple[int, ...], copies: int) -> nn.Module:
    stride = 4 if min(picture_shape[1:]) >= 48 else 2
    return nn.Sequential(
        nn.Conv2d(copies * picture_shape[0], 16, 2 * stride, stride, stride // 2),
        nn.ReLU(),
        nn.Conv2d(16, 24, 4, 2, 1),
        nn.ReLU(),
    )


def _named(settings: Baseline) -> nn.Module:
    try:
        from torchvision.models import get_model
    except (ImportError, RuntimeError) as error:  # a torchvision built for another torch fails at run time
        raise ValueError(
            f"{settings.kind} needs torchvision, which does not import ({error}). Install the 'torchvision' extra, "
            "with the torch that it was built for."
        ) from None
    layers = get_model(NAMED_CNNS[settings.kind], weights="DEFAULT" if settings.pretrained else None).features
    for layer in layers.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 0.1  # MobileNet's 0.01 leaves its statistics stale after a round of DAgger
    return layers
