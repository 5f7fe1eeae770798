# The concreteness paper's pose captioner, as its appendix trains it, without a curriculum.
# The paper also cut sentences to 30 words, as max_words=30 does.
data: data/yoga
model: gru
width: 768
dropout: 0
min_count: 1

epochs: 60
batch_size: 64
captions_per_item: 1
lr: 0.001
lr_schedule: constant
weight_decay: 0.01
clip_value: 0
validate_steps: 50
select_on: bleu4
patience: 10

neighbour_vectors: model
retrieval: true
recall: true
opposites: [left/right, open/close, up/down, straighten/bend, spread/bend]

demo:
  data: data/demo/poses
  norms: data/demo/norms.txt
  width: 32
  standardise: true
  epochs: 12
  batch_size: 32
  lr: 0.015
  validate_steps: 19
  neighbours: 20
