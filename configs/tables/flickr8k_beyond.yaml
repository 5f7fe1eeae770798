title: "Flickr8k, 1,000 training images: curricula beyond the papers"
base: flickr8k_tuning
set: {standardise: true}
rows:
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
  - {name: "Concreteness, equal sentences", use: concreteness, set: {double_batch: false}}
  - {name: Linear pacing, use: [concreteness, linear], set: {easy_share: 0.3, stage1_epochs: 10}}
  - {name: Root pacing, use: [concreteness, root], set: {easy_share: 0.3, stage1_epochs: 10}}
  - {name: Self-paced, use: self_paced}
  - {name: Concreteness with both ramps, use: [concreteness, noise, dropout], set: {dropout_max: 0.5}}
