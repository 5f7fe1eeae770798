title: "Flickr8k, 1,000 training images: vanilla and concreteness"
config: flickr8k_vanilla
metrics: [cider, bleu4, meteor, rouge_l]
rows:
  - {name: Vanilla}
  - {name: Concreteness, use: concreteness}
claims:
  - {claim: Concreteness beats vanilla, row: Concreteness}
