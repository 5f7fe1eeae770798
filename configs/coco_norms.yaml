# Concrete words first, by human ratings: the paper's "Con L".
base: coco_vanilla
difficulty: norms
