# The concreteness paper's COCO captioner without a curriculum. The optimiser's defaults are this recipe.
data: data/coco
held_out_after: 32000  # the largest subset; the other 81,287 images are the held-out set
width: 512
dropout: 0.5

benchmark:  # these limits apply to these datasets, and to no other
  source: [coco, flickr8k]
  max_words: 16
  max_length: 20

demo:
  data: data/demo/images
  norms: data/demo/norms.txt
  held_out_after: 320
  width: 48
  epochs: 12
  min_count: 2
  neighbours: 8
  lr: 0.01
  lr_decay: 0.7
  dropout: 0.2
