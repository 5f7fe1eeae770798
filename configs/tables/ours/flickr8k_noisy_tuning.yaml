title: "Flickr8k with 40% wrong captions: the same tuning for vanilla and for the agreeing pairs last"
config: flickr8k_pairs
set: {wrong_captions: 0.4}
split: val
seeds: 1
first_seed: 100
floor: false
metrics: [cider, bleu4]
rows:
  - {name: Vanilla, set: &grid {epochs: [8, 16, 32], dropout: [0.3, 0.5]}}
  - {name: Agreement last, use: agreement_last, set: *grid}
