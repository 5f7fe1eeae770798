title: "Flickr8k, 1,000 training images: the same small tuning for vanilla and concreteness"
config: flickr8k_vanilla
split: val
seeds: 1
metrics: [cider, bleu4]
figures: [effects]
rows:
  - {name: Vanilla}
  - {name: "Vanilla, lr 0.0015", set: {lr: 0.0015}}
  - {name: "Vanilla, standardised", set: {standardise: true}}
  - {name: "Vanilla, standardised, lr 0.0015", set: {standardise: true, lr: 0.0015}}
  - {name: Concreteness, use: concreteness}
  - {name: "Concreteness, lr 0.0015", use: concreteness, set: {lr: 0.0015}}
  - {name: "Concreteness, standardised", use: concreteness, set: {standardise: true}}
  - {name: "Concreteness, standardised, lr 0.0015", use: concreteness, set: {standardise: true, lr: 0.0015}}
