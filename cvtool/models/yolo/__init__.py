"""YOLOv3 (Redmon and Farhadi 2018): a box for every anchor in every cell, at three scales."""
