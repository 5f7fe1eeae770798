# A starting point for a few hundred to a few thousand images of your own. Give the dataset with data=DIR.
base: coco_vanilla
data: data/manifest
held_out_after: 0
width: 256
min_count: 2
standardise: true
lr: 0.001
