"""DETR (Carion et al. 2020): detection as set prediction, with no anchors and no NMS."""
