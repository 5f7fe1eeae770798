title: "Flickr8k with 40% wrong captions: the same tuning for vanilla and for the agreeing pairs last"
config: flickr8k_pairs
set: {wrong_captions: 0.4}
split: val
seeds: 1
first_seed: 100
floor: false
metrics: [cider, bleu4]
note: A dropout of 0.5 was tried first, and was 6 to 8 CIDEr below 0.3 in each of its four runs.
rows:
  - {name: Vanilla, set: &grid {epochs: [8, 16, 32], dropout: [0.1, 0.3]}}
  - {name: Agreement last, use: agreement_last, set: *grid}
