"""timm's networks as encoders: one vector for a picture, or a feature map per stage."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
from torch import Tensor, nn

from cvtool.errors import CvtoolError, reason


def timm_model(name: str, options: Mapping[str, Any], pretrained: Path | None, **variant: Any) -> Any:
    """With the weights in the folder `pretrained`, or random ones."""
    if not timm.is_model(name):  # timm would fetch a name such as "hf-hub:…"
        raise CvtoolError(
            f"timm {timm.__version__} has no architecture {name}; upgrade timm, or choose another model"
        )
    source = f"local-dir:{pretrained}" if pretrained else name
    return timm.create_model(source, pretrained=bool(pretrained), **{**options, **variant})


def hub_id_of(name: str) -> str | None:
    """Where timm's default weights for an architecture are."""
    config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    return config.hf_hub_id if config else None


class FeatureMaps(nn.Module):
    """Gives a (B, C, H, W) map for each stage of a timm network, finest first."""

    def __init__(self, name: str, options: Mapping[str, Any], pretrained: Path | None, dilated: bool) -> None:
        """`dilated` keeps the last stage at stride 16, in networks that can."""
        super().__init__()
        network = None
        if dilated:
            with suppress(TypeError, AssertionError):
                network = timm_model(name, options, pretrained, features_only=True, output_stride=16)
        try:
            self.network = network or timm_model(name, options, pretrained, features_only=True)
        except (RuntimeError, AssertionError) as error:
            raise CvtoolError(
                f"{name} gives no feature maps ({reason(error)}); choose another --encoder"
            ) from error
        self.channels: list[int] = self.network.feature_info.channels()
        self.strides: list[int] = self.network.feature_info.reduction()
        self._channels_last = getattr(self.network, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        return [map.permute(0, 3, 1, 2) if self._channels_last else map for map in self.network(images)]


def stages_of(network: Any) -> list[list[nn.Module]]:
    """A timm network's modules, stage by stage from the input on. Whatever follows the last joins it."""
    described = getattr(network, "feature_info", [])
    ends = {stage["module"].replace(".", "_") for stage in getattr(described, "info", described)}
    stages: list[list[nn.Module]] = [[]]

    def visit(module: nn.Module, name: str) -> None:
        stages[-1].append(module)
        for child_name, child in module.named_children():
            visit(child, f"{name}_{child_name}".lstrip("_"))
        if name in ends and len(stages) < len(ends):
            stages.append([])

    visit(getattr(network, "model", network), "")  # some feature extractors wrap the whole network
    return stages
