"""Opens checkpoints with the classes that transformers ships. Nothing in a checkpoint can name other code."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from torch import Tensor

from cvtool.errors import CvtoolError, reason

# These can make transformers fetch or import code.
_CODE_SETTINGS = ("auto_map", "custom_pipelines", "attn_implementation", "experts_implementation")
_FILE_SETTINGS = ("transformers_weights", "quantization_config")

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turns whatever transformers raises into one line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except CvtoolError:
        raise
    except UnpicklingError as error:
        raise CvtoolError(
            f"{failure}: its weights are damaged or hold code, which is never run; "
            "get them again, best as model.safetensors"
        ) from error
    except Exception as error:
        raise CvtoolError(f"{failure}: {reason(error):.300}") from error


def load_processor(folder: Path) -> Any:
    with explained(f"transformers cannot open the image processor in {folder}"):
        return transformers.AutoImageProcessor.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )


def untrained_model(settings: Mapping[str, Any]) -> Any:
    """`settings` are those of a config.json."""
    with explained("transformers cannot build the model"):
        kind, config = _class_and_config(settings)
        return kind(config).float()


def load_model(folder: Path) -> tuple[Any, list[Tensor]]:
    """With those of its tensors that the checkpoint lacks."""
    with explained(f"transformers cannot open the model in {folder}"):
        kind, config = _class_and_config(json.loads((folder / "config.json").read_bytes()))
        model, report = kind.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            weights_only=True,
            local_files_only=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    if misfits := sorted(name for name, *_ in report["mismatched_keys"]):
        raise _misfit(folder, f"{len(misfits)} of the wrong shape, such as {misfits[0]}")
    if spare := [name for name in report["unexpected_keys"] if not name.endswith("num_batches_tracked")]:
        logging.getLogger("cvtool").warning(
            f"{len(spare)} tensors in {folder} are not used by its config.json, such as {min(spare)}"
        )
    tensors = model.state_dict()
    return model.eval(), [
        tensors[name] for name in report["missing_keys"] if tensors[name].is_floating_point()
    ]


def require_unused(missing: list[Tensor], run: Callable[[], tuple[Tensor, ...]], folder: Path) -> None:
    """transformers fills missing tensors at random. That is harmless only if they change no result."""
    if not missing:
        return
    usual, kept = run(), [tensor.clone() for tensor in missing]
    for tensor in missing:
        tensor.add_(torch.rand_like(tensor))
    if not all(map(torch.equal, usual, run())):
        raise _misfit(folder, f"{len(missing)} missing")
    for tensor, values in zip(missing, kept, strict=True):
        tensor.copy_(values)


def _misfit(folder: Path, problem: str) -> CvtoolError:
    return CvtoolError(
        f"the tensors in {folder} do not fit its config.json: {problem}; get both from the same model"
    )


def _class_and_config(settings: Mapping[str, Any]) -> tuple[Any, Any]:
    name = settings["architectures"][0]
    kind = getattr(transformers, name, None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel) and kind.config_class):
        raise CvtoolError(
            f"transformers {transformers.__version__} has no {name}, and code from a checkpoint is never "
            "run; upgrade transformers, or choose another model"
        )
    settings = _harmless(settings)
    if hasattr(kind.config_class, "backbone_config"):
        settings = _with_backbone_spelt_out(settings)
    return kind, kind.config_class.from_dict(settings)


def _with_backbone_spelt_out(settings: dict[str, Any]) -> dict[str, Any]:
    """Of a backbone that is only named, transformers would ask the Hub, on every load."""
    described, options = settings.get("backbone_config"), settings.get("backbone_kwargs") or {}
    name = (described or settings).get("backbone")
    if not name:
        return settings
    import timm

    if not timm.is_model(name):
        raise CvtoolError(
            f"the model's config.json names the backbone {name} without describing it; "
            "open it with transformers and save it again"
        )
    # For DETR's relatives, which have a dilation, transformers knows the usual options itself.
    if described or ("dilation" in settings and settings.get("use_timm_backbone", True) and not options):
        return settings
    return settings | {"backbone_config": {"model_type": "timm_backbone", "backbone": name, **options}}


def _harmless(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _harmless(value) if isinstance(value, dict) and name != "label2id" else value
        for name, value in settings.items()
        if not str(name).lstrip("_").startswith(_CODE_SETTINGS + _FILE_SETTINGS)
    }
