# Words weighted by the probability that a trained vanilla model gives them.
base: coco_vanilla
difficulty: loss
selection: soft
