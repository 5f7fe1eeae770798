# Concrete words first, with concreteness learned from the training images.
base: coco_vanilla
difficulty: concreteness
