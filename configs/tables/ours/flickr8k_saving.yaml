title: "Flickr8k: the data that concreteness saves"
base: flickr8k_sizes
kind: regression
metrics: [bleu4]
saving_at: 1000
compare_on: saving
claims:
  - {claim: Concreteness saves data, row: Concreteness}
