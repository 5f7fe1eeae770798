title: "Flickr8k, 1,000 training images: curricula beyond the papers"
base: flickr8k_tuning
set: {standardise: true}
note: >-
  Features are standardised in all rows. The last four combine the best two of the rows above them.
  The two leaders tied on one seed, so they have a second, and the higher mean wins.
rows:
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
  - {name: "Concreteness, equal sentences", use: concreteness, set: {double_batch: false}}
  - {name: Linear pacing, use: [concreteness, linear], set: {easy_share: 0.3, stage1_epochs: 10}}
  - {name: Root pacing, use: [concreteness, root], set: {easy_share: 0.3, stage1_epochs: 10}, seeds: 2}
  - {name: Self-paced, use: self_paced}
  - {name: Concreteness with both ramps, use: [concreteness, noise, dropout], set: {dropout_max: 0.5}}
  - name: Root with both ramps
    use: [concreteness, root, noise, dropout]
    set: {easy_share: 0.3, stage1_epochs: 10, dropout_max: 0.5}
  - name: Root with both ramps, noise 1.0
    use: [concreteness, root, noise, dropout]
    set: {easy_share: 0.3, stage1_epochs: 10, dropout_max: 0.5, noise_max: 1.0}
    seeds: 2
  - name: Root with both ramps, lr 0.0015
    use: [concreteness, root, noise, dropout]
    set: {easy_share: 0.3, stage1_epochs: 10, dropout_max: 0.5, lr: 0.0015}
  - name: Root with both ramps, 20 paced epochs
    use: [concreteness, root, noise, dropout]
    set: {easy_share: 0.3, stage1_epochs: 20, dropout_max: 0.5}
