"""Small checkpoints with random weights, saved by transformers as their publishers' are."""

from pathlib import Path

import torch
import transformers as t

from cvtool.predict.coco import COCO_CLASSES, COCO_STUFF

_DARKNET = {"motorcycle": "motorbike", "airplane": "aeroplane", "couch": "sofa", "tv": "tvmonitor"}
_DARKNET |= {"potted plant": "pottedplant", "dining table": "diningtable"}
DARKNET_NAMES = [_DARKNET.get(name, name) for name in COCO_CLASSES.values()]
SPARSE_NAMES = [COCO_CLASSES.get(slot, "N/A") for slot in range(91)]
PANOPTIC_NAMES = [*COCO_CLASSES.values(), *COCO_STUFF.values()]
SCENE_NAMES = ["wall", "sky", "bed ", "road", "person", *"abcdefghij"]
SQUARE = {"height": 96, "width": 96}


def labelled(names):
    return {"id2label": dict(enumerate(names))}


def resnet(*stages):
    return t.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 16, 32], depths=[1] * 4, layer_type="basic", out_indices=stages
    )


def real_time_sizes(names):
    sizes = {"encoder_in_channels": [16, 32], "feat_strides": [16, 32], "encode_proj_layers": [1]}
    sizes |= {
        "decoder_in_channels": [32, 32],
        "num_feature_levels": 2,
        "num_queries": 12,
        "decoder_layers": 2,
    }
    sizes |= dict.fromkeys(["encoder_hidden_dim", "d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 32)
    return sizes | {"backbone_config": resnet(3, 4), "num_denoising": 10} | labelled(names)


def d_fine(names=DARKNET_NAMES):
    config = t.DFineConfig(**real_time_sizes(names), depth_mult=0.34, max_num_bins=8)
    model = t.DFineForObjectDetection(config)
    # The published layers have heads of their own, which a new model's share.
    for heads in (model.model.decoder.class_embed, model.model.decoder.bbox_embed):
        for layer in heads[1].modules():
            for name, parameter in list(layer.named_parameters(recurse=False)):
                setattr(layer, name, torch.nn.Parameter(parameter.detach().clone()))
    model.class_embed, model.bbox_embed = model.model.decoder.class_embed, model.model.decoder.bbox_embed
    return model, t.RTDetrImageProcessor(size=SQUARE)


def rt_detr():
    config = t.RTDetrV2Config(**real_time_sizes(DARKNET_NAMES), decoder_n_levels=2)
    return t.RTDetrV2ForObjectDetection(config), t.RTDetrImageProcessor(size=SQUARE)


def rf_detr(kind=t.RfDetrForObjectDetection, names=SPARSE_NAMES):
    backbone = {"model_type": "rf_detr_dinov2", "hidden_size": 32, "num_hidden_layers": 2, "num_windows": 2}
    backbone |= {"num_attention_heads": 2, "patch_size": 12, "image_size": 96, "out_features": ["stage2"]}
    sizes = {"d_model": 32, "decoder_ffn_dim": 32, "intermediate_size": 32, "decoder_layers": 2}
    sizes |= {"num_queries": 12, "group_detr": 2, "c2f_num_blocks": 1, "decoder_cross_attention_heads": 4}
    config = t.RfDetrConfig(backbone_config=backbone, **sizes, **labelled(names))
    return kind(config), t.RfDetrImageProcessor(size=SQUARE)


def rf_detr_seg():
    return rf_detr(t.RfDetrForInstanceSegmentation)


def conditional_detr():
    sizes = dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 32)
    sizes |= {"encoder_layers": 1, "decoder_layers": 1, "num_queries": 12, "backbone_config": resnet(4)}
    processor = t.ConditionalDetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 128})
    return t.ConditionalDetrForObjectDetection(
        t.ConditionalDetrConfig(**sizes, **labelled(SPARSE_NAMES))
    ), processor


def vit_sizes(**more):
    return {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 16} | more


def yolos():
    sizes = vit_sizes(intermediate_size=32, image_size=[96, 128], num_detection_tokens=12)
    processor = t.YolosImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})
    return t.YolosForObjectDetection(t.YolosConfig(**sizes, **labelled(["ant", "bee", "fly"]))), processor


def eomt(names=PANOPTIC_NAMES, **processing):
    config = t.EomtConfig(**vit_sizes(image_size=96, num_blocks=1, num_queries=8), **labelled(names))
    processing = processing or {"size": {"shortest_edge": 96, "longest_edge": 96}, "do_pad": True}
    return t.EomtForUniversalSegmentation(config), t.EomtImageProcessor(**processing)


def eomt_instances():
    return eomt(list(COCO_CLASSES.values()))


def eomt_semantic():
    return eomt(SCENE_NAMES, size={"shortest_edge": 96, "longest_edge": None}, do_split_image=True)


def mask2former(names=PANOPTIC_NAMES):
    sizes = dict.fromkeys(["feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"], 32)
    sizes |= {"encoder_feedforward_dim": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 8}
    config = t.Mask2FormerConfig(backbone_config=resnet(1, 2, 3, 4), **sizes, **labelled(names))
    return t.Mask2FormerForUniversalSegmentation(config), t.Mask2FormerImageProcessor(size=SQUARE)


def mask2former_instances():
    return mask2former(list("abcdefghij"))


def mask2former_semantic():
    return mask2former(SCENE_NAMES)


def upernet():
    backbone = t.ConvNextConfig(hidden_sizes=[8, 16, 16, 32], depths=[1] * 4, out_indices=[1, 2, 3, 4])
    sizes = {"hidden_size": 16, "auxiliary_in_channels": 16, "auxiliary_channels": 8}
    config = t.UperNetConfig(backbone_config=backbone, **sizes, **labelled(SCENE_NAMES))
    processor = t.SegformerImageProcessor(size={"height": 128, "width": 128}, do_reduce_labels=True)
    return t.UperNetForSemanticSegmentation(config), processor


def classifier():
    config = resnet(4)
    config.id2label = dict(enumerate("abcdefgh"))
    return t.ResNetForImageClassification(config), t.ConvNextImageProcessor(size={"shortest_edge": 64})


def randomised(model):
    """As initialised, these networks hardly look at their input, and so would hide any mistake in it."""
    for name, tensor in model.state_dict().items():
        if name.endswith(
            ("attn_mask_probs", "num_points_scale", "reg_scale", ".up", "tracked", "empty_weight")
        ):
            continue
        if tensor.ndim > 1:
            is_sure = "class_predictor" in name  # so that some queries pass a threshold
            gain = 6 if is_sure else 0.3 if "bbox" in name or "reference_point" in name else 1
            is_query = name.endswith(("query.weight", "queries_features.weight"))  # they must stay apart
            tensor.normal_(0, 4 if is_query else gain * tensor[0].numel() ** -0.5)
        elif name.endswith(("bias", "mean")):
            tensor.normal_(0, 0.1)
        else:
            tensor.uniform_(0.8, 1.2)
    return model.eval()


def save(folder, family, *arguments, **options):
    torch.manual_seed(0)
    model, processor = family(*arguments, **options)
    randomised(model).save_pretrained(folder)
    processor.save_pretrained(folder)
    return Path(folder)


def reference(folder):
    """The processor, and a function from a picture to the model's outputs as transformers documents it."""
    # Its two back ends round a few pixels differently, which a random network magnifies.
    backend = "torchvision" if "rf_detr" in (folder / "config.json").read_text() else "pil"
    processor = t.AutoImageProcessor.from_pretrained(folder, backend=backend)
    model = getattr(t, t.AutoConfig.from_pretrained(folder).architectures[0]).from_pretrained(folder)
    model.requires_grad_(False)
    return processor, lambda picture: model(**processor(images=picture, return_tensors="pt"))
